package gate

import (
	"errors"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Screen denies a call that no derived values could get past the gate. The
// application is then not asked for any, so that its answer cannot tell which ids exist.
func (v *Verdict) Screen(w *world.World, p *plan.Plan, in Input, c *Context, trace *call.Trace) *call.Refusal {
	if no := v.start(w, p, in, c); no != nil {
		return no
	}
	var lineage []world.Ancestor
	for _, rule := range p.Policies {
		if v.Missing || rule.Hide != nil || !w.InScope(&rule.Resource, v.Resource, &lineage) {
			continue
		}
		switch outcomes := rule.PossibleWithout(&c.env, cedarx.KeyDerived); {
		case outcomes == cedarx.Error:
			v.Failures = append(v.Failures, Failure{rule, errors.New("it fails whatever the derived values are")})
			if rule.Limits() {
				v.Blockers = append(v.Blockers, rule)
			}
		case !rule.Forbid && outcomes&cedarx.True != 0:
			v.Permits = append(v.Permits, rule)
		case rule.Forbid && !rule.Spends() && outcomes&cedarx.False == 0:
			v.Blockers = append(v.Blockers, rule)
		}
	}
	if w.Err == nil && v.Passes() {
		return nil
	}
	return v.refusal(w, p, in, c, nil, trace)
}

// tell returns what @tell_model has the model told of a denial, or "".
//
// It speaks only if a permit matched and every forbid in the way has something to
// tell: the principal could then act on the resource, and so may know of it.
// Where nothing but such forbids looks at the resource, one that does not exist
// is told the same as one that they deny.
func (v *Verdict) tell(w *world.World, p *plan.Plan, c *Context) string {
	judged := v
	if v.Missing {
		if !slices.ContainsFunc(p.Policies, func(q *policy.Policy) bool { return q.Tell != "" }) ||
			slices.ContainsFunc(p.Policies, func(q *policy.Policy) bool {
				return q.Tell == "" && q.Hide == nil && (!q.Forbid || !q.Spends()) && q.ReadsResource()
			}) {
			return ""
		}
		judged = new(Verdict)
		judged.Evaluate(w, p.Policies, &c.env)
	}
	blockers := slices.DeleteFunc(slices.Clone(judged.Blockers), func(q *policy.Policy) bool { return v.Missing && q.Spends() })
	if w.Err != nil || len(judged.Permits) == 0 || len(blockers) == 0 || slices.ContainsFunc(blockers, func(q *policy.Policy) bool { return q.Tell == "" }) {
		return ""
	}
	return blockers[0].Tell
}

// hiding returns the rules on results that may apply to a call, whatever its result.
func hiding(w *world.World, p *plan.Plan, c *Context) (rules []*policy.Policy) {
	var lineage []world.Ancestor
	for _, rule := range p.Policies {
		if rule.Hide != nil && w.InScope(&rule.Resource, c.env.Resource, &lineage) &&
			c.either(func() bool { return rule.PossibleWithout(&c.env, cedarx.InResult.Keys()) != cedarx.False }) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Hides reports whether a rule hides, with v as the value of a key that only a
// result has. So it does if it fails to evaluate. c must be as Judge left it.
func (c *Context) Hides(rule *policy.Policy, key cedarx.Keys, v cedar.Value) bool {
	c.place, c.resultKey, c.result, c.record = cedarx.InCall|cedarx.InResult, key, v, nil
	return c.either(func() bool {
		outcome, _ := rule.Eval(&c.env)
		return outcome != cedarx.False || c.world.Err != nil
	})
}
