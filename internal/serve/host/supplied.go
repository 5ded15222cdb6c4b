package host

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/tools"
)

// The refusals that ask a host to supply more, and to send the call again.
const (
	DerivedNeeded  = "DerivedNeeded"
	EntitiesNeeded = "EntitiesNeeded"
)

// Supplied is what only the application can know of a call.
type Supplied struct {
	// Derived are the derived values of the arguments as they were sent, and
	// DerivedFor those of any others that were asked for.
	Derived    json.RawMessage `json:"derived"`
	DerivedFor []Derivation    `json:"derived_for"`
	Found
}

// Any reports whether anything is supplied.
func (s *Supplied) Any() bool {
	return s.Derived != nil || s.DerivedFor != nil || s.EntityTypes != nil || s.Entities != nil || s.Absent != nil
}

// A Derivation is what some arguments give: values, or an error that the model is told.
type Derivation struct {
	Args   json.RawMessage `json:"args"`
	Values json.RawMessage `json:"values,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// A deriver answers for a tool's derived values from what a call brought.
type deriver struct {
	call   *Call
	action authz.Action
	// wanted are arguments for which it had none.
	wanted json.RawMessage
}

func (d *deriver) derive(_ context.Context, args json.RawMessage) (json.RawMessage, error) {
	asked := parse(args)
	for _, given := range d.call.DerivedFor {
		if !parse(given.Args).Equal(asked) {
			continue
		} else if given.Error != "" {
			return nil, tools.Errorf("%s", given.Error)
		}
		return given.Values, nil
	}
	if given := parse(d.call.Derived); given.Kind > value.Null && d.asSent(asked) {
		return d.call.Derived, nil
	}
	d.wanted = args
	return nil, tools.Errorf("The application gave no derived values for these arguments.")
}

// asSent reports whether args are those that were sent, but for the tool's own defaults.
func (d *deriver) asSent(args value.Value) bool {
	sent, properties := parse(d.call.arguments()), parse(d.action.Parameters).Get("properties")
	return !slices.ContainsFunc(value.Changed(sent, args), func(name string) bool {
		now := args.Get(name)
		return sent.Get(name).Kind > value.Null || now.Kind > value.Null && !now.Equal(properties.Get(name).Get("default"))
	})
}

// parse gives the absent value for what it cannot read.
func parse(text json.RawMessage) value.Value {
	v, _ := value.Parse(string(text), 2*value.DefaultDepth)
	return v
}

// lacking returns the answer for a call that cannot be decided until the host
// supplies more, or nil. It spends, opens and records nothing.
func (x *attempt) lacking(ctx context.Context, c tools.Call) *Answer {
	if c.Derive == nil && len(x.EntityTypes) == 0 {
		return nil
	}
	missing := x.missing(ctx, c)
	if len(missing) == 0 && x.deriver.wanted == nil {
		return nil
	}
	// The model is told nothing of either, should a host pass this on.
	const detail = "The application has not supplied all that this call needs, so nothing was done."
	if len(missing) == 0 {
		a := x.refuse(ctx, DerivedNeeded, detail)
		a.Args = x.deriver.wanted
		return a
	}
	a := x.refuse(ctx, EntitiesNeeded, detail)
	for _, uid := range missing {
		a.Entities = append(a.Entities, UID(uid))
	}
	return a
}

// missing decides the call on trial, and returns the entities that it looked up
// and that the host has yet to answer for.
func (x *attempt) missing(ctx context.Context, c tools.Call) []cedar.EntityUID {
	missing := map[cedar.EntityUID]bool{}
	c.Mode = tools.Decide
	// The entities have been checked. One that is missing is taken to exist, so that one pass finds all that the arguments name.
	c.Entities, _ = x.sources(func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		missing[uid] = true
		return cedar.Entity{UID: uid}, true, nil
	})
	x.set.Call(ctx, x.principal, c)
	return slices.SortedFunc(maps.Keys(missing), func(a, b cedar.EntityUID) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.ID, b.ID))
	})
}
