// Package plan works out what there is to check when one principal calls one tool.
package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A Plan holds no decision, only which policies and bounds apply.
type Plan struct {
	*world.Action
	Tool *tool.Tool
	// Policies admit this principal and action, and are in order.
	Policies []*policy.Policy

	// Bounds, Defaults and Read are parallel to the tool's arguments.
	// Bounds are the principal's own, then its ancestors', nearest first.
	Bounds   [][]*bound.Bound
	Defaults []value.Value
	// Read marks the arguments that policy looks at or may change.
	Read []bool
	// Elsewhere names limited arguments that only other tools of the action have.
	Elsewhere []string

	// OnPaths are the principal's bounds that name a path. HasPaths is set if there
	// are any, or if a ceiling or a budget has one.
	OnPaths  []*bound.Bound
	HasPaths bool
	// NeedsDerived is set if the derived values bear on the call, and Hides if any policy is on results.
	NeedsDerived, Hides bool
	// DerivedRead are the parts of the derived values that Policies read.
	DerivedRead field.Parts
	// Attributes are the action's, and those that paths name.
	Attributes map[string]bool
	// entered names the arguments that a path leads into.
	entered []string

	declared func() []policy.Tool
	offered  atomic.Pointer[offered]
	dropped  atomic.Pointer[[]policy.Dropped]
}

// For returns the plan of the world's principal. declared returns all the tools
// that the engine has, for when a limit names an argument that t lacks.
func For(w *world.World, t *tool.Tool, declared func() []policy.Tool) (*Plan, error) {
	p := Empty(t)
	p.Action, p.declared = w.State.Action(t.ID), declared
	p.Policies = p.PoliciesFor(w.Subject.Lineage)
	p.Attributes, p.NeedsDerived = p.Action.Attributes, p.Reads.Any(cedarx.KeyDerived)
	p.DerivedRead = field.PartsRead("derived", p.Policies...)
	p.Hides = slices.ContainsFunc(p.Policies, func(rule *policy.Policy) bool { return rule.Hide != nil })
	for _, rule := range p.Policies {
		if a := rule.Approval; a != nil && a.Action != policy.Self {
			p.NeedsDerived = p.NeedsDerived || w.State.Action(a.Action).Reads.Any(cedarx.KeyDerived)
		}
	}
	for name := range p.Limited {
		p.note(name)
	}
	for _, b := range w.BoundsOn(p.Action) {
		if err := p.add(b); err != nil {
			return nil, err
		}
	}
	for i := range t.Schema.Properties {
		p.Read[i] = p.Limits(i) || p.Reads.Any(cedarx.KeyFromUser)
	}
	for _, name := range p.Reads.Args {
		if t.Schema.Index(name) < 0 {
			p.Elsewhere = append(p.Elsewhere, name)
		}
	}
	return p, nil
}

// Empty returns the plan of a tool that nothing governs.
func Empty(t *tool.Tool) *Plan {
	n := len(t.Schema.Properties)
	return &Plan{Action: &world.Action{}, Tool: t, Bounds: make([][]*bound.Bound, n), Defaults: make([]value.Value, n), Read: make([]bool, n)}
}

// Limits reports whether the value of an argument bears on the decision.
func (p *Plan) Limits(i int) bool {
	name := p.Tool.Schema.Properties[i].Name
	return p.Tool.Identifies[i] || p.Bounds[i] != nil || p.Limited[name] || p.Reads.Argument(name) || slices.Contains(p.entered, name)
}

// note takes in a name that a limit has, and reports whether it is a path of this tool's.
func (p *Plan) note(name string) bool {
	switch root, path := field.Of(p.Tool, name); root {
	case field.Argument:
		return false
	case field.Nowhere:
		first, _, _ := strings.Cut(strings.ReplaceAll(name, value.Each, "."), ".")
		p.Elsewhere = append(p.Elsewhere, name, first)
		return false
	case field.Nested:
		p.entered = append(p.entered, path[0])
	case field.Derived:
		p.NeedsDerived = true
	case field.Attribute:
		p.Attributes = maps.Clone(p.Attributes)
		for _, step := range path[1:] {
			p.Attributes[step] = true
		}
	}
	p.HasPaths = true
	return true
}

func (p *Plan) add(b *bound.Bound) (err error) {
	for _, name := range b.Arguments {
		i := p.Tool.Schema.Index(name)
		if i < 0 {
			if p.note(name) && !slices.Contains(p.OnPaths, b) {
				p.OnPaths = append(p.OnPaths, b)
			}
			continue
		}
		p.Bounds[i] = append(p.Bounds[i], b)
		if b.Default.Kind != value.Absent && p.Defaults[i].Kind == value.Absent {
			if p.Defaults[i], err = p.Tool.Schema.Properties[i].Schema.Convert(b.Default); err != nil {
				return fmt.Errorf("the default of bound %q does not fit %s of %s: %w", b.ID, name, p.Tool.Tool, err)
			}
		}
	}
	return nil
}

// BoundsOn returns every bound on an argument: the principal's, then the
// ceilings of permits. They go in room, if they fit.
func (p *Plan) BoundsOn(i int, permits []*policy.Policy, room ...*bound.Bound) []*bound.Bound {
	bounds := room[:0]
	bounds = append(bounds, p.Bounds[i]...)
	for _, permit := range permits {
		for _, ceiling := range permit.Ceilings {
			if slices.Contains(ceiling.Arguments, p.Tool.Schema.Properties[i].Name) {
				bounds = append(bounds, ceiling)
			}
		}
	}
	return bounds
}

// Dropped returns the limits that were meant for the tool, but name an argument
// that no tool declares. One on an approver's action is charged to the forbid
// that asks for the approval.
func (p *Plan) Dropped(w *world.World) []policy.Dropped {
	if known := p.dropped.Load(); known != nil {
		return *known
	}
	t, dir, all := p.Tool.Describe(), w.State.Dir, sync.OnceValue(p.declared)
	dropped := dir.Dropped(t, p.Policies, w.BoundsOn(p.Action), all)
	for _, asker := range p.Policies {
		if asker.Approval == nil || asker.Approval.Action == policy.Self {
			continue
		}
		approver := w.State.Action(asker.Approval.Action)
		for _, found := range dir.Dropped(t, approver.All, w.State.AllBoundsOn(approver), all) {
			dropped = append(dropped, policy.Dropped{Policy: asker, ID: asker.ID, Reason: found.Reason})
		}
	}
	p.dropped.Store(&dropped)
	return dropped
}
