package authz

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/base/value"
)

// newDecision writes down what the stages have found.
func newDecision(c *proposed, r *ruling) *Decision {
	d := new(Decision)
	d.Principal, d.Tool, d.Key = c.req.Principal.UID, mask.Clip(c.req.Tool, maxName), mask.Clip(c.req.Key, maxKey(&c.req))
	d.Args, d.Narrowed = r.final, r.args.Narrowed
	if permits := r.verdict.Permits; len(permits) == 1 {
		d.permit[0], d.Policies = permits[0].ID, d.permit[:]
	} else {
		d.Policies = gate.IDs(permits)
	}
	d.Rejected = call.Map(r.args.Rejected, func(x call.Rejection) Rejection { return Rejection(x) })
	if d.Key == "" {
		d.Key = ident.New()
	}
	if r.tool != nil {
		d.Action, d.Resource = r.tool.ID, r.verdict.Resource
	}
	if c.origins != nil {
		d.Origins = showOrigins(c.origins.Values)
	}
	if r.final != nil {
		if d.Filtered = r.verdict.Hiding != nil; r.args.Derived.Kind != value.Absent {
			d.Derived = r.args.Derived.Append(nil)
		}
		for used := range r.args.Defaults(r.tool) {
			d.Defaults = append(d.Defaults, Default(used))
		}
	}
	return d
}

// policies returns the ids of those that account for a refusal, or else for the verdict.
func (r *ruling) policies(no *call.Refusal) []string {
	switch {
	case no != nil && no.Policies != nil:
		return append([]string(nil), no.Policies...)
	case no != nil && no.Cause != nil && r.final == nil:
		return nil // the verdict cannot be trusted
	}
	return gate.IDs(r.verdict.Permits)
}

// refuse writes a refusal, if there is one, in the decision. Whatever refuses a
// call that may have run before, nobody can say that nothing was done.
func (e *Engine) refuse(d *Decision, c *proposed, r *ruling, no *call.Refusal, mayHaveRun bool) {
	if no == nil {
		return
	}
	ctx := c.world.Ctx
	d.Refusal, d.Detail, d.Allowed, d.RequestID = Refusal(no.Name), no.Detail, no.Allowed, cmp.Or(no.Request, d.RequestID)
	if no.Policies != nil || r.final == nil && no.Cause != nil {
		d.Policies = r.policies(no)
	}
	switch {
	case no.Allowed != nil:
		d.Narrowed = nil
	case d.Refusal == AuthzDenied && d.Detail != "":
		e.hint(c, r)
	case d.Refusal == AuthzDenied:
		// It reads the same whatever the reason, so that nobody learns from it which ids exist.
		d.Detail = fmt.Sprintf("The action %s on %.300s is not permitted for this user.", d.Action, d.Resource)
		e.hint(c, r)
	case cancelled(ctx, no.Cause):
		d.Refusal, d.Detail, d.cause = Cancelled, "The call was cancelled before it ran, so nothing was done.", no.Cause
	case no.Cause != nil:
		d.Detail, d.cause = "The call could not be checked just now, so nothing was done.", no.Cause
		e.opts.Logger.ErrorContext(ctx, "a call could not be decided", "tool", d.Tool, "key", d.Key, "error", no.Cause)
	}
	if mayHaveRun {
		d.Refusal, d.Detail, d.Allowed = OutcomeUnknown, call.MayHaveRun().Detail, nil
	}
}

// cancelled reports whether a failure is the end of ctx.
func cancelled(ctx context.Context, cause error) bool {
	err := ctx.Err()
	return err != nil && (errors.Is(cause, err) || errors.Is(cause, context.Cause(ctx)))
}
