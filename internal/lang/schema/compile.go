package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bridle/bridle/internal/base/value"
)

const (
	maxSchemaBytes = 4 << 20
	maxSchemaDepth = 256
	// maxExpansion bounds the work, roughly in bytes, of following references.
	maxExpansion = 32 << 20
	// maxHops bounds a chain of references and combinators about one value.
	maxHops = 32
)

var unions = []string{"anyOf", "oneOf"}

// Compile prepares a JSON Schema for use. It fails on what is no schema at all,
// or too large; for what it cannot enforce, see [Schema.Strict].
func Compile(raw json.RawMessage) (*Schema, error) {
	root, err := parseDocument(raw)
	if err != nil {
		return nil, err
	}
	return compile(root)
}

func parseDocument(raw json.RawMessage) (root value.Value, err error) {
	if len(raw) > maxSchemaBytes {
		return root, fmt.Errorf("the schema is larger than the limit of %d bytes", maxSchemaBytes)
	}
	root, err = value.Parse(cmp.Or(strings.TrimSpace(strings.TrimPrefix(string(raw), "\ufeff")), "{}"), maxSchemaDepth)
	if err != nil {
		return root, fmt.Errorf("the schema cannot be read: %w", err)
	}
	if isNull(root) {
		root = object()
	}
	return root, nil
}

func compile(root value.Value) (*Schema, error) {
	c := compiler{root: root, budget: maxExpansion, cost: maxCost, seen: map[string]*Schema{}, targets: map[string]value.Value{}, patterns: map[string]*regexp.Regexp{}}
	s := c.build(new(Schema), root)
	for _, d := range c.finished {
		c.path = d.path
		c.defaults(d.schema)
	}
	if c.cost < 0 {
		return nil, fmt.Errorf("the schema's patterns and conditions would take over the limit of %d MiB to compile", maxCost>>20)
	}
	if c.budget < 0 {
		return nil, fmt.Errorf("the schema's references expand past the limit of %d bytes or %d levels", maxExpansion, maxSchemaDepth)
	}
	if c.mistakes != nil {
		return nil, errors.Join(c.mistakes...)
	}
	s.flaws, s.Labelling = errors.Join(c.flaws...), c.labelling
	s.shown = sync.OnceValue(s.render)
	return s, nil
}

// A compiler builds one Schema for each distinct text, so that a recursive or
// much-repeated reference costs no more than a single one.
type compiler struct {
	root     value.Value
	targets  map[string]value.Value
	seen     map[string]*Schema
	patterns map[string]*regexp.Regexp
	finished []located
	budget   int
	cost     allowance // for what the libraries compile
	path     []string

	mistakes, flaws []error
	labelling       Labelling
}

type located struct {
	schema *Schema
	path   []string
}

func (c *compiler) spend(n int) bool {
	c.budget -= n
	return c.budget >= 0
}

func (c *compiler) report(to *[]error, format string, args ...any) {
	if len(*to) >= 50 {
		return
	}
	where := "the schema"
	if len(c.path) > 0 {
		where += " of " + quote(strings.Join(c.path, "."))
	}
	err := fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
	if !slices.ContainsFunc(*to, func(e error) bool { return e.Error() == err.Error() }) {
		*to = append(*to, err)
	}
}

func (c *compiler) mistake(format string, args ...any) { c.report(&c.mistakes, format, args...) }

func (c *compiler) flaw(format string, args ...any) { c.report(&c.flaws, format, args...) }

func (c *compiler) cannotEnforce(s *Schema, why string) {
	s.unenforceable = why
	c.flaw("%s", why)
}

// child compiles a schema within another, or returns nil if there is none.
func (c *compiler) child(name string, v value.Value) *Schema {
	if v.Kind <= value.Null {
		return nil
	}
	if len(c.path) > maxSchemaDepth || !c.spend(weight(v, c.budget)) {
		c.budget = -1
		return new(Schema)
	}
	text := v.String()
	if s := c.seen[text]; s != nil {
		return s
	}
	c.seen[text] = new(Schema)
	c.path = append(c.path, name)
	defer func() { c.path = c.path[:len(c.path)-1] }()
	return c.build(c.seen[text], v)
}

func (c *compiler) build(s *Schema, v value.Value) *Schema {
	s.doc = c.flatten(v, 0)
	listsProperties := has(s.doc, "properties")
	if len(c.path) == 0 || listsProperties {
		s.doc = c.hoist(s.doc, 0)
	}
	if !c.spend(256 + weight(s.doc, c.budget)) {
		return s
	}
	if why := s.doc.Get(keyUnenforceable); why.Kind == value.String {
		c.cannotEnforce(s, why.Text)
	}
	c.scalarKeywords(s)
	c.labels(s)
	c.arrayKeywords(s)
	c.objectKeywords(s)
	if !listsProperties {
		c.unionKeywords(s)
	}
	c.delegate(s)

	if s.Elements = s.items; s.Type == "object" || s.items == nil {
		s.Elements = s.values
	}
	s.hasZeros = s.hasZeros || s.Elements != nil && s.Elements.hasZeros
	if len(s.Properties) > 0 {
		c.finished = append(c.finished, located{s, slices.Clone(c.path)})
	}
	return s
}

