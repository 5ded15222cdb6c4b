package mcpclient

import (
	"regexp/syntax"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// These are roughly in bytes allocated. maxCost bounds the compiling of one schema.
const (
	maxCost = 256 << 20
	// costOfLevel is for each value, at each level above it, and costOfPart for each schema and each step of a pattern.
	costOfLevel, costOfPart = 64, 1 << 10
)

// affordable reports whether a schema may be compiled. Its size does not tell: jsonschema-go reads
// each value again at each level and spells out each schema's path, and a pattern's repeats are written out.
func affordable(root value.Value) bool {
	room := int64(maxCost)
	var walk func(name string, v value.Value, path, depth int64)
	walk = func(name string, v value.Value, path, depth int64) {
		path += int64(len(name) + len(v.Get("$id").Text))
		room -= path + depth*int64(costOfLevel+len(name)+len(v.Text))
		if v.Kind == value.Object || v.Kind == value.Bool {
			room -= costOfPart
		}
		if name == "pattern" {
			room -= costOfPattern(v.Text)
		}
		for i := 0; i < len(v.Items) && room >= 0; i++ {
			member := ""
			if v.Kind == value.Object {
				member = v.Names[i]
			}
			if name == "patternProperties" {
				room -= costOfPattern(member)
			}
			walk(member, v.Items[i], path, depth+1)
		}
	}
	walk("", root, 0, 0)
	return room >= 0
}

func costOfPattern(pattern string) int64 {
	cost := int64(len(pattern)) * costOfPart
	if cost > maxCost {
		return cost
	}
	parsed, err := syntax.Parse(schema.GoPattern(pattern), syntax.Perl)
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
