package authz

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/derive"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/world"
)

// A describedSubject is a subject as records show it. Records share its slices.
type describedSubject struct {
	principal string
	ancestors []string
	given     audit.Given
}

// describeGiven returns who the principal was, and whatever else the decision
// used that the directory does not say, for a replay to use again.
func describeGiven(w *world.World, v *view, p *plan.Plan) describedSubject {
	described := v.described.Load()
	if described == nil || w.Sources.PerCall {
		if described = describeSubject(w); !w.Sources.PerCall {
			v.described.Store(described)
		}
	}
	s := *described
	s.given.App, s.given.Memberships = recordJSON(w.Principal.App), slices.Clone(s.given.Memberships)
	for uid := range w.Seen {
		if !world.Within(w.Subject.Lineage, uid) {
			s.given.Memberships = appendUnlisted(s.given.Memberships, w, uid, w.Granted(uid))
		}
	}
	slices.SortFunc(s.given.Memberships, func(a, b audit.Membership) int {
		return cmp.Or(cmp.Compare(a.Member, b.Member), cmp.Compare(a.In, b.In))
	})
	s.given.Entities = describeSourced(w, p.Attributes)
	for _, bounds := range p.Bounds {
		for _, b := range bounds {
			if b.File == "" && !slices.Contains(s.given.Bounds, b.ID) {
				s.given.Bounds = append(s.given.Bounds, b.ID)
			}
		}
	}
	return s
}

func describeSubject(w *world.World) *describedSubject {
	entity := w.Subject.Entity
	s := &describedSubject{principal: entity.UID.String()}
	for _, a := range w.Subject.Lineage[1:] {
		name := a.UID.String()
		s.ancestors = append(s.ancestors, name)
		if a.Distance == 1 && (!listed(w, entity.UID, a.UID) || slices.Contains(w.Principal.Parents, a.UID)) {
			s.given.Parents = append(s.given.Parents, name)
		}
		s.given.Memberships = appendUnlisted(s.given.Memberships, w, a.UID, w.Find(a.UID).Parents.Slice())
	}
	inDirectory := w.State.Dir.Entities[entity.UID]
	s.given.Attributes = recordJSON(world.Merge(beyond(entity.Attributes, inDirectory.Attributes), w.Principal.Attributes))
	s.given.Tags = recordJSON(beyond(entity.Tags, inDirectory.Tags))
	s.given.Sourced = call.Map(slices.Sorted(maps.Keys(w.Sources.Entities)), func(t cedar.EntityType) string { return string(t) })
	return s
}

// listed reports whether the directory puts member directly in group.
func listed(w *world.World, member, group cedar.EntityUID) bool {
	return w.State.Dir.Entities[member].Parents.Contains(group) ||
		slices.ContainsFunc(w.State.Listed.Memberships[member], func(m grant.Membership) bool { return m.In == group && m.InForce(w.Now()) })
}

func appendUnlisted(to []audit.Membership, w *world.World, member cedar.EntityUID, groups []cedar.EntityUID) []audit.Membership {
	for _, group := range groups {
		if !listed(w, member, group) {
			to = append(to, audit.Membership{Member: member.String(), In: group.String()})
		}
	}
	return to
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

// readRecord undoes recordJSON.
func readRecord(text json.RawMessage, r *cedar.Record) error {
	if len(text) == 0 {
		return nil
	}
	return r.UnmarshalJSON(text)
}

func (c *proposed) derivations() []audit.Derivation {
	return call.Map(c.deriver.Made, func(x derive.Derivation) audit.Derivation { return audit.Derivation(x) })
}

// describeDone returns what had been done, or nothing if that is long, or if one
// of its resources may be named by a masked argument.
func (g *Guard) describeDone(s *world.State, facts *call.Facts) (done []audit.Done) {
	const most = 1000
	if len(facts.Done)+len(facts.DoneSince) > most {
		return nil
	}
	masked := map[string]bool{}
	for _, t := range g.tools {
		masked[t.ID] = masked[t.ID] || g.maskPlan(s, t).HidesResource()
	}
	for i, d := range slices.Concat(facts.Done, facts.DoneSince) {
		if hides, declared := masked[d.Action]; hides || !declared {
			return nil
		}
		done = append(done, audit.Done{Action: d.Action, Resource: uidText(d.Resource), Since: i >= len(facts.Done)})
	}
	return done
}
