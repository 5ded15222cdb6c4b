package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
	"github.com/bridle/bridle/internal/run/frame"
)

// Derive returns t with derived values: what the application works out from the
// completed arguments, such as an order's total. Policy reads them as
// context.derived, and the body gets the very same from [Derived].
//
// fn must change nothing. It is not called for a call that policy denies whatever
// it returns, and is called again if policy changes the arguments. An error made
// by [Errorf] is told to the model, and any other makes the call [authz.Unavailable].
func Derive[D, In, Out any](t Tool[D], fn func(context.Context, D, In) (Out, error)) Tool[D] {
	if t.action.Derived = schema.ForResult(reflect.TypeFor[Out]()); t.action.Derived == nil {
		t.action.Derived = json.RawMessage(`{"type":"object"}`)
	}
	if fn == nil {
		t.err = errors.New("it has no function for its derived values")
	}
	arguments, result := codecOf[In](), codecOf[Out]()
	if t.in != reflect.TypeFor[In]() {
		arguments.flat = nil // the values are not parallel to its fields
	}
	t.derive = func(ctx context.Context, deps D, args json.RawMessage, values []value.Value) (json.RawMessage, error) {
		in, err := arguments.read(args, values)
		if err != nil {
			return nil, Errorf("The arguments do not fit the tool: %w", err)
		}
		out, err := fn(ctx, deps, in)
		if err != nil {
			return nil, err
		}
		return result.write(&out)
	}
	return t
}

// Derived returns the derived values that the running call was decided on.
func Derived[Out any](ctx context.Context) (out Out, err error) {
	f := frame.From(ctx)
	if f == nil || f.Decision.Derived == nil {
		return out, errors.New("tools: Derived was called outside a tool that was made by Derive")
	}
	return out, json.Unmarshal(f.Decision.Derived, &out)
}

// deriver returns the function that gives a tool's derived values for some deps.
func (s *Set[D]) deriver(t *Tool[D], deps D) func(context.Context, json.RawMessage) (json.RawMessage, error) {
	return func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		timed := &frame.Timed{Caller: ctx, Limit: time.Now().Add(cmp.Or(t.timeout, s.opts.Timeout, defaultTimeout))}
		defer timed.Cancel()
		return t.derive(timed, deps, args, value.Borrow(ctx))
	}
}
