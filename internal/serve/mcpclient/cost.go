package mcpclient

import (
	"net/url"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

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
// What a reference names may be compiled many times.
func affordable(root value.Value) bool {
	written := estimate{room: maxCost}
	if written.walk("", root, 0, 0); written.room < 0 || !written.refers {
		return written.room >= 0
	}
	followed := estimate{room: maxCost, root: root, compiled: map[string]bool{}}
	followed.compile(root)
	return followed.room >= 0
}

// An estimate takes what a schema costs from room. It follows references if it has a root.
type estimate struct {
	room     int64
	root     value.Value
	compiled map[string]bool
	// refers is set once a reference has been seen.
	refers bool
	// within are the references that walk is in. At a circle it follows no more, as the compiler gives up there.
	within []string
	circle bool
}

// walk charges for a value that jsonschema-go reads.
func (e *estimate) walk(name string, v value.Value, path, depth int64) {
	path += int64(len(name) + len(v.Get("$id").Text))
	e.room -= path + depth*int64(costOfLevel+len(name)+len(v.Text))
	if v.Kind == value.Object || v.Kind == value.Bool {
		e.room -= costOfPart
	}
	if name == "pattern" {
		e.room -= costOfPattern(v.Text)
	}
	if name == "$ref" && v.Kind == value.String {
		if e.refers, e.circle = true, e.circle || slices.Contains(e.within, v.Text); !e.circle && len(e.within) < 2*maxHops {
			e.within = append(e.within, v.Text)
			e.walk("", e.target(v.Text), path, depth)
			e.within = e.within[:len(e.within)-1]
		}
	}
	for i := 0; i < len(v.Items) && e.room >= 0; i++ {
		member := ""
		if v.Kind == value.Object {
			member = v.Names[i]
		}
		if name == "patternProperties" {
			e.room -= costOfPattern(member)
		}
		e.walk(member, v.Items[i], path, depth+1)
	}
}

// maxHops is the longest chain of references that package schema follows.
const maxHops = 32

// writtenOut are the keywords under which package schema puts a copy in place of each reference.
// Beside properties, it does so under anyOf and oneOf too.
var writtenOut = []string{"not", "if", "then", "else", "contains", "dependencies", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems"}

// compile charges for a schema once for each distinct text, which is how often package schema compiles it.
func (e *estimate) compile(s value.Value) {
	if s.Kind != value.Object || e.room < 0 {
		return
	}
	text := s.String()
	if e.room -= int64(len(text)); !e.compiled[text] {
		e.compiled[text] = true
		e.merge(s, false, 0)
	}
}

// merge charges for the keywords of s and of what it refers to, which are compiled anew with each schema that has them.
func (e *estimate) merge(s value.Value, properties bool, hops int) {
	if e.room -= int64(costOfLevel + len(s.Names)); hops > maxHops || e.room < 0 {
		return
	}
	properties = properties || s.Get("properties").Kind != value.Absent
	for i, name := range s.Names {
		switch v, union := s.Items[i], name == "anyOf" || name == "oneOf"; {
		case e.room < 0:
			return
		case name == "pattern", slices.Contains(writtenOut, name), union && properties:
			e.circle = false
			e.walk(name, v, 0, 0)
		case name == "$ref":
			e.merge(e.target(v.Text), properties, hops+1)
		case name == "allOf", union && len(v.Items) <= 2: // one schema, or that and null, is merged too
			for _, part := range v.Items {
				e.merge(part, properties, hops+1)
			}
		case slices.Contains(holdsSchemas, name) && v.Kind == value.Object:
			e.compile(v)
		case slices.Contains(holdsSchemas, name), name == "properties", name == "patternProperties":
			for j, part := range v.Items {
				if name == "patternProperties" && v.Kind == value.Object && e.room >= 0 {
					e.room -= costOfPattern(v.Names[j])
				}
				e.compile(part)
			}
		}
	}
}

// target returns what a reference names within the root, if anything.
func (e *estimate) target(ref string) value.Value {
	_, fragment, _ := strings.Cut(ref, "#")
	fragment, _ = url.PathUnescape(fragment)
	e.room -= int64(len(ref))
	at := e.root
	if fragment != "" && fragment[0] != '/' {
		for _, def := range slices.Concat(at.Get("$defs").Items, at.Get("definitions").Items) {
			if e.room -= costOfLevel; def.Get("$anchor").Text == fragment || def.Get("$id").Text == "#"+fragment {
				return def
			}
		}
		return value.Value{}
	}
	for token := range jsontext.Pointer(fragment).Tokens() {
		e.room -= int64(len(at.Names))
		if i, err := strconv.Atoi(token); err == nil && at.Kind == value.Array && 0 <= i && i < len(at.Items) {
			at = at.Items[i]
		} else {
			at = at.Get(token)
		}
	}
	return at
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
