package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/tools"
)

// answerCalls gives each call of the open turn its result. Read-only calls that
// stand together run together, and the others one at a time. Nothing overtakes
// a call that waits for approval: the rest wait behind it.
func (r *run[D]) answerCalls(ctx context.Context) error {
	for len(r.conv.s.Open) > 0 {
		var buffer [8]int
		batch, err := r.nextBatch(buffer[:0])
		if err == nil && !r.suspended(ctx) {
			err = r.runBatch(ctx, batch)
			r.keepTally()
		}
		if h, ok := err.(held); ok { //nolint:errorlint // only the loop's own error counts, and not a tool's that wraps it
			return h.error
		}
		if r.suspended(ctx) && (err == nil || r.halt != nil || errors.Is(err, ctx.Err())) {
			return cmp.Or(err, ctx.Err())
		}
		if err == nil {
			r.conv.closeTurn()
			err = r.sweep(ctx)
		}
		if err != nil {
			r.abandon()
			return err
		}
	}
	return nil
}

// abandon cancels the calls that have no result, and tells the listener.
func (r *run[D]) abandon() {
	for _, ended := range r.conv.abandon() {
		r.emit(ended)
	}
}

// nextBatch returns the positions of the calls to run next, within the limits.
func (r *run[D]) nextBatch(batch []int) ([]int, error) {
	calls, room := r.conv.calls(), 1
	if len(calls) > 1 {
		room = min(r.Limits.Parallel, r.meter.refusalsLeft())
	}
	for i := r.conv.next; i < len(calls); i++ {
		open := &r.conv.s.Open[i]
		if open.State == answered {
			continue
		}
		if len(batch) > 0 && (len(batch) >= room || len(batch) == 1 && !r.readOnly(calls[batch[0]].Name) || !r.readOnly(calls[i].Name)) {
			break
		}
		if err := r.charge(i); err != nil {
			if len(batch) > 0 {
				break // those within the limit still run
			}
			return nil, err
		}
		batch = append(batch, i)
	}
	if r.listener != nil {
		for _, i := range batch {
			r.emit(Event{Kind: CallProposed, Tool: calls[i].Name, CallID: calls[i].ID, Args: calls[i].Args})
		}
	}
	return batch, nil
}

func (r *run[D]) readOnly(name string) bool { return r.Tools != nil && r.Tools.ReadOnly(name) }

func (r *run[D]) isAnswer(i int) bool { return r.typed != nil && r.conv.calls()[i].Name == answerTool }

// charge counts a call against the limits, unless it was before a pause, or is
// the typed answer.
func (r *run[D]) charge(i int) error {
	if r.conv.s.Open[i].State != queued || r.isAnswer(i) && len(r.conv.s.Open) == 1 {
		return nil
	}
	if r.Limits.Repeats < r.Limits.Calls && r.conv.repeats(i, r.Limits.Repeats, r.readOnly) {
		return fmt.Errorf("%w: the model made the same call to %.80q %d times (Limits.Repeats)", ErrRepeatLimit, r.conv.calls()[i].Name, r.Limits.Repeats)
	}
	return r.meter.call()
}

func (r *run[D]) runBatch(ctx context.Context, batch []int) error {
	if len(batch) == 1 {
		var result tools.Result
		r.dispatch(ctx, batch[0], r, &result)
		return r.takeResult(ctx, batch[0], r, &result)
	}
	results, positions, journal := make([]tools.Result, len(batch)), slices.Clone(batch), authz.Journal(readersOnly{r})
	together(len(batch), func(n int) { r.dispatch(ctx, positions[n], journal, &results[n]) })

	var stop error
	for n, i := range batch {
		stop = graver(stop, r.takeResult(ctx, i, journal, &results[n]))
	}
	return stop
}

// graver returns the error that a batch ends with: the first that ends the turn,
// else the first that leaves a call waiting, else one pause for all that wait.
//
//nolint:errorlint // as in answerCalls
func graver(first, next error) error {
	a, firstHeld := first.(held)
	b, nextHeld := next.(held)
	pause, paused := a.error.(*WaitingError)
	switch more, alsoPaused := b.error.(*WaitingError); {
	case paused && alsoPaused:
		pause.Calls = append(pause.Calls, more.Calls...)
	case first == nil, next != nil && (paused || firstHeld && !nextHeld):
		return next
	}
	return first
}

