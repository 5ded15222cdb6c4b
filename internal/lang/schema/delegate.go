package schema

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bridle/bridle/internal/base/value"
)

// delegated are the validation keywords that are left to jsonschema-go.
var delegated = []string{
	"not", "if", "then", "else", "contains", "minContains", "maxContains",
	"dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems",
}

// The keywords that hold one schema, and those that hold a list or map of them.
var (
	holdsSchema  = []string{"not", "if", "then", "else", "contains", "items", "additionalProperties", "propertyNames", "unevaluatedProperties", "unevaluatedItems"}
	holdsSchemas = []string{"allOf", "anyOf", "oneOf", "prefixItems", "properties", "patternProperties", "dependentSchemas"}
)

// maxDelegated bounds a delegated schema, whose checking cannot be cut short.
const maxDelegated = 256 << 10

// delegate prepares the check of the keywords of s that have no code here.
// They are handed over with no references, so nothing is fetched and the work
// for a value is bounded by the schema's size.
func (c *compiler) delegate(s *Schema) {
	rest := object()
	for i, key := range s.doc.Names {
		if key != s.union && (slices.Contains(delegated, key) || key == "allOf" || slices.Contains(unions, key)) {
			add(&rest, key, s.doc.Items[i])
		}
	}
	if s.restNames = rest.Names; len(rest.Names) == 0 {
		return
	}
	if has(rest, "unevaluatedProperties", "unevaluatedItems") {
		rest = s.doc // they depend on every other keyword
	}
	in := inliner{compiler: c, room: maxDelegated}
	rest = in.inline(rest, 0)
	c.spend(maxDelegated - in.room)
	s.restMasks = in.masks || in.err != nil

	var parsed jsonschema.Schema
	err := in.err
	if err == nil && !c.cost.takeSchema("", rest, 0, 0) {
		err = errors.New("it costs too much")
	}
	if err == nil {
		err = json.Unmarshal(rest.Append(nil), &parsed)
	}
	if err == nil {
		s.rest, err = parsed.Resolve(nil)
	}
	s.doc = without(s.doc, s.restNames...)
	if err != nil {
		c.cannotEnforce(s, strings.Join(s.restNames, ", ")+" cannot be checked: "+err.Error())
		return
	}
	for i, key := range rest.Names {
		if slices.Contains(s.restNames, key) || slices.Contains(delegated, key) {
			s.doc = with(s.doc, key, rest.Items[i])
		}
	}
}

// An inliner copies a schema in draft 2020-12's words, with no references.
type inliner struct {
	*compiler
	room int
	// masks is set once a mask has been left out.
	masks bool
	err   error
}

func (in *inliner) inline(v value.Value, depth int) value.Value {
	if in.room -= 8; in.err == nil && (in.room < 0 || depth > 2*maxHops) {
		in.err = errors.New("it is recursive or too large")
	}
	if in.err != nil || v.Kind != value.Object {
		return v
	}
	if has(v, "$dynamicRef", "$recursiveRef") {
		in.err = errors.New("dynamic references are not supported")
	}
	in.masks = in.masks || has(v, keyMask)
	out := modern(without(without(v, bookkeeping...), "$ref", keyZero, keyMask, keyHolds, keyKeys, keyBytes))
	if ref := v.Get("$ref"); ref.Kind != value.Absent {
		target, err := in.resolve(ref.Text)
		if err != nil {
			in.err = err
		}
		out = extended(out, "allOf", target)
	}
	out.Items = slices.Clone(out.Items)
	for i, key := range out.Names {
		switch item := &out.Items[i]; {
		case slices.Contains(holdsSchema, key):
			*item = in.inline(*item, depth+1)
		case slices.Contains(holdsSchemas, key):
			item.Items = slices.Clone(item.Items)
			for j, part := range item.Items {
				item.Items[j] = in.inline(part, depth+1)
			}
		case key == "pattern":
			item.Text = goPattern(item.Text)
			fallthrough
		default:
			in.room -= weight(*item, in.room)
		}
	}
	return out
}

// modern respells the keywords of draft 7 that later drafts renamed.
func modern(v value.Value) value.Value {
	if items := v.Get("items"); items.Kind == value.Array {
		v = with(with(v, "prefixItems", items), "items", v.Get("additionalItems"))
	}
	dependencies := v.Get("dependencies")
	for i, name := range dependencies.Names {
		key := "dependentSchemas"
		if dependencies.Items[i].Kind == value.Array {
			key = "dependentRequired"
		}
		v = with(v, key, with(v.Get(key), name, dependencies.Items[i]))
	}
	return without(v, "additionalItems", "dependencies")
}

// checkRest runs the delegated keywords. The library's error quotes the value,
// so the keywords themselves stand in for it.
func (s *Schema) checkRest(v value.Value) *fault {
	if s.rest.Validate(plain(v)) == nil {
		return nil
	}
	wanted := object()
	for i, key := range s.doc.Names {
		if slices.Contains(s.restNames, key) || slices.Contains(delegated, key) {
			add(&wanted, key, s.doc.Items[i])
		}
	}
	return faultf("must satisfy %s", shorten(wanted.String(), 400))
}

// plain returns v as encoding/json would, with exact numbers.
func plain(v value.Value) any {
	switch v.Kind {
	case value.Bool:
		return isTrue(v)
	case value.Number:
		return json.Number(v.Text)
	case value.String:
		return v.Text
	case value.Array:
		items := make([]any, len(v.Items))
		for i, item := range v.Items {
			items[i] = plain(item)
		}
		return items
	case value.Object:
		members := make(map[string]any, len(v.Items))
		for i, item := range v.Items {
			if item.Kind != value.Absent {
				members[v.Names[i]] = plain(item)
			}
		}
		return members
	default:
		return nil
	}
}
