package agent

import (
	"errors"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/callid"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// A turn is open from the message that proposes calls until each has a result.
// The results then join the history together, in the order of the calls.

// calls returns the calls of the open turn.
func (c *Conversation) calls() []model.Call { return c.s.History[len(c.s.History)-1].Calls }

// propose opens a turn, and gives each call a key and an id that no other has.
func (c *Conversation) propose(reply *model.Response) {
	m := storable(reply.Message)
	m.Calls = keepIn(&c.spareCalls, m.Calls...)
	c.append(m, note{})
	c.s.Open = slices.Grow(c.s.Open, len(m.Calls))
	for i := range m.Calls {
		call := &m.Calls[i]
		for call.ID == "" || !c.claimID(i) {
			call.ID = ident.New()[:9]
		}
		if args := strings.TrimSpace(call.Args); args == "" || args == "null" {
			call.Args = "{}"
		}
		c.s.Open = append(c.s.Open, openCall{Key: ident.New(), State: queued})
	}
	if m.Reasoning != nil {
		c.s.History[len(c.s.History)-1].Reasoning = callid.Follow(m.Reasoning, reply.Message.Calls, m.Calls)
	}
	// A reply cut off before a call's first argument must not pass for a call with none.
	if last := &m.Calls[len(m.Calls)-1]; reply.Truncated && last.Args == "{}" {
		last.Args = "{"
	}
}

// claimID reports whether no earlier call has the id of the open turn's i'th.
func (c *Conversation) claimID(i int) bool {
	id, last := c.calls()[i].ID, len(c.s.History)-1
	if c.ids == nil && last+i < 32 {
		for m := range last {
			if c.s.History[m].CallID == id {
				return false
			}
		}
		return !slices.ContainsFunc(c.calls()[:i], func(call model.Call) bool { return call.ID == id })
	}
	if c.ids == nil {
		c.ids = map[string]bool{}
		for _, m := range c.s.History {
			c.ids[m.CallID] = true
		}
		for _, call := range c.calls()[:i] {
			c.ids[call.ID] = true
		}
	}
	taken := c.ids[id]
	c.ids[id] = true
	return !taken
}

// advance moves c.next past the calls that have their results.
func (c *Conversation) advance() {
	for c.next < len(c.s.Open) && c.s.Open[c.next].State == answered {
		c.next++
	}
}

func (c *Conversation) hold(i int, requestID string) {
	c.s.Open[i] = openCall{Key: c.s.Open[i].Key, State: waiting, RequestID: requestID}
	c.forgetAside(requestID)
	c.s.Changes++
}

// record answers a call, and takes in what it read and did.
func (c *Conversation) record(i int, result *tools.Result) note {
	open, d := &c.s.Open[i], result.Decision
	switch unknown := result.Err != nil && errors.Is(result.Err, authz.OutcomeUnknown); {
	case unknown:
		if open.State == started {
			c.markCallUnknown(open)
		}
		if d.Args != nil {
			c.markUnknown(d.Digest(), d.Key)
		}
	case result.Err == nil && len(c.s.Unknown) > 0:
		delete(c.s.Unknown, d.Digest())
	}
	if d.Refusal == "" && d.RequestID != "" {
		c.forgetAside(d.RequestID)
	}
	c.learn(result)
	key := open.Key
	*open = openCall{}
	open.Key, open.State, open.Parts, open.Note = key, answered, c.shownParts(result), noteOf(result)
	c.s.Changes++
	c.advance()
	return open.Note
}

// closeTurn moves the results into the history, if every call has one.
func (c *Conversation) closeTurn() {
	if len(c.s.Open) == 0 || c.next < len(c.s.Open) {
		return
	}
	for i, call := range c.calls() {
		c.append(model.Message{Role: model.RoleTool, CallID: call.ID, Tool: call.Name, Parts: c.s.Open[i].Parts}, c.s.Open[i].Note)
	}
	c.s.Open, c.next = c.s.Open[:0], 0
}

// abandon answers the calls that will now never run, so that the next request is
// valid, and returns the events of their ends.
func (c *Conversation) abandon() (ends []Event) {
	for i, open := range c.s.Open {
		var result *tools.Result
		call := c.calls()[i]
		switch open.State {
		case answered:
			continue
		case started:
			result = new(refusal(authz.OutcomeUnknown, "This call was started, and may have taken effect. Check what happened, or tell the user."))
		default:
			c.s.Dropped = append(c.s.Dropped, dropped{Key: open.Key, Tool: call.Name, Args: call.Args, RequestID: open.RequestID})
			result = new(refusal(authz.Cancelled, "The call was cancelled before it ran, so nothing was done."))
		}
		result.Decision.Tool, result.Decision.Key = call.Name, open.Key
		ends = append(ends, c.record(i, result).event(call.Name, call.ID, result))
	}
	c.closeTurn()
	return ends
}
