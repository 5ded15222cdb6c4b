package durable

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/riverqueue/river"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/model"
)

const maxBackoff = 5 * time.Minute

// A runJob works on a run for a slice at a time.
type runJob struct {
	agent string
	Run   string `json:"run"`
}

func (j runJob) Kind() string { return "bridle.run:" + j.agent }

type runWorker[D, Tx any] struct {
	river.WorkerDefaults[runJob]
	runs *Runs[D, Tx]
}

func (w *runWorker[D, Tx]) Timeout(*river.Job[runJob]) time.Duration { return w.runs.config.Timeout }

// NextRetry is for a job that was rescued, or could not reach the database.
func (w *runWorker[D, Tx]) NextRetry(job *river.Job[runJob]) time.Time {
	return time.Now().Add(backoff(time.Second, job.Attempt))
}

// Work takes the run, carries it on, and stores how far it got. River stores
// the error, so it is only ever the database's.
func (w *runWorker[D, Tx]) Work(ctx context.Context, job *river.Job[runJob]) error {
	a, err := w.runs.claim(ctx, job)
	if a == nil {
		return err
	}
	r, delay, err := a.finish(ctx, a.work(ctx))
	switch {
	case err != nil && !errors.Is(err, errFenced):
		return err
	case r == nil:
		return nil
	case r.status == Waiting:
		return a.recheck(ctx, r)
	case r.status == Running && r.job == job.ID:
		return river.JobSnooze(delay)
	}
	return nil
}

