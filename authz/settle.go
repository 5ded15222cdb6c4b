package authz

import (
	"context"
	"slices"
	"time"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/approval"
	"github.com/bridle/bridle/authz/internal/budget"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/settle"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
)

// settle gets the approvals and reserves the budgets that the final call needs. It
// notes in d the request that it rests on, and in receipt what it took.
func (g *Guard) settle(d *Decision, c *proposed, r *ruling, receipt *settle.Receipt) (no *call.Refusal) {
	e, w, t := g.engine, &c.world, r.tool
	needs := approval.Needs(t, r.verdict.Held)
	asks := needs != nil || c.req.Approval != ""
	budgeted := len(r.verdict.Held) > 0 || slices.ContainsFunc(r.verdict.Permits, (*policy.Policy).Spends)
	switch {
	case needs != nil && c.req.Parent != nil:
		return call.Denied(gate.IDs(r.verdict.Held)...)
	case asks, budgeted, r.plan.Spends:
	case !t.Destructive || c.req.Principal.anonymous():
		return nil
	default: // another set may have asked to confirm it
		if decided, err := approval.AnyDecided(w.Ctx, e.store); !decided {
			return call.Failed(err)
		}
	}

	s := &settle.Call{Principal: d.Principal, Host: w.Principal.Host, Key: d.Key, Digest: d.Digest(), Repeatable: t.Repeatable(), Trying: c.mode == deciding, Spending: c.mode == running}
	if !asks && !budgeted {
		// Such a call takes no lock, unless a denial is to be judged by the store's clock.
		switch last, err := approval.Latest(w.Ctx, e.store, s.Host, s.Digest, w.Now()); {
		case last != nil && last.Status == approval.Denied:
		case err != nil || !r.plan.Spends || t.ReadOnly || c.req.Key == "":
			return call.Failed(err)
		default:
			return settle.CheckKey(w.Ctx, e.store, s)
		}
	}
	at := func(path string) ([]value.Value, bool) {
		if i := t.Schema.Index(path); i >= 0 {
			return r.args.Values[i : i+1], true
		}
		_, values, ok := r.args.Fields(w, t, d.Resource).At(path)
		return values, ok
	}
	if s.Charges, no = budget.Price(w, &r.verdict, at); no != nil {
		return no
	}
	if asks {
		options := e.approvals.For(r.verdict.Held)
		draft := approval.Draft(w, r.plan, c.input(&r.args), &r.verdict, options)
		if w.Err != nil {
			return call.Failed(w.Err)
		}
		draft.Args, draft.Digest, draft.Key, draft.Masked = d.Args, s.Digest, d.Key, g.maskPlan(w.State, t).Hides()
		// A conversation can wait again, as a separate executor cannot.
		s.Claim = &approval.Claim{Draft: draft, Named: c.req.Approval, CanWait: c.facts.Known && !c.req.Exact, Trying: s.Trying, Options: options}
	}

	taken, no := settle.Take(w, e.store, s)
	if d.RequestID = taken.Request; no != nil && (no.Cause != nil || no.Name == call.BudgetExceeded) {
		return no
	}
	if *receipt = taken; c.trace != nil {
		s.Explain(c.trace)
	}
	if asks && s.Claim.Draft.ID != "" {
		e.tell(w.Ctx, "new", e.opts.Approvals.OnRequest, s.Claim.Draft)
	}
	if receipt.Took() {
		no = call.Failed(e.recordSpend(w.Ctx, d, c, receipt, "spend"))
	}
	return no
}

// giveBack returns what a call took: all of it for "undo", when the call does not
// run after all, and its budgets for "release". If that fails they stay taken,
// which errs on the safe side. The record comes after the commit: the sink may be
// what failed, and to wait for it under the store's locks would hold up others.
func (e *Engine) giveBack(d *Decision, c *proposed, receipt *settle.Receipt, verb string) {
	if !receipt.Took() {
		return
	}
	ctx := context.WithoutCancel(c.world.Ctx)
	if given, err := receipt.GiveBack(ctx, e.store, verb == "release"); err != nil {
		e.opts.Logger.ErrorContext(ctx, "what a call reserved could not be given back", "tool", d.Tool, "key", d.Key, "error", err)
	} else if given {
		if err := e.recordSpend(ctx, d, c, receipt, verb); err != nil {
			e.opts.Logger.ErrorContext(ctx, "what a call reserved was given back, but that could not be recorded", "tool", d.Tool, "key", d.Key, "error", err)
		}
	}
}

// recordSpend audits what a call took, or that it is given back.
func (e *Engine) recordSpend(ctx context.Context, d *Decision, c *proposed, receipt *settle.Receipt, verb string) error {
	if e.opts.Audit == nil {
		return nil
	}
	r := &audit.Record{Kind: audit.Spend, Time: time.Now(), Key: d.Key, Principal: d.Principal.String(), Labels: c.req.Principal.labels(), Tool: d.Tool, Action: d.Action, Result: verb}
	if receipt.Approved {
		r.Request = receipt.Request
	}
	for _, charge := range receipt.Charges {
		r.Charges = append(r.Charges, c.masker.Charge(charge.Name, charge.Subject, budget.Text(charge.Amount)))
	}
	return e.audit(ctx, r)
}
