package authz

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/cedarx"
	"github.com/bridle/bridle/internal/policy"
	"github.com/bridle/bridle/internal/value"
)

const (
	// sinkPatience is how long a sink's context lasts.
	sinkPatience = 30 * time.Second
	// maxRecorded limits the texts that a model or a tool could make of any length.
	maxRecorded = 1 << 20
)

// audit hands a record to the sink, if there is one. The end of ctx does not stop
// it: a cancelled call is recorded too. Votes and spends are masked here.
func (e *Engine) audit(ctx context.Context, r *audit.Record) error {
	if e.opts.Audit == nil {
		return nil
	}
	if r.Kind == audit.Vote || r.Kind == audit.Spend {
		e.maskAftermath(r)
	}
	if err := contain(func() error { return deliver(context.WithoutCancel(ctx), e.opts.Audit, r) }); err != nil {
		return fmt.Errorf("the audit sink: %w", err)
	}
	return nil
}

// deliver gives a sink a deadline, and a record that it may keep. A file needs neither.
func deliver(ctx context.Context, sink audit.Sink, r *audit.Record) error {
	if file, ok := sink.(*audit.File); ok {
		return file.Write(ctx, r)
	}
	ctx, cancel := context.WithTimeout(ctx, sinkPatience)
	defer cancel()
	return sink.Write(ctx, new(*r))
}

// A recording is what a dispatch keeps from its decision's record for its outcome's.
type recording struct {
	decided audit.Record
	// started is zero until the decision is recorded.
	started time.Time
}

// record writes the decision, allowed or refused, to the audit sink. If that
// fails it refuses the call. d.state, d.subject, d.tool and d.plan may be nil.
func (d *dispatch) record() bool {
	if d.engine.opts.Audit == nil {
		return true
	}
	r := d.describe()
	if err := d.engine.audit(d.ctx, r); err != nil {
		doubtful := d.Refusal == OutcomeUnknown
		d.unavailable(err)
		if d.doubt(); doubtful { // nobody may be told that nothing was done
			d.outcomeUnknown()
		}
		return false
	}
	d.tryCandidate(r)
	d.started = time.Now()
	return true
}

// recordOutcome writes how the body ended. It is too late for a failure to stop
// anything, so that is logged.
func (d *dispatch) recordOutcome(o Outcome) {
	if d.started.IsZero() {
		return
	}
	call, now := &d.decided, time.Now()
	r := &audit.Record{
		Kind: audit.Outcome, Time: now, Key: call.Key, Parent: call.Parent, Run: call.Run,
		Principal: call.Principal, Labels: call.Labels, Tool: call.Tool, Action: call.Action, Resource: call.Resource,
		Result: audit.Succeeded, Duration: now.Sub(d.started), Size: o.Size,
	}
	if o.Err != nil {
		// The error may quote what any call inside this one was given.
		r.Result, r.Detail = audit.Failed, clip(d.secrets.scrub(fmt.Sprint(o.Err)), maxRecorded)
	}
	if err := d.engine.audit(d.ctx, r); err != nil {
		d.engine.opts.Logger.ErrorContext(d.ctx, "a call ran, and its outcome could not be recorded", "tool", d.Tool, "key", d.Key, "error", err)
	}
}

// RecordCancelled records that p's run was stopped before it had an answer.
// An agent calls it; run is as in [Facts].
func (e *Engine) RecordCancelled(ctx context.Context, p Principal, run string) error {
	r := &audit.Record{Kind: audit.Cancelled, Time: time.Now(), Run: run, Principal: uidText(p.UID), Labels: maps.Clone(p.Labels)}
	if err := ctx.Err(); err != nil {
		r.Detail = err.Error() // its cause is the application's text, which nothing has masked
	}
	return e.audit(ctx, r)
}

