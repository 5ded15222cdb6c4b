// Package frame is the context in which a tool's body runs. It carries the
// dispatch's principal and facts to nested calls and sub-agents, and carries
// back what they read and did.
package frame

import (
	"context"
	"slices"

	"github.com/bridle/bridle/authz"
)

// A Frame is one running dispatch. Its exported fields are set before the body
// starts, and not changed.
type Frame struct {
	Timed
	// Idempotent is set if the tool may be repeated.
	Idempotent bool

	Principal authz.Principal
	// Decision is the call's, which the audit records of nested calls are tied to.
	Decision *authz.Decision
	// Inherited are the facts that the call was decided with.
	Inherited authz.Facts
	// Dispatcher makes nested calls. Only package tools knows its type.
	Dispatcher any

	// These are under the lock of Timed.
	nested    map[string]int
	untrusted bool
	completed []string
	done      []authz.Done
	seen      *authz.Seen
}

type key struct{}

// From returns the innermost frame of ctx, ended or not, or nil.
func From(ctx context.Context) *Frame {
	f, _ := ctx.Value(key{}).(*Frame)
	return f
}

// Value implements [context.Context].
func (f *Frame) Value(k any) any {
	if k == (key{}) {
		return f
	}
	return f.Timed.Value(k)
}

// Interruptible returns a child of ctx that also ends when the frame's caller is
// cancelled, for a body that can stop safely although it is no read.
func (f *Frame) Interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(f.Caller, cancel)
	return &interruptible{ctx, f.Caller, cancel}, func() { stop(); cancel() }
}

// An interruptible does not wait for AfterFunc's goroutine to hear of the
// caller's end: in that time another write could start.
type interruptible struct {
	context.Context
	caller context.Context
	cancel context.CancelFunc
}

func (c *interruptible) Err() error {
	if c.caller.Err() != nil {
		c.cancel()
	}
	return c.Context.Err()
}

// End ends the principal and the context, and returns what the dispatch read and did.
func (f *Frame) End() (untrusted bool, completed []string, done []authz.Done) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end()
	return f.untrusted, slices.Clip(f.completed), slices.Clip(f.done)
}

// Live reports whether the dispatch is still running.
func (f *Frame) Live() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.ended
}

// MayRepeat reports whether the dispatch, or one around it, is idempotent.
func (f *Frame) MayRepeat() bool {
	return f != nil && (f.Idempotent || From(f.Caller).MayRepeat())
}

// InsideRead reports whether the dispatch, or one around it, is read-only.
// It is false for a nil frame.
func (f *Frame) InsideRead() bool {
	return f != nil && (!f.Detached || From(f.Caller).InsideRead())
}

// Next numbers a nested call of a tool.
func (f *Frame) Next(tool string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.nested == nil {
		f.nested = map[string]int{}
	}
	f.nested[tool]++
	return f.nested[tool]
}

// Learn adds what was read and done inside the dispatch.
func (f *Frame) Learn(untrusted bool, completed []string, done ...authz.Done) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.untrusted = f.untrusted || untrusted
	f.completed, f.done = Union(f.completed, completed), append(f.done, done...)
}

// See adds what the dispatch, or a call inside it, wrote and vouched for.
func (f *Frame) See(more *authz.Seen) {
	if more != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.seen = f.seen.Merge(more)
	}
}

// Seen returns all that was given to See.
func (f *Frame) Seen() *authz.Seen {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

// Facts returns the facts for a call made now from inside the dispatch.
func (f *Frame) Facts() authz.Facts {
	f.mu.Lock()
	defer f.mu.Unlock()
	facts := f.Inherited
	facts.Trusted = facts.Trusted && !f.untrusted
	facts.Seen = facts.Seen.Merge(f.seen)
	facts.CompletedSince = Union(slices.Clip(facts.CompletedSince), f.completed)
	if len(facts.Done)+len(facts.DoneSince) > 0 || len(f.Inherited.Completed)+len(f.Inherited.CompletedSince) == 0 {
		facts.DoneSince = append(slices.Clip(facts.DoneSince), f.done...)
	}
	return facts
}

// Union appends to actions those of more that it lacks.
func Union(actions, more []string) []string {
	for _, action := range more {
		if !slices.Contains(actions, action) {
			actions = append(actions, action)
		}
	}
	return actions
}
