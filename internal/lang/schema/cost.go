package schema

import (
	"regexp/syntax"

	"github.com/bridle/bridle/internal/base/value"
)

// These are roughly in bytes allocated. maxCost bounds the compiling of one schema.
const (
	maxCost = 256 << 20
	// costOfLevel is for each value, at each level above it, and costOfPart for each schema and each step of a pattern.
	costOfLevel, costOfPart = 64, 1 << 10
)

// Affordable reports whether jsonschema-go may be given a schema. Its size does not tell: the library reads
// each value again at each level and spells out each schema's path, and a pattern's repeats are written out.
func Affordable(root value.Value) bool {
	room := allowance(maxCost)
	return room.takeSchema("", root, 0, 0)
}

// An allowance is what is left of maxCost. Its methods report whether it has sufficed.
type allowance int64

func (room *allowance) takePattern(pattern string) bool {
	if *room >= 0 {
		*room -= allowance(costOfPattern(pattern))
	}
	return *room >= 0
}

func (room *allowance) takeSchema(name string, v value.Value, path, depth allowance) bool {
	path += allowance(len(name) + len(v.Get("$id").Text))
	*room -= path + depth*allowance(costOfLevel+len(name)+len(v.Text))
	if v.Kind == value.Object || v.Kind == value.Bool {
		*room -= costOfPart
	}
	if name == "pattern" {
		room.takePattern(v.Text)
	}
	for i := 0; i < len(v.Items) && *room >= 0; i++ {
		member := ""
		if v.Kind == value.Object {
			member = v.Names[i]
		}
		if name == "patternProperties" {
			room.takePattern(member)
		}
		room.takeSchema(member, v.Items[i], path, depth+1)
	}
	return *room >= 0
}

func costOfPattern(pattern string) int64 {
	cost := int64(len(pattern)) * costOfPart
	if cost > maxCost {
		return cost
	}
	parsed, err := syntax.Parse(goPattern(pattern), syntax.Perl)
	if err != nil {
		return cost
	}
	return cost + steps(parsed)*costOfPart
}

func steps(re *syntax.Regexp) int64 {
	n := int64(1)
	if re.Op == syntax.OpLiteral {
		n = int64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		n += steps(sub) * int64(max(1, re.Min, re.Max))
	}
	return n
}
