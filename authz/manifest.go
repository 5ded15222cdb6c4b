package authz

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// An Offer is a tool as one principal is shown it.
type Offer struct {
	Name        string
	Description string
	// Parameters is the schema, with the principal's defaults and bounds written in.
	Parameters json.RawMessage
	// Allowed is those defaults and bounds alone, as in [Decision.Allowed].
	Allowed json.RawMessage
}

// Manifest returns the tools that some arguments could get past the gate, in
// the order declared. Hiding a tool is never the enforcement: every call is
// decided. While nothing changes the same slice is returned, so do not change it.
// An error wraps [Unavailable].
func (g *Guard) Manifest(ctx context.Context, p Principal, facts Facts) ([]Offer, error) {
	if g.closed() {
		return nil, outage(errWithdrawn)
	}
	if p.anonymous() {
		return g.withoutSuspended(ctx, p, g.public)
	}
	var m *manifest
	b, err := g.bind(ctx)
	if err == nil {
		m, err = g.manifestOf(ctx, b, &p, &facts)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: the tools of %s cannot be listed: %w", Unavailable, p.UID, err)
	case b.state.Runtime.AnySuspended():
		return g.withoutSuspended(ctx, p, m.offers)
	}
	return m.offers, nil
}

func (g *Guard) manifestOf(ctx context.Context, b *binding, p *Principal, facts *Facts) (*manifest, error) {
	if v := b.views.Get(p.UID); v != nil && v.subject.Lasts((*call.Principal)(p), &g.engine.sources) {
		if m := v.manifest(facts.Trusted).Load(); m != nil && len(m.volatile) == 0 {
			return m, nil
		}
	}
	c := blanks.Get().(*proposed)
	defer c.release()
	g.engine.setUp(ctx, &c.world, p)
	v, err := g.enter(&c.world, b)
	if err != nil {
		return nil, err
	}
	return g.refresh(c, v, v.manifest(facts.Trusted).Load(), facts)
}

// A manifest is a view's last, for trusted conversations or for the rest.
type manifest struct {
	offers []Offer
	// volatile are the tools whose visibility rests on more than the view does:
	// the time, what was completed or a source. They are judged again each turn.
	volatile []gate.Visibility
}

func (v *view) manifest(trusted bool) *atomic.Pointer[manifest] {
	if trusted {
		return &v.trusted
	}
	return &v.untrusted
}

// refresh returns the old manifest if it is still right, and otherwise a new one.
// c has the world, and is otherwise only room to work in.
func (g *Guard) refresh(c *proposed, v *view, old *manifest, given *Facts) (*manifest, error) {
	w, facts := &c.world, &c.facts
	given.fill(facts)
	factsFor := func(p *plan.Plan) *call.Facts {
		if p.Reads.Any(cedarx.KeyDone) && facts.Done == nil {
			given.addDone(facts)
		}
		return facts
	}
	changed := func(before gate.Visibility) bool { return !before.Holds(w, factsFor(before.Plan), &c.context) }
	if old != nil && !slices.ContainsFunc(old.volatile, changed) {
		return old, w.Err
	}
	fresh := &manifest{offers: []Offer{}}
	for _, t := range g.tools {
		if t.Internal {
			continue
		}
		p, err := v.plan(w, t)
		if err != nil {
			return nil, err
		}
		seen := gate.Visibility{Visible: true}
		if !t.Ungoverned {
			seen = gate.Foresee(w, p, factsFor(p), &c.context)
		}
		if seen.Visible {
			o := Offer(p.Offer(seen.Certain))
			fresh.offers = append(fresh.offers, o)
			v.binding.views.Grow(256 + cap(o.Parameters) + cap(o.Allowed))
		}
		if seen.Volatile {
			fresh.volatile = append(fresh.volatile, seen)
		}
	}
	if w.Err == nil {
		v.manifest(facts.Trusted).Store(fresh)
	}
	return fresh, w.Err
}
