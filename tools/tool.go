// Package tools turns Go functions into tools, and is the one path by which any
// of them is called.
//
// A [Set] lists the tools that a user may use, and takes each call through the
// same steps: identify, decode, decide, run and report.
//
//	search := tools.New("search_orders", searchOrders, &tools.Options{
//		Description: "Search orders.", Action: "orders.search", ReadOnly: true,
//	})
//	set, err := tools.NewSet(engine, identify, []tools.Tool[Caller]{search}, nil)
//
// The type parameter D is the application's deps: whatever a run is made for and
// with, such as the signed-in user and a database. The model never sees it.
package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
	"github.com/bridle/bridle/model"
)

// Options describe a tool. A nil *Options gives a governed tool that may write.
type Options struct {
	// Description tells the model what the tool is for.
	Description string
	// Summary is the sentence that approvers read first, as in "Refund {amount} on
	// order {order_id}". It names arguments and derived values. No model sees it.
	Summary string

	// Action is the id of the Cedar action. The default is the tool's name.
	Action string
	// Resource is the Cedar resource; the default is Resource::"<name>". Its id
	// may name arguments and the principal's attributes, as in
	// Order::"{principal.tenant}/{order_id}", and that entity must then exist.
	Resource string
	// Creates lets Resource name an entity that does not exist yet.
	Creates bool
	// Refs names the arguments that hold entity ids, each with a template such
	// as Account::"{to}". Policies see the entities in context.refs.
	Refs map[string]string

	// ReadOnly says that the tool changes nothing. Its calls may run in
	// parallel, be repeated, and have a rejected argument replaced by a default.
	ReadOnly bool
	// Idempotent says that a second call with the same [Key] does nothing more.
	Idempotent bool
	// Destructive makes the tool subject to [SetOptions.Confirm].
	Destructive bool
	// Untrusted says that results hold text from outsiders, such as mail or web
	// pages. Once one is read, policies see context.run.untrusted.
	Untrusted bool
	// Private says that results are not for everybody. Once such a tool is called
	// in an untrusted run, policies see context.run.strayed.
	Private bool

	// Internal keeps the tool from models. Other tools call it with [Invoke].
	Internal bool
	// Ungoverned offers the tool to everybody, signed in or not, with no policy.
	Ungoverned bool
	// Open is for a raw tool that validates for itself. Arguments that its
	// schema does not name pass, and only those that policy reads are converted.
	Open bool

	// Result is the JSON Schema of the result, which policy on results is checked
	// against. A typed tool has that of its Out. The labels x-kind, x-writer and
	// x-trusted-if in it say which values the result vouches for.
	Result json.RawMessage

	// Timeout replaces [SetOptions.Timeout] for this tool.
	Timeout time.Duration
}

// A Tool is a function that can be called through a [Set].
// A mistake in making one is reported by [NewSet].
type Tool[D any] struct {
	action  authz.Action
	timeout time.Duration
	// body is given the final arguments as JSON and, unless that is nil, as values.
	body   func(context.Context, D, json.RawMessage, []value.Value) (Output, error)
	derive func(context.Context, D, json.RawMessage, []value.Value) (json.RawMessage, error)
	// in is the struct that the schema of the arguments was made from, if any.
	in  reflect.Type
	err error
}

// An Output is a tool's result. A typed tool returns one only to include images or documents.
type Output struct {
	// JSON is the structured result. Without it, the text of Parts is the result.
	// With it, a model is also told the text that does not repeat it.
	JSON  json.RawMessage
	Parts []model.Part
}

// New makes a tool of fn. The schema of its arguments comes from the struct In,
// and its result is Out as encoding/json writes it.
//
// A field of In is named by its json tag and described by its jsonschema tag.
// It is optional if it is a pointer, is tagged omitempty or omitzero, or has a
// default tag. An enum tag lists its values, and a mask tag (redact, hmac or
// partial) hides it in audit records. In both In and Out, the tags x-kind, x-writer
// and x-trusted-if label a field for context.origin: see docs/guides/origins.md.
func New[D, In, Out any](name string, fn func(context.Context, D, In) (Out, error), opts *Options) Tool[D] {
	parameters, err := schema.For(reflect.TypeFor[In]())
	t := declare[D](name, parameters, opts)
	t.in = reflect.TypeFor[In]()
	if out := reflect.TypeFor[Out](); t.action.Result == nil && out != reflect.TypeFor[Output]() {
		t.action.Result = schema.ForResult(out)
	}
	switch {
	case err != nil:
		t.err = err
	case fn == nil:
		t.err = errNoFunction
	case t.action.Open:
		t.err = errors.New("only a raw tool can be open")
	}
	arguments, result := codecOf[In](), codecOf[Out]()
	t.body = func(ctx context.Context, deps D, args json.RawMessage, values []value.Value) (Output, error) {
		in, err := arguments.read(args, values)
		if err != nil {
			return Output{}, Errorf("The arguments do not fit the tool (%w): %w", ErrNoEffect, err)
		}
		out, err := fn(ctx, deps, in)
		if err != nil {
			return Output{}, err
		}
		if output, ok := any(&out).(*Output); ok {
			return output.compact()
		}
		text, err := result.write(&out)
		if err != nil {
			return Output{}, fmt.Errorf("%w: %w", errUnreadable, err)
		}
		return Output{JSON: text}, nil
	}
	return t
}

// NewRaw makes a tool whose arguments are described by a JSON Schema. fn is
// given them decided, as a JSON object.
func NewRaw[D any](name string, parameters json.RawMessage, fn func(context.Context, D, json.RawMessage) (Output, error), opts *Options) Tool[D] {
	t := declare[D](name, bytes.Clone(parameters), opts)
	if fn == nil {
		t.err = errNoFunction
	} else if s, err := schema.Compile(parameters); err == nil && s.Destructive() {
		t.action.Destructive = true
	}
	t.body = func(ctx context.Context, deps D, args json.RawMessage, _ []value.Value) (Output, error) {
		out, err := fn(ctx, deps, bytes.Clone(args))
		if err != nil {
			return out, err
		}
		return out.compact()
	}
	return t
}

var errNoFunction = errors.New("it has no function")

func declare[D any](name string, parameters json.RawMessage, o *Options) Tool[D] {
	if o == nil {
		o = new(Options)
	}
	return Tool[D]{timeout: o.Timeout, action: authz.Action{
		Tool: name, Description: o.Description, Summary: o.Summary, Parameters: parameters, Result: bytes.Clone(o.Result),
		ID: o.Action, Resource: o.Resource, Creates: o.Creates, Refs: maps.Clone(o.Refs),
		ReadOnly: o.ReadOnly, Idempotent: o.Idempotent, Destructive: o.Destructive, Untrusted: o.Untrusted, Private: o.Private,
		Internal: o.Internal, Ungoverned: o.Ungoverned, Open: o.Open,
	}}
}

// errUnreadable marks a body that finished, but whose result cannot be reported.
var errUnreadable = errors.New("the result is not JSON")

// compact checks JSON that a body wrote for itself, and puts it on one line.
func (o Output) compact() (Output, error) {
	if len(o.JSON) == 0 {
		return o, nil
	}
	text := jsontext.Value(bytes.Clone(o.JSON))
	if err := text.Compact(); err != nil {
		return Output{}, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	o.JSON = json.RawMessage(text)
	return o, nil
}
