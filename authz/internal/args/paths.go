package args

import (
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Fields returns the arguments and derived values as what a path can lead into.
func (a *Args) Fields(w *world.World, t *tool.Tool, resource cedar.EntityUID) *field.Call {
	return &field.Call{Derived: a.Derived, World: w, Resource: resource, Argument: func(name string) (value.Value, bool) {
		if i := t.Schema.Index(name); i >= 0 {
			return t.WithZeros(i, a.Values[i]), true
		}
		return value.Value{}, false
	}}
}

// CheckAttributes holds the attributes of the resource and the principal to their
// bounds and ceilings. It comes before any refusal that says more than a denial
// does, since that would tell of a resource that may not be touched.
func CheckAttributes(w *world.World, p *plan.Plan, a *Args, resource cedar.EntityUID, permits []*policy.Policy, trace *call.Trace) *call.Refusal {
	switch rejected := brokenPaths(w, p, a, resource, permits, trace, field.Attribute); {
	case w.Err != nil:
		return call.Failed(w.Err)
	case rejected != nil:
		a.Rejected = append(a.Rejected, rejected[0])
		return call.Denied(rejected[0].Policy)
	}
	return nil
}

// CheckPaths holds nested and derived values to their bounds and ceilings. None
// of them is ever refilled.
func CheckPaths(w *world.World, p *plan.Plan, a *Args, resource cedar.EntityUID, permits []*policy.Policy, trace *call.Trace) *call.Refusal {
	rejected := brokenPaths(w, p, a, resource, permits, trace, field.Nested, field.Derived)
	if rejected == nil {
		return nil
	}
	a.Rejected = append(a.Rejected, rejected...)
	reasons := call.Map(rejected, func(x call.Rejection) string { return x.Name + " " + x.Reason })
	detail := "A value was rejected, so nothing was done: " + strings.Join(reasons, "; ") + "."
	return &call.Refusal{Name: call.ArgumentRejected, Detail: detail, Allowed: p.Allowed(permits)}
}

// brokenPaths returns what breaks a bound or a ceiling, of the paths with one of these roots.
func brokenPaths(w *world.World, p *plan.Plan, a *Args, resource cedar.EntityUID, permits []*policy.Policy, trace *call.Trace, roots ...field.Root) (rejected []call.Rejection) {
	bounds := slices.Clip(p.OnPaths)
	for _, permit := range permits {
		bounds = append(bounds, permit.Ceilings...)
	}
	fields := a.Fields(w, p.Tool, resource)
	for _, b := range bounds {
		for _, name := range b.Arguments {
			if root, _ := field.Of(p.Tool, name); !slices.Contains(roots, root) {
				continue
			}
			step := call.Step{Name: "narrow", Summary: name + " is within bounds", Bounds: []string{b.ID}}
			if _, rule := fields.Broken(b, name); rule != "" {
				step.Summary = name + " is rejected by " + b.ID + ": it " + b.Reason(rule)
				rejected = append(rejected, call.Rejection{Name: name, Rule: rule, Reason: b.Reason(rule), Policy: b.ID})
			}
			trace.Note(step)
		}
	}
	return rejected
}

// NameForbidden reports whether an argument that names an entity breaks one of
// the principal's bounds, or a ceiling of permits.
func (a *Args) NameForbidden(p *plan.Plan, permits []*policy.Policy) bool {
	for i, v := range a.Values {
		if b, _ := broken(p.Tool, i, &v, p.BoundsOn(i, permits)); b != nil && p.Tool.Identifies[i] {
			return true
		}
	}
	return false
}
