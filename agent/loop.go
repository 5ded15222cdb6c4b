package agent

import (
	"cmp"
	"context"
	"slices"

	"github.com/bridle/bridle/authz"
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
	meter     meter
	request   model.Request
	// halt is a checkpoint's error, on its way out of a dispatch.
	halt error
	// stopping is the error of the conversation's stop.
	stopping error
	// acted is set once a write has succeeded.
	acted bool
	// uncompacted is set once compaction has failed.
	uncompacted bool
	// yielding is set while the listener has control.
	yielding bool
	nesting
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
		var reply model.Response
		if err := r.ask(ctx, correction, &reply); err != nil {
			return "", err
		}
		if correction = nil; len(reply.Message.Calls) > 0 {
			r.conv.propose(&reply)
			continue
		}
		fault := r.fault(ctx, &reply)
		if fault == "" {
			r.conv.conclude(&reply)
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
func (r *run[D]) ask(ctx context.Context, correction []model.Message, reply *model.Response) error {
	r.keepTally() // a listener may save the conversation here
	r.emit(Event{Kind: TurnStarted})
	if r.Compaction.After > 0 && ctx.Err() == nil {
		r.compact(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	recent, err := r.conv.recent(r.Limits.HistoryTokens)
	if err != nil {
		return err
	}
	if err := r.meter.turn(); err != nil {
		return err
	}
	r.conv.beginTurn(r.outer)
	if r.request.Tools, err = r.manifest(ctx); err != nil {
		return err
	}
	r.request.Messages = append(slices.Clip(recent), correction...)
	return r.generate(ctx, r.Model, &r.request, r.deltas(), reply)
}

// generate makes one request of a model, and counts what it used.
func (r *run[D]) generate(ctx context.Context, m model.Model, request *model.Request, stream func(model.Delta), reply *model.Response) (err error) {
	if r.Observer != nil {
		var end func(model.Response, error)
		ctx, end = r.Observer.StartRequest(ctx, m.Name(), request)
		defer func() { end(*reply, err) }()
	}
	defer r.contain(ctx, "the model", &err)
	*reply, err = m.Generate(ctx, request, stream)
	r.meter.use(reply, request, err)
	r.keepTally()
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	return err
}

func (r *run[D]) manifest(ctx context.Context) (offered []model.Tool, err error) {
	if r.Tools != nil {
		var facts authz.Facts
		r.conv.facts(&facts, r.outer)
		if offered, err = r.Tools.Manifest(ctx, r.deps, facts); err != nil {
			return nil, err
		}
		// If the deps have changed hands, those were another principal's tools.
		if now, err := r.Tools.Identify(ctx, r.deps); err != nil || now.UID != r.principal.UID {
			return nil, cmp.Or(err, ErrNotOwner)
		}
		if r.outer.InsideRead() {
			offered = slices.DeleteFunc(slices.Clone(offered), func(t model.Tool) bool { return !r.readOnly(t.Name) })
		}
	}
	if r.typed != nil {
		return r.typed.offer(offered)
	}
	return offered, nil
}
