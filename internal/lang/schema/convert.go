package schema

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/value"
)

// Convert returns v in the types that s wants, with nested defaults filled in,
// or an error that gives the path and what was wanted. It does not change v.
func (s *Schema) Convert(v value.Value) (value.Value, error) {
	var c converter
	out, f := c.convert(s, v, value.DefaultDepth)
	if f != nil {
		return value.Value{}, f
	}
	return out, nil
}

// A converter holds the state of one conversion. The zero value is strict.
type converter struct {
	// open lets unknown names pass, unless they differ from another by case.
	open bool
	// lax converts to types, and checks nothing else.
	lax bool
	// exact changes no value's kind.
	exact bool
	// bare fills in no defaults.
	bare bool
	// float64s is set within a Go interface, which holds numbers as float64.
	float64s bool

	// unions is how many alternatives are being tried, one within another.
	// Trying them could take exponential time, so it has an allowance of work.
	unions, work, allowance int
}

// convert is Convert. depth is how many more levels v may nest, which bounds
// the JSON that is found inside strings.
func (c *converter) convert(s *Schema, v value.Value, depth int) (value.Value, *fault) {
	f := c.replace(s, &v, depth)
	return v, f
}

// replace puts the converted value in v's place. It leaves v's slices as they were.
func (c *converter) replace(s *Schema, v *value.Value, depth int) (f *fault) {
	if c.unions > 0 {
		if c.work += 4 + len(v.Text) + len(v.Items); c.exhausted() {
			return tooHard()
		}
	}
	switch {
	case v.Kind <= value.Null && s.nullable:
		*v = value.Value{Kind: value.Null}
		return nil
	case s.never && !c.lax:
		return &fault{wanted: "must be left out"}
	case s.unenforceable != "" && !c.lax:
		return s.unchecked()
	case s.types != 0 && s.types&kindTypes[v.Kind] == 0:
		if *v, f = c.coerce(s, *v, depth); f != nil {
			return f
		}
	}
	outer := c.float64s
	c.float64s = outer || s.holds == "any"
	switch v.Kind {
	case value.Number:
		f = c.number(s, v)
	case value.Array:
		*v, f = c.array(s, *v, depth-1)
	case value.Object:
		*v, f = c.object(s, *v, depth-1)
	}
	c.float64s = outer
	if f == nil && s.branches != nil {
		*v, f = c.choose(s, *v, depth)
	}
	if f == nil && !c.lax {
		f = s.check(v)
	}
	if f != nil && s.Mask != "" {
		f.mask()
	}
	return f
}

// quotedInteger matches what arrives when a model quotes an integer in a format
// that has no quotes of its own, such as Qwen's XML.
var quotedInteger = regexp.MustCompile(`^"-?\d+"$`)

// coerce gives v a kind that s admits, in place of one that it does not.
// Only a string ever changes kind.
func (c *converter) coerce(s *Schema, v value.Value, depth int) (value.Value, *fault) {
	if v.Kind == value.String && !c.exact {
		text := strings.TrimLeft(v.Text, " \t\r\n")
		switch {
		case s.types&tBoolean != 0 && (v.Text == "true" || v.Text == "false"):
			return value.Value{Kind: value.Bool, Text: v.Text}, nil
		case s.types&tInteger != 0 && value.IsNumber(v.Text):
			return number(v.Text), nil
		case s.types&tInteger != 0 && quotedInteger.MatchString(v.Text) && value.IsNumber(v.Text[1:len(v.Text)-1]):
			return number(v.Text[1 : len(v.Text)-1]), nil
		case s.types&tArray != 0 && strings.HasPrefix(text, "["), s.types&tObject != 0 && strings.HasPrefix(text, "{"):
			inner, err := value.Parse(text, depth)
			switch {
			case err == nil:
				return inner, nil
			case errors.Is(err, value.ErrTooDeep):
				return v, &fault{wanted: "holds JSON that takes the arguments deeper than the limit on nesting"}
			}
			return v, faultf("must be %s, not a string that holds broken JSON or a repeated name", s.types.wanted())
		}
	}
	return v, &fault{wanted: "must be " + s.types.wanted()}
}

func (c *converter) number(s *Schema, v *value.Value) *fault {
	text := value.CanonicalNumber(v.Text)
	switch {
	case len(text) > len(v.Text) && !value.IsNumber(text):
		return &fault{wanted: "must be a number with fewer digits"}
	case s.types != 0 && s.types&tFraction == 0 && strings.Contains(text, "."):
		return &fault{wanted: "must be " + s.types.wanted()}
	case c.lax:
	case (c.float64s || s.holds == "float64") && !fitsFloat(text, 64):
		return &fault{wanted: "must be a number that a 64-bit float holds: use at most 15 significant digits"}
	case s.holds == "float32" && !fitsFloat(text, 32):
		return &fault{wanted: "must be a number that a 32-bit float holds: use at most 6 significant digits"}
	}
	v.Text, v.Decimal = text, s.types&tFraction != 0 || s.types == 0 && v.Decimal
	return nil
}

func (c *converter) array(s *Schema, v value.Value, depth int) (value.Value, *fault) {
	out := list(make([]value.Value, len(v.Items))...)
	for i, item := range v.Items {
		schema := cmp.Or(s.items, anything)
		if i < len(s.prefix) {
			schema = s.prefix[i]
		}
		var f *fault
		if out.Items[i], f = c.convert(schema, item, depth); f != nil {
			return v, f.at(i)
		}
	}
	return out, nil
}

