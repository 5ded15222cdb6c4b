package agent

import (
	"slices"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/tools"
)

// maxDone limits how many calls a conversation remembers by resource. Past it
// context.run.done is absent, so that a policy which reads it fails closed.
const maxDone = 10_000

// tracksDone reports whether every completed call is in Done. That is not so in
// a conversation that completed any before Done was kept, or that has outgrown it.
func (s *state) tracksDone() bool { return len(s.Done) > 0 || len(s.Completed) == 0 }

// learn takes in what a call read and did.
func (c *Conversation) learn(result *tools.Result) {
	if c.s.tracksDone() {
		for _, done := range result.Done {
			c.addDone(done)
		}
		if len(c.s.Done) > maxDone {
			c.s.Done, c.s.Then.Done, c.isDone = nil, 0, nil
		}
	}
	c.s.Seen = c.s.Seen.Merge(result.Seen)
	c.s.Untrusted = c.s.Untrusted || result.Untrusted
	c.s.Completed = frame.Union(c.s.Completed, result.Completed)
}

// distrust marks the conversation for text that no call returned. If it was
// trusted until now then nothing has strayed, which a nil Seen could not say.
func (c *Conversation) distrust() {
	if !c.s.Untrusted && c.s.Seen == nil {
		c.s.Seen = new(authz.Seen)
	}
	c.s.Untrusted = true
}

func (c *Conversation) addDone(done authz.Done) {
	const few = 32
	if c.isDone == nil && len(c.s.Done) > few {
		c.isDone = map[authz.Done]bool{}
		for _, earlier := range c.s.Done {
			c.isDone[earlier] = true
		}
	}
	if c.isDone[done] || c.isDone == nil && slices.Contains(c.s.Done, done) {
		return
	}
	if c.s.Done = append(c.s.Done, done); c.isDone != nil {
		c.isDone[done] = true
	}
}
