package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/tools"
)

// AsTool makes the agent a tool of another. The sub-agent runs as the same
// principal, within its parent's limits, and with its parent's facts: its prompt
// is not the user's, and what it reads marks the parent's conversation. Its
// calls never wait for approval, and the result lists those that were refused or
// failed. Its writes pass the parent's Checkpoint, or are hidden and refused if opts
// says ReadOnly. If the outcome of one is unknown, or it fails after one, the tool's
// outcome is unknown. The default time limit is ten minutes.
func (a *Agent[D]) AsTool(name string, opts *tools.Options) tools.Tool[D] {
	var o tools.Options
	if opts != nil {
		o = *opts
	}
	o.Timeout = cmp.Or(o.Timeout, 10*time.Minute)
	return tools.New(name, a.delegate, &o)
}

type task struct {
	Prompt string `json:"prompt" x-kind:"text" jsonschema:"the whole task, since the agent sees nothing else"`
}

// A report gives the calls first, since a result that is too long loses its end.
type report struct {
	Unserved []unserved `json:"refused_or_failed,omitempty"`
	Answer   string     `json:"answer"`
}

// An unserved is a sub-agent's call that was refused or failed.
type unserved struct {
	Tool  string `json:"tool"`
	Args  string `json:"args"`
	Error string `json:"error"`
}

// noteUnserved adds a call to the report of this run, and of each that it is inside.
func (r *run[D]) noteUnserved(call unserved) {
	if r.outer == nil {
		return
	}
	r.guests.Lock()
	r.unserved = append(r.unserved, unserved{fmt.Sprintf("%.80s", call.Tool), fmt.Sprintf("%.200s", call.Args), call.Error})
	r.guests.Unlock()
	if r.host != nil {
		r.host.noteUnserved(call)
	}
}

func (a *Agent[D]) delegate(ctx context.Context, deps D, t task) (report, error) {
	conv := Ask(t.Prompt)
	if a.config.Tools != nil {
		p, _ := tools.Principal(ctx) // an ungoverned tool may run for nobody
		conv.s.Claimed, conv.s.Principal = true, uid(p.UID)
	}
	r := &run[D]{Config: &a.config, deps: deps, conv: conv}
	answer, err := r.start(ctx)
	switch {
	case err != nil && (r.acted || len(conv.s.Unknown) > 0):
		// Told of a plain failure or a refusal, the model would hand over the task again.
		if _, refused := errors.AsType[*authz.RefusedError](err); refused || errors.Is(err, authz.AuthzDenied) || errors.Is(err, fs.ErrPermission) {
			err = errors.New(err.Error())
		}
		return report{}, fmt.Errorf("%w: the sub-agent stopped after a write: %w", authz.OutcomeUnknown, err)
	case len(conv.s.Unknown) > 0:
		return report{}, fmt.Errorf("%w: a write of the sub-agent's gave no result", authz.OutcomeUnknown)
	case errors.Is(err, ErrNotOwner):
		return report{}, errors.Join(authz.AuthzDenied, err)
	}
	r.guests.Lock()
	defer r.guests.Unlock()
	return report{r.unserved, answer}, err
}

// nesting ties a run to the one that it is inside, and to those inside it.
type nesting struct {
	// outer is the dispatch that this run is inside, and host the run that made it.
	outer *frame.Frame
	host  host
	// inherited are the host's writes whose outcome is unknown.
	inherited map[string]string
	// unserved lists the calls of a sub-agent, and of those inside it, that its
	// parent is told of whatever it answers. guests guards it.
	unserved []unserved
	// guests is held by a sub-agent while it uses this run's conversation. It may
	// do so only while its dispatch lasts, and this run is waiting for that.
	guests sync.Mutex
}

// A host is a run, as the agents inside its tools find it in their context.
type host interface {
	frame.Host
	metered() *meter
	admitWrite(ctx context.Context, guest *frame.Frame, d *authz.Decision) error
	adopt(guest *frame.Frame, unknown map[string]string)
	noteUnserved(call unserved)
}

var errInsideRead = errors.New("a sub-agent cannot write inside a tool that is read-only, or that has ended")

