package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/schema"
	"github.com/bridle/bridle/internal/suggest"
)

// CheckGrants reports what is wrong with grants that are to be added at run time.
// It takes time in proportion to the directory.
func (d *Directory) CheckGrants(bounds []*bound.Bound, memberships []Membership, tools []Tool) []Problem {
	with := *d
	with.Bounds, with.Memberships = slices.Concat(d.Bounds, bounds), slices.Concat(d.Memberships, memberships)
	c := with.newBoundChecker(tools)
	for _, b := range bounds {
		c.granted(b)
	}
	c.strayActions()
	c.strayEntities()
	problems := slices.DeleteFunc(c.problems, func(p Problem) bool { return p.File != "" })
	return tidy(append(problems, d.fitGrants(bounds, memberships)...))
}

// CheckBound reports how a bound that was granted at run time does not fit the tools.
func (d *Directory) CheckBound(b *bound.Bound, tools []Tool) []Problem {
	c := d.newBoundChecker(tools)
	c.granted(b)
	return tidy(c.problems)
}

// checkBounds reports what is wrong with the directory's bounds, ceilings and memberships.
func (d *Directory) checkBounds(tools []Tool) []Problem {
	c := d.newBoundChecker(tools)
	for _, b := range d.Bounds {
		c.granted(b)
	}
	c.ceilings()
	c.clashes()
	c.strayActions()
	c.strayEntities()
	return tidy(c.problems)
}

type boundChecker struct {
	dir   *Directory
	tools []Tool
	// declared holds the tools whose arguments each action has.
	declared map[string][]*Tool
	// covered holds the declared actions that each action or action group stands for.
	covered map[string][]string
	// actions are the keys of declared, in order.
	actions []string
	// The rest are worked out only when a bound looks wrong.
	named      func() map[string]bool
	candidates func() []string
	limited    func() map[string]bool
	nearest    map[string]string

	problems []Problem
}

func (d *Directory) newBoundChecker(tools []Tool) *boundChecker {
	c := &boundChecker{dir: d, tools: tools, declared: map[string][]*Tool{}, covered: map[string][]string{}, nearest: map[string]string{}}
	c.named = sync.OnceValue(d.actionsInScopes)
	c.limited = sync.OnceValue(d.limitedNames)
	c.candidates = sync.OnceValue(func() []string { return slices.Sorted(maps.Keys(c.covered)) })
	for i := range tools {
		t := &tools[i]
		actions := map[string]bool{t.Action: true}
		policies, _ := d.ForAction(t.Action)
		for _, p := range policies {
			if p.Approval != nil && p.Approval.Action != Self {
				actions[p.Approval.Action] = true
			}
		}
		for action := range actions {
			c.declared[action] = append(c.declared[action], t)
		}
	}
	c.actions = slices.Sorted(maps.Keys(c.declared))
	for _, action := range c.actions {
		_, groups := d.ForAction(action)
		for _, group := range groups {
			c.covered[string(group.ID)] = append(c.covered[string(group.ID)], action)
		}
	}
	return c
}

// actionsInScopes returns the actions and groups that policies name.
func (d *Directory) actionsInScopes() map[string]bool {
	named := map[string]bool{}
	for _, p := range d.Policies {
		for _, uid := range p.Action.Entities() {
			named[string(uid.ID)] = true
		}
	}
	return named
}

// A boundSite is a bound or a ceiling, as problems speak of it.
type boundSite struct {
	*bound.Bound
	title string
	file  string
	line  int
}

func grantSite(b *bound.Bound) boundSite {
	return boundSite{b, fmt.Sprintf("bound %.80q", b.ID), b.File, b.Line}
}

func (c *boundChecker) report(at boundSite, warning bool, format string, args ...any) {
	message := at.title + " " + fmt.Sprintf(format, args...)
	c.problems = append(c.problems, Problem{File: at.file, Line: at.line, Message: message, Warning: warning})
}

// toolsOf returns the tools of declared actions, each once.
func (c *boundChecker) toolsOf(actions []string) []*Tool {
	var tools []*Tool
	seen := map[*Tool]bool{}
	for _, action := range actions {
		for _, t := range c.declared[action] {
			if !seen[t] {
				seen[t], tools = true, append(tools, t)
			}
		}
	}
	return tools
}

// expand replaces groups by their declared actions, and drops undeclared ones.
func (c *boundChecker) expand(names []string) (actions []string) {
	for _, name := range names {
		actions = append(actions, c.covered[name]...)
	}
	return actions
}

