package proxy

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/internal/run/runs"
	"github.com/bridle/bridle/tools"
)

// runOf returns the run that every proxy on a store keeps for a principal.
// A host is an entity, so none has this name.
func runOf(principal cedar.EntityUID) runs.ID { return runs.Named("bridle proxy", principal, "proxy") }

// ClearRun makes a principal's run start again, trusted. It reports whether there was one.
// If there is a log, and that cannot record it, nothing is cleared.
func ClearRun(ctx context.Context, store authz.Store, log audit.Sink, principal cedar.EntityUID) (bool, error) {
	return runs.New(store).Clear(ctx, runOf(principal), func() error {
		if log == nil {
			return nil
		}
		return log.Write(ctx, &audit.Record{Kind: audit.Grant, Time: time.Now(), Result: "clear", Resource: principal.String()})
	})
}

func (p *Proxy) facts(ctx context.Context, principal authz.Principal) (authz.Facts, error) {
	run, err := p.runs.Load(ctx, runOf(principal.UID))
	if err != nil {
		return authz.Facts{}, err
	}
	return run.FactsAt(run.Now()), nil
}

// A step is one call in a principal's run.
type step struct {
	// mu is needed since a body that runs out of time is left behind.
	mu  sync.Mutex
	run runs.Run
	// err is why the run could not be had.
	err error
	// begun is set once the call is allowed and noted. write is what it does, unless it is a read.
	begun bool
	write *authz.Done
}

type stepKey struct{}

// dispatch makes a call, in the principal's run if the proxy keeps them. An error
// means that a read could not be noted there, so its result must not be shown.
func (p *Proxy) dispatch(ctx context.Context, principal authz.Principal, c tools.Call) (tools.Result, error) {
	if p.runs == nil {
		return p.set.Call(ctx, principal, c), nil
	}
	id, s, lasting := runOf(principal.UID), new(step), context.WithoutCancel(ctx)
	load := p.runs.Hold
	if p.set.ReadOnly(c.Name) {
		load = p.runs.Load
	}
	// Without its run a call is still decided and audited, on the least trusted facts, and then does not begin.
	if s.run, s.err = load(ctx, id); s.err == nil {
		c.Facts = s.run.FactsAt(s.run.Now())
	}
	r := p.set.Call(context.WithValue(ctx, stepKey{}, s), principal, c)
	if !s.end() {
		p.runs.Release(lasting, &s.run)
		return r, nil
	}
	err := p.runs.End(lasting, id, s.write, runs.Learned{Untrusted: r.Untrusted, Completed: r.Completed, Done: r.Done, Seen: r.Seen})
	if err != nil {
		p.log.ErrorContext(ctx, "a call's outcome could not be added to its run", "tool", c.Name, "error", err)
	}
	if s.write != nil {
		err = nil // it stays among the writes that may have succeeded
	}
	return r, err
}

// begin notes an allowed call in its run before the upstream hears of it, since even progress can carry an outsider's words.
func (p *Proxy) begin(ctx context.Context, d *authz.Decision, next func(context.Context) (tools.Output, error)) (tools.Output, error) {
	s, f := ctx.Value(stepKey{}).(*step), frame.From(ctx)
	s.mu.Lock()
	if f.Detached {
		s.write = &authz.Done{Action: d.Action, Resource: d.Resource}
	}
	if s.err == nil {
		s.err = p.runs.Begin(ctx, &s.run, s.write, runs.Learned{Untrusted: !f.Facts().Trusted, Seen: d.Seen})
	}
	err := s.err
	s.begun = err == nil
	s.mu.Unlock()
	if err != nil {
		return tools.Output{}, fmt.Errorf("%w: %w", tools.Errorf("What it would read and do cannot be recorded just now, so %w.", tools.ErrNoEffect), err)
	}
	return next(ctx)
}

// end reports whether the call began. A body that was left behind cannot begin after this.
func (s *step) end() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = context.Canceled
	return s.begun
}
