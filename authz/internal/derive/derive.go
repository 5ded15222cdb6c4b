// Package derive gets the values that the application works out from a call's arguments.
package derive

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
)

// A Func is the twin of authz.Request.Derive.
type Func = func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)

// A Derivation is what some arguments gave.
type Derivation struct{ Arguments, Values json.RawMessage }

// A Deriver asks its function once for the same arguments, so that all who look
// at one call see the same values.
type Deriver struct {
	Func Func
	Made []Derivation
}

// lending is the context of a Func, which spares package tools a second parse of the arguments.
type lending struct {
	context.Context
	value.Loan
}

// forModel is an error that was written for the model.
type forModel interface {
	error
	ForModel() string
}

// Values gives the arguments their derived values. They are absent only
// if nobody can give them, and nothing in policy needs them.
func (d *Deriver) Values(ctx context.Context, p *plan.Plan, a *args.Args, trace *call.Trace) *call.Refusal {
	t := p.Tool
	if d.Func == nil {
		if p.NeedsDerived {
			return call.Failed(fmt.Errorf("policy reads the derived values of %s, and nothing here gives them", t.Tool))
		}
		return nil
	}
	arguments := t.AppendArguments(make([]byte, 0, 64), a.Values, a.Extra)
	i := slices.IndexFunc(d.Made, func(made Derivation) bool { return bytes.Equal(made.Arguments, arguments) })
	var text json.RawMessage
	var err error
	if i >= 0 {
		text = d.Made[i].Values
	} else {
		lender := &lending{Context: ctx}
		value.Lend(lender, &a.Values)
		defer value.Lend(lender, nil)
		err = call.Contain(func() (err error) {
			text, err = d.Func(lender, slices.Clone(arguments))
			return err
		})
	}
	if told, ok := errors.AsType[forModel](err); ok {
		return &call.Refusal{Name: call.ValidationFailed, Detail: "Nothing was done. " + mask.Clip(told.ForModel(), 4096)}
	}
	if err == nil {
		a.Derived, err = read(t, text)
	}
	if err != nil {
		return call.Failed(fmt.Errorf("the derived values of %s: %w", t.Tool, err))
	}
	if i < 0 {
		d.Made = append(d.Made, Derivation{arguments, a.Derived.Append(make([]byte, 0, len(text)))})
	}
	if trace != nil {
		trace.Note(call.Step{Name: "derive", Summary: a.Derived.String()})
	}
	return nil
}

// read holds derived values to the types of their schema. Its errors quote no value.
func read(t *tool.Tool, text json.RawMessage) (value.Value, error) {
	if len(text) > args.DefaultMaxBytes {
		return value.Value{}, fmt.Errorf("they take %d bytes, and the limit is %d", len(text), args.DefaultMaxBytes)
	}
	v, err := value.Parse(string(text), value.DefaultDepth)
	if err != nil || v.Kind != value.Object {
		return value.Value{}, errors.New("they are not a JSON object")
	}
	for _, p := range t.Derived.Properties {
		if p.Required && !slices.Contains(v.Names, p.Name) {
			return value.Value{}, fmt.Errorf("they lack %.80q", p.Name)
		}
	}
	v, misfit := tool.Typed(t.Derived, v)
	if misfit != nil {
		return value.Value{}, fmt.Errorf("%.200s is not of the type that is declared", misfit)
	}
	return v, nil
}
