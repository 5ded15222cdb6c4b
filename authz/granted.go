package authz

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/lang/bound"
	"github.com/bridle/bridle/internal/lang/policy"
)

// current returns the state in force. It costs one read of the store, unless
// the run-time grants have changed.
func (e *Engine) current(ctx context.Context) (*world.State, error) {
	version, err := e.opts.Store.Get(ctx, grant.VersionKey)
	s := e.state.Load()
	if err == nil && s.Runtime.Version != version {
		s, err = e.catchUp(ctx, version)
	}
	if err != nil {
		return nil, fmt.Errorf("the store: %w", err)
	}
	return s, nil
}

// catchUp puts in force the run-time grants of a version that has been seen in
// the store, or of a later one. The wait for others counts towards its time limit.
func (e *Engine) catchUp(ctx context.Context, seen string) (*world.State, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := e.regrant.lock(ctx); err != nil {
		return nil, err
	}
	defer e.regrant.unlock()
	s := e.state.Load()
	if s.Runtime.Version == seen {
		return s, nil
	}
	// Whoever went first may have read a later version than the one seen.
	version, err := e.store.Get(ctx, grant.VersionKey)
	if err != nil || s.Runtime.Version == version {
		return s, err
	}
	grants, err := s.Runtime.CatchUp(ctx, e.store, version)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.enforce(e.state.Load().With(grants))
	return e.state.Load(), nil
}

// Grants returns the run-time grants that are in force, oldest first.
// Those of grants.yaml and of a [GrantSource] are not among them.
func (e *Engine) Grants(ctx context.Context) (grants Grants, err error) {
	all, _, err := grant.ReadAll(ctx, e.store)
	if err != nil {
		return grants, outage(err)
	}
	for _, g := range all {
		if g.Bound != nil {
			grants.Bounds = append(grants.Bounds, Bound(*g.Bound))
		} else if g.Membership != nil {
			grants.Memberships = append(grants.Memberships, Membership(*g.Membership))
		}
	}
	return grants, nil
}

// Grant stores bounds and memberships, all or none. They are in force at the next
// dispatch of every engine that shares the store. They are checked as those of
// grants.yaml are, and a bound's id must be new. A membership that was granted before
// takes the new expiry. Mistakes are reported together, as a [*LoadError].
//
// Policy is not asked who may grant: by is only recorded.
func (e *Engine) Grant(ctx context.Context, by Principal, grants Grants) error {
	problems, err := e.checkGrants(ctx, grants)
	if err != nil {
		return outage(err)
	}
	err = e.changeGrants(ctx, by, "add", grants.each(), problems)
	for _, m := range grants.Memberships {
		if w := (world.World{State: e.state.Load(), At: m.Expires}); err == nil && !m.Expires.IsZero() && w.IsIn(m.Member, m.In) {
			e.opts.Logger.Warn("a membership will outlast its expiry", "problem",
				fmt.Sprintf("%s is also in %s by grants.yaml, entities.json or another group", m.Member, m.In))
		}
	}
	return err
}

// Revoke removes run-time grants, all or none: bounds by their ID alone, and
// memberships by Member and In. One that is not there is a mistake, as in [Engine.Grant].
// The log is warned of a member who stays in the group by some other way.
func (e *Engine) Revoke(ctx context.Context, by Principal, grants Grants) error {
	err := e.changeGrants(ctx, by, "revoke", grants.each(), nil)
	for _, m := range grants.Memberships {
		if w := (world.World{State: e.state.Load()}); err == nil && w.IsIn(m.Member, m.In) {
			e.opts.Logger.Warn("a revoked membership is still in force", "problem",
				fmt.Sprintf("%s is still in %s, by grants.yaml, entities.json or another group", m.Member, m.In))
		}
	}
	return err
}

// changeGrants adds, revokes, suspends or resumes, unless that or problems holds a mistake.
// The records are written before the commit.
func (e *Engine) changeGrants(ctx context.Context, by Principal, verb string, grants []grant.Grant, problems []Problem) error {
	err := e.store.Update(ctx, []string{grant.VersionKey}, func(tx *kv.Tx) error {
		changed, mistakes, err := grant.Change(ctx, tx, grants, verb == "revoke" || verb == "resume")
		err = cmp.Or(err, loadError(append(problems, call.Map(mistakes, func(m string) Problem { return Problem{Message: m} })...)))
		for _, g := range changed {
			r := &audit.Record{Kind: audit.Grant, Time: time.Now(), Labels: by.Labels, Result: verb}
			if !by.anonymous() {
				r.Principal = by.UID.String()
			}
			if err == nil {
				r.Grant, err = json.Marshal(grant.Grant{Bound: g.Bound, Membership: g.Membership, Suspension: g.Suspension})
			}
			if err == nil {
				err = e.audit(ctx, r)
			}
		}
		return err
	})
	if _, mistaken := errors.AsType[*LoadError](err); mistaken {
		return err
	} else if err != nil {
		return outage(err)
	}
	// The change stands even if this fails: the next dispatch reads it again.
	_, _ = e.current(ctx)
	return nil
}

// checkGrants holds grants to the checks of a load.
func (e *Engine) checkGrants(ctx context.Context, grants Grants) (problems []Problem, err error) {
	current, err := e.current(ctx)
	if err != nil {
		return nil, err
	}
	mistake := func(g grant.Grant, what string) { problems = append(problems, Problem{Message: fmt.Sprint(g, what)}) }

	var memberships []policy.Membership
	added := call.Map(grants.Memberships, func(m Membership) grant.Membership { return grant.Membership(m) })
	after := world.World{State: current, Sources: world.Sources{Memberships: grant.NewIndex(nil, added).Memberships}}
	for _, m := range added {
		switch g, err := (grant.Grant{Membership: &m}), m.Check(); {
		case err != nil:
			mistake(g, ": "+err.Error())
		case after.IsIn(m.In, m.Member):
			mistake(g, " would make a cycle, and so put an entity in itself")
		case !m.InForce(after.Now()) || m.Expires.Year() > 9999:
			mistake(g, " expires at "+m.Expires.Format(time.RFC3339)+", which must be in the future, before the year 10000")
		default:
			memberships = append(memberships, policy.Membership{Member: m.Member, In: m.In})
		}
	}
	var bounds []*bound.Bound
	for _, given := range grants.Bounds {
		switch b, err := grant.Bound(given).Compile(); {
		case err != nil:
			problems = append(problems, Problem{Message: err.Error()})
		case slices.ContainsFunc(current.Dir.Bounds, func(other *bound.Bound) bool { return other.ID == b.ID }):
			mistake(grant.Grant{Bound: new(grant.Bound(given))}, " has the id of one in grants.yaml: choose another")
		default:
			bounds = append(bounds, b)
		}
	}
	for _, p := range public(current.Dir.CheckGrants(bounds, memberships, governed((&declaration{engine: e}).allTools()))) {
		if problems = append(problems, p); p.Warning {
			e.opts.Logger.Warn("a grant may be mistaken", "problem", p.String())
		}
	}
	return problems, nil
}
