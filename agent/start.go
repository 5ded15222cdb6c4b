package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
)

var errEmpty = errors.New("agent: the conversation is empty; start one with agent.Ask")

// start claims the conversation, runs the loop, and leaves the conversation in
// order however the loop ends.
func (r *run[D]) start(ctx context.Context) (answer string, err error) {
	if r.conv == nil || len(r.conv.s.History) == 0 {
		return "", errEmpty
	}
	if !r.conv.busy.CompareAndSwap(false, true) {
		return "", errors.New("agent: the conversation is already being run")
	}
	defer r.conv.release()
	if r.outer = frame.From(ctx); r.outer != nil {
		var cancel context.CancelFunc
		ctx, cancel = r.outer.Interruptible(ctx)
		defer cancel()
	}
	if err := r.admit(ctx); err != nil {
		return "", err
	}
	if err := r.conv.save(ctx); err != nil {
		return "", err
	}
	ctx = context.WithValue(ctx, frame.HostKey{}, r)

	if r.Observer != nil {
		var end func(string, error)
		ctx, end = r.Observer.StartRun(ctx, r.Name, r.conv)
		defer func() { end(answer, err) }()
	}
	defer func() {
		err = r.finish(ctx, err)
		err = joinNew(err, r.conv.saveAnyway(ctx))
	}()
	defer r.contain(ctx, "a callback", &err)
	if err := r.sweep(ctx); err != nil {
		return "", err
	}
	if r.conv.s.Stop != nil {
		return "", r.resumeStop()
	}
	if err := r.instruct(ctx); err != nil {
		return "", err
	}
	if err := r.takeUp(ctx); err != nil {
		return "", err
	}
	return r.loop(ctx)
}

// finish keeps the counters, and records what was cancelled, even though ctx was.
func (r *run[D]) finish(ctx context.Context, err error) error {
	if r.yielding {
		err = errors.New("agent: the loop over the run's events panicked") // only an Observer sees this
	}
	r.keepTally()
	r.liftStop(err)
	if r.host != nil && len(r.conv.s.Unknown) > 0 {
		r.host.adopt(r.outer, r.conv.s.Unknown)
	}
	cancelled := r.Tools != nil && r.outer == nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) && !r.suspended(ctx)
	if len(r.conv.s.Dropped) > 0 {
		lasting, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		_ = r.sweep(lasting) // the next run tries again, and does nothing else until it succeeds
	}
	if cancelled {
		if failed := r.Tools.Engine().RecordCancelled(ctx, r.principal, r.conv.s.Identity); failed != nil {
			return errors.Join(err, fmt.Errorf("agent: recording the cancellation: %w", failed))
		}
	}
	return err
}

func (r *run[D]) keepTally() {
	if r.meter.update(&r.conv.s.Tally) {
		r.conv.s.Changes++
	}
}

// suspended reports whether the run was stopped only to go on elsewhere, so that
// its open calls are not cancelled.
func (r *run[D]) suspended(ctx context.Context) bool {
	return ctx.Err() != nil && r.outer == nil && errors.Is(context.Cause(ctx), frame.ErrSuspended)
}

// admit checks that the run may have the conversation.
func (r *run[D]) admit(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !lasts(r.outer) {
		return fmt.Errorf("%w: the run was started with the context of a tool call that has ended", authz.NoContext)
	}
	if r.Tools != nil {
		if r.principal, err = r.Tools.Identify(ctx, r.deps); err != nil {
			return err
		}
	}
	if r.conv.s.Claimed && r.conv.s.Principal != uid(r.principal.UID) {
		return ErrNotOwner
	}
	if !utf8.ValidString(string(r.principal.UID.ID)) {
		return fmt.Errorf("%w: the principal's id is not UTF-8, so it could not be saved as the owner", authz.NoContext)
	}
	if err := r.nest(ctx); err != nil {
		return err
	}
	r.conv.s.Claimed, r.conv.s.Principal = true, uid(r.principal.UID)
	return nil
}

func (r *run[D]) instruct(ctx context.Context) error {
	r.request.Instructions, r.request.Settings, r.request.Conversation = r.Instructions, r.Settings, r.conv.ID()
	add := func(more string) { r.request.Instructions = strings.TrimSpace(r.request.Instructions + "\n\n" + more) }
	if r.InstructionsFor != nil {
		more, err := r.InstructionsFor(ctx, r.deps)
		if err != nil {
			return fmt.Errorf("agent: instructions: %w", err)
		}
		add(more)
	}
	if r.typed != nil {
		add(answerByTool)
	}
	return nil
}
