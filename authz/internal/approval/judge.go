package approval

import (
	"maps"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// ActionsOf returns the actions, of those that r needs, which the world's
// principal has for it. A requester has only "self", and nobody else has that.
func (r *Request) ActionsOf(w *world.World) ([]string, error) { return actionsOn(w, r.brief()) }

// actionsOn is ActionsOf for a world that may judge many requests. What sources
// said for earlier ones is used again, but does not count towards this one's limit.
func actionsOn(w *world.World, r *brief) ([]string, error) {
	actions := judgeNeeds(w, r)
	if w.Err != nil && len(w.Seen) >= world.MaxLookups {
		w.Forget()
		actions = judgeNeeds(w, r)
	}
	if w.Err != nil {
		return nil, w.Err
	}
	return actions, nil
}

// canJudge reports whether a brief has all that the principal's policies and bounds read.
func canJudge(w *world.World, r *brief) bool {
	if len(r.Long) == 0 {
		return r.Needs != nil
	}
	return !slices.ContainsFunc(approversActions(r.Needs), func(action string) bool {
		index := w.State.Action(action)
		read := slices.Clone(index.Reads.Args)
		for _, b := range w.BoundsOn(index) {
			read = append(read, b.Arguments...)
		}
		read = slices.AppendSeq(read, maps.Keys(index.Limited))
		return index.Reads.AllArgs || slices.ContainsFunc(r.Long, func(name string) bool {
			return slices.ContainsFunc(read, func(path string) bool { return strings.HasPrefix(path, name) })
		})
	})
}

func judgeNeeds(w *world.World, r *brief) (actions []string) {
	w.Pinned = map[cedar.EntityUID]world.Found{}
	for _, e := range r.Entities {
		entity := cedar.Entity{UID: e.UID, Parents: cedar.NewEntityUIDSet(e.Parents...), Attributes: e.Attributes.Record, Tags: e.Tags.Record}
		w.Pinned[e.UID] = world.Found{Entity: entity, Exists: true}
	}
	for _, need := range r.Needs {
		has := r.madeBy(w.Principal)
		if need.Action != policy.Self {
			has = w.Principal.UID != r.Requester && w.Principal.Host == "" && mayApprove(w, need.Action, r)
		}
		if has {
			actions = append(actions, need.Action)
		}
	}
	return actions
}

// mayApprove has Cedar decide an approver's action on a call's resource.
func mayApprove(w *world.World, action string, r *brief) bool {
	index := w.State.Action(action)
	arguments := map[string]cedar.Value{}
	for _, arg := range r.Arguments {
		if !index.Reads.Argument(arg.Name) {
			continue
		}
		if arg.Inexact {
			return false
		}
		if arg.Cedar != nil {
			v, err := arg.Cedar.cedar()
			if err != nil {
				return false
			}
			arguments[arg.Name] = v
		}
	}
	policies, fields := index.PoliciesFor(w.Subject.Lineage), r.fields(w)
	var derived cedar.Value
	if index.Reads.Any(cedarx.KeyDerived) {
		var err error
		if derived, err = field.PartsRead("derived", policies...).Of(fields.Derived).Cedar(); err != nil {
			return false
		}
	}
	var v gate.Verdict
	v.Evaluate(w, policies, gate.Vote(w, index, r.Resource, r.Requester, arguments, derived))
	bounds := w.BoundsOn(index)
	for _, p := range v.Permits {
		bounds = append(bounds, p.Ceilings...)
	}
	for _, b := range bounds {
		if slices.ContainsFunc(b.Arguments, func(name string) bool { _, rule := fields.Broken(b, name); return rule != "" }) {
			return false
		}
	}
	return v.Passes() && !slices.ContainsFunc(slices.Concat(v.Permits, v.Held), barsVote) && withinBounds(r.Arguments, bounds)
}

// fields returns the call as what an approver's bounds can name.
func (b *brief) fields(w *world.World) *field.Call {
	return &field.Call{Derived: readDecimals(call.Reparse(b.Derived)), World: w, Resource: b.Resource, Argument: func(name string) (value.Value, bool) {
		i := slices.IndexFunc(b.Arguments, func(arg storedArgument) bool { return arg.Name == name })
		if i < 0 {
			return value.Value{}, false
		}
		return call.Reparse([]byte(b.Arguments[i].JSON)), true
	}}
}

// barsVote reports whether a policy asks for what no vote can give: an approval
// of its own, or a charge. A budget on every action is one on calls alone.
func barsVote(p *policy.Policy) bool {
	return p.Approval != nil || p.Budget != nil && (!p.Action.Equal.IsZero() || p.Action.In != nil)
}

// withinBounds holds a call's arguments to an approver's bounds. Nothing is refilled.
func withinBounds(arguments []storedArgument, all []*bound.Bound) bool {
	for _, arg := range arguments {
		bounds := slices.DeleteFunc(slices.Clone(all), func(b *bound.Bound) bool { return !slices.Contains(b.Arguments, arg.Name) })
		if len(bounds) == 0 {
			continue
		}
		var seen, given value.Value
		if arg.JSON != "" {
			var err error
			if seen, err = value.Parse(arg.JSON, len(arg.JSON)); err != nil {
				return false
			}
		}
		if !arg.Omitted {
			given = seen
		}
		denied := slices.ContainsFunc(bounds, func(b *bound.Bound) bool { return b.Deny != nil && b.Denies(seen) })
		if broken, _ := bound.FirstBroken(bounds, given); broken != nil || denied || plan.Lacks(given, bounds) {
			return false
		}
	}
	return true
}
