// Package authz decides whether a call may run, and with which arguments.
//
// An [Engine] holds a policy directory: Cedar policies, entities, and the
// bounds and memberships of grants.yaml. Most programs load one and hand it to
// package tools, which does the rest:
//
//	engine, err := authz.Load(os.DirFS("policies"), nil)
//	set, err := tools.NewSet(engine, identify, myTools, nil)
//
// No error, missing value or outage widens access: each ends in a [Refusal].
package authz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/approval"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/cache"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Options configure an [Engine]. A nil *Options gives the defaults.
type Options struct {
	// Entities are the application's sources, by the type that each knows.
	// A source's entity adds to the directory's, and its attributes win.
	Entities map[cedar.EntityType]EntitySource
	// Grants adds bounds and memberships to those of grants.yaml.
	Grants GrantSource
	// Store keeps approvals, budgets and run-time grants. The default is in memory.
	Store Store
	// Approvals sets how long requests last, and who is told of them.
	Approvals ApprovalOptions
	// Audit is given a record of every call. With none, nothing is recorded.
	// If it fails, the call is [Unavailable].
	Audit audit.Sink
	// MaskKey is the secret, of at least 16 bytes, for arguments masked by hmac.
	MaskKey []byte
	// Candidate is a policy directory on trial. It decides each recorded call
	// too, and Audit is told where it disagrees; it enforces nothing. It is read
	// again with the live one, which a mistake in it never holds back.
	Candidate fs.FS
	// Logger is told of warnings and outages. The default is [slog.Default].
	Logger *slog.Logger
}

// An Engine holds the policy in force. It is safe for concurrent use.
type Engine struct {
	fsys fs.FS
	opts Options
	// store, sources and approvals are those of opts, as the stages take them.
	store     kv.Store
	sources   world.Sources
	approvals approval.Options

	state atomic.Pointer[world.State]
	// stamp is that of the directory in force.
	stamp atomic.Pointer[policy.Stamp]

	// candidate is read from Options.Candidate.
	candidate atomic.Pointer[policy.Directory]

	// regrant lets one dispatch at a time read the run-time grants anew.
	regrant storeLock
	// mu orders loads and declarations, so that each is checked against the other.
	mu     sync.Mutex
	lists  map[string]*toolList
	warned map[Problem]bool
	// hinted holds the hints that have been logged under the state in force.
	hinted  cache.Map[hint, bool]
	changed chan struct{}
}

// Load reads the policy directory at the root of fsys.
// Mistakes in it are reported together, as a [*LoadError].
func Load(fsys fs.FS, opts *Options) (*Engine, error) {
	if fsys == nil {
		return nil, errors.New("authz: no policy directory was given")
	}
	e := &Engine{fsys: fsys, regrant: make(storeLock, 1), lists: map[string]*toolList{}, changed: make(chan struct{})}
	if opts != nil {
		e.opts = *opts
	}
	e.opts.Logger = cmp.Or(e.opts.Logger, slog.Default())
	if e.opts.Store == nil {
		e.opts.Store = NewMemoryStore()
	}
	e.store = kv.Over[StoreEntry, StoreReader](e.opts.Store)
	a := e.opts.Approvals
	if min(a.Wait, a.Valid, a.Block) < 0 || a.MaxPending < 0 {
		return nil, errors.New("authz: the times and the limit in Options.Approvals cannot be negative; leave one zero for its default")
	}
	e.approvals = approval.Options{
		Wait: cmp.Or(a.Wait, time.Hour), Valid: cmp.Or(a.Valid, 10*time.Minute), Block: cmp.Or(a.Block, time.Hour), MaxPending: cmp.Or(a.MaxPending, 100),
	}
	e.sources.Entities = twinSources(e.opts.Entities)
	for entityType, source := range e.opts.Entities {
		if _, err := cedar.NewEntityType(string(entityType)); err != nil || source == nil || entityType == "Action" {
			return nil, fmt.Errorf("authz: the entity source for %q needs a function, and the name of an entity type other than Action", entityType)
		}
	}
	if source := e.opts.Grants; source != nil {
		e.sources.Grants = func(ctx context.Context, p call.Principal) ([]grant.Grant, error) {
			grants, err := source(ctx, Principal(p))
			return grants.each(), err
		}
	}
	e.opts.MaskKey = slices.Clone(e.opts.MaskKey)
	if err := e.loadCandidate(); err != nil {
		return nil, err
	}
	if err := e.Reload(); err != nil {
		return nil, err
	}
	return e, nil
}

// Reload reads the directory again, checks it against every declared tool, and
// puts it in force. After an error the old one stays. A dispatch sees one
// version throughout.
func (e *Engine) Reload() error { return e.reload(nil) }

func (e *Engine) reload(steady *policy.Stamp) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	dir, problems, stamp, err := e.read(steady)
	if err != nil {
		return err
	}
	tools := e.declared(nil)
	found := append(check(dir, problems, tools), e.checkMasks(dir, tools)...)
	if err := loadError(found); err != nil {
		return err
	}
	e.reloadCandidate()
	e.stamp.Store(&stamp)
	e.warned = map[Problem]bool{}
	e.warn(found)
	runtime := grant.None()
	if old := e.state.Load(); old != nil {
		runtime = old.Runtime
	}
	e.enforce(world.NewState(dir, runtime))
	return nil
}

// enforce puts a state in force, and frees what was worked out under the last.
// The caller holds e.mu.
func (e *Engine) enforce(s *world.State) {
	e.state.Store(s)
	e.hinted.Clear()
	for _, list := range e.lists {
		for d := range list.guards {
			d.binding.Load().views.Clear()
		}
	}
	e.signal()
}

// Changed returns a channel that is closed when policy, run-time grants or
// declared tools next change in this process.
func (e *Engine) Changed() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.changed
}

// signal wakes those who wait on Changed. The caller holds e.mu.
func (e *Engine) signal() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// warn logs each warning once for each load. The caller holds e.mu.
func (e *Engine) warn(problems []Problem) {
	for _, p := range problems {
		if !e.warned[p] {
			e.warned[p] = true
			e.opts.Logger.Warn("policy may be mistaken", "problem", p.String())
		}
	}
}

// declared returns the tools of every guard but one, and those of guards that are
// alike only once. The caller holds e.mu.
func (e *Engine) declared(except *declaration) []*tool.Tool {
	var tools []*tool.Tool
	for _, list := range e.lists {
		if len(list.guards) > 1 || !list.guards[except] {
			tools = append(tools, list.tools...)
		}
	}
	return tools
}

// world returns the entities as they stand now for a principal, who has yet to enter.
func (e *Engine) world(ctx context.Context, s *world.State, p Principal) (w world.World) {
	w.State = s
	e.setUp(ctx, &w, &p)
	return w
}

// setUp makes an empty world that of p.
func (e *Engine) setUp(ctx context.Context, w *world.World, p *Principal) {
	w.Ctx = ctx
	w.Sources = e.sources
	w.Principal = call.Principal(*p)
}

// Store returns the engine's store: [Options.Store], or the one that it made.
func (e *Engine) Store() Store { return e.opts.Store }

// outage makes a failure [Unavailable]. It is nil if err is.
func outage(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", Unavailable, err)
}

// twinSources returns sources as the stages take them.
func twinSources(sources map[cedar.EntityType]EntitySource) map[cedar.EntityType]world.Source {
	twins := make(map[cedar.EntityType]world.Source, len(sources))
	for entityType, source := range sources {
		twins[entityType] = func(ctx context.Context, p call.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			return source(ctx, Principal(p), uid)
		}
	}
	return twins
}
