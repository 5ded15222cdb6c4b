package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
)

// A Call is a proposal to run a tool.
type Call struct {
	Name string
	// Args is a JSON object. Blank means {}.
	Args string
	// Key identifies the call across attempts, as an idempotency key does.
	// If empty, one is made. It takes at most 256 bytes.
	Key string
	// Facts are what is known of the conversation. The zero value suits a
	// caller that has none, and is the least trusted.
	Facts authz.Facts
	Mode  Mode

	// Approval, if set, is the one approval request that the call must spend.
	Approval string
	// Owner, if set, is who the deps must belong to. Anybody else is nobody.
	Owner cedar.EntityUID
	// Journal, if set, keeps a write from being repeated after a crash.
	Journal authz.Journal

	// Derive stands in for the function of a tool that is only declared to have
	// derived values, and Entities for sources: see [authz.Request].
	Derive   func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)
	Entities map[cedar.EntityType]authz.EntitySource
	// Reported promises that the caller, who does the work, will give the outcome to
	// [Set.Report]. Mode Spend then lets policy change the arguments, and a rule on
	// results does not deny the call. Without it, such a rule denies Spend and
	// Propose, and Decide answers as for Run.
	Reported bool
}

// Mode says how far a call goes.
type Mode uint8

// The modes. Any other value is refused as [authz.ValidationFailed].
const (
	// Run decides the call and runs the tool.
	Run Mode = iota
	// Decide only says what would happen. It changes and records nothing.
	Decide
	// Propose may also open an approval request, but spends nothing.
	Propose
	// Spend is Run for a caller that does the work itself: it spends approvals
	// and budgets, and runs no body. The caller will act on what it sent, so
	// arguments that policy would change or fill in are ArgumentRejected.
	Spend
	// Cancel only records that a call which was proposed will never be run.
	Cancel
)

// A Result is what became of a call.
type Result struct {
	// Text is the JSON object that the model is told.
	Text string
	// Err is nil if the call was served. Otherwise it is an
	// [*authz.RefusedError] or a [*FailedError].
	Err      error
	Decision *authz.Decision
	// Output is the body's own result, uncut, less what policy hides.
	Output Output
	// Envelope is the _authz member of Text, or "" if it has none.
	Envelope string

	// Untrusted reports that the call, or one nested in it, read untrusted text.
	Untrusted bool
	// Completed are the actions that succeeded, nested ones included.
	Completed []string
	// Done are the same calls, with their resources.
	Done []authz.Done
	// Seen is what the call, with those nested in it, adds to [authz.Facts.Seen].
	Seen *authz.Seen
}

// Call takes one call through every step. A refusal or a failure is a Result
// like any other, worded for the model.
func (s *Set[D]) Call(ctx context.Context, deps D, c Call) (r Result) {
	var req authz.Request
	if err := s.identifyInto(ctx, deps, &req.Principal); err != nil {
		s.opts.Logger.WarnContext(ctx, "a call is made for nobody", "error", err)
	}
	if !c.Owner.IsZero() && req.Principal.UID != c.Owner {
		req.Principal = authz.Principal{}
	}
	s.dispatch(ctx, deps, &c, &req, &r)
	return r
}

// dispatch is the one path of every call. req comes with the principal, and with
// Internal set if another tool's code, rather than a model, makes the call.
func (s *Set[D]) dispatch(ctx context.Context, deps D, c *Call, req *authz.Request, r *Result) {
	current, outer := s.current.Load(), frame.From(ctx)
	t := current.byName[c.Name]
	s.describe(req, t, deps, c)
	var hosted *frame.Hosted
	if outer != nil {
		if host, ok := ctx.Value(frame.HostKey{}).(frame.Host); ok && c.Journal == nil { // a sub-agent brings its own
			hosted = &frame.Hosted{Host: host, Guest: outer}
			req.Journal = hosted
		}
		req.Parent, req.Journal = outer.Decision, frame.Fenced(ctx, req.Journal, !req.Internal)
	}
	if c.Mode == Run {
		r.Decision = current.guard.Do(ctx, *req, func(d *authz.Decision) authz.Outcome {
			b := new(body[D])
			b.set, b.tool, b.deps, b.Caller, b.Decision = s, t, deps, ctx, d
			b.Principal = req.Principal
			b.Inherited = req.Facts
			b.See(d.Seen)
			return b.run(r)
		})
	} else {
		r.Decision = withoutBody(ctx, current.guard, c, req)
	}
	r.takeDecision()
	if outer != nil {
		outer.Learn(r.Untrusted, r.Completed, r.Done...)
		outer.See(r.Seen)
	}
	if hosted != nil {
		hosted.End(r.Err)
	}
	s.opts.report(r)
}