// describe returns the decision's record, masked. It lasts only as long as d.
func (d *dispatch) describe() *audit.Record {
	facts, r := &d.req.Facts, &d.decided
	*r = audit.Record{
		Kind: audit.Decision, Time: d.now, Key: d.Key, Run: facts.Run, Labels: maps.Clone(d.principal.Labels),
		Tool: d.Tool, Action: d.Action, Result: audit.Allowed, Request: d.RequestID,
		Proposed: d.req.Args, Arguments: slices.Clone(d.Args),
		Policies: slices.Clone(d.Policies), Needs: d.terms(), Obligations: d.obligations(),
		Ungoverned: d.tool != nil && d.tool.Ungoverned, Nested: d.req.Parent != nil, Proposal: d.mode == proposing,
		Facts: audit.Facts{
			Tracked: facts.Known, Trusted: facts.Trusted, FromUser: d.writtenByUser(),
			Completed: slices.Clone(facts.Completed), Since: slices.Clone(facts.CompletedSince),
		},
	}
	if d.req.Parent != nil {
		r.Parent = d.req.Parent.Key
	}
	if d.Refusal != "" {
		r.Result, r.Detail = string(d.Refusal), d.Detail
	}
	if d.cause != nil {
		r.Detail += fmt.Sprintf(" (%v)", d.cause)
	}
	for _, x := range d.Rejected {
		r.Rejections = append(r.Rejections, audit.Rejection(x))
	}
	for _, x := range d.Defaults {
		r.Defaults = append(r.Defaults, x.Name)
	}
	if d.tool != nil && d.tool.resource.slots == nil {
		r.Resource = d.tool.auditing(d.directory()).resource
	} else {
		r.Resource = uidText(d.Resource)
	}
	d.describeGiven(r)

	d.mask(r)
	if len(r.Proposed) > maxRecorded || !utf8.ValidString(r.Proposed) {
		r.Proposed, r.Masked = clip(r.Proposed, maxRecorded), append(r.Masked, maskedMore)
	}
	r.Detail = clip(r.Detail, maxRecorded)
	return r
}

// directory returns the directory that decided the call, or else the one in force.
func (d *dispatch) directory() *policy.Directory {
	if d.state != nil {
		return d.state.dir
	}
	return d.engine.state.Load().dir
}

// writtenByUser names the proposed arguments that the user wrote, whether or not
// a policy asks today: one that is replayed later may.
func (d *dispatch) writtenByUser() (names []string) {
	messages := d.req.Facts.UserMessages
	if len(messages) == 0 {
		return nil
	}
	for i, from := range d.origins {
		name := d.tool.schema.Properties[i].Name
		v := d.args[i]
		if from != proposed {
			// A value that was replaced is known from its rejection.
			at := slices.IndexFunc(d.Rejected, func(x Rejection) bool { return x.Name == name })
			if at < 0 {
				continue
			}
			v = reparse(d.Rejected[at].Value)
		}
		if written(v, messages) {
			names = append(names, name)
		}
	}
	return names
}

// terms lists the approvals and budgets that bind the final call. They are in
// words, and not by policy id, so that two directories can be compared.
func (d *dispatch) terms() (needs []string) {
	if d.Args == nil {
		return nil
	}
	for _, policies := range [...][]*policy.Policy{d.permits, d.held} {
		for _, p := range policies {
			var terms []string
			if b := p.Budget; b != nil {
				terms = append(terms, describeBudget(b))
			}
			if a := p.Approval; a != nil {
				terms = append(terms, describeApproval(a))
			}
			if terms != nil {
				needs = append(needs, strings.Join(terms, ", else "))
			}
		}
	}
	if d.tool.Confirm {
		needs = append(needs, describeApproval(&policy.Approval{Action: policy.Self, Quorum: 1}))
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

func describeApproval(a *policy.Approval) string {
	return fmt.Sprintf("approval by %s, quorum %d", a.Action, a.Quorum)
}

func describeBudget(b *policy.Budget) string {
	unit := b.Sum
	if unit == "" {
		unit = "calls"
	}
	return fmt.Sprintf("budget %s of %s %s in %s for each %s", b.Name, decimalText(b.Max), unit, b.Per, b.By)
}

// obligations lists those of the matching permits that are the application's to meet.
func (d *dispatch) obligations() (entries []string) {
	for _, p := range d.permits {
		for _, o := range p.Obligations {
			entry := strings.TrimSuffix(o.Verb+":"+o.Argument, ":")
			if maskOf(o.Verb) == unmasked && !slices.Contains(entries, entry) {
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

// reparse reads JSON that was written from a value, so only its depth could fail.
func reparse(text json.RawMessage) value.Value {
	v, _ := value.Parse(string(text), len(text))
	return v
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s… (%d bytes in all)", strings.ToValidUTF8(s[:limit], ""), len(s))
}
