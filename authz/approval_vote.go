package authz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/approval"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/lang/schema"
)

// maxReason is in characters.
const maxReason = 2000

// Request returns a request of any status, if p made it or may vote on it.
func (e *Engine) Request(ctx context.Context, p Principal, id string) (*ApprovalRequest, error) {
	r, actions, err := e.find(ctx, p, id)
	if err != nil {
		return nil, err
	}
	return showRequest(r, actions), nil
}

// Approve adds p's vote to a pending request, and returns the request as it then
// stands. The vote counts once towards each need whose action p has. To approve
// again changes nothing.
func (e *Engine) Approve(ctx context.Context, p Principal, id string) (*ApprovalRequest, error) {
	return e.amend(ctx, p, id, "approve", "", func(tx *kv.Tx, r *approval.Request, actions []string) error {
		switch {
		case actions == nil:
			return fmt.Errorf("%w: nobody approves their own request", AuthzDenied)
		case r.ApprovedBy(p.UID):
			return errUnchanged
		case r.Status != approval.Pending:
			return closed(r)
		}
		return r.Approve(ctx, tx, call.Principal(p), actions)
	})
}

// Deny ends a request that is pending, or approved and not yet spent. The reason,
// of at most 2,000 characters, is shown to the model. A blank one is none.
func (e *Engine) Deny(ctx context.Context, p Principal, id, reason string) (*ApprovalRequest, error) {
	reason = strings.TrimSpace(reason)
	if n := utf8.RuneCountInString(reason); n > maxReason {
		return nil, fmt.Errorf("%w: the reason has %d characters, and the limit is %d", ValidationFailed, n, maxReason)
	}
	return e.amend(ctx, p, id, "deny", reason, func(tx *kv.Tx, r *approval.Request, actions []string) error {
		if actions == nil {
			return fmt.Errorf("%w: a requester cannot vote on this request, but can withdraw it", AuthzDenied)
		}
		return r.Deny(ctx, tx, p.UID, reason)
	})
}

// Withdraw ends p's own request, if it is pending, or approved and not yet spent.
// The same call can then ask anew.
func (e *Engine) Withdraw(ctx context.Context, p Principal, id string) (*ApprovalRequest, error) {
	return e.amend(ctx, p, id, "withdraw", "", func(tx *kv.Tx, r *approval.Request, _ []string) error {
		if !r.MadeBy(call.Principal(p)) {
			return fmt.Errorf("%w: only the requester can withdraw a request", AuthzDenied)
		}
		return r.Decide(ctx, tx, approval.Withdrawn, tx.Now)
	})
}

var errUnchanged = errors.New("the request stays as it is")

// amend changes an open request for a principal who has actions on it. The record
// is written before the commit, so that nobody can act on a vote that has none.
func (e *Engine) amend(ctx context.Context, p Principal, id, verb, reason string, change func(*kv.Tx, *approval.Request, []string) error) (*ApprovalRequest, error) {
	// Sources are asked before the transaction, since they may need its connection.
	r, actions, err := e.find(ctx, p, id)
	if err != nil {
		return nil, err
	}
	if verb != "withdraw" {
		if err := e.checkVoter(ctx, p); err != nil {
			return nil, err
		}
	}
	if reason != "" && (r.Masked || e.masksCallsOf(r.Tool, r.Action)) { // it may quote a value
		reason = mask.Redacted
	}
	var refused error
	var was approval.Status
	err = e.store.Update(ctx, []string{approval.Lock}, func(tx *kv.Tx) (err error) {
		if r, err = approval.Fetch(ctx, tx, id, tx.Now); r == nil {
			return cmp.Or(err, ErrNoRequest)
		}
		was, r.Told = r.Status, e.opts.Approvals.OnDecided != nil
		if err = closed(r); r.Open() {
			err = change(tx, r, actions)
		}
		switch {
		case errors.Is(err, AuthzDenied), errors.Is(err, ErrRequestClosed):
			refused = err
			return nil
		case err != nil:
			return err
		}
		// The resource is left out: its id may be a masked argument.
		return e.audit(ctx, &audit.Record{
			Kind: audit.Vote, Time: time.Now(), Key: r.Key, Principal: p.UID.String(), Labels: p.labels(),
			Tool: r.Tool, Action: r.Action, Request: r.ID, Result: verb, Detail: reason,
		})
	})
	if err != nil && !errors.Is(err, errUnchanged) || refused != nil {
		return nil, cmp.Or(outage(err), refused)
	}
	if r.Status != was { // the news must outlast a voter who hangs up
		e.tell(context.WithoutCancel(ctx), "decided", e.opts.Approvals.OnDecided, r)
	}
	return showRequest(r, actions), nil
}

