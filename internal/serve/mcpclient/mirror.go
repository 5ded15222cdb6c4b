package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bridle/bridle/internal/base/safetext"
	"github.com/bridle/bridle/tools"
)

// relistEvery catches the changes that a server does not announce.
const relistEvery = time.Minute

// maxSplits bounds the search for the tools that the Set refuses, since each try declares all its tools anew.
const maxSplits = 128

var errAmongRefused = errors.New("it is among too many tools that clash with each other or with policy to tell which do")

// A Plan says what to make of one of a server's tools.
type Plan struct {
	Name       string
	Parameters json.RawMessage
	Options    tools.Options
	// Pin, if set, is what the definition must hash to.
	Pin string
}

// A Mirror keeps a server's tools in a Set, as a group of their own.
type Mirror[D any] struct {
	Upstream *Upstream
	// Swap replaces the group, as [tools.Set.Swap] does.
	Swap func([]tools.Tool[D]) error
	// Check, if set, must accept a listing before any tool is offered. Later ones are not checked.
	Check func([]*Definition) error
	// Plan returns nil to leave a tool out, and an error to withhold it.
	Plan func(*Definition) (*Plan, error)
	// Credentials, if set, gives those that each call is made with.
	Credentials func(context.Context, D) (Credentials, error)
	// Caller, if set in place of Credentials, names the session that each call is made on.
	Caller func(D) string

	current atomic.Pointer[Snapshot]
	stopped chan struct{}
	// updating is held while the Set may be ahead of current.
	updating sync.RWMutex
}

// A Snapshot is what came of one listing. It is never changed.
type Snapshot struct {
	// Listed is all that the server has.
	Listed []*Definition
	// Offered are the tools in the Set, by their names there.
	Offered map[string]*Definition
	// Withheld says why others are not, by their names at the server.
	Withheld map[string]error
}

// Current returns the state of the last listing.
func (m *Mirror[D]) Current() *Snapshot { return m.current.Load() }

// Offered returns the definition of a tool that has been seen in the Set, or nil if it is gone.
func (m *Mirror[D]) Offered(name string) *Definition {
	m.updating.RLock()
	defer m.updating.RUnlock()
	return m.Current().Offered[name]
}

// Start puts the tools in the Set, and follows them until Close. A tool that is
// faulty in itself is withheld. A clash of names, or with policy, is an error
// now; later it withholds the tools that changed.
func (m *Mirror[D]) Start(ctx context.Context) error {
	listed, err := m.Upstream.Tools(ctx)
	if err != nil {
		return err
	}
	if err := m.check(listed); err != nil {
		return err
	}
	next, candidates := m.survey(listed)
	if err := errors.Join(clashes(candidates), m.swap(candidates)); err != nil {
		return m.Upstream.named(err)
	}
	m.publish(next, candidates)
	m.stopped = make(chan struct{})
	go m.follow(nil)
	return nil
}

// Join is [Mirror.Start] in the background, for a server that others must not wait for.
// Its tools are added once it can be reached and Check accepts them. The channel gets
// one value when the first attempt has ended: Check's error, if that is what stopped it.
func (m *Mirror[D]) Join() <-chan error {
	first := make(chan error, 1)
	m.current.Store(new(Snapshot))
	m.stopped = make(chan struct{})
	m.Upstream.changed <- struct{}{}
	go m.follow(first)
	return first
}

func (m *Mirror[D]) check(listed []*Definition) error {
	if m.Check == nil {
		return nil
	}
	return m.Check(listed)
}

// Close ends the sessions, and takes the tools out of the Set.
func (m *Mirror[D]) Close() {
	m.Upstream.Close()
	if m.stopped != nil {
		<-m.stopped
		_ = m.swap(nil) // it fails if the Set is closed; a tool that stayed could not run
	}
}

type candidate struct {
	*Definition
	plan *Plan
}

// survey plans each tool, and sets aside those that cannot be used whatever the policy.
func (m *Mirror[D]) survey(listed []*Definition) (*Snapshot, []candidate) {
	next := &Snapshot{Listed: listed, Offered: map[string]*Definition{}, Withheld: map[string]error{}}
	var candidates []candidate
	for _, d := range listed {
		switch plan, err := m.Plan(d); {
		case err != nil:
			next.Withheld[d.Name] = err
		case plan == nil:
		case d.Err != nil:
			next.Withheld[d.Name] = d.Err
		case plan.Pin != "" && plan.Pin != d.Pin:
			next.Withheld[d.Name] = fmt.Errorf("it has changed since it was pinned: review it, and then pin %s", d.Pin)
		default:
			candidates = append(candidates, candidate{d, plan})
		}
	}
	return next, candidates
}

