// Package gate has Cedar decide a call, and says what can be known of a tool
// before its arguments are.
package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/trust"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// An Input is what is known of a call, besides who makes it.
type Input struct {
	Args  *args.Args
	Facts *call.Facts
	// Origins is nil if they are not tracked.
	Origins *trust.Traced
	// Filters is set if the result will pass through policy.
	Filters bool
}

// A Verdict sorts the policies that bear on a call, each list in policy order.
type Verdict struct {
	Resource cedar.EntityUID
	// Refs are the entities that the arguments name.
	Refs cedar.RecordMap
	// Missing is set if one of those does not exist, and so no policy was asked.
	Missing bool

	// Permits matched. Their ceilings and budgets bind the call.
	Permits []*policy.Policy
	// Held are forbids that matched, but that an approval or a budget can lift.
	Held []*policy.Policy
	// Blockers are the other forbids that matched, and the policies whose
	// failure to evaluate might have dropped a limit.
	Blockers []*policy.Policy
	Failures []Failure
	// Hiding are the rules that may apply to the result.
	Hiding []*policy.Policy
}

// A Failure says why a policy's conditions failed to evaluate.
type Failure struct {
	Policy *policy.Policy
	Err    error
}

// Passes reports whether the call is permitted.
func (v *Verdict) Passes() bool { return len(v.Permits) > 0 && len(v.Blockers) == 0 }

// Judge has Cedar decide the call as it stands, and replaces v. c is only room to work in.
func (v *Verdict) Judge(w *world.World, p *plan.Plan, in Input, c *Context, trace *call.Trace) *call.Refusal {
	if no := v.start(w, p, in, c); no != nil {
		return no
	}
	var droppedBounds []string
	if !v.Missing {
		v.Evaluate(w, p.Policies, &c.env)
		if v.Passes() && c.hasSince() {
			v.alsoSince(w, p, c)
		}
		if v.Passes() {
			droppedBounds = v.countDropped(w, p, &c.env, trace)
		}
		if v.Passes() && p.Hides {
			w.Now() // rules on the result see the time of the decision, however long the tool takes
			if v.Hiding = hiding(w, p, c); !in.Filters {
				v.Blockers, v.Hiding = v.Hiding, nil
			}
		}
	}
	return v.refusal(w, p, in, c, droppedBounds, trace)
}

// start fills the context, and finds the entities that the call names.
func (v *Verdict) start(w *world.World, p *plan.Plan, in Input, c *Context) *call.Refusal {
	*v = Verdict{}
	v.Resource = p.Tool.Resource.UID
	if no := c.fill(w, p, in); no != nil {
		return Conceal(w, p, in.Facts, no)
	}
	v.Missing = !v.locate(w, p.Tool, in.Args.Values)
	c.env.Resource, c.refs = v.Resource, v.Refs
	return nil
}

// refusal is nil if the verdict lets the call go on.
func (v *Verdict) refusal(w *world.World, p *plan.Plan, in Input, c *Context, droppedBounds []string, trace *call.Trace) *call.Refusal {
	if w.Err != nil {
		if hiddenAnyway(w, p, in.Facts) {
			return call.Denied()
		}
		return call.Failed(w.Err)
	}
	if trace != nil {
		explain(trace, p, in, v)
	}
	switch {
	case droppedBounds != nil:
		return call.Denied(droppedBounds...)
	case v.Passes():
		return nil
	}
	no := call.Denied(IDs(v.Blockers)...)
	no.Detail = v.tell(w, p, c)
	return no
}

// Evaluate adds the outcomes of policies whose principal and action are known
// to match. The caller must check w.Err before trusting the verdict.
func (v *Verdict) Evaluate(w *world.World, policies []*policy.Policy, env *cedarx.Env) {
	var lineage []world.Ancestor
	for i, p := range policies {
		if p.Hide != nil || !w.InScope(&p.Resource, env.Resource, &lineage) {
			continue
		}
		switch outcome, err := p.Eval(env); {
		case outcome == cedarx.False:
		case outcome == cedarx.Error:
			v.Failures = append(v.Failures, Failure{p, err})
			if p.Limits() {
				v.Blockers = append(v.Blockers, p)
			}
		case !p.Forbid && v.Permits == nil:
			v.Permits = policies[i : i+1 : i+1] // most calls match one permit, which needs no copy
		case !p.Forbid:
			v.Permits = append(v.Permits, p)
		case p.Spends():
			v.Held = append(v.Held, p)
		default:
			v.Blockers = append(v.Blockers, p)
		}
	}
}

