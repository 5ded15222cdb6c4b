// Package args takes a call's arguments from the text that was proposed to the
// JSON that the tool is given. Each stage changes them in place, and on a
// refusal leaves them as far as they got, for the record.
package args

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/schema"
)

// DefaultMaxBytes limits a proposal that has no limit of its own.
const DefaultMaxBytes = 1 << 20

// A Proposal is the arguments as they were written.
type Proposal struct {
	Text               string
	MaxBytes, MaxDepth int
	// Exact refuses the call unless these are the final arguments.
	Exact bool

	// Masked and FromUser stand in for what the record of a replayed call leaves
	// out. Masked values would not fit their schemas, so they are not decoded.
	Masked   value.Value
	FromUser []string
}

// Args are the one form of a call's arguments that policy, approver, audit and tool see.
type Args struct {
	// Values and Sources are parallel to the tool's arguments. Extra holds those
	// of an open tool that its schema does not name.
	Values  []value.Value
	Sources []Source
	Extra   value.Value
	// Derived are the values that the application worked out from these, or absent.
	Derived value.Value

	Rejected []call.Rejection
	// Narrowed names the arguments that were proposed, and then replaced.
	Narrowed []string

	recordedFromUser []string
}

// A Source says where an argument's value came from.
type Source uint8

// The sources.
const (
	Omitted Source = iota
	Proposed
	PrincipalDefault
	ToolDefault
)

// Room holds the values and sources of a call that has few.
type Room struct {
	values  schema.Room
	sources [4]Source
}

// Decode reads the arguments into a, once, for everybody who will see them.
func Decode(p *plan.Plan, a *Args, in *Proposal, room *Room) *call.Refusal {
	if limit := cmp.Or(in.MaxBytes, DefaultMaxBytes); len(in.Text) > limit {
		return call.Invalid(fmt.Errorf("they take %d bytes, and the limit is %d", len(in.Text), limit))
	}
	var err error
	if depth := cmp.Or(in.MaxDepth, value.DefaultDepth); p.Tool.Open {
		a.Values, a.Extra, err = p.Tool.Schema.OpenArguments(in.Text, depth, p.Read)
	} else {
		a.Values, err = p.Tool.Schema.Arguments(in.Text, depth, &room.values)
	}
	if err != nil {
		return call.Invalid(err)
	}
	for i, name := range in.Masked.Names {
		if at := p.Tool.Schema.Index(name); at >= 0 {
			a.Values[at] = in.Masked.Items[i]
		}
	}
	for _, name := range a.Extra.Names {
		// With no type to read it by, policy and tool could read it differently.
		if slices.ContainsFunc(p.Elsewhere, func(limited string) bool { return strings.EqualFold(name, limited) }) {
			return call.Invalid(fmt.Errorf("policy governs %.80q, which the tool's schema does not declare", name))
		}
	}
	a.Sources, a.recordedFromUser = slices.Grow(room.sources[:0], len(a.Values))[:len(a.Values)], in.FromUser
	clear(a.Sources)
	return nil
}

// Complete gives each omitted argument the principal's default, else the tool's.
func Complete(p *plan.Plan, a *Args, trace *call.Trace) *call.Refusal {
	var lacking []string
	for i := range p.Tool.Schema.Properties {
		arg := &p.Tool.Schema.Properties[i]
		// An open tool applies its own defaults, unless policy needs to see them.
		own := !p.Tool.Open || p.Read[i]
		switch {
		case a.Values[i].Kind != value.Absent:
			a.Sources[i] = Proposed
		case p.Defaults[i].Kind != value.Absent:
			a.Values[i], a.Sources[i] = p.Defaults[i], PrincipalDefault
		case own && arg.Default.Kind != value.Absent:
			a.Values[i], a.Sources[i] = arg.Default, ToolDefault
		}
		if own && arg.Required && a.Sources[i] == Omitted || a.lacks(i, p.Bounds[i]) {
			lacking = append(lacking, arg.Name)
		}
		if a.Sources[i] > Proposed && trace != nil {
			trace.Note(a.defaultStep(p, i, "complete", "="))
		}
	}
	return refuseLacking(p, lacking, nil)
}

func (a *Args) lacks(i int, bounds []*bound.Bound) bool {
	return len(bounds) > 0 && plan.Lacks(a.Values[i], bounds)
}

func (a *Args) defaultStep(p *plan.Plan, i int, name, verb string) call.Step {
	step, whose := call.Step{Name: name}, "tool"
	if a.Sources[i] == PrincipalDefault {
		first := slices.IndexFunc(p.Bounds[i], func(b *bound.Bound) bool { return b.Default.Kind != value.Absent })
		step.Bounds, whose = []string{p.Bounds[i][first].ID}, "principal"
	}
	step.Summary = fmt.Sprintf("%s %s %s, the %s's default", p.Tool.Schema.Properties[i].Name, verb, a.Values[i], whose)
	return step
}

// Seal writes the final arguments down, once the schema accepts them together.
func Seal(p *plan.Plan, a *Args, in *Proposal, trace *call.Trace) (json.RawMessage, *call.Refusal) {
	if !p.Tool.Open {
		if err := p.Tool.Schema.CheckWhole(a.Values); err != nil {
			return nil, call.Invalid(err)
		}
	}
	final := p.Tool.AppendArguments(make([]byte, 0, len(in.Text)+24), a.Values, a.Extra)
	if trace != nil {
		trace.Note(call.Step{Name: "final", Summary: string(final)})
	}
	if !in.Exact {
		return final, nil
	}
	if names := value.Changed(call.Reparse([]byte(in.Text)), call.Reparse(final)); len(names) > 0 {
		return final, &call.Refusal{Name: call.ArgumentRejected, Detail: fmt.Sprintf(
			"Policy would change %.80q, so nothing was done. Give exactly the arguments that the proposal returned.", names[:min(len(names), 10)])}
	}
	return final, nil
}

// Defaults yields the principal's defaults that were used.
func (a *Args) Defaults(t *tool.Tool) iter.Seq[call.Default] {
	return func(yield func(call.Default) bool) {
		for i, source := range a.Sources {
			if source == PrincipalDefault && !yield(call.Default{Name: t.Schema.Properties[i].Name, Value: a.Values[i].Append(nil)}) {
				return
			}
		}
	}
}