// checkVoter refuses a vote by a principal who is suspended.
func (e *Engine) checkVoter(ctx context.Context, p Principal) error {
	if !e.state.Load().Runtime.AnySuspended() {
		return nil
	}
	w, err := e.viewer(ctx, p)
	if err == nil && w.Suspended("", nil) {
		err = fmt.Errorf("%w: %w: this user is suspended, and cannot vote", AuthzDenied, Suspended)
	}
	return err
}

// masksCallsOf reports whether records hide anything of a tool's calls. A
// voter's process may know only the action.
func (e *Engine) masksCallsOf(name, action string) bool {
	tools := append((&declaration{engine: e}).allTools(), &tool.Tool{Action: tool.Action{Tool: name, ID: action}, Schema: new(schema.Schema)})
	return slices.ContainsFunc(tools, func(t *tool.Tool) bool {
		return t.Tool == name && t.ID == action && mask.For(e.state.Load().Dir, t).Hides()
	})
}

// find returns a request that p may see, and the actions that p has on it.
func (e *Engine) find(ctx context.Context, p Principal, id string) (r *approval.Request, actions []string, err error) {
	w, err := e.viewer(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	if r, err = approval.Fetch(ctx, e.store, id, w.Now()); r != nil {
		actions, err = r.ActionsOf(w)
	}
	if err != nil || r == nil || actions == nil && !r.MadeBy(w.Principal) {
		return nil, nil, cmp.Or(outage(err), ErrNoRequest)
	}
	return r, actions, nil
}

func (e *Engine) viewer(ctx context.Context, p Principal) (*world.World, error) {
	if p.anonymous() {
		return nil, fmt.Errorf("%w: nobody is signed in", NoContext)
	}
	s, err := e.current(ctx)
	w := e.world(ctx, s, p)
	if err == nil {
		_, err = w.Enter(nil)
	}
	return &w, outage(err)
}

// showRequest returns a request for a principal who has actions on it.
func showRequest(r *approval.Request, actions []string) *ApprovalRequest {
	shown := &ApprovalRequest{
		Run: r.Run, Host: r.Host, Origins: showOrigins(r.Origins), Strayed: r.Strayed,
		ID: r.ID, Status: ApprovalStatus(r.Status), Requester: r.Requester, Tool: r.Tool, Action: r.Action, Resource: r.Resource,
		Args: r.Args, Digest: r.Digest, Key: r.Key, Narrowed: r.Narrowed, Untrusted: r.Untrusted, Completed: r.Completed, FromUser: r.FromUser,
		Rejected: call.Map(r.Rejected, func(x call.Rejection) Rejection { return Rejection(x) }),
		Defaults: call.Map(r.Defaults, func(x call.Default) Default { return Default(x) }),
		Needs:    call.Map(r.Needs, func(x approval.Need) ApprovalNeed { return ApprovalNeed(x) }),
		Votes:    call.Map(r.Votes, func(x approval.Vote) Vote { return Vote(x) }),
		Created:  r.Created, Expires: r.Expires, CanVote: actions != nil && r.Open(),
		Summary: r.Summary.For(actions != nil), ArgOrigins: r.ArgOrigins, Spent: r.Spent, Outcome: r.Outcome,
	}
	if actions != nil { // they are the application's data, which policy may hide from the requester
		shown.Derived, shown.Attributes = r.Derived, call.Map(r.Attributes, func(x approval.Attribute) Attribute { return Attribute(x) })
		shown.Diff = call.Map(r.Diff(), func(x approval.Change) Change { return Change(x) })
	}
	return shown
}

// showToApplication returns all that a voter sees of a request.
func showToApplication(r *approval.Request) *ApprovalRequest {
	shown := showRequest(r, []string{})
	shown.CanVote = false
	return shown
}

func closed(r *approval.Request) error { return fmt.Errorf("%w: it is %s", ErrRequestClosed, r.Status) }