func (c *compiler) arrayKeywords(s *Schema) {
	prefix, rest := s.doc.Get("prefixItems"), s.doc.Get("items")
	if rest.Kind == value.Array {
		prefix, rest = rest, s.doc.Get("additionalItems")
	}
	for i, item := range prefix.Items {
		s.prefix = append(s.prefix, cmp.Or(c.child(fmt.Sprint(i), item), anything))
	}
	s.items = c.child("items", rest)
}

func (c *compiler) objectKeywords(s *Schema) {
	properties, others := s.doc.Get("properties"), s.doc.Get("additionalProperties")
	s.values = c.child("additionalProperties", others)
	s.closed = s.values != nil && s.values.never && !s.values.nullable ||
		s.values == nil && len(properties.Names) > 0 && !has(s.doc, "unevaluatedProperties")
	if s.closed {
		s.values = nil
	}
	s.keys = c.child("propertyNames", s.doc.Get("propertyNames"))
	s.integerKeys = c.child(keyKeys, s.doc.Get(keyKeys))
	patterns := s.doc.Get("patternProperties")
	for i, pattern := range patterns.Names {
		if re := c.regexp(s, pattern); re != nil {
			s.patterned = append(s.patterned, patterned{re, cmp.Or(c.child(pattern, patterns.Items[i]), anything)})
		}
	}

	declare := func(name string, schema *Schema) {
		if s.index == nil {
			s.index, s.folded = map[string]int{}, map[string]string{}
		}
		schema = cmp.Or(schema, anything)
		s.index[name], s.folded[fold(name)] = len(s.names), name
		s.names = append(s.names, name)
		s.Properties = append(s.Properties, Property{Name: name, Schema: schema})
		s.hasZeros = s.hasZeros || schema.hasZeros || has(schema.doc, keyZero)
	}
	for i, name := range properties.Names {
		declare(name, c.child(name, properties.Items[i]))
	}
	for _, name := range s.doc.Get("required").Items {
		if s.Index(name.Text) < 0 {
			declare(name.Text, s.values)
		}
		s.Properties[s.Index(name.Text)].Required = true
	}
}

// unionKeywords reads alternatives that say what a value is, and so can lead
// its conversion. Beside properties they only constrain, and are delegated.
func (c *compiler) unionKeywords(s *Schema) {
	at := slices.IndexFunc(unions, func(key string) bool { return s.doc.Get(key).Kind == value.Array })
	if at < 0 {
		return
	}
	s.union, s.branches = unions[at], []*Schema{}
	var types []string
	for i, v := range s.doc.Get(s.union).Items {
		branch := cmp.Or(c.child(fmt.Sprint(s.union, i), v), anything)
		s.branches, types = append(s.branches, branch), append(types, branch.Type)
		s.nullable = s.nullable || branch.nullable
		s.Mask = cmp.Or(s.Mask, branch.Mask)
	}
	if types = slices.Compact(types); s.types == 0 && len(types) == 1 {
		s.Type = types[0]
	}
}

// defaults converts the defaults and zero values of s's properties, which has
// to wait until every schema is whole.
func (c *compiler) defaults(s *Schema) {
	for i := range s.Properties {
		p := &s.Properties[i]
		if p.Zero = p.Schema.doc.Get(keyZero); p.Zero.Kind != value.Absent {
			if zero, f := (&converter{lax: true, bare: true}).convert(p.Schema, p.Zero, maxSchemaDepth); f == nil {
				p.Zero = zero
			}
		}
		written := p.Schema.doc.Get("default")
		if written.Kind <= value.Null || c.budget < 0 {
			continue
		}
		converted, f := new(converter).convert(p.Schema, written, value.DefaultDepth)
		if f != nil {
			c.flaw("the default of %s breaks its own schema: %v", quote(p.Name), f)
			// The tool will use it all the same, so policy has to see it.
			converted, f = (&converter{lax: true, open: true}).convert(p.Schema, written, value.DefaultDepth)
		}
		if f == nil && c.spend(weight(converted, c.budget)) {
			p.Default, p.Required = converted, false
		}
	}
}

// anything is the schema that every value meets.
var anything = func() *Schema {
	s := &Schema{doc: object()}
	new(compiler).scalarKeywords(s)
	return s
}()