func clashes(candidates []candidate) error {
	var errs []error
	first := map[string]string{}
	for _, c := range candidates {
		if other, taken := first[c.plan.Name]; taken {
			errs = append(errs, fmt.Errorf("its tools %q and %q would both be called %s: leave one out", other, c.Name, c.plan.Name))
		}
		first[c.plan.Name] = c.Name
	}
	return errors.Join(errs...)
}

func (m *Mirror[D]) swap(candidates []candidate) error {
	list := make([]tools.Tool[D], len(candidates))
	for i, c := range candidates {
		list[i] = tools.NewRaw(c.plan.Name, c.plan.Parameters, m.body(c), &c.plan.Options)
	}
	return m.Swap(list)
}

func (m *Mirror[D]) publish(next *Snapshot, offered []candidate) {
	for _, c := range offered {
		next.Offered[c.plan.Name] = c.Definition
	}
	old := m.current.Swap(next)
	for _, name := range slices.Sorted(maps.Keys(next.Withheld)) {
		if why := next.Withheld[name].Error(); old == nil || old.Withheld[name] == nil || old.Withheld[name].Error() != why {
			m.Upstream.log.Warn("an MCP tool is withheld", "tool", safetext.Line(name), "reason", safetext.Line(why))
		}
	}
}

// follow lists the tools again whenever they may have changed. While the server
// is away they stay in the Set, and their calls fail. first is nil if a listing has been checked.
func (m *Mirror[D]) follow(first chan<- error) {
	defer close(m.stopped)
	u := m.Upstream
	ticker := time.NewTicker(relistEvery)
	defer ticker.Stop()
	checked, failing := first == nil, false
	listings := backoff{first: 20 * time.Millisecond, limit: time.Second}
	connections := backoff{first: 20 * time.Millisecond, limit: 30 * time.Second}
	for {
		select {
		case <-u.changed:
		case <-ticker.C:
			u.age()
		case <-u.ctx.Done():
			return
		}
		if u.lost() && !connections.wait(u.ctx) {
			return
		}
		listed, err := u.Tools(u.ctx)
		var unfit error
		if err == nil && !checked {
			unfit = m.check(listed)
			checked = unfit == nil
		}
		switch {
		case unfit != nil:
			u.log.Error("all the tools of an MCP server are withheld", "error", unfit)
		case err == nil:
			m.update(listed)
		case !failing && u.ctx.Err() == nil:
			u.log.Warn("an MCP server is away, and will be tried again", "error", err)
		}
		if first != nil {
			first <- unfit
			first = nil
		}
		failing = err != nil
		listings.wait(u.ctx)
	}
}

// update brings the Set up to a new listing. If the Set refuses it, the tools
// that changed are taken out, and as many as pass are put back.
func (m *Mirror[D]) update(listed []*Definition) {
	next, candidates := m.survey(listed)
	m.updating.Lock()
	defer m.updating.Unlock()
	old := m.Current()
	admitted := map[*Definition]bool{}
	var changed []candidate
	for _, c := range candidates {
		if was := old.Offered[c.plan.Name]; was != nil && was.Pin == c.Pin {
			admitted[c.Definition] = true
		} else {
			changed = append(changed, c)
		}
	}
	if len(changed) == 0 && len(candidates) == len(old.Offered) || m.swap(candidates) == nil {
		m.publish(next, candidates)
		return
	}

	with := func(more []candidate) []candidate {
		return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !admitted[c.Definition] && !slices.Contains(more, c) })
	}
	if m.swap(with(nil)) != nil { // a policy of theirs reads what only a changed tool had
		clear(admitted)
		changed = candidates
		_ = m.swap(nil) // if even this fails, each call still checks its tool's definition
	}
	splits := 0
	var admit func([]candidate)
	admit = func(batch []candidate) {
		switch err := m.swap(with(batch)); {
		case err == nil:
			for _, c := range batch {
				admitted[c.Definition] = true
			}
		case len(batch) == 1:
			next.Withheld[batch[0].Name] = err
		case splits == maxSplits:
			for _, c := range batch {
				next.Withheld[c.Name] = errAmongRefused
			}
		case len(batch) > 1:
			splits++
			admit(batch[:len(batch)/2])
			admit(batch[len(batch)/2:])
		}
	}
	admit(changed)
	m.publish(next, with(nil))
}
