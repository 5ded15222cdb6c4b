// Package schema makes JSON Schemas from Go types, decodes arguments strictly
// by them, and shows them to a model with a principal's limits written in.
package schema

import (
	"encoding/json"
	"reflect"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/value"
)

// A Schema is a compiled JSON Schema. It is immutable.
type Schema struct {
	// Type is the one JSON Schema type other than null that a value may
	// have, or "" if there are several or any will do.
	Type string
	// Properties are an object's named members, in the order written.
	Properties []Property
	// Elements describes an array's items or a map's values.
	Elements *Schema
	// Mask is how audit records hide the value: "redact", "hmac", "partial" or "".
	Mask string
}

// A Property is a named member of an object.
type Property struct {
	Name     string
	Schema   *Schema
	Required bool
	// Default is the tool's own default, converted, or absent.
	Default value.Value
	// Zero is what a Go field that is no pointer holds when it is omitted, or absent.
	Zero value.Value
}

// For returns the JSON Schema of a Go type.
func For(t reflect.Type) (json.RawMessage, error) { panic("contract") }

// Compile prepares a JSON Schema for use.
func Compile(raw json.RawMessage) (*Schema, error) { panic("contract") }

// Index returns the position of the named property, or -1.
func (s *Schema) Index(name string) int { panic("contract") }

// Convert returns v in the types that s wants, with nested defaults filled in,
// or an error that gives the path and what was wanted. It does not change v.
func (s *Schema) Convert(v value.Value) (value.Value, error) { panic("contract") }

// Arguments decodes a call's arguments into one value for each of s.Properties,
// absent where none was proposed. It neither fills in nor requires a top-level
// argument, because a principal's default may yet supply it.
func (s *Schema) Arguments(text string, depth int) ([]value.Value, error) { panic("contract") }

// OpenArguments is Arguments for a tool that validates for itself. Only the
// properties marked in read are converted, and only to their types; the other
// properties stay as written, and names that s lacks come back as the object extra.
func (s *Schema) OpenArguments(text string, depth int, read []bool) (args []value.Value, extra value.Value, err error) {
	panic("contract")
}

// WithZeros returns v with the zero values of omitted Go fields filled in, at
// every depth: what the tool's body will hold, and so what policy must see.
func (s *Schema) WithZeros(v value.Value) value.Value { panic("contract") }

// Show returns the schema that a model is given. limits is nil or parallel to
// s.Properties, with nil for an argument that has no bounds. The same limits
// give the same bytes.
func (s *Schema) Show(limits []*bound.Limits) json.RawMessage { panic("contract") }
