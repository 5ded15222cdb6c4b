package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// A Verdict is the user's own answer to an approval request: see [Config.OnApproval].
type Verdict uint8

// The verdicts.
const (
	// Abstain casts no vote, and leaves the request as others have left it.
	Abstain Verdict = iota
	// Approve is the user's yes. It counts only where policy asks for "self".
	Approve
	// Deny is the user's no. A request that is for others to decide is withdrawn.
	Deny
)

// held wraps an error that ends the run, and leaves its waiting calls waiting.
type held struct{ error }

// await deals with a call that needs approval. If it returns nil, result is
// what the model is to be told.
func (r *run[D]) await(ctx context.Context, i int, journal authz.Journal, result *tools.Result) error {
	call := &r.conv.calls()[i]
	if d := result.Decision; d.Refusal == authz.ApprovalPending && (r.OnApproval != nil || !r.TellPending) {
		r.conv.hold(i, d.RequestID)
		r.emit(Event{Kind: CallWaiting, Tool: call.Name, CallID: call.ID, RequestID: d.RequestID})
		if r.OnApproval != nil {
			if err := r.consult(ctx, d.RequestID); err != nil {
				return held{fmt.Errorf("agent: asking for approval of %s: %w", call.Name, err)}
			}
			r.dispatch(ctx, i, journal, result)
		}
	}
	open := &r.conv.s.Open[i]
	if open.RequestID != "" && open.running != nil && result.Decision.Refusal == authz.Unavailable {
		r.conv.hold(i, open.RequestID) // it was marked as started, but did not run, and has its approval back
	}
	if open.State != waiting {
		return nil
	}
	switch d := result.Decision; {
	case d.Refusal == authz.ApprovalPending && !r.TellPending:
		if d.RequestID != open.RequestID { // the one that was answered has been replaced
			r.conv.hold(i, d.RequestID)
		}
		return held{&WaitingError{Calls: []WaitingCall{{Tool: call.Name, Args: d.Args, RequestID: d.RequestID}}}}
	case r.halt != nil:
		return held{r.halt}
	case d.Refusal == authz.Unavailable, d.Refusal == authz.Suspended, d.Refusal == authz.Cancelled, d.Refusal == authz.NoContext:
		return held{result.Err} // none of these is an answer to the request
	case d.Refusal != "" && d.RequestID == "":
		// Policy now refuses the call outright, so nobody should go on to approve it.
		r.conv.s.Dropped = append(r.conv.s.Dropped, dropped{RequestID: open.RequestID})
	}
	return nil
}

// consult shows a request to the application, and casts the user's vote.
func (r *run[D]) consult(ctx context.Context, id string) (err error) {
	defer r.contain(ctx, "OnApproval", &err)
	engine := r.Tools.Engine()
	request, err := engine.Request(ctx, r.principal, id)
	if err != nil || request.Status != authz.StatusPending {
		return err
	}
	own := request.CanVote
	verdict, err := r.OnApproval(ctx, r.deps, request)
	switch {
	case err != nil:
	case ctx.Err() != nil:
		err = ctx.Err()
	case verdict > Deny:
		err = fmt.Errorf("OnApproval returned %d, which is not Abstain, Approve or Deny", verdict)
	case verdict == Approve && own:
		_, err = engine.Approve(ctx, r.principal, id)
	case verdict == Deny && own:
		_, err = engine.Deny(ctx, r.principal, id, "")
	case verdict == Deny:
		_, err = engine.Withdraw(ctx, r.principal, id)
	}
	if errors.Is(err, authz.ErrRequestClosed) {
		return nil // trying the call again says how
	}
	return err
}

// sweep withdraws the requests of the calls that were dropped, and has those
// calls recorded. What it cannot do stays listed, for the next run.
func (r *run[D]) sweep(ctx context.Context) error {
	if r.Tools == nil {
		return nil
	}
	for s := &r.conv.s; len(s.Dropped) > 0; s.Dropped, s.Changes = s.Dropped[1:], s.Changes+1 {
		d := s.Dropped[0]
		if d.RequestID != "" {
			_, err := r.Tools.Engine().Withdraw(ctx, r.principal, d.RequestID)
			if err != nil && !errors.Is(err, authz.ErrRequestClosed) && !errors.Is(err, authz.ErrNoRequest) {
				return fmt.Errorf("agent: withdrawing request %s, whose call was cancelled: %w", d.RequestID, err)
			}
		}
		if d.Key != "" {
			call := tools.Call{Name: d.Tool, Args: d.Args, Key: d.Key, Owner: r.owner(), Mode: tools.Cancel}
			r.conv.facts(&call.Facts, r.outer)
			if result := r.Tools.Call(ctx, r.deps, call); result.Decision.Refusal != authz.Cancelled {
				return fmt.Errorf("agent: recording a cancelled call: %w", result.Err)
			}
		}
	}
	return nil
}
