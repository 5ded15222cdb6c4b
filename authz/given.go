package authz

import (
	"encoding/json"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/policy"
)

// A portrait is a subject as records show it. Records share its slices.
type portrait struct {
	principal string
	ancestors []string
	given     audit.Given
}

// A baseline is what a directory says by itself, without sources or a store.
// Whatever else a decision used is recorded, for a replay to use again.
type baseline struct {
	*state
	bounds map[*bound.Bound]bool
}

func (e *Engine) baselineOf(dir *policy.Directory) *baseline {
	b := e.baseline.Load()
	if b == nil || b.dir != dir {
		b = &baseline{newState(dir, nil, nil), make(map[*bound.Bound]bool, len(dir.Bounds))}
		for _, held := range dir.Bounds {
			b.bounds[held] = true
		}
		e.baseline.Store(b)
	}
	return b
}

// describeGiven adds to r who the principal was.
func (d *dispatch) describeGiven(r *audit.Record) {
	if d.subject == nil || d.plan == nil {
		r.Principal = uidText(d.Principal)
		return
	}
	base := d.engine.baselineOf(d.state.dir)
	p := d.subject.portrait.Load()
	if p == nil {
		p = d.portray(base)
		d.subject.portrait.Store(p)
	}
	r.Directory, r.Principal, r.Ancestors, r.Given = base.dir.Hash, p.principal, p.ancestors, p.given
	r.Given.App = recordJSON(d.principal.App)
	for _, bounds := range d.plan.bounds {
		for _, b := range bounds {
			if !base.bounds[b] && !slices.Contains(r.Given.Bounds, b.ID) {
				r.Given.Bounds = append(r.Given.Bounds, b.ID)
			}
		}
	}
}

func (d *dispatch) portray(base *baseline) *portrait {
	s := d.subject
	p := &portrait{principal: s.entity.UID.String()}
	alone := world{engine: &Engine{}, state: base.state, now: d.now}
	explained := map[cedar.EntityUID]bool{}
	explain := func(uid cedar.EntityUID) {
		entity := alone.look(uid).entity
		entity.UID = uid
		for _, a := range alone.lineage(entity) {
			explained[a.uid] = true
		}
	}
	explain(s.entity.UID)
	for _, a := range s.lineage[1:] {
		name := a.uid.String()
		p.ancestors = append(p.ancestors, name)
		if !explained[a.uid] || slices.Contains(s.parents, a.uid) {
			p.given.Parents = append(p.given.Parents, name)
			explain(a.uid)
		}
	}
	listed := base.dir.Entities[s.entity.UID]
	p.given.Attributes = recordJSON(merge(beyond(s.entity.Attributes, listed.Attributes), s.attributes))
	p.given.Tags = recordJSON(beyond(s.entity.Tags, listed.Tags))
	for entityType := range d.engine.opts.Entities {
		p.given.Sourced = append(p.given.Sourced, string(entityType))
	}
	slices.Sort(p.given.Sourced)
	return p
}

// beyond returns the members of all that base lacks, or has otherwise.
func beyond(all, base cedar.Record) cedar.Record {
	if base.Len() == 0 {
		return all
	}
	members := cedar.RecordMap{}
	for name, v := range all.All() {
		if other, ok := base.Get(name); !ok || !v.Equal(other) {
			members[name] = v
		}
	}
	return cedar.NewRecord(members)
}

func recordJSON(r cedar.Record) json.RawMessage {
	if r.Len() == 0 {
		return nil
	}
	text, _ := r.MarshalJSON() // every Cedar value has a JSON form
	return text
}
