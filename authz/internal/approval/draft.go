// Package approval opens, judges, lists and spends requests for approval.
package approval

import (
	"cmp"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Options are those of authz.ApprovalOptions, with the defaults filled in.
type Options struct {
	Wait, Valid, Block time.Duration
	MaxPending         int
}

// For returns the options for a call that some forbids hold. Of several times, the shortest counts.
func (o Options) For(held []*policy.Policy) Options {
	var waits, valids []time.Duration
	for _, p := range held {
		if a := p.Approval; a != nil {
			waits, valids = append(waits, cmp.Or(a.Wait, o.Wait)), append(valids, cmp.Or(a.Valid, o.Valid))
		}
	}
	if waits != nil {
		o.Wait, o.Valid = slices.Min(waits), slices.Min(valids)
	}
	return o
}

// Needs returns the approvals that a call must have, given the forbids that hold it.
func Needs(t *tool.Tool, held []*policy.Policy) (needs []Need) {
	for _, p := range held {
		if p.Approval != nil {
			needs = append(needs, Need{Policy: p.ID, Action: p.Approval.Action, Quorum: p.Approval.Quorum})
		}
	}
	if t.Confirm {
		needs = append(needs, Need{Action: policy.Self, Quorum: 1})
	}
	return needs
}

// Draft returns the request that a call would open now, but for its final
// arguments, digest and key. The caller must check w.Err.
func Draft(w *world.World, p *plan.Plan, in gate.Input, v *gate.Verdict, opts Options) *Request {
	t, a := p.Tool, in.Args
	r := &Request{
		Requester: w.Principal.UID, Tool: t.Tool, Action: t.ID, Resource: v.Resource, Needs: Needs(t, v.Held),
		Rejected: a.Rejected, Narrowed: a.Narrowed, Defaults: slices.Collect(a.Defaults(t)), Untrusted: !in.Facts.Trusted, FromUser: a.FromUser(t, in.Facts),
		Completed: slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Facts.Completed, in.Facts.CompletedSince)))),
		Valid:     opts.Valid, Block: opts.Block, Run: in.Facts.Run, Host: w.Principal.Host,
	}
	if in.Origins != nil {
		r.Origins, r.Strayed = in.Origins.Values, in.Facts.Strayed
	}
	r.Summary, r.ArgOrigins = summarize(w.State.Dir, t, a), r.argumentOrigins(t, a)
	if a.Derived.Kind != value.Absent {
		r.Derived = spellDecimals(a.Derived).Append(nil)
	}
	policies, bounds, actions := slices.Clip(p.Policies), slices.Clip(p.OnPaths), approversActions(r.Needs)
	for _, name := range actions {
		action := w.State.Action(name)
		policies, bounds = append(policies, action.All...), append(bounds, w.State.AllBoundsOn(action)...)
	}
	if r.Attributes = attributesRead(w, t, policies, bounds, v.Resource, v.Refs); actions == nil {
		return r // no policy will judge its votes
	}
	for i, arg := range t.Schema.Properties {
		seen := t.WithZeros(i, a.Values[i])
		if t.Open && seen.Kind > value.Null { // it converts only what its own action's policies read
			if typed, err := arg.Schema.Convert(seen); err == nil {
				seen = typed
			}
		}
		r.Arguments = append(r.Arguments, storeArgument(arg.Name, seen, a.Sources[i] == args.Omitted))
	}
	for i, name := range a.Extra.Names {
		r.Arguments = append(r.Arguments, storeArgument(name, a.Extra.Items[i], false))
	}
	for _, uid := range [...]cedar.EntityUID{r.Requester, r.Resource} {
		if entity, ok := w.Get(uid); ok {
			r.Entities = append(r.Entities, storedEntity{uid, world.Groups(w.Lineage(entity)), storedRecord{entity.Attributes}, storedRecord{entity.Tags}})
		}
	}
	return r
}

func storeArgument(name string, v value.Value, omitted bool) storedArgument {
	converted, err := v.Cedar()
	arg := storedArgument{Name: name, Omitted: omitted, Inexact: err != nil}
	if v.Kind != value.Absent {
		arg.JSON = v.String()
	}
	if converted != nil {
		arg.Cedar = new(storeValue(converted))
	}
	return arg
}
