package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// An Attribute is the twin of authz.Attribute.
type Attribute struct {
	Entity cedar.EntityUID `json:"entity"`
	Name   string          `json:"name"`
	Value  string          `json:"value"`
}

// attributesRead returns what policies and bounds read of a call's resource, of its refs,
// and of the entities that those lead to.
func attributesRead(w *world.World, t *tool.Tool, policies []*policy.Policy, bounds []*bound.Bound, resource cedar.EntityUID, refs cedar.RecordMap) (read []Attribute) {
	limited := namedBy(bounds)
	for _, p := range policies {
		for _, path := range p.Paths() {
			switch {
			case path[0] == "resource", path[0] == "": // a computed value may be the resource
				read = follow(w, read, resource, path[1:])
			case path[0] == "context" && len(path) > 3 && path[1] == "refs":
				read = follow(w, read, refs[cedar.String(path[2])], path[3:])
			}
		}
		if limited = append(limited, namedBy(p.Ceilings)...); p.Budget != nil {
			limited = append(limited, p.Budget.Sum, p.Budget.By, p.Budget.MaxPath)
		}
	}
	slices.Sort(limited)
	for _, name := range slices.Compact(limited) {
		if root, path := field.Of(t, name); root == field.Attribute && path[0] == "resource" {
			read = follow(w, read, resource, path[1:])
		}
	}
	slices.SortFunc(read, func(a, b Attribute) int {
		return cmp.Or(cmp.Compare(a.Entity.Type, b.Entity.Type), cmp.Compare(a.Entity.ID, b.Entity.ID), strings.Compare(a.Name, b.Name))
	})
	return slices.Compact(read)
}

// namedBy returns the arguments and paths that bounds limit.
func namedBy(bounds []*bound.Bound) (names []string) {
	for _, b := range bounds {
		names = append(names, b.Arguments...)
	}
	return names
}

// follow appends the attribute that a path reads at each entity on its way from v.
func follow(w *world.World, read []Attribute, v cedar.Value, path []string) []Attribute {
	for i, name := range path {
		switch owner := v.(type) {
		case cedar.Record:
			v, _ = owner.Get(cedar.String(name))
		case cedar.EntityUID:
			entity := w.Find(owner)
			if v = memberOf(entity.Attributes, entity.Tags, name); v != nil {
				read = append(read, Attribute{Entity: owner, Name: name, Value: string(v.MarshalCedar())})
			}
		case cedar.Set: // the step is to each element
			for element := range owner.All() {
				read = follow(w, read, element, path[i+1:])
			}
			return read
		default:
			return read
		}
	}
	return read
}

// memberOf returns the attribute that a step of a path names, or all the tags, or nil.
func memberOf(attributes, tags cedar.Record, name string) cedar.Value {
	if name == cedarx.Tags && tags.Len() > 0 {
		return tags
	}
	v, _ := attributes.Get(cedar.String(name))
	return v
}

// sameAttributes reports whether two requests agree on all that policy read for either.
func sameAttributes(a, b *Request) bool {
	return !slices.ContainsFunc(slices.Concat(a.Attributes, b.Attributes), func(read Attribute) bool {
		return a.attribute(read.Entity, read.Name) != b.attribute(read.Entity, read.Name)
	})
}

// attribute returns a value as it was when r was drafted, or "". The stored
// entities answer for what policy did not read then.
func (r *Request) attribute(uid cedar.EntityUID, name string) string {
	for _, a := range r.Attributes {
		if a.Entity == uid && a.Name == name {
			return a.Value
		}
	}
	for _, e := range r.Entities {
		if v := memberOf(e.Attributes.Record, e.Tags.Record, name); e.UID == uid && v != nil {
			return string(v.MarshalCedar())
		}
	}
	return ""
}

// Basis identifies what r shows besides the call itself. It is "" if there is nothing.
func (r *Request) Basis() string {
	if r.Attributes == nil && r.Derived == nil {
		return ""
	}
	return kv.Digest(fmt.Sprint(r.Attributes), string(call.Reparse(r.Derived).AppendCanonical(nil)))
}
