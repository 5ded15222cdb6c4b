package authz

import (
	"fmt"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/cedarx"
	"github.com/bridle/bridle/internal/value"
)

// A cedarContext is what Cedar sees of a call. It holds only what the action's
// policies read, and becomes a record only if one of them needs that.
type cedarContext struct {
	env   cedarx.Env
	reads *cedarx.Reads
	facts *Facts
	// since adds the actions completed since the call was proposed.
	since bool
	now   time.Time
	app   cedar.Record

	// unknown leaves out args, refs and from_user, for the manifest.
	unknown  bool
	args     []cedarArg
	refs     cedar.RecordMap
	fromUser []string

	record *cedar.Record
}

type cedarArg struct {
	name  string
	value cedar.Value
}

// Arg implements [cedarx.Context].
func (c *cedarContext) Arg(name string) cedar.Value {
	for _, arg := range c.args {
		if arg.name == name {
			return arg.value
		}
	}
	return nil
}

// Record implements [cedarx.Context].
func (c *cedarContext) Record() cedar.Record {
	if c.record != nil {
		return *c.record
	}
	context := cedar.RecordMap{"now": cedar.Long(c.now.Unix()), "app": c.app, "run": c.run()}
	if !c.unknown {
		args := make(cedar.RecordMap, len(c.args))
		for _, arg := range c.args {
			args[cedar.String(arg.name)] = arg.value
		}
		context["args"], context["refs"], context["from_user"] = cedar.NewRecord(args), cedar.NewRecord(c.refs), stringSet(c.fromUser)
	}
	c.record = new(cedar.NewRecord(context))
	return *c.record
}

func (c *cedarContext) run() cedar.Record {
	if !c.reads.Untrusted && !c.reads.Completed {
		return cedar.Record{}
	}
	run := cedar.RecordMap{"untrusted": cedar.Boolean(!c.facts.Trusted)}
	if c.facts.Known && c.since {
		run["completed"] = stringSet(slices.Concat(c.facts.Completed, c.facts.CompletedSince))
	} else if c.facts.Known {
		run["completed"] = stringSet(c.facts.Completed)
	}
	return cedar.NewRecord(run)
}

func stringSet(texts []string) cedar.Set {
	values := make([]cedar.Value, len(texts))
	for i, s := range texts {
		values[i] = cedar.String(s)
	}
	return cedar.NewSet(values...)
}

// env returns the call as conditions see it.
func (d *dispatch) env(since bool) *cedarx.Env {
	c := &d.seen
	c.reads, c.facts, c.since, c.now, c.app, c.record = &d.plan.reads, &d.req.Facts, since, d.now, d.principal.App, nil
	c.env = cedarx.Env{Entities: &d.world, Principal: d.Principal, Action: d.tool.action, Resource: d.Resource, Context: c}
	return &c.env
}

// express puts the arguments that policy reads into Cedar's terms.
func (d *dispatch) express() bool {
	c := &d.seen
	c.args, c.fromUser = c.args[:0], nil
	if d.plan.reads.FromUser {
		c.fromUser = d.fromUser()
	}
	add := func(name string, v value.Value) bool {
		converted, err := v.Cedar()
		if converted != nil {
			c.args = append(c.args, cedarArg{name, converted})
		}
		return err == nil || d.invalid(fmt.Errorf("%.80q: %w", name, err))
	}
	for i, arg := range d.tool.schema.Properties {
		if d.plan.readsArgument(arg.Name) && !add(arg.Name, d.withZeros(i, d.args[i])) {
			return false
		}
	}
	for i, name := range d.extra.Names {
		if d.plan.reads.AllArgs && !add(name, d.extra.Items[i]) {
			return false
		}
	}
	return true
}

// locateRef turns an argument into the entity, or the set of entities, that it
// names, and reports whether they all exist. An omitted ref is absent.
func (d *dispatch) locateRef(r ref) bool {
	given := d.args[r.arg]
	if given.Kind <= value.Null {
		return true
	}
	ids := []value.Value{given}
	if given.Kind == value.Array {
		ids = given.Items
	}
	args, entities := slices.Clone(d.args), make([]cedar.Value, len(ids))
	for i, id := range ids {
		args[r.arg] = id
		uid, ok := r.fill(args, d.subject.entity.Attributes)
		if !ok || !d.look(uid).exists {
			return false
		}
		entities[i] = uid
	}
	if d.seen.refs == nil {
		d.seen.refs = cedar.RecordMap{}
	}
	if name := cedar.String(d.tool.schema.Properties[r.arg].Name); given.Kind == value.Array {
		d.seen.refs[name] = cedar.NewSet(entities...)
	} else {
		d.seen.refs[name] = entities[0]
	}
	return true
}
