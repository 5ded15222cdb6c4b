package gate

import (
	"slices"
	"time"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A Visibility is what can be said of a tool before its arguments are known.
type Visibility struct {
	Plan    *plan.Plan
	Visible bool
	// Certain are the permits that match whatever the arguments.
	Certain []*policy.Policy
	// Volatile is set if the answer may be another in the next turn.
	Volatile bool
	// outcomes are those of the plan's policies, where they last as long as the plan.
	outcomes []cedarx.Outcomes
}

// Foresee shows a tool if some permit can be true, and every forbid that
// nothing can lift can be false. c is only room to work in. The caller must check w.Err.
func Foresee(w *world.World, p *plan.Plan, facts *call.Facts, c *Context) Visibility {
	v := Visibility{Plan: p, outcomes: make([]cedarx.Outcomes, len(p.Policies))}
	v.judge(w, facts, c, nil)
	passing := w.Sourced || !w.Until.IsZero()
	for i, rule := range p.Policies {
		if judged(rule) && (rule.Reads.Any(cedarx.EachTurn.Keys()) || passing) {
			v.outcomes[i], v.Volatile = 0, true
		}
	}
	v.Volatile = v.Volatile || passing
	return v
}

// Holds reports whether Foresee would say the same now, of a conversation that is as trusted.
func (v *Visibility) Holds(w *world.World, facts *call.Facts, c *Context) bool {
	now := Visibility{Plan: v.Plan, Certain: c.certain[:0]}
	now.judge(w, facts, c, v.outcomes)
	return now.Visible == v.Visible && slices.Equal(now.Certain, v.Certain)
}

// judge evaluates the policies whose outcomes are not known.
func (v *Visibility) judge(w *world.World, facts *call.Facts, c *Context, known []cedarx.Outcomes) {
	w.Sourced, w.Until = false, time.Time{}
	t := v.Plan.Tool
	c.reset(w, cedarx.InManifest, v.Plan.Action, t.Resource.UID, facts)
	anyResource, exists := t.Resource.NamesArguments(), true
	if !anyResource && !t.Resource.Fixed() {
		c.env.Resource, exists = t.Resource.Fill(nil, w.Subject.Entity.Attributes)
		exists = exists && present(w, t, c.env.Resource)
	}

	var permitted, forbidden bool
	var lineage []world.Ancestor
	for i, rule := range v.Plan.Policies {
		var outcomes cedarx.Outcomes
		switch {
		case !judged(rule):
			continue
		case known == nil:
			outcomes = possible(w, rule, &c.env, anyResource, &lineage)
			v.outcomes[i] = outcomes
		case known[i] == 0:
			outcomes = possible(w, rule, &c.env, anyResource, &lineage)
		default:
			outcomes = known[i]
		}
		if rule.Forbid {
			forbidden = forbidden || outcomes&cedarx.False == 0
		} else if permitted = permitted || outcomes&cedarx.True != 0; outcomes == cedarx.True {
			v.Certain = append(v.Certain, rule)
		}
	}
	v.Visible = exists && permitted && !forbidden
}

// judged reports whether a policy bears on a tool's visibility.
func judged(p *policy.Policy) bool { return p.Hide == nil && (!p.Forbid || !p.Spends()) }

// possible returns the outcomes that a policy can have, its resource scope included.
func possible(w *world.World, p *policy.Policy, env *cedarx.Env, anyResource bool, lineage *[]world.Ancestor) cedarx.Outcomes {
	var outcomes cedarx.Outcomes
	switch scope := &p.Resource; {
	case !anyResource:
		if !w.InScope(scope, env.Resource, lineage) {
			return cedarx.False
		}
	case scope.Is != "" && scope.Is != env.Resource.Type, !scope.Equal.IsZero() && scope.Equal.Type != env.Resource.Type:
		return cedarx.False
	case !scope.Equal.IsZero() || scope.In != nil:
		outcomes = cedarx.False
	}
	return outcomes | p.Possible(env, anyResource)
}

// Conceal turns a refusal from before the gate into the gate's own if the tool
// is hidden from the principal, who should learn nothing of its arguments.
func Conceal(w *world.World, p *plan.Plan, facts *call.Facts, no *call.Refusal) *call.Refusal {
	if p.Tool.Ungoverned {
		return no
	}
	switch v := Foresee(w, p, facts, new(Context)); {
	case w.Err != nil:
		return call.Failed(w.Err)
	case !v.Visible:
		return call.Denied()
	case no.Allowed != nil:
		no.Allowed = p.Allowed(v.Certain)
	}
	return no
}

// hiddenAnyway reports whether the tool is hidden without the source that failed.
func hiddenAnyway(failed *world.World, p *plan.Plan, facts *call.Facts) bool {
	w := *failed
	w.Forget()
	return !Foresee(&w, p, facts, new(Context)).Visible && w.Err == nil
}
