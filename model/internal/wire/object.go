package wire

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object is a JSON object that keeps the order of its members, which models
// follow, and the text of their values, so that no number is rounded.
type Object []Member

// A Member is one name and value of an [Object].
type Member struct {
	Name  string
	Value json.RawMessage
}

// ParseObject returns the members of raw, or none if it is not an object.
func ParseObject(raw []byte) Object {
	dec := jsontext.NewDecoder(bytes.NewBuffer(raw))
	if open, err := dec.ReadToken(); err != nil || open.Kind() != '{' {
		return nil
	}
	var o Object
	for dec.PeekKind() == '"' {
		token, err := dec.ReadToken()
		if err != nil {
			return nil
		}
		name := token.String()
		value, err := dec.ReadValue()
		if err != nil {
			return nil
		}
		o = append(o, Member{name, bytes.Clone(value)})
	}
	return o
}

// Get returns a member's value, or nil.
func (o Object) Get(name string) json.RawMessage {
	for _, m := range o {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// Text returns a member's value if it is a string.
func (o Object) Text(name string) (s string) {
	_ = json.Unmarshal(o.Get(name), &s)
	return s
}

// List returns a member's elements if it is an array.
func (o Object) List(name string) (list []json.RawMessage) {
	_ = json.Unmarshal(o.Get(name), &list)
	return list
}

// Set replaces or appends a member.
func (o *Object) Set(name string, value json.RawMessage) {
	if i := slices.IndexFunc(*o, func(m Member) bool { return m.Name == name }); i >= 0 {
		(*o)[i].Value = value
		return
	}
	*o = append(*o, Member{name, value})
}

func (o *Object) remove(names ...string) {
	*o = slices.DeleteFunc(*o, func(m Member) bool { return slices.Contains(names, m.Name) })
}

// JSON returns the object's text.
func (o Object) JSON() json.RawMessage {
	b := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			b = append(b, ',')
		}
		b, _ = jsontext.AppendQuote(b, m.Name) // mends what is not UTF-8
		b = append(append(b, ':'), m.Value...)
	}
	return append(b, '}')
}

// Array returns the text of an array.
func Array(elements []json.RawMessage) json.RawMessage {
	b := []byte{'['}
	for i, e := range elements {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, e...)
	}
	return append(b, ']')
}
