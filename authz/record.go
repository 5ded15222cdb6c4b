package authz

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/approval"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// sinkPatience is how long a sink's context lasts.
const sinkPatience = 30 * time.Second

// audit hands a record to the sink, if there is one. The end of ctx does not stop
// it: a cancelled call is recorded too.
func (e *Engine) audit(ctx context.Context, r *audit.Record) error {
	if e.opts.Audit == nil {
		return nil
	}
	if err := call.Contain(func() error { return deliver(ctx, e.opts.Audit, r) }); err != nil {
		return fmt.Errorf("the audit sink: %w", err)
	}
	return nil
}

// deliver gives a sink a context with a deadline, and a record that it may keep. A file needs neither.
func deliver(ctx context.Context, sink audit.Sink, r *audit.Record) error {
	if file, ok := sink.(*audit.File); ok {
		return file.Write(context.Background(), r)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sinkPatience)
	defer cancel()
	return sink.Write(ctx, new(*r))
}

// maskPlans are those of a guard's tools under one directory.
type maskPlans struct {
	dir   *policy.Directory
	plans []atomic.Pointer[mask.Plan]
}

// maskPlan returns what records hide of a tool's calls under a state or, if that is nil, the one in force.
func (g *Guard) maskPlan(s *world.State, t *tool.Tool) *mask.Plan {
	dir, m := cmp.Or(s, g.engine.state.Load()).Dir, g.masks.Load()
	if m == nil || m.dir != dir {
		m = &maskPlans{dir, make([]atomic.Pointer[mask.Plan], len(g.tools))}
		g.masks.Store(m)
	}
	if m.plans[t.Index].Load() == nil {
		m.plans[t.Index].Store(mask.For(dir, t))
	}
	return m.plans[t.Index].Load()
}

// gatherSecrets adds the call's masked values to those of the calls around it, and
// gives c what hides them. That is the zero Masker if there is no tool.
func (g *Guard) gatherSecrets(d *Decision, c *proposed, r *ruling) {
	if g.engine.opts.Audit == nil || c.mode == deciding {
		return
	}
	if c.req.Parent != nil {
		d.secrets = c.req.Parent.secrets
	}
	if d.secrets == nil {
		d.secrets = new(mask.Secrets)
	}
	c.masker = mask.Masker{}
	if t := g.byName[c.req.Tool]; t != nil {
		c.masker.Gather(g.maskPlan(c.world.State, t), g.engine.opts.MaskKey, d.secrets, &c.args, &r.args, c.derivations())
	}
}

// record writes the decision, allowed or refused, to the audit sink.
func (g *Guard) record(d *Decision, c *proposed, r *ruling) error {
	if g.engine.opts.Audit == nil {
		return nil
	}
	g.describe(d, c, r)
	if err := g.engine.audit(c.world.Ctx, &c.record); err != nil {
		return err
	}
	g.tryCandidate(d, c, r, &c.record)
	return nil
}

// describe makes the decision's record, which lasts as long as c.
func (g *Guard) describe(d *Decision, c *proposed, r *ruling) {
	w := &c.world
	raw := mask.Clear{Tool: d.Tool, Final: d.Args, Resource: d.Resource, Refusal: string(d.Refusal), Detail: d.Detail, Cause: d.cause, Nested: c.req.Parent != nil}
	var who describedSubject
	if r.view == nil || r.plan == nil {
		who.principal = uidText(d.Principal)
	} else {
		who = describeGiven(w, r.view, r.plan)
		raw.Given, raw.Ancestors, raw.Attributes, raw.Limited = who.given, who.ancestors, w.Subject.Entity.Attributes, r.plan.Limited
	}
	raw.Given.Unfiltered = r.plan != nil && r.plan.Hides && !c.req.Filters
	raw.Given.Derivations = c.derivations()
	if len(c.facts.Done)+len(c.facts.DoneSince) > 0 {
		raw.Done = g.describeDone(w.State, &c.facts)
	}
	var shown mask.Shown
	if c.masker.Plan != nil {
		shown = c.masker.Show(&raw)
	} else {
		shown = mask.ShowUnknown(&raw, c.req.Args, d.secrets, slices.ContainsFunc(g.tools, func(t *tool.Tool) bool { return g.maskPlan(w.State, t).Hides() }))
	}

	// Whatever a model, a tool or a source wrote comes from shown, and from nowhere else.
	c.record = audit.Record{
		Tool: shown.Tool, Resource: shown.Resource, Detail: shown.Detail, Proposed: shown.Proposed, Arguments: shown.Arguments,
		Rejections: shown.Rejections, Derived: shown.Derived, Given: shown.Given, Masked: shown.Masked,

		Kind: audit.Decision, Time: w.Now(), Key: d.Key, Run: c.facts.Run, Principal: who.principal, Ancestors: who.ancestors, Labels: c.req.Principal.labels(),
		Action: d.Action, Result: cmp.Or(string(d.Refusal), audit.Allowed), Request: d.RequestID, Defaults: call.Map(d.Defaults, func(x Default) string { return x.Name }),
		Policies: slices.Clone(d.Policies), Needs: r.terms(), Obligations: obligations(r.verdict.Permits),
		Ungoverned: r.tool != nil && r.tool.Ungoverned, Nested: raw.Nested, Proposal: c.mode == proposing,
		Facts: audit.Facts{Done: shown.Done, Tracked: c.facts.Known, Trusted: c.facts.Trusted, Completed: slices.Clone(c.facts.Completed), Since: slices.Clone(c.facts.CompletedSince)},
	}
	if len(c.facts.UserMessages) > 0 { // whether or not a policy asks today: one that is replayed later may
		c.record.Facts.FromUser = r.args.WrittenByUser(r.tool, &c.facts)
	}
	if c.tracking {
		describeOrigins(&c.record.Facts, c)
	}
	if c.req.Parent != nil {
		c.record.Parent = c.req.Parent.Key
	}
	if r.view != nil && r.plan != nil {
		c.record.Directory = w.State.Dir.Hash
	}
}

