package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/bridle/bridle/authz"
)

// A Request is an [authz.ApprovalRequest] as /v1 shows it, with entities as
// Cedar writes them. Its arguments and its voters' reasons are untrusted text.
type Request struct {
	Decided
	Status authz.ApprovalStatus `json:"status"`

	Rejected []authz.Rejection `json:"rejected,omitempty"`
	Narrowed []string          `json:"narrowed,omitempty"`
	Defaults []authz.Default   `json:"defaults,omitempty"`

	Untrusted bool     `json:"untrusted"`
	Completed []string `json:"completed,omitempty"`
	FromUser  []string `json:"from_user,omitempty"`

	Needs   []authz.ApprovalNeed `json:"needs"`
	Votes   []Ballot             `json:"votes,omitempty"`
	Created time.Time            `json:"created"`
	Expires time.Time            `json:"expires"`
	// CanVote is false for every credential that may neither [Vote] nor confirm.
	CanVote bool `json:"can_vote"`
}

// A FullRequest is a request as /v2 shows it. Unlike a [Request], it may gain members.
type FullRequest struct {
	Request
	Attributes []Attribute `json:"attributes,omitempty"`
	// Derived are the call's derived values, which are untrusted text too.
	Derived json.RawMessage `json:"derived,omitempty"`
	// Host is the application that asked, if one did, and Run the conversation.
	Host string `json:"host,omitempty"`
	Run  string `json:"run,omitempty"`

	// These are as in [authz.ApprovalRequest].
	Summary    string              `json:"summary,omitempty"`
	ArgOrigins map[string]string   `json:"arg_origins,omitempty"`
	Origins    []authz.ValueOrigin `json:"origins,omitempty"`
	Strayed    bool                `json:"strayed,omitzero"`
	Diff       []authz.Change      `json:"diff,omitempty"`
	Spent      time.Time           `json:"spent,omitzero"`
	Outcome    string              `json:"outcome,omitempty"`

	// WaitsForMe says that the request is pending, and that the caller can vote and has yet to.
	WaitsForMe bool `json:"waits_for_me"`
}

// An Attribute is an [authz.Attribute] as the API shows it. Its value is untrusted text.
type Attribute struct {
	Entity string `json:"entity"`
	Name   string `json:"name"`
	Value  string `json:"value"`
}

// A Ballot is an [authz.Vote] as the API shows it.
type Ballot struct {
	Voter    string    `json:"voter"`
	Approved bool      `json:"approved"`
	Reason   string    `json:"reason,omitempty"`
	Time     time.Time `json:"time"`
}

// shown returns a request for the caller. An agent sees only its principal's own,
// and neither those that the person could vote on nor those that a host made.
func (x *exchange) shown(r *authz.ApprovalRequest, err error) (*FullRequest, error) {
	if err != nil {
		return nil, err
	}
	if p := x.caller.Principal; x.caller.May != Vote && (r.Requester != p.UID || r.Host != p.Host) {
		return nil, authz.ErrNoRequest
	}
	if x.caller.May == Propose {
		// The engine shows these to a person who may confirm, and that person's agent is not to read them.
		if r.Derived != nil {
			r.Summary = ""
		}
		r.Derived, r.Diff, r.Attributes = nil, nil, nil
	}
	shown := Request{
		Decided: Decided{
			Call:      Call{Tool: r.Tool, Args: r.Args, RequestID: r.ID},
			Requester: r.Requester.String(), Action: r.Action, Resource: r.Resource.String(), Digest: r.Digest, Key: r.Key,
		},
		Status: r.Status, Rejected: r.Rejected, Narrowed: r.Narrowed, Defaults: r.Defaults,
		Untrusted: r.Untrusted, Completed: r.Completed, FromUser: r.FromUser,
		Needs: r.Needs, Created: r.Created, Expires: r.Expires, CanVote: r.CanVote && (x.caller.May == Vote || x.caller.May == Host && x.caller.Confirm),
	}
	for _, v := range r.Votes {
		shown.Votes = append(shown.Votes, Ballot{v.Voter.String(), v.Approved, v.Reason, v.Time})
	}
	attributes := each(r.Attributes, func(a authz.Attribute) Attribute { return Attribute{a.Entity.String(), a.Name, a.Value} })
	voted := slices.ContainsFunc(r.Votes, func(v authz.Vote) bool { return v.Voter == x.caller.Principal.UID })
	return &FullRequest{
		Request: shown, Attributes: attributes, Derived: r.Derived, Host: r.Host, Run: r.Run,
		Summary: r.Summary, ArgOrigins: r.ArgOrigins, Origins: r.Origins, Strayed: r.Strayed, Diff: r.Diff, Spent: r.Spent, Outcome: r.Outcome,
		WaitsForMe: shown.CanVote && !voted && r.Status == authz.StatusPending,
	}, nil
}

