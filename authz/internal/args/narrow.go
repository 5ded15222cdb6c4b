package args

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A narrowing is what checking every argument came to.
type narrowing struct {
	supplied, suppliedRejected int
	keptToolDefault            bool
	lacking                    []string
	irreplaceable              string
	mustRefuse                 bool
}

// Narrow checks every value against its bounds, and replaces those that fail by
// a default where it may. A value is never clamped, and never just dropped.
func Narrow(p *plan.Plan, a *Args, permits []*policy.Policy, trace *call.Trace) *call.Refusal {
	var room [4]*bound.Bound
	n := narrowing{supplied: len(a.Extra.Names)}
	for i := range p.Tool.Schema.Properties {
		arg := &p.Tool.Schema.Properties[i]
		bounds := p.BoundsOn(i, permits, room[:]...)
		if a.Sources[i] == Proposed {
			n.supplied++
		}
		if a.lacks(i, bounds) {
			n.lacking = append(n.lacking, arg.Name)
		}
		b, rule := broken(p.Tool, i, &a.Values[i], bounds)
		explainBounds(trace, p.Tool, i, a.Values[i], bounds, b, rule)
		if b == nil {
			n.keptToolDefault = n.keptToolDefault || a.Sources[i] == ToolDefault
			continue
		}
		a.Rejected = append(a.Rejected, call.Rejection{
			Name: arg.Name, Rule: rule, Reason: b.Reason(rule), Policy: b.ID, Value: p.Tool.WithZeros(i, a.Values[i]).Append(nil),
		})
		if p.Tool.Identifies[i] {
			return call.Denied()
		}
		a.refill(p, i, bounds, &n)
	}
	if no := n.refusal(p, a.Rejected, permits); no != nil {
		return no
	}
	for _, r := range a.Rejected {
		if trace != nil {
			trace.Note(a.defaultStep(p, p.Tool.Schema.Index(r.Name), "narrow", "is replaced by"))
		}
	}
	return nil
}

// broken returns the first of bounds that an argument breaks, and the rule.
// An omitted Go field reaches the body as its zero, so that may not be denied.
func broken(t *tool.Tool, i int, v *value.Value, bounds []*bound.Bound) (*bound.Bound, string) {
	if b, rule := bound.FirstBroken(bounds, *v); b != nil {
		return b, rule
	}
	for _, b := range bounds {
		if b.Deny != nil && b.Denies(t.WithZeros(i, *v)) {
			return b, bound.DenySet
		}
	}
	return nil, ""
}

// refill replaces a rejected value by the first default that passes bounds.
func (a *Args) refill(p *plan.Plan, i int, bounds []*bound.Bound, n *narrowing) {
	arg := &p.Tool.Schema.Properties[i]
	if a.Sources[i] == Proposed {
		n.suppliedRejected++
		a.Narrowed = append(a.Narrowed, arg.Name)
	}
	n.mustRefuse = n.mustRefuse || !p.Refills(bounds)
	passes := func(v value.Value) bool {
		b, _ := broken(p.Tool, i, &v, bounds)
		return v.Kind != value.Absent && b == nil && !plan.Lacks(v, bounds)
	}
	switch {
	case a.Sources[i] == Proposed && slices.ContainsFunc(bounds, func(b *bound.Bound) bool { return b.OnReject == bound.Refuse }):
		// No default may take its place, so it does not matter whether there is one.
	case passes(p.Defaults[i]):
		a.Values[i], a.Sources[i] = p.Defaults[i], PrincipalDefault
	case passes(arg.Default):
		a.Values[i], a.Sources[i] = arg.Default, ToolDefault
	case arg.Default.Kind != value.Absent:
		n.irreplaceable = call.SignatureDefaultRejected
	case n.irreplaceable == "":
		n.irreplaceable = call.DefaultUnavailable
	}
}

func (n *narrowing) refusal(p *plan.Plan, rejected []call.Rejection, permits []*policy.Policy) *call.Refusal {
	var name, why string
	switch {
	case n.supplied > 0 && n.suppliedRejected == n.supplied && !n.keptToolDefault:
		name, why = call.NoValidArguments, "Every argument was rejected"
	case n.irreplaceable == call.SignatureDefaultRejected:
		name, why = n.irreplaceable, "The tool's own default is outside this user's bounds"
	case n.irreplaceable == call.DefaultUnavailable:
		name, why = n.irreplaceable, "A rejected argument has no default to take its place"
	case n.lacking != nil || !n.mustRefuse:
		return refuseLacking(p, n.lacking, permits)
	default:
		name, why = call.ArgumentRejected, "An argument was rejected"
	}
	reasons := call.Map(rejected, func(r call.Rejection) string { return r.Name + " " + r.Reason })
	return &call.Refusal{Name: name, Detail: why + ", so nothing was done: " + strings.Join(reasons, "; ") + ".", Allowed: p.Allowed(permits)}
}

// CheckCeilings holds narrowed arguments to the permits that match them now.
// There is no second narrowing.
func CheckCeilings(p *plan.Plan, a *Args, permits []*policy.Policy, trace *call.Trace) *call.Refusal {
	var room [4]*bound.Bound
	var lacking []string
	for i := range p.Tool.Schema.Properties {
		arg := &p.Tool.Schema.Properties[i]
		bounds := p.BoundsOn(i, permits, room[:]...)
		if b, rule := broken(p.Tool, i, &a.Values[i], bounds); b != nil {
			explainBounds(trace, p.Tool, i, a.Values[i], bounds, b, rule)
			return call.Denied(b.ID)
		}
		if a.lacks(i, bounds) {
			lacking = append(lacking, arg.Name)
		}
	}
	return refuseLacking(p, lacking, permits)
}

// refuseLacking is nil if there are no names.
func refuseLacking(p *plan.Plan, names []string, permits []*policy.Policy) *call.Refusal {
	if names == nil {
		return nil
	}
	detail := "Nothing was done. These need a value and have no default: " + strings.Join(names, ", ") + "."
	return &call.Refusal{Name: call.DefaultUnavailable, Detail: detail, Allowed: p.Allowed(permits)}
}

func explainBounds(trace *call.Trace, t *tool.Tool, i int, v value.Value, bounds []*bound.Bound, broken *bound.Bound, rule string) {
	if trace == nil || len(bounds) == 0 || v.Kind == value.Absent && broken == nil {
		return
	}
	verdict := "is within bounds"
	if broken != nil {
		verdict = "is rejected by " + broken.ID + ": it " + broken.Reason(rule)
	}
	summary := fmt.Sprintf("%s = %s %s", t.Schema.Properties[i].Name, t.WithZeros(i, v), verdict)
	trace.Note(call.Step{Name: "narrow", Summary: summary, Bounds: call.Map(bounds, func(b *bound.Bound) string { return b.ID })})
}
