// Package world holds the policies, grants and entities that one decision sees.
// A replay and a candidate directory are decisions in another world.
package world

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// MaxLookups limits what one decision may ask of the application's sources.
const MaxLookups = 10_000

// Sources are the application's, and any may be nil.
type Sources struct {
	Entities map[cedar.EntityType]Source
	Grants   func(context.Context, call.Principal) ([]grant.Grant, error)
	// PerCall is set if Entities answer for one call alone.
	PerCall bool
	// Memberships are in force besides all others, as those in a record are.
	Memberships map[cedar.EntityUID][]grant.Membership
}

// A Source is the twin of authz.EntitySource.
type Source func(context.Context, call.Principal, cedar.EntityUID) (cedar.Entity, bool, error)

// With returns the sources with others in front of them.
func (s Sources) With(front map[cedar.EntityType]Source) Sources {
	behind := s.Entities
	s.Entities, s.PerCall = maps.Collect(maps.All(behind)), true
	for kind, first := range front {
		s.Entities[kind] = func(ctx context.Context, p call.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			if entity, ok, err := first(ctx, p, uid); ok || err != nil || behind[kind] == nil {
				return entity, ok, err
			}
			return behind[kind](ctx, p, uid)
		}
	}
	delete(s.Entities, "Action") // actions are grouped by the directory alone
	return s
}

// A World is the entities as one decision sees them: the directory's, the
// sources' and the memberships in force. Each source is asked once for each.
type World struct {
	Ctx       context.Context
	State     *State
	Sources   Sources
	Principal call.Principal
	// At is the time of the decision, or zero until [World.Now] is asked: few decisions need it.
	At time.Time

	// Subject is the principal, once resolved.
	Subject *Subject
	// Pinned are the entities that an approval request brought with it.
	Pinned map[cedar.EntityUID]Found
	// Seen are those that took a source or a membership to find.
	Seen map[cedar.EntityUID]Found

	// Err is a source's failure. Cedar cannot be told of one, so whoever
	// evaluates a policy must look here before trusting the answer.
	Err error
	// Sourced and Until say how long what was read stays true: not past this
	// decision, or until the first membership expires.
	Sourced bool
	Until   time.Time

	// granted is what the source of grants gave.
	granted grant.Index
}

// Now returns the time of the decision, which is the same whenever it is asked.
func (w *World) Now() time.Time {
	if w.At.IsZero() {
		w.At = time.Now()
	}
	return w.At
}

// Found is the answer to a look-up.
type Found struct {
	cedar.Entity
	// Exists is false for a uid that at most has memberships.
	Exists bool
}

// Get implements [cedar.EntityGetter].
func (w *World) Get(uid cedar.EntityUID) (cedar.Entity, bool) {
	f := w.Find(uid)
	return f.Entity, f.Exists || f.Parents.Len() > 0
}

// Find looks up an entity.
func (w *World) Find(uid cedar.EntityUID) (f Found) {
	if w.Subject != nil && uid == w.Subject.Entity.UID {
		return Found{w.Subject.Entity, true}
	}
	if pinned, ok := lookUp(w.Pinned, uid); ok {
		return pinned
	}
	f.Entity, f.Exists = w.State.Dir.Entities[uid]
	f.UID = uid
	source, joined := w.Sources.Entities[uid.Type], w.Granted(uid)
	if w.Sourced = w.Sourced || source != nil; source == nil && joined == nil {
		return f
	}
	if earlier, ok := lookUp(w.Seen, uid); ok {
		return earlier
	}
	if source != nil {
		if entity, ok := w.ask(source, uid); ok {
			f = Found{combine(f.Entity, entity), true}
		}
	}
	if joined != nil {
		f.Entity = combine(f.Entity, cedar.Entity{Parents: cedar.NewEntityUIDSet(joined...)})
	}
	if w.Seen == nil {
		w.Seen = map[cedar.EntityUID]Found{}
	}
	w.Seen[uid] = f
	return f
}

// lookUp spares an empty map, as most here are, the check that Go makes of a struct as its key.
func lookUp[V any](m map[cedar.EntityUID]V, uid cedar.EntityUID) (v V, ok bool) {
	if len(m) > 0 {
		v, ok = m[uid]
	}
	return v, ok
}

// Forget drops what the sources have said, and any failure of theirs.
func (w *World) Forget() { w.Err, w.Seen = nil, nil }

