package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/base/safetext"
	"github.com/bridle/bridle/internal/kv"
)

// A Claim is a call's attempt to get an approval.
type Claim struct {
	Draft *Request
	// Named is the one request that the call may spend, if it names one. Such a
	// call opens no other, unless that one is replaced and the caller CanWait again.
	Named   string
	CanWait bool
	// Trying is set if the call is only being decided.
	Trying bool
	Options

	// unreviewed is an approval whose votes are to be decided afresh, reviewed
	// the id of the last whose votes were, and upheld whether they sufficed.
	unreviewed *Request
	reviewed   string
	upheld     bool
}

// ErrUnreviewed ends a transaction that has met an approval whose votes are yet
// to be decided afresh. That asks sources, which may need the same connection.
var ErrUnreviewed = errors.New("the votes must be decided afresh")

// Review decides afresh the votes that caused [ErrUnreviewed], against the call as it is now in w.
func (c *Claim) Review(w *world.World) error {
	approvers := slices.Clone(c.unreviewed.Approvers)
	for i, a := range approvers {
		voter := &world.World{Ctx: w.Ctx, State: w.State, Sources: w.Sources, Principal: a.principal()}
		if _, err := voter.Enter(nil); err != nil {
			return err
		}
		actions, err := c.Draft.ActionsOf(voter)
		if err != nil {
			return err
		}
		if voter.Suspended("", nil) {
			actions = nil
		}
		approvers[i].Actions = slices.DeleteFunc(actions, func(action string) bool { return !slices.Contains(a.Actions, action) })
	}
	c.reviewed, c.upheld = c.unreviewed.ID, tally(slices.Clone(c.Draft.Needs), approvers)
	return nil
}

// Find returns the approved request that the call can spend. Failing that it
// refuses the call, and opens a request if one is wanted.
func (c *Claim) Find(ctx context.Context, tx *kv.Tx) (*Request, *call.Refusal, error) {
	r, err := Latest(ctx, tx, c.Draft.Host, c.Draft.Digest, tx.Now)
	if c.Named != "" && err == nil && (r == nil || r.ID != c.Named) {
		if r, err = Fetch(ctx, tx, c.Named, tx.Now); err == nil && (r == nil || r.Digest != c.Draft.Digest || r.Host != c.Draft.Host) {
			return nil, &call.Refusal{Name: call.AuthzDenied, Detail: "That approval request is unknown, or is not for exactly this call, so nothing was done."}, nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	current := r != nil && sameAttributes(r, c.Draft) && call.Reparse(r.Derived).Equal(call.Reparse(c.Draft.Derived))
	switch {
	case r == nil:
	case r.Status == Approved && current && c.reviewed != r.ID:
		c.unreviewed = r
		return nil, nil, ErrUnreviewed
	case r.Status == Approved && current && c.upheld:
		return r, nil, nil
	case r.Status == Pending && current && covers(r.Needs, c.Draft.Needs):
		return nil, c.wait(r.ID), nil
	case r.Blocks(tx.Now), r.Status == Denied && c.Named != "":
		return nil, c.refuse(call.ApprovalDenied, r.ID, r.Denial().Detail), nil
	case r.Open(): // policy asks for more than it has or can get, or it shows what is no longer so
		if err := r.Decide(ctx, tx, Expired, tx.Now); err != nil || c.Named != "" && !c.CanWait {
			return nil, c.closed(r), err
		}
	case c.Named != "":
		return nil, c.closed(r), nil
	}
	no, err := c.ask(ctx, tx)
	return nil, no, err
}

func (c *Claim) closed(r *Request) *call.Refusal {
	if r.Status != Spent {
		return c.refuse(call.ApprovalDenied, r.ID, fmt.Sprintf("The approval request is %s, so nothing was done.", r.Status))
	}
	no := call.MayHaveRun()
	no.Request = r.ID
	return no
}

// covers reports whether a request that has asked for some needs asks for all of others.
func covers(asked, needs []Need) bool {
	return !slices.ContainsFunc(needs, func(need Need) bool {
		return !slices.ContainsFunc(asked, func(a Need) bool { return a.Action == need.Action && a.Quorum >= need.Quorum })
	})
}

// Blocks reports whether r is a denial that still refuses its call.
func (r *Request) Blocks(now time.Time) bool {
	return r != nil && r.Status == Denied && now.Before(r.Expires)
}

// Denial is the refusal of a call whose request was denied.
func (r *Request) Denial() *call.Refusal {
	detail := "A person denied this call, so nothing was done. Do not try it again; tell the user."
	if i := slices.IndexFunc(r.Votes, func(v Vote) bool { return v.Reason != "" }); i >= 0 {
		detail += " Their reason: " + safetext.Line(strings.Join(strings.Fields(r.Votes[i].Reason), " "))
	}
	return &call.Refusal{Name: call.ApprovalDenied, Detail: detail, Request: r.ID, Policies: []string{}}
}

// ask opens a request, unless the call is only being decided.
func (c *Claim) ask(ctx context.Context, tx *kv.Tx) (*call.Refusal, error) {
	r := c.Draft
	switch waiting, err := countWaiting(ctx, tx, r.Requester); {
	case err != nil:
		return nil, err
	case waiting >= c.MaxPending:
		return c.refuse(call.BudgetExceeded, "", fmt.Sprintf(
			"This call needs approval, but this user already has %d requests waiting, which is the limit, so nothing was done. Tell the user.", waiting)), nil
	case c.Trying:
		return c.wait(""), nil
	}
	r.ID, r.Status, r.Created = indexedMark+ident.New()[len(indexedMark):], Pending, tx.Now.UTC()
	r.Expires = r.Created.Add(c.Wait)
	r.Save(tx)
	return c.wait(r.ID), cmp.Or(r.check(), r.announce(ctx, tx, tx.Now))
}

// countWaiting counts a principal's pending requests, but for one that this
// transaction has ended. It drops those that have run out, which a store may keep.
func countWaiting(ctx context.Context, tx *kv.Tx, requester cedar.EntityUID) (n int, err error) {
	prefix := waitingOf(requester)
	err = kv.Each(ctx, tx, prefix, "", func(r *waitingRequest) error {
		if !tx.Now.Before(r.Expires) || tx.Deletes(prefix+r.ID) {
			tx.Delete(prefix + r.ID)
		} else {
			n++
		}
		return nil
	})
	return n, err
}

func (c *Claim) wait(id string) *call.Refusal {
	return c.refuse(call.ApprovalPending, id,
		"This call needs a person's approval, so nothing was done. Tell the user. The same call, with the same arguments, will work once it is approved.")
}

// refuse holds the call for want of an approval.
func (c *Claim) refuse(name, id, detail string) *call.Refusal {
	no := &call.Refusal{Name: name, Detail: detail, Request: id, Policies: []string{}}
	for _, need := range c.Draft.Needs {
		if need.Policy != "" {
			no.Policies = append(no.Policies, need.Policy)
		}
	}
	return no
}