func (x *exchange) find(ctx context.Context) (*FullRequest, error) {
	return x.shown(x.engine.Request(ctx, x.caller.Principal, x.r.PathValue("id")))
}

// onlyV1 leaves out what /v1 does not have.
func onlyV1(r *FullRequest, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return &r.Request, nil
}

func (x *exchange) statusV1(ctx context.Context) (any, error) { return onlyV1(x.status(ctx)) }

func (x *exchange) statusV2(ctx context.Context) (any, error) {
	if x.r.PathValue("id") == countID {
		return x.count(ctx)
	}
	return x.status(ctx)
}

func (x *exchange) status(ctx context.Context) (*FullRequest, error) {
	var wait time.Duration
	if query := x.r.URL.Query(); query.Has("wait") {
		seconds, err := strconv.ParseUint(query.Get("wait"), 10, 31)
		if err != nil {
			return nil, refuse(http.StatusBadRequest, badRequest, "wait must be a whole number of seconds.")
		}
		wait = time.Duration(seconds) * time.Second
	}
	return x.await(ctx, wait)
}

// await returns a request, once it is no longer pending or the wait is over. It
// asks the store again and again, since the vote may be cast in any process.
func (x *exchange) await(ctx context.Context, wait time.Duration) (*FullRequest, error) {
	end := time.Now().Add(min(wait, x.opts.MaxWait))
	if wait > 0 {
		// Where the server's own limit cannot be moved, it cuts the poll short.
		_ = http.NewResponseController(x.w).SetWriteDeadline(end.Add(30 * time.Second))
	}
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		r, err := x.find(ctx)
		if err != nil || r.Status != authz.StatusPending || !time.Now().Before(end) {
			return r, err
		}
		select {
		case <-time.After(min(pause, time.Until(end))):
		case <-ctx.Done():
			return r, nil
		}
	}
}

func (x *exchange) approve(ctx context.Context) (any, error) {
	if err := x.read(&struct{}{}); err != nil {
		return nil, err
	}
	return onlyV1(x.shown(x.engine.Approve(ctx, x.caller.Principal, x.r.PathValue("id"))))
}

func (x *exchange) deny(ctx context.Context) (any, error) {
	var in struct {
		Reason string `json:"reason"`
	}
	if err := x.read(&in); err != nil {
		return nil, err
	}
	return onlyV1(x.shown(x.engine.Deny(ctx, x.caller.Principal, x.r.PathValue("id"), in.Reason)))
}

func (x *exchange) withdraw(ctx context.Context) (any, error) {
	if err := x.read(&struct{}{}); err != nil {
		return nil, err
	}
	return onlyV1(x.withdrawn(ctx))
}

func (x *exchange) withdrawn(ctx context.Context) (*FullRequest, error) {
	// The engine's refusal would tell an agent of a request that it may not see.
	if _, err := x.find(ctx); err != nil {
		return nil, err
	}
	return x.shown(x.engine.Withdraw(ctx, x.caller.Principal, x.r.PathValue("id")))
}