// dispatch hands one call to the tools. Only its journal changes the conversation.
func (r *run[D]) dispatch(ctx context.Context, i int, journal authz.Journal, result *tools.Result) {
	call := &r.conv.calls()[i]
	if r.isAnswer(i) {
		*result = r.typed.judgeCall(ctx, call.Args, len(r.conv.s.Open) == 1)
		return
	}
	if r.Tools == nil {
		*result = refusal(authz.UnknownTool, "There are no tools.")
		return
	}
	if r.Observer != nil {
		var end func(tools.Result)
		ctx, end = r.Observer.StartCall(ctx, *call)
		defer func() { end(*result) }()
	}
	var c tools.Call
	open := &r.conv.s.Open[i]
	c.Name, c.Args, c.Key, c.Owner, c.Journal = call.Name, call.Args, open.Key, r.owner(), journal
	if r.conv.facts(&c.Facts, r.outer); open.State == waiting {
		c.Approval = open.RequestID // so that a request which has lapsed is not opened anew
	}
	*result = r.Tools.Call(ctx, r.deps, c)
	r.awaitGuests()
}

// owner returns who the deps must still belong to at each dispatch.
func (r *run[D]) owner() cedar.EntityUID {
	if r.principal.UID.IsZero() {
		return cedar.EntityUID{Type: "Nobody"} // no principal has an empty id
	}
	return r.principal.UID
}

// takeResult puts a result in the conversation, and says whether the run ends with it.
func (r *run[D]) takeResult(ctx context.Context, i int, journal authz.Journal, result *tools.Result) error {
	if err := r.await(ctx, i, journal, result); err != nil {
		return err
	}
	call, decision, open := &r.conv.calls()[i], result.Decision, &r.conv.s.Open[i]
	wrote := open.State == started
	lost := wrote && open.running == nil
	r.acted = r.acted || wrote && result.Err == nil
	if wrote && errors.Is(result.Err, authz.OutcomeUnknown) {
		r.track(open.Key) // a repeat may then make the writes that this attempt did not reach
	}
	note := r.conv.record(i, result)
	r.conv.forgetInvoked()
	isAnswer := r.isAnswer(i)
	if isAnswer && result.Err == nil {
		r.conv.s.Ended, r.conv.s.Answer = withAnswer, call.Args
	}
	var limit error
	_, refused := result.Err.(*authz.RefusedError) //nolint:errorlint // a failure may wrap a refusal, and is still a failure
	if refused && !isAnswer && decision.Refusal != authz.Cancelled {
		limit = r.meter.refusal()
	}
	stops := false
	if result.Err != nil && !isAnswer {
		r.noteUnserved(unserved{Tool: call.Name, Args: call.Args, Error: note.Outcome})
		// A call that the run's own end kept from doing anything is no matter for StopOn.
		cutShort := r.halt != nil || ctx.Err() != nil && (!wrote || decision.Refusal == authz.Cancelled)
		stops = !cutShort && r.stopsOn(call.Name, note, result, lost)
	}
	halt := r.halt
	if wrote && halt == nil {
		halt = r.checkpointAfter(ctx)
	}
	if r.listener != nil {
		r.emit(note.event(call.Name, call.ID, new(*result)))
	}

	switch {
	case halt != nil:
		return halt
	case ctx.Err() != nil && r.conv.s.Ended == running && (!wrote || !r.suspended(ctx)):
		return ctx.Err() // but a write that outlived a suspension still answers to StopOn
	case stops:
		return result.Err
	case isAnswer && result.Err != nil:
		return r.meter.reask(decision.Detail)
	}
	return limit
}

// refusal is a result for a call that never reaches the tools.
func refusal(name authz.Refusal, detail string) tools.Result {
	d := &authz.Decision{Refusal: name, Detail: detail}
	text := fmt.Appendf(nil, `{"error":%q,"detail":%s,"_authz":{"decision":"deny"}}`, string(name), value.AppendString(nil, detail))
	return tools.Result{Text: string(text), Err: d.Err(), Decision: d}
}