func (c *converter) object(s *Schema, v value.Value, depth int) (value.Value, *fault) {
	if c.open {
		if f := s.checkCase(v.Names); f != nil {
			return v, f
		}
	}
	out := value.Value{Kind: value.Object, Names: make([]string, 0, len(v.Names)), Items: make([]value.Value, 0, len(v.Names))}
	var few [32]bool
	given := append(few[:0], make([]bool, len(s.Properties))...)
	for i, name := range v.Names {
		at := s.Index(name)
		item := v.Items[i]
		switch f := c.member(s, at, name, &item, depth); {
		case f != nil:
			return v, f
		case item.Kind == value.Absent:
			continue
		case at >= 0:
			given[at] = true
		}
		add(&out, name, item)
	}
	for i := range s.Properties {
		switch p := &s.Properties[i]; {
		case given[i]:
		case p.Default.Kind != value.Absent && !c.bare:
			add(&out, p.Name, p.Default)
		case p.Required && !c.lax:
			return v, (&fault{wanted: "is required"}).in(p.Name, false)
		}
	}
	return out, nil
}

// member converts one member of an object; at is its property's position, or
// -1. A null that stands for "not proposed" becomes absent.
func (c *converter) member(s *Schema, at int, name string, v *value.Value, depth int) (f *fault) {
	known := at >= 0
	if known {
		schema := s.Properties[at].Schema
		if v.Kind == value.Absent || v.Kind == value.Null && !schema.nullable {
			*v = value.Value{}
			return nil
		}
		f = c.replace(schema, v, depth)
	}
	for _, p := range s.patterned {
		if f == nil && p.name.MatchString(name) {
			known = true
			f = c.replace(p.schema, v, depth)
		}
	}
	switch {
	case known:
	case s.closed && !c.open:
		f = s.unknown(name)
	default:
		f = c.replace(cmp.Or(s.values, anything), v, depth)
	}
	if f == nil && !c.lax && (s.keys != nil || s.integerKeys != nil) {
		f = c.key(s, name)
	}
	if f != nil {
		return f.in(name, at < 0)
	}
	return nil
}

func (c *converter) key(s *Schema, name string) (f *fault) {
	exact := c.exact
	c.exact = true
	switch {
	case s.integerKeys == nil:
		_, f = c.convert(s.keys, value.Str(name), 0)
	case value.IsNumber(name) && value.CanonicalNumber(name) == name:
		_, f = c.convert(s.integerKeys, number(name), 0)
	default:
		f = &fault{wanted: "must be an integer"}
	}
	if c.exact = exact; f != nil {
		f.wanted = "has a name that " + f.wanted
	}
	return f
}

func (s *Schema) unknown(name string) *fault {
	if hint := suggest.Hint(name, s.names); hint != "" {
		return &fault{wanted: "is not a known name" + hint}
	}
	if len(s.names) == 0 {
		return &fault{wanted: "is not a known name: there are none"}
	}
	return &fault{wanted: "is not a known name: use " + shorten(strings.Join(s.names, ", "), 400)}
}

// choose converts v by one of s's alternatives. One that takes v as it is comes
// before one that would change its kind, so "5" stays a string if it may.
func (c *converter) choose(s *Schema, v value.Value, depth int) (value.Value, *fault) {
	if c.unions == 0 {
		c.allowance += 256 * weight(v, math.MaxInt)
	}
	exact, lax := c.exact, c.lax
	c.unions++
	defer func() { c.exact, c.lax, c.unions = exact, lax, c.unions-1 }()

	var faults []*fault
	for _, pass := range [...]struct{ exact, lax bool }{{true, false}, {false, false}, {true, true}, {false, true}} {
		if exact && !pass.exact || pass.lax && !lax {
			continue
		}
		c.exact, c.lax, faults = pass.exact, pass.lax, faults[:0]
		var matches []value.Value
		for _, branch := range s.branches {
			out, f := c.convert(branch, v, depth)
			switch {
			case c.exhausted():
				c.work = math.MaxInt / 2
				return v, tooHard()
			case f != nil:
				faults = append(faults, f)
			case s.union == "anyOf" || lax:
				return out, nil
			default:
				matches = append(matches, out)
			}
		}
		if len(matches) > 1 {
			return v, &fault{wanted: "must match exactly one of its alternatives, but matches several"}
		}
		if len(matches) == 1 {
			return matches[0], nil
		}
	}
	return v, s.noAlternative(faults)
}

func (c *converter) exhausted() bool { return c.work > c.allowance+1<<18 || c.unions > 1024 }

func tooHard() *fault { return &fault{wanted: "takes too much work to match with its alternatives"} }

func (s *Schema) noAlternative(faults []*fault) *fault {
	var reasons []string
	for _, f := range faults[:min(len(faults), 8)] {
		// The reason outlives the path, so no outer mask could reach its names.
		f.mask()
		if reason := shorten(f.Error(), 160); !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
		}
	}
	return faultf("must match %s its alternatives: %s", strings.TrimSuffix(s.union, "Of")+" of", strings.Join(reasons, "; or "))
}
