package authz

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/internal/base/value"
)

// Decide says what would become of a call, step by step. It changes nothing and
// records nothing.
func (g *Guard) Decide(ctx context.Context, req Request) *Decision {
	return g.dispatch(ctx, &req, deciding, nil)
}

// Propose is [Guard.Decide] for a call that something else will run: it is
// recorded and may open an approval request, but spends nothing.
func (g *Guard) Propose(ctx context.Context, req Request) *Decision {
	return g.dispatch(ctx, &req, proposing, nil)
}

// Do decides a call and, if it is allowed, spends what it needs and calls run
// with the final arguments. The decision and the outcome are both recorded.
// A nil run leaves the work to the caller, who may report it to [Guard.Conclude].
func (g *Guard) Do(ctx context.Context, req Request, run func(*Decision) Outcome) *Decision {
	return g.dispatch(ctx, &req, running, run)
}

type mode uint8

const (
	deciding mode = iota
	proposing
	running
)

// dispatch takes a call through the steps of docs/reference/policies.md. Each stage returns
// its result or a refusal, and after a refusal only the record is still written.
func (g *Guard) dispatch(ctx context.Context, req *Request, m mode, run func(*Decision) Outcome) *Decision {
	c := g.begin(ctx, req, m)

	// 1. Identify the principal and the tool, and see that neither is suspended.
	var no *call.Refusal
	r, receipt := &c.ruling, &c.receipt
	if no = g.identify(c, r, nil); no == nil {
		no = cmp.Or(g.checkSuspended(&c.world, r.tool), barred(req.Journal))
	}

	// 2 to 6. Take the arguments to their final form.
	if no == nil {
		no = rule(c, r)
	}
	d := newDecision(c, r)
	g.gatherSecrets(d, c, r)

	// 7. Approve and reserve, unless the call may already have run.
	if no == nil && m == running {
		d.Key, no = checkJournal(req.Journal, r.tool, d)
	}
	if no == nil {
		no = g.settle(d, c, r, receipt)
	}
	startedBefore := m == running && hasStarted(req.Journal, d.Key)
	if no == nil && m == running {
		d.Seen = c.added(r)
		no = markStarted(ctx, req.Journal, r.tool, d)
	}
	g.engine.refuse(d, c, r, no, startedBefore)

	// 8. Record the decision.
	if m != deciding {
		if err := g.record(d, c, r); err != nil {
			g.engine.refuse(d, c, r, call.Failed(err), startedBefore || d.Refusal == OutcomeUnknown)
		}
	}
	switch {
	case d.Refusal != "":
		d.Seen = nil
		g.engine.giveBack(d, c, receipt, "undo")
	case run == nil && req.Filters:
		if d.Receipt = receipt.Save(); d.Receipt == nil && m == running {
			d.Receipt = json.RawMessage("{}")
		}
	case run != nil:
		// 9 and 10. Run the tool, filter its result, and record the outcome.
		var started time.Time
		if g.engine.opts.Audit != nil {
			started = time.Now()
		}
		value.Lend(d, &r.args.Values)
		outcome := run(d)
		value.Lend(d, nil)
		g.finish(d, c, r, receipt, outcome, started)
	}
	return c.end(d)
}

// rule finds all that policy says of a call, before anybody is asked or anything
// is spent. A replay and a candidate directory run it in a world of their own.
func rule(c *proposed, r *ruling) (no *call.Refusal) {
	w, p, a := &c.world, r.plan, &r.args

	// 2 and 3. Decode the arguments, and complete them.
	if no = checkKeyLength(&c.req); no == nil {
		no = args.Decode(p, a, &c.args, &c.room)
	}
	if no == nil {
		no = args.Complete(p, a, c.trace)
	}
	if no != nil {
		return gate.Conceal(w, p, &c.facts, no)
	}

	// 4 and 5. Gate the call, and narrow it.
	if no = judge(c, r); no == nil && !p.Tool.Ungoverned {
		no = args.Narrow(p, a, r.verdict.Permits, c.trace)
	}

	// 6. Gate it again if anything changed, and check what is never refilled.
	if no == nil && len(a.Rejected) > 0 {
		if no = judge(c, r); no == nil {
			no = args.CheckCeilings(p, a, r.verdict.Permits, c.trace)
		}
	}
	if no == nil && p.HasPaths {
		no = args.CheckPaths(w, p, a, r.verdict.Resource, r.verdict.Permits, c.trace)
	}
	if no == nil {
		r.final, no = args.Seal(p, a, &c.args, c.trace)
	}
	return no
}

// judge traces the arguments as they stand, derives their values, and has Cedar decide.
func judge(c *proposed, r *ruling) (no *call.Refusal) {
	w, p, a, governed := &c.world, r.plan, &r.args, !r.tool.Ungoverned
	if c.tracking {
		c.traceOrigins(r.tool, a)
	}
	if r.tool.Derived != nil {
		if a.Derived = (value.Value{}); governed {
			if no = r.verdict.Screen(w, p, c.input(a), &c.context, c.trace); no != nil {
				return no
			}
		}
		if no = c.deriver.Values(w.Ctx, p, a, c.trace); no != nil {
			// The error must not tell of a resource that a bound would have kept from the principal.
			if args.CheckAttributes(w, p, a, r.verdict.Resource, r.verdict.Permits, nil) != nil || a.NameForbidden(p, r.verdict.Permits) {
				return call.Denied()
			}
			return no
		}
	}
	if governed {
		no = r.verdict.Judge(w, p, c.input(a), &c.context, c.trace)
	}
	if no == nil && p.HasPaths {
		no = args.CheckAttributes(w, p, a, r.verdict.Resource, r.verdict.Permits, c.trace)
	}
	return no
}
