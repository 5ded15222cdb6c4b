package gate

import (
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/trust"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A Context is what Cedar sees of a call, of a vote on one, or of a tool in the
// manifest. It becomes a record only if some policy needs that.
type Context struct {
	env   cedarx.Env
	world *world.World
	reads *cedarx.Reads
	place cedarx.Place

	facts *call.Facts
	// since adds the actions completed since the call was proposed.
	since bool
	// members are those of the arguments and, if hasDerived, of the derived values.
	members    []member
	hasDerived bool
	refs       cedar.RecordMap
	fromUser   []string
	origins    *trust.Traced
	kinds      []string
	requester  cedar.EntityUID
	// result is the value of resultKey, while a result is filtered.
	resultKey cedarx.Keys
	result    cedar.Value

	record *cedar.Record
	// certain is room for [Visibility.Holds].
	certain [4]*policy.Policy
	// kept holds the values made so far, since a result may have many rows to be judged.
	kept []keptValue
}

type keptValue struct {
	key   cedarx.Keys
	since bool
	value cedar.Value
}

type member struct {
	of    cedarx.Keys
	name  string
	value cedar.Value
}

// value gives each key of the context its value, or nil if it has none.
func (c *Context) value(key cedarx.Keys) cedar.Value {
	switch key {
	case cedarx.KeyArgs:
		return c.recordOf(key)
	case cedarx.KeyDerived:
		if c.hasDerived {
			return c.recordOf(key)
		}
	case cedarx.KeyDone:
		return doneSet(c.facts, c.since)
	case cedarx.KeyRefs:
		return cedar.NewRecord(c.refs)
	case cedarx.KeyFromUser:
		return stringSet(c.fromUser)
	case cedarx.KeyNow:
		return cedar.Long(c.world.Now().Unix())
	case cedarx.KeyApp:
		return c.world.Principal.App
	case cedarx.KeyRequester:
		return c.requester
	case cedarx.KeyUntrusted:
		return cedar.Boolean(!c.facts.Trusted)
	case cedarx.KeyOrigin:
		if c.origins != nil {
			return c.origins.Record(c.kinds)
		}
	case cedarx.KeyStrayed:
		return cedar.Boolean(c.facts.Strayed)
	case cedarx.KeyCompleted:
		if c.facts.Known && c.since {
			return stringSet(slices.Concat(c.facts.Completed, c.facts.CompletedSince))
		} else if c.facts.Known {
			return stringSet(c.facts.Completed)
		}
	}
	return nil
}

func (c *Context) recordOf(key cedarx.Keys) cedar.Value {
	members := make(cedar.RecordMap, len(c.members))
	for _, m := range c.members {
		if m.of == key {
			members[cedar.String(m.name)] = m.value
		}
	}
	return cedar.NewRecord(members)
}

// has reports whether policy reads a key, and may here.
func (c *Context) has(key cedarx.Keys) bool { return key&c.reads.Keys&c.place.Keys() != 0 }

// Value implements [cedarx.Context]. It makes each value once.
func (c *Context) Value(key cedarx.Keys) cedar.Value {
	switch {
	case !c.has(key):
		return nil
	case key == c.resultKey:
		return c.result
	}
	for _, kept := range c.kept {
		if kept.key == key && kept.since == c.since {
			return kept.value
		}
	}
	v := c.value(key)
	c.kept = append(c.kept, keptValue{key, c.since, v})
	return v
}

// Completed implements [cedarx.Context].
func (c *Context) Completed(action string) cedarx.Outcomes {
	switch {
	case !c.has(cedarx.KeyCompleted), !c.facts.Known:
		return 0
	case slices.Contains(c.facts.Completed, action), c.since && slices.Contains(c.facts.CompletedSince, action):
		return cedarx.True
	}
	return cedarx.False
}

func doneSet(facts *call.Facts, since bool) cedar.Value {
	if !facts.KnowsDone() {
		return nil
	}
	done := facts.Done
	if since {
		done = slices.Concat(done, facts.DoneSince)
	}
	return cedar.NewSet(call.Map(done, func(d call.Done) cedar.Value {
		return cedar.NewRecord(cedar.RecordMap{"action": cedar.NewEntityUID("Action", cedar.String(d.Action)), "resource": d.Resource})
	})...)
}

// hasSince reports whether policy reads something that has changed since the call was proposed.
func (c *Context) hasSince() bool {
	return c.reads.Any(cedarx.KeyCompleted) && len(c.facts.CompletedSince) > 0 || c.reads.Any(cedarx.KeyDone) && len(c.facts.DoneSince) > 0
}

func (c *Context) setSince(since bool) { c.since, c.record = since, nil }

// either reports whether test holds with or without what has changed since the call was proposed.
func (c *Context) either(test func() bool) bool {
	if holds := test(); holds || !c.hasSince() {
		return holds
	}
	c.setSince(true)
	defer c.setSince(false)
	return test()
}

func stringSet(texts []string) cedar.Set {
	return cedar.NewSet(call.Map(texts, func(s string) cedar.Value { return cedar.String(s) })...)
}

// Member implements [cedarx.Context].
func (c *Context) Member(key cedarx.Keys, name string) cedar.Value {
	switch {
	case key == cedarx.KeyArgs, key == cedarx.KeyDerived && c.has(key):
		for i := range c.members {
			if m := &c.members[i]; m.of == key && m.name == name {
				return m.value
			}
		}
		return nil
	case key == cedarx.KeyOrigin && c.has(key) && c.origins != nil:
		return c.origins.Of(name, c.kinds)
	}
	record, _ := c.Value(key).(cedar.Record)
	v, _ := record.Get(cedar.String(name))
	return v
}

// Record implements [cedarx.Context].
func (c *Context) Record() cedar.Record {
	if c.record == nil {
		c.record = new(cedarx.NewContext(c.reads.Keys&c.place.Keys(), c.Value))
	}
	return *c.record
}

// reset makes c the context of an action of the world's principal.
func (c *Context) reset(w *world.World, place cedarx.Place, action *world.Action, resource cedar.EntityUID, facts *call.Facts) {
	members, kept := c.members[:0], c.kept[:0]
	*c = Context{}
	c.world, c.reads, c.place, c.facts, c.members, c.kept = w, &action.Reads, place, facts, members, kept
	c.env.Entities, c.env.Context = w, c
	c.env.Principal = w.Principal.UID
	c.env.Action = action.Groups[0]
	c.env.Resource = resource
}

// fill puts the arguments that policy reads into Cedar's terms.
func (c *Context) fill(w *world.World, p *plan.Plan, in Input) *call.Refusal {
	c.reset(w, cedarx.InCall, p.Action, p.Tool.Resource.UID, in.Facts)
	if p.Reads.Any(cedarx.KeyFromUser) {
		c.fromUser = in.Args.FromUser(p.Tool, in.Facts)
	}
	c.origins, c.kinds = in.Origins, p.Kinds
	if p.Reads.Any(cedarx.KeyDerived) {
		read := p.DerivedRead.Of(in.Args.Derived)
		c.hasDerived = read.Kind != value.Absent
		for i, name := range read.Names {
			if err := c.add(cedarx.KeyDerived, name, read.Items[i]); err != nil {
				return call.Failed(fmt.Errorf("the derived values of %s: %w", p.Tool.Tool, err))
			}
		}
	}
	if !p.Reads.Any(cedarx.KeyArgs) {
		return nil
	}
	for i := range p.Tool.Schema.Properties {
		if name := p.Tool.Schema.Properties[i].Name; p.Reads.Argument(name) {
			if err := c.add(cedarx.KeyArgs, name, p.Tool.WithZeros(i, in.Args.Values[i])); err != nil {
				return call.Invalid(fmt.Errorf("%.80q: %w", name, err))
			}
		}
	}
	for i, name := range in.Args.Extra.Names {
		if p.Reads.AllArgs {
			if err := c.add(cedarx.KeyArgs, name, in.Args.Extra.Items[i]); err != nil {
				return call.Invalid(fmt.Errorf("%.80q: %w", name, err))
			}
		}
	}
	return nil
}

func (c *Context) add(of cedarx.Keys, name string, v value.Value) error {
	converted, err := v.Cedar()
	if converted != nil {
		c.members = append(c.members, member{of, name, converted})
	}
	return err
}

// Vote returns a vote by the world's principal, as conditions see it. derived is a record, or nil.
func Vote(w *world.World, action *world.Action, resource, requester cedar.EntityUID, arguments map[string]cedar.Value, derived cedar.Value) *cedarx.Env {
	c := new(Context)
	c.reset(w, cedarx.InVote, action, resource, nil)
	values, ok := derived.(cedar.Record)
	c.requester, c.hasDerived = requester, ok
	for name, v := range values.All() {
		c.members = append(c.members, member{cedarx.KeyDerived, string(name), v})
	}
	for name, v := range arguments {
		c.members = append(c.members, member{cedarx.KeyArgs, name, v})
	}
	return &c.env
}
