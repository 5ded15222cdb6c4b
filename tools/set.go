package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/model"
)

// SetOptions configure a [Set]. A nil *SetOptions gives the defaults.
type SetOptions struct {
	// Verbosity is how much a result says of its decision. The default is [Summary].
	Verbosity Verbosity
	// Confirm, if set, makes destructive tools wait for the user's own confirmation.
	Confirm *Confirm
	// Middleware wraps every tool's body, the first outermost.
	Middleware []Middleware

	// Timeout limits each call. With none set, a body's context ends after two
	// minutes and the body is waited for. With one set, each body runs on a
	// goroutine of its own, and is left behind if it ignores its context.
	Timeout time.Duration
	// MaxArgumentBytes and MaxArgumentDepth refuse larger arguments.
	// The defaults are 1 MiB and 64 levels.
	MaxArgumentBytes, MaxArgumentDepth int
	// MaxResultBytes cuts what the model is told of a longer result, and says
	// so. The default is 256 KiB.
	MaxResultBytes int

	// ShowErrors tells the model the text of every tool's error. Otherwise it
	// is told only of those made by [Errorf].
	ShowErrors bool
	// Logger is told of every failure in full. The default is [slog.Default].
	Logger *slog.Logger
}

// Confirm adjusts which tools count as destructive. A name on either list that
// is no tool is an error.
type Confirm struct {
	// Require adds tools. Exempt removes them, and wins, but a tool that is
	// declared with [authz.Action.Confirm] always waits.
	Require, Exempt []string
}

// A Middleware wraps a tool's body, after the decision, which it must not change.
type Middleware func(ctx context.Context, d *authz.Decision, next func(context.Context) (Output, error)) (Output, error)

// A Set is a list of tools under one policy. It is safe for concurrent use.
type Set[D any] struct {
	engine   *authz.Engine
	identify func(context.Context, D) (authz.Principal, error)
	opts     SetOptions
	current  inForce[D]
}

// inForce holds a set's snapshot. The engine signals a change before the new
// snapshot can be stored, so whoever loads it in that time waits for the swap.
type inForce[D any] struct {
	swapping sync.Mutex
	// snapshot is nil during a swap.
	snapshot atomic.Pointer[snapshot[D]]
}

func (f *inForce[D]) Load() *snapshot[D] {
	if s := f.snapshot.Load(); s != nil {
		return s
	}
	f.swapping.Lock()
	defer f.swapping.Unlock()
	return f.snapshot.Load()
}

// A snapshot pairs tools with the guard that was checked against them.
type snapshot[D any] struct {
	groups []group[D]
	guard  *authz.Guard
	byName map[string]*Tool[D]
	// lastShown saves a run that asks at each turn the search in manifests.
	lastShown atomic.Pointer[shown]
}

type group[D any] struct {
	name  string
	tools []Tool[D]
}

