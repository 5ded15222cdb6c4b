package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/frame"
	"github.com/bridle/bridle/model"
)

// A run is one call of Run or Stream.
type run[D any] struct {
	*Config[D]
	deps     D
	conv     *Conversation
	listener func(Event)
	// typed is set when the answer must be a value, rather than text.
	typed *typedAnswer

	principal authz.Principal
	// outer is the dispatch that this run is inside, if it is a sub-agent's.
	outer   *frame.Frame
	meter   meter
	request model.Request
	// halt is a checkpoint's error, on its way out of a dispatch.
	halt error
}

// loop is the agent: answer the calls that are open, ask the model, and again.
func (r *run[D]) loop(ctx context.Context) (string, error) {
	var correction []model.Message
	for {
		if err := r.answerCalls(ctx); err != nil {
			return "", err
		}
		if r.conv.s.Ended != running {
			return r.conv.answer()
		}
		reply, err := r.ask(ctx, correction)
		if err != nil {
			return "", err
		}
		if correction = nil; len(reply.Message.Calls) > 0 {
			r.conv.propose(reply)
			continue
		}
		fault := r.fault(ctx, reply)
		if fault == "" {
			r.conv.conclude(reply)
			continue
		}
		r.emit(Event{Kind: Discarded})
		if err := r.meter.reask(fault); err != nil {
			return "", err
		}
		correction = correct(reply.Message.Text(), fault)
	}
}

// ask sends the model the conversation, with the tools that its user has now.
// A correction is sent along, but is no part of the conversation.
func (r *run[D]) ask(ctx context.Context, correction []model.Message) (reply model.Response, err error) {
	if r.emit(Event{Kind: TurnStarted}); ctx.Err() != nil {
		return reply, ctx.Err()
	}
	if err := r.meter.turn(); err != nil {
		return reply, err
	}
	r.conv.beginTurn(r.outer)
	if r.request.Tools, err = r.manifest(ctx); err != nil {
		return reply, err
	}
	r.request.Messages = append(slices.Clip(recent(r.conv.s.History, r.Limits.HistoryTokens)), correction...)

	if r.Observer != nil {
		var end func(model.Response, error)
		ctx, end = r.Observer.StartRequest(ctx, r.Model.Name(), &r.request)
		defer func() { end(reply, err) }()
	}
	reply, err = r.Model.Generate(ctx, &r.request, r.deltas())
	r.meter.use(reply, &r.request, err)
	r.conv.s.Tally = r.meter.read()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return reply, err
}

func (r *run[D]) manifest(ctx context.Context) (offered []model.Tool, err error) {
	if r.Tools != nil {
		if offered, err = r.Tools.Manifest(ctx, r.deps, r.conv.facts(r.outer)); err != nil {
			return nil, err
		}
	}
	if r.typed != nil {
		return r.typed.offer(offered)
	}
	return offered, nil
}

// start claims the conversation, runs the loop, and leaves the conversation in
// order however the loop ends.
func (r *run[D]) start(ctx context.Context) (answer string, err error) {
	if r.conv == nil || len(r.conv.s.History) == 0 {
		return "", errors.New("agent: the conversation is empty; start one with agent.Ask")
	}
	if !r.conv.busy.CompareAndSwap(false, true) {
		return "", errors.New("agent: the conversation is already being run")
	}
	defer r.conv.busy.Store(false)
	if r.outer = frame.From(ctx); r.outer != nil {
		var cancel context.CancelFunc
		ctx, cancel = r.outer.Interruptible(ctx)
		defer cancel()
	}
	if err := r.admit(ctx); err != nil {
		return "", err
	}
	ctx = context.WithValue(ctx, meterKey{}, &r.meter)

	if r.Observer != nil {
		var end func(string, error)
		ctx, end = r.Observer.StartRun(ctx, r.Name, r.conv)
		defer func() { end(answer, err) }()
	}
	defer func() { err = r.finish(ctx, err) }()
	if err := r.sweep(ctx); err != nil {
		return "", err
	}
	if err := r.instruct(ctx); err != nil {
		return "", err
	}
	return r.loop(ctx)
}

// finish keeps the counters, and records what was cancelled, even though ctx was.
func (r *run[D]) finish(ctx context.Context, err error) error {
	r.conv.s.Tally = r.meter.read()
	cancelled := r.Tools != nil && r.outer == nil && ctx.Err() != nil && errors.Is(err, ctx.Err())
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

// admit checks that the run may have the conversation.
func (r *run[D]) admit(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.Tools != nil {
		if r.principal, err = r.Tools.Identify(ctx, r.deps); err != nil {
			return err
		}
	}
	if r.conv.s.Claimed && r.conv.s.Principal != uid(r.principal.UID) {
		return ErrNotOwner
	}
	parent, _ := ctx.Value(meterKey{}).(*meter)
	if err := r.meter.start(&r.Limits, r.conv.s.Tally, parent); err != nil {
		return err
	}
	r.conv.s.Claimed, r.conv.s.Principal = true, uid(r.principal.UID)
	if r.outer != nil {
		r.conv.s.Said = nil // a sub-agent's prompt is not the user's
		r.outer.Learn(r.conv.s.Untrusted, nil)
	}
	return nil
}

func (r *run[D]) instruct(ctx context.Context) error {
	r.request.Instructions, r.request.Settings = r.Instructions, r.Settings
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