// recordOutcome writes how the body ended. It is too late for a failure to stop
// anything, so that is logged.
func (e *Engine) recordOutcome(d *Decision, c *proposed, o Outcome, started time.Time) {
	if e.opts.Audit == nil {
		return
	}
	decided, now := &c.record, time.Now()
	r := &audit.Record{
		Kind: audit.Outcome, Time: now, Key: decided.Key, Parent: decided.Parent, Run: decided.Run,
		Principal: decided.Principal, Labels: decided.Labels, Tool: decided.Tool, Action: decided.Action, Resource: decided.Resource,
		Result: audit.Succeeded, Duration: now.Sub(started), Size: o.Size, Hidden: slices.Clone(d.Hidden),
	}
	if o.Err != nil {
		// The error may quote what any call inside this one was given.
		r.Result, r.Detail = audit.Failed, mask.Clip(d.secrets.Scrub(fmt.Sprint(o.Err)), mask.MaxText)
	}
	if err := e.audit(c.world.Ctx, r); err != nil {
		e.opts.Logger.ErrorContext(c.world.Ctx, "a call ran, and its outcome could not be recorded", "tool", d.Tool, "key", d.Key, "error", err)
	}
}

// RecordCancelled records that p's run was stopped before it had an answer.
// An agent calls it; run is as in [Facts].
func (e *Engine) RecordCancelled(ctx context.Context, p Principal, run string) error {
	r := &audit.Record{Kind: audit.Cancelled, Time: time.Now(), Run: run, Principal: uidText(p.UID), Labels: p.labels()}
	if err := ctx.Err(); err != nil {
		r.Detail = err.Error() // its cause is the application's text, which nothing has masked
	}
	return e.audit(ctx, r)
}

// terms lists the approvals, budgets and rules on results that bind the final call.
// They are in words, and not by policy id, so that two directories can be compared.
func (r *ruling) terms() (terms []string) {
	if r.final == nil {
		return nil
	}
	for _, policies := range [...][]*policy.Policy{r.verdict.Permits, r.verdict.Held} {
		for _, p := range policies {
			if b := p.Budget; b != nil {
				terms = append(terms, b.String())
			}
		}
	}
	for _, need := range approval.Needs(r.tool, r.verdict.Held) {
		terms = append(terms, fmt.Sprintf("approval by %s, quorum %d", need.Action, need.Quorum))
	}
	for _, rule := range r.verdict.Hiding {
		for _, path := range rule.Hide.Fields {
			terms = append(terms, fmt.Sprintf("a rule on the field %q", path))
		}
		for _, path := range rule.Hide.Rows {
			terms = append(terms, fmt.Sprintf("a rule on the rows of %q", path))
		}
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// obligations lists those of the matching permits that are the application's to meet.
func obligations(permits []*policy.Policy) (entries []string) {
	for _, p := range permits {
		for _, o := range p.Obligations {
			if entry := strings.TrimSuffix(o.Verb+":"+o.Argument, ":"); !mask.IsVerb(o.Verb) && !slices.Contains(entries, entry) {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func uidText(uid cedar.EntityUID) string {
	if uid.Type == "" {
		return ""
	}
	return cedarx.Spell(uid)
}
