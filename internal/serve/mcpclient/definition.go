package mcpclient

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
	"github.com/bridle/bridle/internal/serve/mcpwire"
)

// A Definition is a tool as its server lists it.
type Definition struct {
	Name, Description string
	// Pin is the hash of all that a model or a policy is told of the tool.
	Pin string
	// Err is why the tool cannot be used at all.
	Err error

	// Whole is the listing, mended. Parameters is its input schema, and Result
	// its output schema, if it has one.
	Whole              value.Value
	Parameters, Result json.RawMessage
	Schema             *schema.Schema

	// These are the server's hints.
	ReadOnly, Idempotent, Destructive bool
	// Unmarked is set if it gives none. MCP then takes the tool to be destructive,
	// but the operator may know better.
	Unmarked bool
}

// decode matches names exactly, as clients do. It lets by the half of a
// surrogate pair that JavaScript leaves when it cuts a string.
func decode(text []byte, v any) error {
	return strictjson.Unmarshal(text, v, jsontext.AllowInvalidUTF8(true))
}

func parseDefinition(text json.RawMessage) *Definition {
	whole, err := value.Parse(string(text), mcpwire.MaxDepth)
	if err != nil {
		var named struct {
			Name string `json:"name"`
		}
		_ = decode(text, &named) // the name is only for the report
		return &Definition{Name: named.Name, Err: fmt.Errorf("its definition cannot be read: %w", err)}
	}
	pinned := value.Value{Kind: value.Object}
	for _, name := range []string{"name", "title", "description", "inputSchema", "outputSchema", "annotations"} {
		pinned = mcpwire.With(pinned, name, whole.Get(name))
	}
	sum := sha256.Sum256(pinned.AppendCanonical(nil))
	name, description := whole.Get("name"), whole.Get("description")
	whole = mended(whole)
	input := whole.Get("inputSchema")
	d := &Definition{Name: name.Text, Description: description.Text, Pin: "sha256:" + hex.EncodeToString(sum[:]), Whole: whole}
	switch kind := input.Get("type"); {
	case name.Kind != value.String || d.Name == "":
		d.Err = errors.New("it has no name")
	case description.Kind != value.String && description.Kind > value.Null:
		d.Err = errors.New("its description is not text")
	case input.Kind != value.Object || kind.Kind != value.Absent && kind.Text != "object":
		d.Err = errors.New("its input schema does not describe an object")
	case input.Get("properties").Kind != value.Object && input.Get("properties").Kind != value.Absent,
		slices.ContainsFunc(input.Get("required").Items, notText):
		d.Err = errors.New("its input schema needs an object for properties, and a list of names for required")
	case !schema.Affordable(input):
		d.Err = errors.New("its input schema would take too much time or memory to compile")
	default:
		d.Parameters = mcpwire.With(unmasked(input), "type", value.Str("object")).Append(nil)
		if d.Schema, d.Err = schema.Compile(d.Parameters); d.Err == nil {
			d.Err = mcpwire.CheckHeaders(d.Parameters)
		}
	}
	if output := whole.Get("outputSchema"); output.Kind == value.Object {
		d.Result = output.Append(nil)
	}
	if d.Err == nil {
		hint := func(name string) bool { return whole.Get("annotations").Get(name).Equal(mcpwire.Bool(true)) }
		// In MCP a write is destructive unless it says otherwise, and no server is taken at its word on that.
		writes := whole.Get("annotations").Kind == value.Object && !hint("readOnlyHint")
		d.Destructive = writes || hint("destructiveHint") || d.Schema.Destructive()
		d.ReadOnly, d.Idempotent = hint("readOnlyHint") && !d.Destructive, hint("idempotentHint")
		d.Unmarked = !d.ReadOnly && !d.Destructive
	}
	return d
}

// unmasked returns a schema with no x-mask keyword, by which a server could hide
// arguments from the audit log.
func unmasked(v value.Value) value.Value {
	if v.Get("x-mask").Kind == value.String {
		v = mcpwire.With(v, "x-mask", value.Value{})
	}
	v.Items = slices.Clone(v.Items)
	for i, item := range v.Items {
		v.Items[i] = unmasked(item)
	}
	return v
}

// Schemas returns the input and output schemas, with the server's own labels only if it is trusted for them.
func (d *Definition) Schemas(trusted bool) (parameters, result json.RawMessage) {
	if trusted {
		return d.Parameters, slices.Clone(d.Result)
	}
	return schema.StripLabels(d.Parameters), slices.Clone(schema.StripLabels(d.Result))
}

// Loose reports whether strict decoding would refuse calls that the tool takes:
// its schema has a part that cannot be checked here, or invites other arguments.
func (d *Definition) Loose() bool {
	input := d.Whole.Get("inputSchema")
	others := input.Get("additionalProperties")
	return d.Schema.Strict() != nil || input.Get("patternProperties").Kind == value.Object ||
		others.Kind == value.Object || others.Equal(mcpwire.Bool(true))
}

// IsPin reports whether text has the form of a [Definition.Pin].
func IsPin(text string) bool { return pinForm.MatchString(text) }

var pinForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
