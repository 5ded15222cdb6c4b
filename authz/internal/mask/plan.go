package mask

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
	"github.com/bridle/bridle/internal/lang/schema"
)

// A mask is a way to hide a value. Where several apply, the greatest wins.
type mask uint8

const (
	unmasked mask = iota
	partial
	keyed
	redact
)

func maskOf(verb string) mask {
	return mask(slices.Index([]string{"partial", "hmac", "redact"}, verb) + 1)
}

// IsVerb reports whether an obligation's verb asks for a mask.
func IsVerb(verb string) bool { return maskOf(verb) != unmasked }

// minMaskKey is the shortest key for hmac, in bytes.
const minMaskKey = 16

// A Plan says what records hide of one tool's calls under one directory.
type Plan struct {
	tool *tool.Tool
	// resource is the tool's as text, which is costly to make for each record.
	resource string
	// obliged are the arguments that any policy of the action masks, by their
	// names in lower case, since an open tool may take them in any.
	obliged map[string]mask
	// nested are the paths into arguments that are masked, and derived and
	// attributes those into derived values and entities.
	nested, derived, attributes []maskedPath
	// budgeted are the action's policies that have a budget.
	budgeted []*policy.Policy
	// within gives the schemas that have a mask somewhere in them, and whole
	// those of them in which it is not tied to one place.
	within, whole map[*schema.Schema]bool
	// fields are the names that the schema gives, which are no secret.
	fields map[string]bool
	// needsKey is set if a schema asks for hmac.
	needsKey bool
}

type maskedPath struct {
	value.Path
	how mask
}

// HidesResource reports whether the resource's id may hold a masked value.
func (p *Plan) HidesResource() bool {
	return p.masksResourceAttribute() || p.tool.Resource.Names(func(i int) bool { return p.masks(p.tool.Schema.Properties[i].Name) })
}

// Hides reports whether anything is masked.
func (p *Plan) Hides() bool {
	return len(p.obliged)+len(p.within)+len(p.nested)+len(p.derived)+len(p.attributes) > 0
}

// masks reports whether any part of what a name leads to is hidden.
func (p *Plan) masks(name string) bool {
	overlaps := func(paths []maskedPath, path value.Path) bool {
		return slices.ContainsFunc(paths, func(m maskedPath) bool {
			n := min(len(m.Path), len(path))
			return slices.EqualFunc(m.Path[:n], path[:n], strings.EqualFold)
		})
	}
	inSchema := func(s *schema.Schema, path value.Path) bool {
		for _, step := range path {
			if s != nil && p.of(s) != unmasked {
				return true
			}
			s = tool.Member(s, step)
		}
		return p.within[s]
	}
	switch root, path := field.Of(p.tool, name); root {
	case field.Derived:
		return overlaps(p.derived, path[1:]) || inSchema(p.tool.Derived, path[1:])
	case field.Attribute:
		return overlaps(p.attributes, path[1:])
	case field.Nowhere:
		return p.obliged[strings.ToLower(name)] != unmasked
	default:
		return p.obliged[strings.ToLower(path[0])] != unmasked || overlaps(p.nested, path) || inSchema(p.tool.Schema, path)
	}
}

// For returns what records show of t's calls under dir.
func For(dir *policy.Directory, t *tool.Tool) *Plan {
	p := &Plan{tool: t, resource: t.Resource.UID.String(), obliged: map[string]mask{}, within: map[*schema.Schema]bool{}}
	policies, _ := dir.ForAction(t.ID)
	for _, permit := range policies {
		if permit.Budget != nil {
			p.budgeted = append(p.budgeted, permit)
		}
		for _, o := range permit.Obligations {
			p.oblige(maskOf(o.Verb), o.Argument)
		}
	}
	p.fields, p.whole = map[string]bool{}, map[*schema.Schema]bool{}
	obliged := p.Hides()
	if tagged := hasMask(call.Reparse(t.Parameters)); tagged || obliged {
		p.survey(t.Schema, tagged)
	}
	if tagged := hasMask(call.Reparse(t.Action.Derived)); t.Derived != nil && (tagged || obliged) {
		p.survey(t.Derived, tagged)
	}
	return p
}

func (p *Plan) oblige(how mask, name string) {
	switch root, path := field.Of(p.tool, name); {
	case how == unmasked:
	case root == field.Nested:
		p.nested = append(p.nested, maskedPath{path, how})
	case root == field.Derived:
		p.derived = append(p.derived, maskedPath{path[1:], how})
	case root == field.Attribute:
		p.attributes = append(p.attributes, maskedPath{path[1:], how})
	default:
		p.obliged[strings.ToLower(name)] = max(how, p.obliged[strings.ToLower(name)])
		// An open tool takes arguments that it does not declare, and a path may lead into one.
		if path, _ := value.ParsePath(name); p.tool.Open && root == field.Nowhere && len(path) > 1 {
			p.nested = append(p.nested, maskedPath{path, how})
		}
	}
}

// hasMask reports whether x-mask stands anywhere in a schema, even where it is not read.
func hasMask(v value.Value) bool {
	return slices.Contains(v.Names, "x-mask") || slices.ContainsFunc(v.Items, hasMask)
}

// survey finds the names of fields and, if the schema has a mask, what leads to one.
func (p *Plan) survey(root *schema.Schema, tagged bool) {
	holders := map[*schema.Schema][]*schema.Schema{root: nil}
	var masked []*schema.Schema
	for queue := []*schema.Schema{root}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		parts, unseen := s.Aside()
		if s.Mask != "" || unseen && tagged {
			masked = append(masked, s)
		}
		if s.Elements != nil {
			parts = append(parts, s.Elements)
		}
		for _, property := range s.Properties {
			parts, p.fields[property.Name] = append(parts, property.Schema), true
		}
		p.needsKey = p.needsKey || maskOf(s.Mask) == keyed
		for _, part := range parts {
			if _, met := holders[part]; !met {
				queue = append(queue, part)
			}
			holders[part] = append(holders[part], s)
		}
	}
	for ; len(masked) > 0; masked = masked[1:] {
		if s := masked[0]; !p.within[s] {
			p.within[s] = true
			masked = append(masked, holders[s]...)
		}
	}
	for s := range p.within {
		aside, unseen := s.Aside()
		p.whole[s] = unseen || slices.ContainsFunc(aside, func(other *schema.Schema) bool {
			return p.within[other] && (other.Mask == "" || other.Mask != s.Mask)
		})
	}
}

// of returns the mask on the whole of a value that has the schema s.
func (p *Plan) of(s *schema.Schema) mask {
	if p.whole[s] {
		return redact
	}
	return maskOf(s.Mask)
}

// Check reports the masks that cannot be applied for want of a key.
func Check(dir *policy.Directory, tools []*tool.Tool, key []byte) (problems []policy.Problem) {
	if dir == nil || len(key) >= minMaskKey {
		return nil
	}
	mend := fmt.Sprintf("set Options.MaskKey (for a command, --mask-key) to a secret of at least %d bytes, or use redact", minMaskKey)
	for _, p := range dir.Policies {
		for _, o := range p.Obligations {
			if maskOf(o.Verb) == keyed {
				message := fmt.Sprintf("policy %q masks %s with hmac, which needs a key: %s", p.ID, o.Argument, mend)
				problems = append(problems, policy.Problem{File: p.File, Line: p.Line, Message: message})
			}
		}
	}
	for _, t := range tools {
		if For(dir, t).needsKey {
			problems = append(problems, policy.Problem{Message: fmt.Sprintf("tool %q masks an argument with hmac, which needs a key: %s", t.Tool, mend)})
		}
	}
	return problems
}
