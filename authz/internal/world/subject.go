package world

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/internal/lang/bound"
)

// A Subject is a principal with everything that it is in worked out.
type Subject struct {
	// Entity has all the ancestors as its parents.
	Entity  cedar.Entity
	Lineage []Ancestor
	// Bounds are those that the source of grants gave.
	Bounds []*bound.Bound

	// What the subject was computed from, and so how long it holds.
	parents    []cedar.EntityUID
	attributes cedar.Record
	grants     string
	sourced    bool
	until      time.Time
}

func (s *Subject) isOf(p *call.Principal) bool {
	return s != nil && slices.Equal(s.parents, p.Parents) && (s.attributes.Len()+p.Attributes.Len() == 0 || s.attributes.Equal(p.Attributes))
}

// stands reports whether s, which may be nil, is p's subject with no source asked, until it expires.
func (s *Subject) stands(p *call.Principal, sources *Sources) bool {
	return s.isOf(p) && !s.sourced && !sources.PerCall && sources.Grants == nil
}

// Lasts reports whether s is p's subject, whatever the time and with no source asked.
func (s *Subject) Lasts(p *call.Principal, sources *Sources) bool {
	return s.stands(p, sources) && s.until.IsZero()
}

// Enter works out who the world's principal is. It reports whether all that
// followed from known, which may be nil, still holds, and asks no source if it need not.
func (w *World) Enter(known *Subject) (same bool, err error) {
	p := &w.Principal
	if known.stands(p, &w.Sources) && (known.until.IsZero() || w.Now().Before(known.until)) {
		w.Subject = known
		return true, nil
	}
	same = known.isOf(p)
	s := &Subject{parents: slices.Clone(p.Parents), attributes: p.Attributes}
	if w.Sources.Grants != nil {
		if err := call.Contain(func() error { return w.askGrants(s) }); err != nil {
			return false, fmt.Errorf("the source of grants: %w", err)
		}
	}
	s.Entity = combine(w.Find(p.UID).Entity, cedar.Entity{Parents: cedar.NewEntityUIDSet(p.Parents...), Attributes: p.Attributes})
	s.Lineage = w.Lineage(s.Entity)
	s.Entity.Parents = cedar.NewEntityUIDSet(Groups(s.Lineage)...)
	s.sourced, s.until, w.Subject = w.Sourced, w.Until, s
	return same && s.grants == known.grants && s.until.Equal(known.until) && slices.Equal(s.Lineage, known.Lineage) && s.Entity.Equal(known.Entity), w.Err
}

func (w *World) askGrants(s *Subject) error {
	grants, err := w.Sources.Grants(w.Ctx, w.Principal)
	if err != nil {
		return err
	}
	var memberships []grant.Membership
	for _, g := range grants {
		if g.Bound != nil {
			b, err := g.Bound.Compile()
			if s.Bounds = append(s.Bounds, b); err != nil {
				return err
			}
		} else if memberships, err = append(memberships, *g.Membership), g.Membership.Check(); err != nil {
			return fmt.Errorf("a membership: %w", err)
		}
	}
	// The source may change its slices later, so only their text is compared.
	text, err := json.Marshal(grants)
	s.grants, w.granted = string(text), grant.NewIndex(s.Bounds, memberships)
	return err
}

// Size estimates the bytes that s keeps alive.
func (s *Subject) Size() int {
	return 128*len(s.Lineage) + 8*len(s.grants) + 4*(len(s.Entity.Attributes.MarshalCedar())+len(s.Entity.Tags.MarshalCedar()))
}

// BoundsOn returns the subject's bounds on an action: nearest holder first, and
// among equals the directory's, the store's, then the grant source's.
func (w *World) BoundsOn(action *Action) []*bound.Bound {
	type ranked struct {
		grant.Ordered
		distance, source int
	}
	var found []ranked
	for _, holder := range w.Subject.Lineage {
		for source, held := range [...][]grant.Ordered{w.State.Listed.Bounds[holder.UID], w.State.Runtime.Bounds(holder.UID), w.granted.Bounds[holder.UID]} {
			for _, b := range held {
				if action.isBoundBy(b.Bound) {
					found = append(found, ranked{b, holder.Distance, source})
				}
			}
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.source, b.source), cmp.Compare(a.Order, b.Order))
	})
	return call.Map(found, func(r ranked) *bound.Bound { return r.Bound })
}

// StoredBounds returns the run-time bounds that the subject is under.
func (w *World) StoredBounds() (bounds []*bound.Bound) {
	for _, holder := range w.Subject.Lineage {
		for _, b := range w.State.Runtime.Bounds(holder.UID) {
			bounds = append(bounds, b.Bound)
		}
	}
	return bounds
}

// Suspended reports whether an operator has stopped the principal, who need not
// have entered, from calling a tool of some actions.
func (w *World) Suspended(tool string, actions []cedar.EntityUID) bool {
	var groups []cedar.EntityUID
	if w.Subject != nil {
		groups = append(Groups(w.Subject.Lineage), w.Principal.UID)
	}
	return w.State.Runtime.Suspended(w.Now(), groups, tool, actions)
}