// NewSet checks tools against the engine's policy, and reports every mistake at
// once. identify says who a run's deps belong to. It is asked at each dispatch;
// an error or the zero Principal means nobody.
func NewSet[D any](engine *authz.Engine, identify func(context.Context, D) (authz.Principal, error), tools []Tool[D], opts *SetOptions) (*Set[D], error) {
	if engine == nil || identify == nil {
		return nil, errors.New("tools: a set needs an engine and a function that identifies the caller")
	}
	s := &Set[D]{engine: engine, identify: identify}
	if opts != nil {
		s.opts = *opts
	}
	s.opts.Logger = cmp.Or(s.opts.Logger, slog.Default())
	s.opts.MaxResultBytes = cmp.Or(s.opts.MaxResultBytes, 256<<10)
	if err := errors.Join(s.opts.check(), s.Swap("", tools)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (o *SetOptions) check() error {
	var errs []error
	if o.Verbosity < Summary || o.Verbosity > Debug {
		errs = append(errs, fmt.Errorf("tools: %d is no verbosity", o.Verbosity))
	}
	if o.Timeout < 0 || min(o.MaxArgumentBytes, o.MaxArgumentDepth, o.MaxResultBytes) < 0 {
		errs = append(errs, errors.New("tools: a limit cannot be negative"))
	}
	if slices.ContainsFunc(o.Middleware, func(m Middleware) bool { return m == nil }) {
		errs = append(errs, errors.New("tools: a middleware is nil"))
	}
	return errors.Join(errs...)
}

// Swap replaces one named group of the set's tools, such as those of an MCP
// server, or adds it at the end. The tools given to [NewSet] are the group "".
// After an error the set is as it was.
func (s *Set[D]) Swap(name string, tools []Tool[D]) error {
	s.current.swapping.Lock()
	defer s.current.swapping.Unlock()
	standing := s.current.snapshot.Swap(nil)
	defer func() { s.current.snapshot.Store(standing) }()
	next, declare := &snapshot[D]{byName: map[string]*Tool[D]{}}, s.engine.Declare
	if standing != nil {
		next.groups, declare = slices.Clone(standing.groups), standing.guard.Replace
	}
	if i := slices.IndexFunc(next.groups, func(g group[D]) bool { return g.name == name }); i >= 0 {
		next.groups[i].tools = slices.Clone(tools)
	} else {
		next.groups = append(next.groups, group[D]{name, slices.Clone(tools)})
	}

	actions, err := next.index(s.opts.Confirm)
	if err != nil {
		// Declared apart, only to report the other mistakes with these.
		trial, others := s.engine.Declare(actions)
		if others == nil {
			trial.Close()
		}
		return errors.Join(err, others)
	}
	if next.guard, err = declare(actions); err != nil {
		return err
	}
	standing = next
	return nil
}

// index fills in byName, and returns the declarations of the tools that are sound.
func (s *snapshot[D]) index(confirm *Confirm) (actions []authz.Action, err error) {
	var errs []error
	var names []string
	for _, g := range s.groups {
		for _, t := range g.tools {
			name := t.action.Tool
			names = append(names, name)
			if t.timeout < 0 {
				t.err = errors.New("its timeout cannot be negative")
			}
			if t.err != nil {
				errs = append(errs, fmt.Errorf("tool %q: %w", name, t.err))
				continue
			}
			if confirm != nil {
				wanted := t.action.Destructive || slices.Contains(confirm.Require, name)
				t.action.Confirm = t.action.Confirm || wanted && !slices.Contains(confirm.Exempt, name)
			}
			s.byName[name], actions = &t, append(actions, t.action)
		}
	}
	if confirm != nil {
		for _, name := range slices.Concat(confirm.Require, confirm.Exempt) {
			if !slices.Contains(names, name) {
				errs = append(errs, fmt.Errorf("tools: Confirm lists %q, which is no tool%s", name, suggest.Hint(name, names)))
			}
		}
	}
	return actions, errors.Join(errs...)
}

// Close withdraws the set's tools, so that reloads are no longer checked against
// them and its calls are refused. A set that is simply dropped is
// withdrawn when it is collected.
func (s *Set[D]) Close() {
	s.current.swapping.Lock()
	defer s.current.swapping.Unlock()
	if current := s.current.snapshot.Load(); current != nil {
		current.guard.Close()
	}
}

// Engine returns the engine that decides the set's calls.
// Its Changed method also tells of a [Set.Swap].
func (s *Set[D]) Engine() *authz.Engine { return s.engine }

// Actions returns the declarations of all the set's tools, in order.
func (s *Set[D]) Actions() []authz.Action { return s.current.Load().guard.Actions() }

// ReadOnly reports whether name is a tool that changes nothing.
func (s *Set[D]) ReadOnly(name string) bool {
	t := s.current.Load().byName[name]
	return t != nil && t.action.ReadOnly
}

// Identify returns the principal that deps belong to. An error wraps [authz.NoContext].
func (s *Set[D]) Identify(ctx context.Context, deps D) (p authz.Principal, err error) {
	err = s.identifyInto(ctx, deps, &p)
	return p, err
}

func (s *Set[D]) identifyInto(ctx context.Context, deps D, p *authz.Principal) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = newPanic(v)
		}
		if err != nil {
			*p, err = authz.Principal{}, fmt.Errorf("%w: the caller cannot be identified: %w", authz.NoContext, err)
		}
	}()
	*p, err = s.identify(ctx, deps)
	return err
}

// Manifest returns the tools to show to a model that acts for deps: those that
// some arguments could get past policy, each with this user's defaults and
// bounds in its schema. The slice is shared, so do not change it.
func (s *Set[D]) Manifest(ctx context.Context, deps D, facts authz.Facts) ([]model.Tool, error) {
	var p authz.Principal
	if err := s.identifyInto(ctx, deps, &p); err != nil {
		return nil, err
	}
	current := s.current.Load()
	offers, err := current.guard.Manifest(ctx, p, facts)
	if err != nil {
		return nil, err
	} else if len(offers) == 0 {
		return []model.Tool{}, nil
	}
	last := current.lastShown.Load()
	if last == nil || last.first != &offers[0] {
		last = &shown{&offers[0], forModel(offers)}
		current.lastShown.Store(last)
	}
	return last.tools, nil
}

// shown is a list of offers, known by its first, as a model takes it.
type shown struct {
	first *authz.Offer
	tools []model.Tool
}

// manifests holds each list of offers as a model takes it, for as long as the
// guard keeps that list. The key is a weak pointer to the list's first offer.
var manifests sync.Map

func forModel(offers []authz.Offer) []model.Tool {
	key := weak.Make(&offers[0])
	if manifest, ok := manifests.Load(key); ok {
		return manifest.([]model.Tool)
	}
	manifest := make([]model.Tool, len(offers))
	for i, o := range offers {
		manifest[i] = model.Tool{Name: o.Name, Description: o.Description, Parameters: o.Parameters}
	}
	manifests.Store(key, manifest)
	runtime.AddCleanup(&offers[0], func(key weak.Pointer[authz.Offer]) { manifests.Delete(key) }, key)
	return manifest
}

// Action returns the declaration of one of the set's tools, as it was given.
func (s *Set[D]) Action(name string) (authz.Action, bool) {
	if t := s.current.Load().byName[name]; t != nil {
		return t.action, true
	}
	return authz.Action{}, false
}
