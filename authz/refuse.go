package authz

import (
	"context"
	"errors"
	"fmt"
)

// refuse ends the call. It returns false, for a step to return in turn.
func (d *dispatch) refuse(r Refusal, detail string) bool {
	d.Refusal, d.Detail = r, detail
	return false
}

// deny is the one refusal of the gate. It reads the same whatever the reason,
// so that nobody learns from it which ids exist.
func (d *dispatch) deny() bool {
	d.Allowed = nil
	return d.refuse(AuthzDenied, fmt.Sprintf("The action %s on %.300s is not permitted for this user.", d.Action, d.Resource))
}

func (d *dispatch) invalid(err error) bool {
	return d.refuse(ValidationFailed, "The arguments are not valid, so nothing was done: "+err.Error()+".")
}

// unavailable refuses because something failed. The model is not told what.
func (d *dispatch) unavailable(cause error) bool {
	d.cause, d.Allowed = cause, nil
	if err := d.ctx.Err(); err != nil && (errors.Is(cause, err) || errors.Is(cause, context.Cause(d.ctx))) {
		return d.refuse(Cancelled, "The call was cancelled before it ran, so nothing was done.")
	}
	d.engine.opts.Logger.ErrorContext(d.ctx, "a call could not be decided", "tool", d.Tool, "key", d.Key, "error", cause)
	return d.refuse(Unavailable, "The call could not be checked just now, so nothing was done.")
}

// conceal turns a refusal from before the gate into the gate's own if the tool
// is hidden from the principal, who should learn nothing of its arguments.
func (d *dispatch) conceal() bool {
	if d.tool.Ungoverned {
		return false
	}
	s := d.standing(d.tool, d.plan, &d.req.Facts)
	switch {
	case d.err != nil:
		return d.unavailable(d.err)
	case !s.visible:
		return d.deny()
	case d.Allowed != nil:
		d.Allowed = allowed(d.tool, d.plan.limits(d.tool, s.certain))
	}
	return false
}