// nest starts the run's meter, under the limits and facts of any run around it.
func (r *run[D]) nest(ctx context.Context) error {
	var parent *meter
	around, _ := ctx.Value(frame.HostKey{}).(host)
	if around != nil {
		parent = around.metered()
	}
	if err := r.meter.start(&r.Limits, r.conv.s.Tally, parent); err != nil || r.outer == nil {
		return err
	}
	r.conv.s.Said = nil // a sub-agent's prompt is not the user's
	r.outer.Learn(r.conv.s.Untrusted, nil)
	if r.outer.Seen() != nil { // or it is not tracked, and must not seem to be
		r.outer.See(r.conv.s.Seen)
	}
	if r.host = around; around != nil {
		r.inherited = around.UnknownWrites(r.outer)
	}
	return nil
}

func (r *run[D]) metered() *meter { return &r.meter }

// UnknownWrites implements [frame.Host].
func (r *run[D]) UnknownWrites(guest *frame.Frame) map[string]string {
	r.guests.Lock()
	defer r.guests.Unlock()
	if !lasts(guest) {
		return nil
	}
	return maps.Clone(r.Unsettled())
}

// admitWrite notes a sub-agent's write in every conversation around it, and has
// each of them saved.
func (r *run[D]) admitWrite(ctx context.Context, guest *frame.Frame, d *authz.Decision) error {
	r.guests.Lock()
	defer r.guests.Unlock()
	open := r.writing(guest)
	if open == nil {
		return errInsideRead
	}
	if r.halt == nil && r.host != nil {
		r.halt = r.host.admitWrite(ctx, r.outer, d)
	}
	if r.halt == nil {
		r.conv.noteInside(open, d)
		r.halt = r.checkpoint(ctx)
	}
	return r.halt
}

// BeginWrite implements [frame.Host].
func (r *run[D]) BeginWrite(guest *frame.Frame, d *authz.Decision) {
	r.guests.Lock()
	defer r.guests.Unlock()
	if open := r.writing(guest); open != nil {
		if r.conv.noteInside(open, d); r.host != nil {
			r.host.BeginWrite(r.outer, d)
		}
	}
}

// EndWrite implements [frame.Host].
func (r *run[D]) EndWrite(guest *frame.Frame, d *authz.Decision, unknown bool) {
	r.guests.Lock()
	defer r.guests.Unlock()
	open := r.writing(guest)
	if open == nil {
		return
	}
	if digest := d.Digest(); unknown {
		if rootKey(d.Key) == rootKey(guest.Decision.Key) { // a sub-agent tracks its own calls
			r.track(d.Key)
		}
		r.conv.markUnknown(digest, d.Key)
	} else {
		delete(open.Inside, digest)
	}
	if r.host != nil {
		r.host.EndWrite(r.outer, d, unknown)
	}
}

func (c *Conversation) noteInside(open *openCall, d *authz.Decision) {
	if open.Inside == nil {
		open.Inside = map[string]string{}
	}
	open.Inside[d.Digest()] = d.Key
	c.s.Seen = c.s.Seen.Merge(d.Seen)
	c.s.Changes++
}

// adopt keeps the run from repeating a sub-agent's writes whose outcome is unknown.
func (r *run[D]) adopt(guest *frame.Frame, unknown map[string]string) {
	r.guests.Lock()
	defer r.guests.Unlock()
	if r.writing(guest) != nil {
		for digest, key := range unknown {
			r.conv.markUnknown(digest, key)
		}
	}
}

// writing returns the write that a guest is inside, or nil.
func (r *run[D]) writing(guest *frame.Frame) *openCall {
	if c := r.conv; lasts(guest) && c.next < len(c.s.Open) && c.s.Open[c.next].running != nil {
		return &c.s.Open[c.next]
	}
	return nil
}

// awaitGuests waits, once a dispatch has ended, for a sub-agent that was left
// behind in it to let go of the conversation.
func (r *run[D]) awaitGuests() {
	r.guests.Lock()
	defer r.guests.Unlock()
}

// lasts reports whether a dispatch, and each one around it, is still running.
func lasts(f *frame.Frame) bool {
	for f != nil && f.Live() {
		f = frame.From(f.Caller)
	}
	return f == nil
}
