package schema

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/value"
)

// A typeSet is the JSON Schema types that a value may have. Empty means any.
type typeSet uint8

const (
	tNull typeSet = 1 << iota
	tBoolean
	tInteger
	tFraction
	tString
	tArray
	tObject

	tNumber = tInteger | tFraction
)

// typeNames are in the order of a typeSet's bits.
var typeNames = []string{"null", "boolean", "integer", "number", "string", "array", "object"}

var kindTypes = [...]typeSet{value.Null: tNull, value.Bool: tBoolean, value.Number: tInteger, value.String: tString, value.Array: tArray, value.Object: tObject}

// typesOf reads the keyword "type".
func typesOf(keyword value.Value) (t typeSet) {
	for _, item := range keyword.Items {
		t |= typesOf(item)
	}
	if i := slices.Index(typeNames, keyword.Text); i >= 0 {
		t |= 1 << i
	}
	if t&tFraction != 0 {
		t |= tNumber
	}
	return t
}

func (t typeSet) names() (names []string) {
	if t&tFraction != 0 {
		t &^= tInteger
	}
	for i, name := range typeNames {
		if t&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

func (t typeSet) keyword() value.Value {
	out := list()
	for _, name := range t.names() {
		out.Items = append(out.Items, value.Str(name))
	}
	if len(out.Items) == 1 {
		return out.Items[0]
	}
	return out
}

// wanted words the types for an error.
func (t typeSet) wanted() string {
	names := t.names()
	for i, name := range names {
		switch name {
		case "null":
		case "boolean":
			names[i] = "true or false"
		case "integer", "array", "object":
			names[i] = "an " + name
		default:
			names[i] = "a " + name
		}
	}
	return strings.Join(names, " or ")
}

// impliedTypes are those of a schema that names none.
func impliedTypes(doc value.Value, enum []value.Value) (t typeSet) {
	for _, v := range enum {
		if t |= kindTypes[v.Kind]; v.Kind == value.Number && !value.IsInteger(v.Text) {
			t |= tNumber
		}
	}
	if enum == nil && has(doc, "properties") {
		t |= tObject
	}
	if enum == nil && has(doc, "items", "prefixItems") {
		t |= tArray
	}
	return t
}

var shapes = map[string]value.Kind{
	"$ref": value.String, "pattern": value.String, keyMask: value.String,
	"properties": value.Object, "patternProperties": value.Object,
	"enum": value.Array, "allOf": value.Array, "anyOf": value.Array, "oneOf": value.Array, "prefixItems": value.Array,
	"minimum": value.Number, "maximum": value.Number, "multipleOf": value.Number,
	"minLength": value.Number, "maxLength": value.Number, "minItems": value.Number, "maxItems": value.Number,
	"minProperties": value.Number, "maxProperties": value.Number,
	"exclusiveMinimum": value.Number, "exclusiveMaximum": value.Number,
	"uniqueItems": value.Bool, "required": value.Array,
}

// checkShapes reports the keywords of doc that could only be ignored.
func (c *compiler) checkShapes(doc value.Value) {
	for i, key := range doc.Names {
		want, known := shapes[key]
		got := doc.Items[i].Kind
		draft4 := got == value.Bool && strings.HasPrefix(key, "exclusive")
		if known && got != want && got != value.Null && !draft4 {
			c.flaw("%s must be of type %s", key, want)
		}
	}
	types := doc.Get("type")
	if !types.Blank() && types.Kind != value.Array {
		types = list(types)
	}
	for _, name := range types.Items {
		if !slices.Contains(typeNames, name.Text) {
			c.flaw("the type %.40s is not one of JSON Schema's%s", name, suggest.Hint(name.Text, typeNames))
		}
	}
}

// A numberLimit is a minimum (sign 1) or a maximum (sign -1).
type numberLimit struct {
	text      string
	sign      int
	exclusive bool
	// far marks an end of 64 bits, which no shorter number can pass.
	far bool
}

// A span limits a length.
type span struct{ least, most int }

// scalarKeywords reads the keywords that hold no schema.
func (c *compiler) scalarKeywords(s *Schema) {
	doc := s.doc
	s.nullable = isTrue(doc.Get("nullable"))
	s.unique = isTrue(doc.Get("uniqueItems"))
	s.dateTime = doc.Get("format").Text == "date-time"
	s.holds = doc.Get(keyHolds).Text
	s.byteLength = size(doc.Get(keyBytes), -1)
	if s.Mask = doc.Get(keyMask).Text; s.Mask != "" && !slices.Contains(masks, s.Mask) {
		c.mistake("%s must be redact, hmac or partial%s", keyMask, suggest.Hint(s.Mask, masks))
	}

	enum, only := doc.Get("enum"), doc.Get("const")
	switch {
	case only.Kind != value.Absent && (enum.Kind != value.Array || slices.ContainsFunc(enum.Items, only.Equal)):
		s.enum = []value.Value{only}
	case only.Kind == value.Absent && len(enum.Items) > 0:
		s.enum = enum.Items
	default:
		s.never = enum.Kind == value.Array
	}
	if s.types = typesOf(doc.Get("type")); s.types == 0 {
		s.types = impliedTypes(doc, s.enum)
	}
	if names := (s.types &^ tNull).names(); len(names) == 1 {
		s.Type = names[0]
	}

	s.limits = slices.Concat(numberLimits(doc, "minimum", "exclusiveMinimum", 1), numberLimits(doc, "maximum", "exclusiveMaximum", -1))
	switch s.holds {
	case "int64":
		s.limits = append(s.limits, numberLimit{"-9223372036854775808", 1, false, true}, numberLimit{"9223372036854775807", -1, false, true})
	case "uint64":
		s.limits = append(s.limits, numberLimit{"18446744073709551615", -1, false, true})
	}
	if step := doc.Get("multipleOf"); step.Kind == value.Number {
		if s.multipleOf = value.CanonicalNumber(step.Text); value.CompareNumbers(step.Text, "0") <= 0 {
			c.cannotEnforce(s, "multipleOf must be above 0")
		}
	}
	spanOf := func(of string) span { return span{size(doc.Get("min"+of), 0), size(doc.Get("max"+of), math.MaxInt)} }
	s.length, s.count, s.members = spanOf("Length"), spanOf("Items"), spanOf("Properties")
	if pattern := doc.Get("pattern"); pattern.Kind == value.String {
		s.pattern = c.regexp(s, pattern.Text)
	}
}

func numberLimits(doc value.Value, inclusive, exclusive string, sign int) (limits []numberLimit) {
	if v := doc.Get(inclusive); v.Kind == value.Number {
		limits = append(limits, numberLimit{value.CanonicalNumber(v.Text), sign, isTrue(doc.Get(exclusive)), false})
	}
	if v := doc.Get(exclusive); v.Kind == value.Number {
		limits = append(limits, numberLimit{value.CanonicalNumber(v.Text), sign, true, false})
	}
	return limits
}

func size(v value.Value, otherwise int) int {
	if v.Kind != value.Number {
		return otherwise
	}
	f, _ := strconv.ParseFloat(v.Text, 64)
	return int(max(0, min(f, math.MaxInt32)))
}

// escapes matches each backslash escape, so that `\\u0041` is left alone.
var escapes = regexp.MustCompile(`\\(?:u[0-9a-fA-F]{4}|.)`)

// goPattern respells JavaScript's \uXXXX as Go does.
func goPattern(pattern string) string {
	return escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == len(`\u0000`) {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	})
}

func (c *compiler) regexp(s *Schema, pattern string) *regexp.Regexp {
	re, known := c.patterns[pattern]
	if !known && c.cost.takePattern(pattern) {
		re, _ = regexp.Compile(goPattern(pattern)) // nil after an error
		c.patterns[pattern] = re
	}
	if re == nil {
		c.cannotEnforce(s, "Go cannot compile the pattern "+quote(pattern))
	}
	return re
}