func (c *boundChecker) granted(b *bound.Bound) {
	at := grantSite(b)
	allFound := c.arguments(at, c.toolsOf(c.expand(b.Actions)))
	for _, action := range b.Actions {
		tools := c.toolsOf(c.covered[action])
		switch {
		case tools == nil:
			c.undeclared(at, action)
		case !allFound:
		case !slices.ContainsFunc(tools, at.limits):
			c.report(at, true, "limits nothing on %.80s, which has none of its arguments%s", action, argumentHint(b.Arguments[0], tools))
		default:
			c.escapes(at, c.declared[action])
		}
	}
}

// undeclared looks for the slip in an action that no tool declares.
func (c *boundChecker) undeclared(at boundSite, action string) {
	if i := slices.IndexFunc(c.tools, func(t Tool) bool { return t.Name == action }); i >= 0 {
		// If a policy names it too, it may be another application's action.
		c.report(at, c.named()[action], "is for the action %.80s, but that is a tool's name: its action is %.80s", action, c.tools[i].Action)
		return
	}
	near, done := c.nearest[action]
	if !done {
		near = suggest.Nearest(action, c.candidates())
		c.nearest[action] = near
	}
	if near != "" {
		c.report(at, true, "is for the action %.80s, which no tool declares (did you mean %.80s?)", action, near)
	}
}

func (c *boundChecker) ceilings() {
	actions := map[*Policy][]string{}
	for _, action := range c.actions {
		policies, _ := c.dir.ForAction(action)
		for _, p := range policies {
			if len(p.Ceilings) > 0 {
				actions[p] = append(actions[p], action)
			}
		}
	}
	for _, p := range c.dir.Policies {
		if actions[p] == nil {
			continue
		}
		var named []string
		for _, uid := range p.Action.Entities() {
			named = append(named, string(uid.ID))
		}
		tools, direct := c.toolsOf(actions[p]), c.toolsOf(named)
		for _, b := range p.Ceilings {
			at := boundSite{b, fmt.Sprintf("the ceiling of policy %.80q", p.ID), p.File, p.LineOf("@constraints")}
			c.arguments(at, tools)
			c.escapes(at, direct)
		}
	}
}

// arguments checks a bound against the tools of the actions that it names, and
// reports whether each of its arguments was found in some tool.
func (c *boundChecker) arguments(at boundSite, tools []*Tool) (allFound bool) {
	for _, v := range at.Deny {
		if strings.Contains(v.Text, ", ") || strings.Contains(v.Text, " - ") {
			c.report(at, true, "denies the one value %.80s: if that is several, make each an item of the list", v)
		}
	}
	if len(tools) == 0 {
		return false
	}
	allFound = true
	for _, name := range at.Arguments {
		var uses []argumentUse
		for _, t := range tools {
			if s, ok := argumentOf(t, name); ok {
				uses = append(uses, argumentUse{name + " of " + t.Name, s})
			}
		}
		if uses != nil {
			c.rules(at, uses)
			continue
		}
		allFound = false
		owner := "no tool of its actions has such an argument"
		if len(tools) == 1 {
			owner = tools[0].Name + " has no such argument"
		}
		c.report(at, false, "limits %.80s, but %s%s", name, owner, argumentHint(name, tools))
	}
	return allFound
}

// argumentOf returns the schema of a tool's argument, which is nil if the tool
// is open and names no arguments.
func argumentOf(t *Tool, name string) (_ *schema.Schema, ok bool) {
	if t.Args == nil || len(t.Args.Properties) == 0 {
		return nil, t.Open
	}
	if i := t.Args.Index(name); i >= 0 {
		return t.Args.Properties[i].Schema, true
	}
	return nil, false
}

func argumentHint(name string, tools []*Tool) string {
	var names []string
	for _, t := range tools {
		if t.Args != nil {
			for _, p := range t.Args.Properties {
				names = append(names, p.Name)
			}
		}
	}
	if hint := suggest.Hint(name, names); hint != "" {
		return hint
	}
	if outer, _, nested := strings.Cut(name, "."); nested && slices.Contains(names, outer) {
		return " (a bound is on a whole argument: limit a part of " + outer + " with a forbid)"
	}
	if len(tools) == 1 && len(names) > 0 {
		return fmt.Sprintf(" (it has %.200s)", strings.Join(names, ", "))
	}
	return ""
}
