package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/run/frame"
)

const (
	defaultTimeout = 2 * time.Minute
	// maxNesting stops tools that call each other without end.
	maxNesting = 32
)

// A body is an allowed call, running.
type body[D any] struct {
	frame.Frame
	set  *Set[D]
	tool *Tool[D]
	deps D
	// These hold what a call with none nested in it has done.
	completed [1]string
	done      [1]authz.Done
}

// run runs the tool within its time limit, and writes down how it ended.
func (b *body[D]) run(r *Result) authz.Outcome {
	timeout := cmp.Or(b.tool.timeout, b.set.opts.Timeout)
	b.Dispatcher, b.Detached, b.Idempotent = b, !b.tool.action.ReadOnly, b.tool.action.Idempotent
	b.Limit = time.Now().Add(cmp.Or(timeout, defaultTimeout))
	if b.tool.action.Untrusted {
		b.Learn(true, nil)
	}

	var err error
	switch {
	case b.depth() > maxNesting:
		err = Errorf("Tools are nested deeper than the limit of %d (%w).", maxNesting, ErrNoEffect)
	case timeout > 0:
		r.Output, err = b.supervise()
	default:
		var values []value.Value
		if len(b.set.opts.Middleware) == 0 { // or the body might outlive the loan
			values = value.Borrow(b.Decision)
		}
		r.Output, err = b.call(&b.Frame, 0, values)
	}
	return b.ended(r, err)
}

// ended writes down what the call read and did, and how it ended.
func (b *body[D]) ended(r *Result, err error) authz.Outcome {
	r.Untrusted, r.Completed, r.Done = b.End()
	if r.Seen = b.Seen(); err != nil {
		return b.failed(r, err)
	}
	if r.Completed == nil {
		r.Completed, r.Done = b.completed[:0], b.done[:0]
	}
	r.Completed, r.Done = append(r.Completed, b.Decision.Action), append(r.Done, authz.Done{Action: b.Decision.Action, Resource: b.Decision.Resource})
	outcome := authz.Outcome{Untrusted: r.Untrusted, Size: r.Output.size()}
	if b.Decision.Filtered || b.Decision.Seen != nil {
		outcome.Result = r.Output.forPolicy()
	}
	return outcome
}

func (b *body[D]) depth() (n int) {
	for f := &b.Frame; f != nil; f = frame.From(f.Caller) {
		n++
	}
	return n
}

// call runs the middleware from the i'th on, and then the tool.
func (b *body[D]) call(ctx context.Context, i int, values []value.Value) (out Output, err error) {
	defer func() {
		if v := recover(); v != nil {
			out, err = Output{}, newPanic(v)
		}
	}()
	middleware := b.set.opts.Middleware
	if i == len(middleware) {
		return b.tool.body(ctx, b.deps, b.Decision.Args, values)
	}
	out, err = middleware[i](ctx, b.Decision, func(ctx context.Context) (Output, error) { return b.call(ctx, i+1, nil) })
	if err != nil {
		return out, err
	}
	return out.compact()
}

// supervise runs the body on a goroutine that can be left behind.
func (b *body[D]) supervise() (Output, error) {
	var out Output
	err, done := errExited, make(chan struct{})
	go func() {
		defer close(done)
		out, err = b.call(&b.Frame, 0, nil)
	}()
	select {
	case <-done:
		return out, err
	case <-b.Done():
	}
	// A body that heeds its context has its own account of what happened.
	grace := time.NewTimer(100 * time.Millisecond)
	defer grace.Stop()
	select {
	case <-done:
		return out, err
	case <-grace.C:
		return Output{}, b.Err()
	}
}

// failed sorts a body's error into a refusal, a cancellation, an unknown
// outcome or a plain failure.
func (b *body[D]) failed(r *Result, err error) authz.Outcome {
	nested, isNested := errors.AsType[*authz.RefusedError](err)
	_, nestedFailure := errors.AsType[*FailedError](err)
	// That a nested call did nothing, or was refused, says nothing of this one.
	own := !isNested && !nestedFailure
	outcome := authz.Outcome{Err: err, NoEffect: own && errors.Is(err, ErrNoEffect)}

	late, stopped := !time.Now().Before(b.Limit), interrupted(err)
	if b.Decision.Filtered {
		r.Output, err, isNested = Output{}, withheld{err}, false
	}
	switch {
	case late:
		err = fmt.Errorf("%w: %w", ErrTimeout, err)
	case isNested:
		r.Err = nested
		return outcome
	case own && (errors.Is(err, authz.AuthzDenied) || errors.Is(err, fs.ErrPermission)):
		outcome.Denied = true
		return outcome
	}

	failure := &FailedError{Tool: b.Decision.Tool, Err: err}
	r.Err = failure
	if !b.tool.action.ReadOnly && !outcome.NoEffect && (late || stopped) {
		failure.Err = fmt.Errorf("%w: %w", authz.OutcomeUnknown, err)
	} else if cause := b.Caller.Err(); cause != nil && errors.Is(err, cause) {
		failure.Err = fmt.Errorf("%w: %w", authz.Cancelled, err)
		return outcome
	}
	outcome.Err = failure.Err
	b.log(failure)
	return outcome
}

// log reports a failure in full. One that the tool wrote for the model, such as
// "no such order", is part of its ordinary work.
func (b *body[D]) log(failure *FailedError) {
	level, attrs := slog.LevelError, []slog.Attr{slog.String("tool", failure.Tool), slog.String("key", b.Decision.Key), slog.Any("error", failure.Err)}
	if _, told := errors.AsType[toldError](failure); told && !errors.Is(failure, authz.OutcomeUnknown) {
		level = slog.LevelInfo
	}
	if stack := stackOf(failure); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	b.set.opts.Logger.LogAttrs(b.Caller, level, "a tool failed", attrs...)
}

// interrupted reports whether a body stopped without knowing how far it got.
func interrupted(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout() || stackOf(err) != "" ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, errUnreadable) || errors.Is(err, errExited)
}
