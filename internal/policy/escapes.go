package policy

import (
	"slices"

	"github.com/bridle/bridle/internal/schema"
)

func (at boundSite) limits(t *Tool) bool {
	return slices.ContainsFunc(at.Arguments, func(name string) bool {
		_, ok := argumentOf(t, name)
		return ok
	})
}

// escapes warns of each of a bound's tools that has none of its arguments, but may
// take the same value by another name: one of the same type, that no bound names.
func (c *boundChecker) escapes(at boundSite, tools []*Tool) {
	kinds := map[string]string{}
	for _, t := range tools {
		for _, name := range at.Arguments {
			if s, _ := argumentOf(t, name); s != nil {
				kinds[kindOfValues(s)] = name
			}
		}
	}
	for _, t := range tools {
		if t.Args == nil || at.limits(t) {
			continue
		}
		for _, p := range t.Args.Properties {
			if name := kinds[kindOfValues(p.Schema)]; name != "" && !c.limited()[p.Name] {
				c.report(at, true, "does not limit %s, which has no %.80s: if its %.80s is the same thing, limit that too; if not, give the tool an action that is not named here", t.Name, name, p.Name)
				break
			}
		}
	}
}

// kindOfValues returns the type of what a bound compares, which in a list is each element.
func kindOfValues(s *schema.Schema) string {
	if s.Type == "array" && s.Elements != nil {
		s = s.Elements
	}
	if s.Type == "integer" {
		return "number"
	}
	return s.Type
}

// limitedNames returns the arguments that any bound or ceiling names.
func (d *Directory) limitedNames() map[string]bool {
	names, bounds := map[string]bool{}, slices.Clone(d.Bounds)
	for _, p := range d.Policies {
		bounds = append(bounds, p.Ceilings...)
	}
	for _, b := range bounds {
		for _, name := range b.Arguments {
			names[name] = true
		}
	}
	return names
}
