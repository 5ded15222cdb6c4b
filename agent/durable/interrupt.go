package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/model"
)

const maxInbox = 100

// Add gives a run the user's next message, as [agent.Conversation.Add] does, and
// sets it going. A write that is running finishes; calls that have not started
// are cancelled. Later attempts use the Ref of these deps.
func (s *Runs[D, Tx]) Add(ctx context.Context, deps D, id, text string, images ...model.Image) error {
	if frame.From(ctx) != nil {
		return errNotTheUsers
	}
	return s.add(ctx, deps, id, message{Text: text, Images: images})
}

// AddUntrusted is [Runs.Add] for text that the user did not write.
func (s *Runs[D, Tx]) AddUntrusted(ctx context.Context, deps D, id, text string, images ...model.Image) error {
	return s.add(ctx, deps, id, message{Text: text, Images: images, Untrusted: true})
}

func (s *Runs[D, Tx]) add(ctx context.Context, deps D, id string, m message) error {
	p, err := s.admit(ctx, deps, id)
	if err != nil {
		return err
	}
	ref, err := s.ref(deps)
	if err != nil {
		return err
	}
	_, err = s.change(ctx, id, func(_ context.Context, _ querier, r *row) error {
		switch {
		case r.owner != ownerOf(p):
			return ErrNoRun
		case len(r.Inbox) >= maxInbox:
			return fmt.Errorf("%d messages already wait for a worker to take them, which is the limit", maxInbox)
		case !r.held:
			r.wake()
		}
		r.Inbox, r.interrupt, r.ref = append(r.Inbox, m), forMessage, ref
		r.Answer, r.Cause, r.failures = "", nil, 0
		return nil
	})
	return named(err)
}

// Cancel stops a run, and withdraws the approval requests that it waits for.
// No further call starts. A write that is running finishes and is saved, and
// only then is the run [Cancelled]. A run that has ended stays as it is.
func (s *Runs[D, Tx]) Cancel(ctx context.Context, deps D, id string) error {
	p, err := s.admit(ctx, deps, id)
	if err != nil {
		return err
	}
	var text string
	r, err := s.change(ctx, id, func(ctx context.Context, q querier, r *row) error {
		switch {
		case r.owner != ownerOf(p):
			return ErrNoRun
		case r.status.Ended():
			return errUnchanged
		case r.status == Waiting:
			r.wake() // so that a worker finishes the cancellation if this process cannot
		}
		r.interrupt = forCancel
		_, err := one(ctx, q, `SELECT conversation FROM bridle_runs WHERE id = $1`, []any{id}, &text)
		return err
	})
	if err != nil || r.status.Ended() || r.held {
		return named(err)
	}
	conv, err := decode(text)
	if err != nil {
		conv = nil // a run that cannot be loaded can still be cancelled
	}
	if err := s.windUp(ctx, p, conv, r.Waiting); err != nil {
		return fmt.Errorf("durable: the run is stopped, but a worker will have to withdraw its requests: %w", err)
	}
	_, err = s.change(ctx, id, func(_ context.Context, _ querier, now *row) error {
		if now.interrupt != forCancel || now.revision != r.revision {
			return errUnchanged
		}
		now.cancel()
		return nil
	})
	return named(err)
}

func (r *row) cancel() { r.status, r.interrupt, r.Waiting = Cancelled, "", nil }

// windUp ends those of the calls' and of conv's requests that are still open, and
// records the cancellation of conv, which may be nil.
func (s *Runs[D, Tx]) windUp(ctx context.Context, p authz.Principal, conv *agent.Conversation, calls []waitingCall) error {
	engine := s.config.Agent.Tools.Engine()
	for _, id := range requestsOf(conv, calls) {
		_, err := engine.Withdraw(ctx, p, id)
		if err != nil && !errors.Is(err, authz.ErrRequestClosed) && !errors.Is(err, authz.ErrNoRequest) {
			return err
		}
	}
	if conv == nil {
		return nil
	}
	if err := engine.RecordCancelled(ctx, p, conv.ID()); err != nil {
		return fmt.Errorf("%w: %w", authz.Unavailable, err)
	}
	return nil
}

// requestsOf returns the requests of the calls that a run was parked for, and of those
// that wait in its conversation: a run may be started, or tried again, with such a call.
func requestsOf(conv *agent.Conversation, calls []waitingCall) (ids []string) {
	for _, call := range calls {
		ids = append(ids, call.RequestID)
	}
	if conv != nil {
		for _, e := range conv.Transcript() {
			if e.Kind == agent.CallWaiting && !slices.Contains(ids, e.RequestID) {
				ids = append(ids, e.RequestID)
			}
		}
	}
	return ids
}