// withoutBody decides a call in any mode but Run.
func withoutBody(ctx context.Context, guard *authz.Guard, c *Call, req *authz.Request) *authz.Decision {
	switch c.Mode {
	case Spend:
		req.Exact = !c.Reported
	case Cancel:
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(context.WithoutCancel(ctx))
		cancel()
	case Propose:
		return guard.Propose(ctx, *req)
	case Decide:
		return guard.Decide(ctx, *req)
	default:
		return &authz.Decision{
			Refusal: authz.ValidationFailed, Detail: fmt.Sprintf("Call.Mode is %d, which is no mode, so nothing was done.", c.Mode),
			Principal: req.Principal.UID, Tool: c.Name, Key: c.Key,
		}
	}
	return guard.Do(ctx, *req, nil)
}

// describe puts a call in a request. t is nil if there is no such tool.
func (s *Set[D]) describe(req *authz.Request, t *Tool[D], deps D, c *Call) {
	req.Tool, req.Args, req.Key, req.Approval, req.Journal = c.Name, c.Args, c.Key, c.Approval, c.Journal
	req.Facts = c.Facts
	req.Derive, req.Entities, req.Filters = c.Derive, c.Entities, c.Reported || c.Mode == Run || c.Mode == Decide
	req.MaxBytes, req.MaxDepth = s.opts.MaxArgumentBytes, s.opts.MaxArgumentDepth
	if t != nil && t.derive != nil {
		req.Derive = s.deriver(t, deps)
	}
}

// takeDecision leaves in r no more than its decision lets be seen.
func (r *Result) takeDecision() {
	r.Seen = r.Seen.Merge(r.Decision.Seen)
	if err := r.Decision.Err(); err != nil {
		r.Err, r.Output = err, Output{}
	} else if r.Decision.Hidden != nil {
		r.Output = Output{JSON: r.Decision.Shown}
	}
}

// Report takes the outcome of a call that the caller ran itself, and returns what
// [Run] would have. c is the call that was allowed, with Reported set, and d its
// decision, which may have been saved as JSON. Report each call once. For a call
// that was only decided, it shows what policy would make of the result.
func (s *Set[D]) Report(ctx context.Context, deps D, c Call, d *authz.Decision, out Output, failure error) Result {
	r, current := Result{Decision: d}, s.current.Load()
	p, err := s.Identify(ctx, deps)
	switch {
	case d != nil && d.Refusal != "":
	case d == nil || d.Receipt == nil && d.Steps == nil:
		r.Decision = &authz.Decision{Refusal: authz.ValidationFailed, Tool: c.Name, Detail: "The outcome is not that of a call that was allowed in mode Spend, with Reported set."}
	case err != nil || p.UID != d.Principal || c.Name != d.Tool:
		r.Decision = &authz.Decision{Refusal: authz.NoContext, Tool: c.Name, Detail: "The outcome is not that of this user's call."}
	default:
		// A tool that has since been withdrawn is taken for a write that reads outsiders' text.
		t := cmp.Or(current.byName[c.Name], &Tool[D]{action: authz.Action{Untrusted: true}})
		req := authz.Request{Principal: p}
		c.Reported = true
		s.describe(&req, t, deps, &c)
		current.guard.Conclude(ctx, req, d, func(d *authz.Decision) authz.Outcome {
			b := &body[D]{set: s, tool: t}
			b.Caller, b.Decision, b.Limit = context.WithoutCancel(ctx), d, time.Now().Add(defaultTimeout)
			if b.Learn(t.action.Untrusted, nil); failure == nil {
				r.Output, failure = out.compact()
			}
			return b.ended(&r, failure)
		})
	}
	r.takeDecision()
	s.opts.report(&r)
	return r
}

// CallAs is [Set.Call] for the application's own handlers. It returns the
// tool's result as an Out, or the [Result.Err].
func CallAs[Out, D any](ctx context.Context, s *Set[D], deps D, c Call) (Out, error) {
	return resultAs[Out](s.Call(ctx, deps, c))
}

func resultAs[Out any](r Result) (out Out, err error) {
	if r.Err != nil {
		return out, r.Err
	}
	if whole, ok := any(&out).(*Output); ok {
		*whole = r.Output
	} else if err := json.Unmarshal(r.Output.value(), &out); err != nil {
		return out, fmt.Errorf("%s ran, but its result does not fit: %w", r.Decision.Tool, errors.Join(errUnreadable, err))
	}
	return out, nil
}

// Principal returns who a tool's body is running for. Outside a dispatch, or
// after it has ended, the error is [authz.NoContext].
func Principal(ctx context.Context) (authz.Principal, error) {
	if f := frame.From(ctx); f != nil && f.Live() && !f.Principal.UID.IsZero() {
		return f.Principal, nil
	}
	return authz.Principal{}, authz.NoContext
}

// Key returns the key of the call that a tool's body is serving, or "". It is
// the same when the call is repeated, so pass it on as an idempotency key.
func Key(ctx context.Context) string {
	if f := frame.From(ctx); f != nil {
		return f.Decision.Key
	}
	return ""
}
