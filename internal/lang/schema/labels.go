package schema

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/value"
)

// The labels, which say what a value names and who can write it.
const (
	keyKind      = "x-kind"
	keyWriter    = "x-writer"
	keyTrustedIf = "x-trusted-if"
)

// The writers.
const (
	System   = "system"
	Member   = "member"
	Outsider = "outsider"
)

// The kinds that need no declaring.
const (
	Person = "person"
	Link   = "link"
	Text   = "text"
)

var (
	labelKeys = []string{keyKind, keyWriter, keyTrustedIf}
	writers   = []string{System, Member, Outsider}
	// BuiltInKinds are in every call's context.origin.
	BuiltInKinds = []string{Link, Person, Text}

	kindName    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	placeholder = regexp.MustCompile(`^\{principal\.([^{}]+)\}$`)
)

// Labels are those of one value. An empty one is not set.
type Labels struct {
	Kind      string
	Writer    string
	TrustedIf map[string]string
}

// PrincipalAttribute returns the attribute that a value of [Labels.TrustedIf] stands for, or "".
func PrincipalAttribute(text string) string {
	if found := placeholder.FindStringSubmatch(text); found != nil {
		return found[1]
	}
	return ""
}

// A Labelling sums up all the labels in a schema.
type Labelling struct {
	Kinds, Writers []string
	// Slips say which labels are malformed.
	Slips []error
}

// labels reads those of one value.
func (c *compiler) labels(s *Schema) {
	slip := func(format string, args ...any) {
		s.Mislabelled = true
		c.report(&c.labelling.Slips, format, args...)
	}
	note := func(list *[]string, name string) string {
		if !slices.Contains(*list, name) {
			*list = append(*list, name)
		}
		return name
	}
	if v := s.doc.Get(keyKind); v.Kind == value.String && kindName.MatchString(v.Text) {
		s.Labels.Kind = note(&c.labelling.Kinds, v.Text)
	} else if v.Kind != value.Absent {
		slip("%s must be one word of letters, digits and _, such as person", keyKind)
	}
	if v := s.doc.Get(keyWriter); v.Kind == value.String && slices.Contains(writers, v.Text) {
		s.Labels.Writer = note(&c.labelling.Writers, v.Text)
	} else if v.Kind != value.Absent {
		slip("%s must be system, member or outsider%s", keyWriter, suggest.Hint(v.Text, writers))
	}
	conditions := s.doc.Get(keyTrustedIf)
	if conditions.Kind == value.Absent {
		return
	}
	if len(conditions.Names) == 0 || slices.ContainsFunc(conditions.Items, func(v value.Value) bool {
		return v.Kind <= value.Null || v.Kind >= value.Array || strings.ContainsAny(v.Text, "{}") && PrincipalAttribute(v.Text) == ""
	}) {
		slip(`%s must give fields and their values, as in {"status": "sent"} or {"owner": "{principal.email}"}`, keyTrustedIf)
		return
	}
	s.Labels.TrustedIf = map[string]string{}
	for i, name := range conditions.Names {
		s.Labels.TrustedIf[name] = conditions.Items[i].Text
	}
}

// withTagLabels adds the labels in a field's tag, where conditions are written as
// x-trusted-if:"status=sent,owner={principal.email}". Compile reports what is malformed.
func withTagLabels(doc value.Value, tag reflect.StructTag) value.Value {
	for _, key := range labelKeys {
		if text, ok := tag.Lookup(key); ok {
			doc = with(doc, key, value.Str(text))
		}
	}
	conditions := object()
	for pair := range strings.SplitSeq(tag.Get(keyTrustedIf), ",") {
		name, want, ok := strings.Cut(pair, "=")
		if !ok {
			return doc
		}
		conditions = with(conditions, strings.TrimSpace(name), value.Str(strings.TrimSpace(want)))
	}
	return with(doc, keyTrustedIf, conditions)
}

// Alternatives returns the branches of s that admit v's type.
func (s *Schema) Alternatives(v *value.Value) []*Schema {
	if s.branches == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.branches), func(b *Schema) bool { return b.types != 0 && b.types&kindTypes[v.Kind] == 0 })
}

// Part returns the schema of the i'th item or member of v, or nil if s rules it out.
func (s *Schema) Part(v value.Value, i int) *Schema {
	if v.Kind == value.Array {
		if i < len(s.prefix) {
			return s.prefix[i]
		}
		return cmp.Or(s.items, anything)
	}
	if at := s.Index(v.Names[i]); at >= 0 {
		return s.Properties[at].Schema
	}
	for _, p := range s.patterned {
		if p.name.MatchString(v.Names[i]) {
			return p.schema
		}
	}
	if s.closed {
		return nil
	}
	return cmp.Or(s.values, anything)
}

// Keys returns the schema of the names of an object's members.
func (s *Schema) Keys() *Schema { return cmp.Or(s.keys, anything) }

// Enumerated reports whether s lists the values that it allows.
func (s *Schema) Enumerated() bool { return s.enum != nil }

// HoldsUnlabelledText reports whether a value can hold free text that has no kind.
func (s *Schema) HoldsUnlabelledText() bool { return s.unlabelledText(map[*Schema]bool{}) }

func (s *Schema) unlabelledText(met map[*Schema]bool) bool {
	format := s.doc.Get("format").Text
	if met[s] || s.Labels.Kind != "" || s.enum != nil || s.never || format == "date" || format == "date-time" {
		return false
	}
	met[s] = true
	parts := slices.Concat(s.branches, s.prefix, []*Schema{s.items, s.values})
	for _, p := range s.Properties {
		parts = append(parts, p.Schema)
	}
	parts = slices.DeleteFunc(parts, func(part *Schema) bool { return part == nil })
	if len(parts) == 0 {
		return s.types == 0 || s.types&(tString|tArray) != 0 || s.types&tObject != 0 && !s.closed
	}
	return slices.ContainsFunc(parts, func(part *Schema) bool { return part.unlabelledText(met) })
}
