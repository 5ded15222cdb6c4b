package tool

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// A Template is an entity uid whose id may name arguments and attributes of the
// principal, as in Order::"{principal.tenant}/{order_id}". {{ and }} are braces.
type Template struct {
	// UID is the entity itself if there are no slots, else the template as written.
	UID    cedar.EntityUID
	prefix string
	slots  []slot
}

// A slot is one {placeholder} and the text that follows it.
type slot struct {
	arg       int // -1 for an attribute
	attribute cedar.String
	suffix    string
}

// parseTemplate reads a resource or, if ref is an argument's index, that
// argument's template, which must name it and lets it be a list.
func parseTemplate(text string, s *schema.Schema, ref int) (Template, error) {
	var t Template
	if err := t.UID.UnmarshalCedar([]byte(text)); err != nil {
		return t, errors.New(`want an entity such as Order::"{order_id}"`)
	}
	literal := &t.prefix
	for rest := string(t.UID.ID); rest != ""; {
		switch name, after, closed := strings.Cut(rest[1:], "}"); {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			*literal, rest = *literal+rest[:1], rest[2:]
		case rest[0] != '{' && rest[0] != '}':
			*literal, rest = *literal+rest[:1], rest[1:]
		case rest[0] == '}' || !closed:
			return t, errors.New("a brace has no partner; write {{ or }} for a brace itself")
		case len(t.slots) > 0 && *literal == "":
			return t, errors.New("two placeholders need text between them, such as /")
		default:
			next, err := parseSlot(name, s, ref)
			if err != nil {
				return t, err
			}
			t.slots, rest = append(t.slots, next), after
			literal = &t.slots[len(t.slots)-1].suffix
		}
	}
	if ref >= 0 && !slices.ContainsFunc(t.slots, func(s slot) bool { return s.arg == ref }) {
		return t, fmt.Errorf("it must name the argument, as {%s}", s.Properties[ref].Name)
	}
	if t.slots == nil {
		t.UID.ID = cedar.String(t.prefix)
	}
	return t, nil
}

func parseSlot(name string, s *schema.Schema, ref int) (slot, error) {
	if attribute, ok := strings.CutPrefix(name, "principal."); ok {
		return slot{arg: -1, attribute: cedar.String(attribute)}, nil
	}
	i := s.Index(name)
	if i < 0 {
		return slot{}, fmt.Errorf("{%s} is neither an argument nor principal.ATTRIBUTE%s", name, suggest.Hint(name, argumentNames(s)))
	}
	id := s.Properties[i].Schema
	if i == ref && id.Type == "array" && id.Elements != nil {
		id = id.Elements
	}
	if id.Type != "string" && id.Type != "integer" && id.Type != "" {
		return slot{}, fmt.Errorf("{%s} must be a string or an integer, not %s", name, id.Type)
	}
	return slot{arg: i}, nil
}

func (t *Template) markArguments(marks []bool) {
	for _, s := range t.slots {
		if s.arg >= 0 {
			marks[s.arg] = true
		}
	}
}

// Fixed reports whether the template always gives the same entity.
func (t *Template) Fixed() bool { return t.slots == nil }

// Names reports whether the id holds an argument for which test is true.
func (t *Template) Names(test func(arg int) bool) bool {
	return slices.ContainsFunc(t.slots, func(s slot) bool { return s.arg >= 0 && test(s.arg) })
}

// NamesAttribute reports whether the id holds an attribute of the principal for which test is true.
func (t *Template) NamesAttribute(test func(name string) bool) bool {
	return slices.ContainsFunc(t.slots, func(s slot) bool { return s.arg < 0 && test(string(s.attribute)) })
}

// NamesArguments reports whether the id holds any argument.
func (t *Template) NamesArguments() bool { return t.Names(func(int) bool { return true }) }

// Fill makes the entity's uid. It fails if a value is missing, or holds the text
// that ends its slot: "a/b" and "c" must not name the same entity as "a" and "b/c".
func (t *Template) Fill(args []value.Value, attributes cedar.Record) (cedar.EntityUID, bool) {
	id := t.prefix
	for i, s := range t.slots {
		text := s.text(args, attributes)
		if text == "" || i < len(t.slots)-1 && strings.Index(text+s.suffix, s.suffix) < len(text) {
			return t.UID, false
		}
		id += text + s.suffix
	}
	return cedar.NewEntityUID(t.UID.Type, cedar.String(id)), true
}

func (s slot) text(args []value.Value, attributes cedar.Record) string {
	if s.arg >= 0 {
		if v := args[s.arg]; v.Kind == value.String || v.Kind == value.Number {
			return v.Text
		}
		return ""
	}
	return AttributeText(attributes, s.attribute)
}

// AttributeText returns what {principal.NAME} stands for, or "" if the attribute is absent or has no text.
func AttributeText(attributes cedar.Record, name cedar.String) string {
	attribute, _ := attributes.Get(name)
	switch v := attribute.(type) {
	case cedar.String:
		return string(v)
	case cedar.Long:
		return strconv.FormatInt(int64(v), 10)
	case cedar.EntityUID:
		return string(v.ID)
	}
	return ""
}