// claim takes the job's run, or returns nil if the job has nothing to do.
func (s *Runs[D, Tx]) claim(ctx context.Context, job *river.Job[runJob]) (*attempt[D, Tx], error) {
	var a *attempt[D, Tx]
	// Cut off in its commit, a claim would look like a lost worker.
	_, err := s.change(context.WithoutCancel(ctx), job.Args.Run, func(ctx context.Context, q querier, r *row) error {
		switch {
		case r.job != job.ID && r.status == Waiting && job.Attempt > 1:
			r.wake() // this job may have parked the run, and died before its recheck
			return nil
		case r.job != job.ID || r.status.Ended():
			return errUnchanged
		case r.held:
			s.reassign(ctx, r)
			return nil
		}
		r.revision, r.held, r.status = r.revision+1, true, Running
		a = &attempt[D, Tx]{Runs: s, taken: r}
		return a.load(ctx, q)
	})
	switch {
	case errors.Is(err, ErrNoRun):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return a, nil
}

// reassign takes a run from a worker or a job that is lost. The new job has all
// its attempts, and whatever the old worker still tells River concerns the old job.
func (s *Runs[D, Tx]) reassign(ctx context.Context, r *row) {
	s.config.Logger.WarnContext(ctx, "a background run lost its worker or its job", "run", r.id)
	r.release()
	switch r.failures++; {
	case r.interrupt == "" && r.failures >= s.config.Attempts:
		r.fail(causeOf(ErrWorkersLost))
	case r.interrupt == forCancel && r.failures > s.config.Attempts:
		r.cancel()
	default:
		r.wake()
	}
}

// load reads the conversation, and adds the messages that have come since.
func (a *attempt[D, Tx]) load(ctx context.Context, q querier) error {
	r := a.taken
	var text, last string
	_, err := one(ctx, q, `SELECT conversation, coalesce((SELECT event FROM bridle_run_events WHERE run = $1 AND seq = last_event), '')
		FROM bridle_runs WHERE id = $1`, []any{r.id}, &text, &last)
	if err != nil {
		return err
	}
	if r.interrupt == forMessage {
		r.interrupt = ""
	}
	if a.conv, err = decode(text); err != nil {
		a.conv, a.unreadable = nil, fmt.Errorf("%w: %w", errLoad, err)
		return nil
	}
	if a.torn = endsInText(last); len(r.Inbox) > 0 {
		a.torn, r.events = false, r.deliver(a.conv)
		r.conversation, err = encode(a.conv)
	}
	return err
}

// work rebuilds the deps, and runs the agent for a slice.
func (a *attempt[D, Tx]) work(ctx context.Context) (err error) {
	defer func() {
		if v := recover(); v != nil {
			a.conv, err = nil, fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
	}()
	deps, err := a.config.Deps(ctx, a.taken.ref)
	if err != nil {
		return fmt.Errorf("%w: %w", errDeps, err)
	}
	if a.principal, err = a.identify(ctx, deps); err != nil {
		return err
	}
	switch {
	case ownerOf(a.principal) != a.taken.owner:
		return agent.ErrNotOwner
	case a.taken.interrupt == forCancel:
		return a.windUp(ctx, a.principal, a.conv, a.taken.Waiting)
	case a.unreadable != nil:
		return a.unreadable
	}
	err = a.stream(ctx, deps)
	if paused, ok := errors.AsType[*agent.WaitingError](err); ok {
		for _, call := range paused.Calls {
			a.waiting = append(a.waiting, waitingCall(call))
		}
		a.expires, _ = a.pendingUntil(ctx, a.waiting) // after an error, recheck wakes the run
		return nil
	}
	return err
}

// finish stores what came of the attempt, and lets the run go. If it is still
// running, delay is how long it is to rest.
func (a *attempt[D, Tx]) finish(ctx context.Context, outcome error) (r *row, delay time.Duration, err error) {
	a.mu.Lock() // a tool that was left behind may still reach the fence
	switch {
	case errors.Is(a.halted, errFenced):
		outcome = errYield
	case a.halted != nil && !errors.Is(a.halted, errInterrupted):
		// What the loop made of a failed save is not to be kept.
		a.conv, a.waiting, a.unsaved, a.last = nil, nil, nil, ""
		outcome = fmt.Errorf("%w: the run cannot be saved: %w", authz.Unavailable, a.halted)
	case a.halted != nil && outcome != nil:
		outcome = errYield
	case a.stopped(outcome):
		// It stands, even if it wraps a cancellation and the job has ended.
	case errors.Is(outcome, authz.Suspended):
		outcome = errSuspended // it overtook a call that had waited for approval, which is still open
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && (errors.Is(outcome, context.Canceled) || errors.Is(outcome, context.DeadlineExceeded)):
		outcome = errTimeout
	case ctx.Err() != nil && errors.Is(outcome, context.Canceled):
		outcome = errYield
	}
	a.mu.Unlock()
	if outcome != nil && !errors.Is(outcome, errYield) {
		a.config.Logger.ErrorContext(ctx, "an attempt at a background run failed", "run", a.taken.id, "error", outcome)
	}
	r, err = a.save(ctx, a.conv, func(r *row) error {
		r.release()
		delay = a.conclude(r, outcome)
		return nil
	})
	return r, delay, err
}

// stopped reports whether StopOn ended the loop. The call that did so has its
// result, so another attempt would go on past it.
func (a *attempt[D, Tx]) stopped(outcome error) bool {
	return slices.Contains(a.failed, outcome) || errors.Is(outcome, frame.ErrStopped)
}

// conclude gives the run its next status.
func (a *attempt[D, Tx]) conclude(r *row, outcome error) (delay time.Duration) {
	retry := outcome != nil && transient(outcome) && !a.stopped(outcome)
	if a.waiting != nil {
		r.Waiting = a.waiting
	} else if outcome == nil && a.last == agent.Answered {
		r.events = append(r.events, agent.Event{Kind: agent.Answered, Text: a.answer})
	}
	switch {
	case r.interrupt != a.taken.interrupt, errors.Is(outcome, errYield):
		// The next attempt sees to it.
		if r.interrupt == "" && errors.Is(outcome, errSuspended) {
			delay = backoff(pollsPerRest*a.config.Poll, 1)
		}
	case retry && r.failures+1 < a.config.Attempts:
		r.failures++
		delay = backoff(a.config.Backoff, r.failures)
		if provider, ok := errors.AsType[*model.Error](outcome); ok {
			delay = max(delay, min(provider.RetryAfter, time.Hour))
		}
	case r.interrupt == forCancel:
		r.cancel()
	case outcome != nil:
		r.fail(causeOf(outcome))
	case a.waiting != nil:
		// The margin is for a store whose clock is behind this one.
		r.status, r.failures, r.due = Waiting, 0, new(time.Now().Add(max(time.Until(a.expires), time.Second)))
	default:
		r.status, r.Answer, r.Waiting = Answered, a.answer, nil
	}
	return delay
}

// recheck wakes a run that has just been parked if a request is no longer
// pending. A sweep sees only the decisions that come after the parking.
func (a *attempt[D, Tx]) recheck(ctx context.Context, parked *row) error {
	ctx = context.WithoutCancel(ctx)
	until, err := a.pendingUntil(ctx, parked.Waiting)
	switch {
	case err != nil:
		a.config.Logger.ErrorContext(ctx, "the approval requests of a background run cannot be read", "run", parked.id, "error", err)
		return causeOf(err) // River tries the job again, and that wakes the run
	case until.IsZero():
		return a.wake(ctx, parked.id)
	}
	return nil
}

// pendingUntil returns when the first of the requests expires, or zero if one is not pending.
func (a *attempt[D, Tx]) pendingUntil(ctx context.Context, calls []waitingCall) (first time.Time, err error) {
	for _, call := range calls {
		request, err := a.config.Agent.Tools.Engine().Request(ctx, a.principal, call.RequestID)
		if err != nil || request.Status != authz.StatusPending {
			return time.Time{}, err
		}
		if first.IsZero() || request.Expires.Before(first) {
			first = request.Expires
		}
	}
	return first, nil
}

// backoff doubles first for each failure after the first, and adds up to a
// quarter so that runs which failed together do not return together.
func backoff(first time.Duration, failures int) time.Duration {
	d := first
	for ; failures > 1 && d < maxBackoff; failures-- {
		d = min(2*d, maxBackoff)
	}
	return d + rand.N(d/4+1)
}