// Granted returns the groups that uid is in by grants that have not expired.
func (w *World) Granted(uid cedar.EntityUID) (groups []cedar.EntityUID) {
	listed, _ := lookUp(w.State.Listed.Memberships, uid)
	granted, _ := lookUp(w.granted.Memberships, uid)
	recorded, _ := lookUp(w.Sources.Memberships, uid)
	for _, list := range [...][]grant.Membership{listed, w.State.Runtime.Memberships(uid), granted, recorded} {
		for _, m := range list {
			if !m.InForce(w.Now()) {
				continue
			}
			if !m.Expires.IsZero() && (w.Until.IsZero() || m.Expires.Before(w.Until)) {
				w.Until = m.Expires
			}
			groups = append(groups, m.In)
		}
	}
	return groups
}

func (w *World) ask(source Source, uid cedar.EntityUID) (entity cedar.Entity, found bool) {
	if w.Err == nil && len(w.Seen) >= MaxLookups {
		w.Err = fmt.Errorf("one call needs more than the limit of %d entities", MaxLookups)
	}
	if w.Err != nil {
		return entity, false
	}
	err := call.Contain(func() (err error) {
		entity, found, err = source(w.Ctx, w.Principal, uid)
		return err
	})
	if err != nil {
		w.Err = fmt.Errorf("the source of %s entities: %w", uid.Type, err)
	}
	return entity, found && err == nil
}

// combine gives the parents of both entities, and lets over's attributes and tags win.
func combine(base, over cedar.Entity) cedar.Entity {
	switch {
	case base.Parents.Len() == 0:
		base.Parents = over.Parents
	case over.Parents.Len() > 0:
		base.Parents = cedar.NewEntityUIDSet(append(base.Parents.Slice(), over.Parents.Slice()...)...)
	}
	base.Attributes, base.Tags = Merge(base.Attributes, over.Attributes), Merge(base.Tags, over.Tags)
	return base
}

// Merge returns the members of both records, with those of over winning.
func Merge(base, over cedar.Record) cedar.Record {
	if over.Len() == 0 {
		return base
	}
	if base.Len() == 0 {
		return over
	}
	members := base.Map()
	maps.Insert(members, over.All())
	return cedar.NewRecord(members)
}

// An Ancestor is an entity that another is in, some steps up.
type Ancestor struct {
	UID      cedar.EntityUID
	Distance int
}

// Lineage returns e itself and then all that it is in, nearest first.
func (w *World) Lineage(e cedar.Entity) []Ancestor {
	line := w.ascend(&e)
	slices.SortFunc(line, func(a, b Ancestor) int {
		return cmp.Or(cmp.Compare(a.Distance, b.Distance), cmp.Compare(a.UID.Type, b.UID.Type), cmp.Compare(a.UID.ID, b.UID.ID))
	})
	return line
}

// ascend is Lineage with equals in no order.
func (w *World) ascend(e *cedar.Entity) []Ancestor {
	const few = 16 // which are searched sooner than they are indexed
	line, parents := append(make([]Ancestor, 0, 4), Ancestor{UID: e.UID}), e.Parents
	var later map[cedar.EntityUID]bool
	for i := 0; i < len(line); i++ {
		if i > 0 {
			parents = w.Find(line[i].UID).Parents
		}
		for parent := range parents.All() {
			if _, met := lookUp(later, parent); met || Within(line[:min(len(line), few)], parent) {
				continue
			}
			if len(line) == few {
				later = map[cedar.EntityUID]bool{}
			}
			if line = append(line, Ancestor{parent, line[i].Distance + 1}); later != nil {
				later[parent] = true
			}
		}
	}
	return line
}

// Groups returns all of a lineage but the entity itself.
func Groups(lineage []Ancestor) []cedar.EntityUID {
	return call.Map(lineage[1:], func(a Ancestor) cedar.EntityUID { return a.UID })
}

// Within reports whether a lineage holds any of groups.
func Within(lineage []Ancestor, groups ...cedar.EntityUID) bool {
	return slices.ContainsFunc(lineage, func(a Ancestor) bool { return slices.Contains(groups, a.UID) })
}

// IsIn reports whether member is group, or is in it.
func (w *World) IsIn(member, group cedar.EntityUID) bool {
	return Within(w.Lineage(w.Find(member).Entity), group)
}

// InScope reports whether a resource meets a scope. It works out the resource's
// lineage only if a scope asks, and once.
func (w *World) InScope(scope *cedarx.Scope, resource cedar.EntityUID, lineage *[]Ancestor) bool {
	if matches := admits(scope, resource); !matches || scope.In == nil {
		return matches
	}
	if *lineage == nil {
		found := w.Find(resource)
		*lineage = w.ascend(&found.Entity)
	}
	return Within(*lineage, scope.In...)
}