// alsoSince judges the call again with what has been completed since it was
// proposed. It must pass both times, and is bound by all that matched either time.
func (v *Verdict) alsoSince(w *world.World, p *plan.Plan, c *Context) {
	now := Verdict{Resource: v.Resource, Refs: v.Refs}
	c.setSince(true)
	now.Evaluate(w, p.Policies, &c.env)
	c.setSince(false)
	if now.Passes() {
		now.Permits, now.Held = union(v.Permits, now.Permits), union(v.Held, now.Held)
	}
	*v = now
}

func union(a, b []*policy.Policy) []*policy.Policy {
	return slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a, b)), policy.ByOrder))
}

// IDs returns those of policies.
func IDs(policies []*policy.Policy) []string {
	return call.Map(policies, func(p *policy.Policy) string { return p.ID })
}

// locate derives the resource and the refs from the arguments, and reports
// whether they all exist. An omitted ref is absent.
func (v *Verdict) locate(w *world.World, t *tool.Tool, values []value.Value) (ok bool) {
	if t.Resource.Fixed() && len(t.Refs) == 0 {
		return true
	}
	attributes := w.Subject.Entity.Attributes
	if v.Resource, ok = t.Resource.Fill(values, attributes); !ok || !present(w, t, v.Resource) {
		return false
	}
	for _, r := range t.Refs {
		given := values[r.Arg]
		if given.Kind <= value.Null {
			continue
		}
		ids, each := []value.Value{given}, slices.Clone(values)
		if given.Kind == value.Array {
			ids = given.Items
		}
		entities := make([]cedar.Value, len(ids))
		for i, id := range ids {
			each[r.Arg] = id
			uid, ok := r.Fill(each, attributes)
			if entities[i] = uid; !ok || !w.Find(uid).Exists {
				return false
			}
		}
		if v.Refs == nil {
			v.Refs = cedar.RecordMap{}
		}
		if name := cedar.String(t.Schema.Properties[r.Arg].Name); given.Kind == value.Array {
			v.Refs[name] = cedar.NewSet(entities...)
		} else {
			v.Refs[name] = entities[0]
		}
	}
	return true
}

// present reports whether a tool's resource exists, or need not.
func present(w *world.World, t *tool.Tool, resource cedar.EntityUID) bool {
	return !t.MustExist() || w.Find(resource).Exists
}

func explain(trace *call.Trace, p *plan.Plan, in Input, v *Verdict) {
	if p.Reads.Any(cedarx.KeyUntrusted | cedarx.KeyCompleted | cedarx.KeyDone | cedarx.KeyFromUser | cedarx.KeyStrayed) {
		completed := "unknown"
		if in.Facts.Known {
			completed = fmt.Sprint(slices.Concat(in.Facts.Completed, in.Facts.CompletedSince))
		}
		summary := fmt.Sprintf("run.untrusted %t, run.completed %s, from_user %v", !in.Facts.Trusted, completed, in.Args.FromUser(p.Tool, in.Facts))
		if p.Reads.Any(cedarx.KeyDone) {
			summary += ", run.done " + fmt.Sprintf("%.2000v", cmp.Or[fmt.Stringer](doneSet(in.Facts, true), cedar.String("unknown")))
		}
		if p.Reads.Any(cedarx.KeyStrayed) {
			summary += fmt.Sprint(", run.strayed ", in.Facts.Strayed)
		}
		trace.Note(call.Step{Name: "facts", Summary: summary})
	}
	note := func(summary string, ids ...string) {
		trace.Note(call.Step{Name: "gate", Summary: summary, Policies: ids})
	}
	switch what := p.Tool.ID + " on " + v.Resource.String(); {
	case v.Missing:
		note(v.Resource.String() + ", or another entity that the call names, does not exist")
	case len(v.Permits) == 0:
		note("nothing permits " + what)
	default:
		note("a permit matches "+what, IDs(v.Permits)...)
	}
	for _, f := range v.Failures {
		effect := "is skipped"
		if slices.Contains(v.Blockers, f.Policy) {
			effect = "denies the call"
		}
		note(fmt.Sprintf("a policy fails to evaluate, and %s: %v", effect, f.Err), f.Policy.ID)
	}
	for _, b := range v.Blockers {
		if !slices.ContainsFunc(v.Failures, func(f Failure) bool { return f.Policy == b }) {
			why := "a forbid denies the call"
			if b.Hide != nil {
				why = "a forbid on results denies the call, since its result does not pass through policy here"
			}
			note(why, b.ID)
		}
	}
	if len(v.Hiding) > 0 {
		note("a forbid may hide part of the result", IDs(v.Hiding)...)
	}
	if len(v.Held) > 0 {
		note("a forbid holds the call to an approval or a budget", IDs(v.Held)...)
	}
}
