package agent

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/model"
)

// A Conversation is the messages of one user with an agent, and the facts about
// them that policy reads. The zero Conversation is empty and ready to use.
// It belongs to the principal of its first run, and to one goroutine at a time.
//
// It marshals to versioned JSON, to be continued in any process and on any
// model. That JSON is trusted, so keep it on the server, and send a browser the
// [Conversation.Transcript].
type Conversation struct {
	saver
	busy atomic.Bool
	// later holds the messages that were added during a run.
	later []func()
	// next is the position of the open turn's first call without a result.
	next int
	// ids holds every call id, once there are too many messages to search.
	ids map[string]bool
	// isDone indexes what was done, once that is too much to search.
	isDone map[authz.Done]bool
	// These are what is left of the room that a new conversation is given.
	spareParts []model.Part
	spareCalls []model.Call
	// stored is zero until a [Store] has had the conversation.
	stored copyOf
}

// Ask starts a conversation with the user's message.
func Ask(text string, images ...model.Image) *Conversation {
	c := new(Conversation)
	c.Add(text, images...)
	return c
}

// Add appends the user's next message, which cancels any call still waiting and
// starts the limits afresh (but see [Conversation.SetAside]). Policy takes its words to be
// the user's own. From inside a run, such as in a loop over its events, it takes effect
// when the run ends.
func (c *Conversation) Add(text string, images ...model.Image) { c.add(text, images, true) }

// AddUntrusted is [Conversation.Add] for text that the user did not write, such
// as a mail or a web page. It sets context.run.untrusted for good.
func (c *Conversation) AddUntrusted(text string, images ...model.Image) { c.add(text, images, false) }

func (c *Conversation) add(message string, images []model.Image, own bool) {
	text := strings.ToValidUTF8(message, "\uFFFD")
	switch {
	case c.busy.Load():
		c.later = append(c.later, func() { c.add(text, images, own) })
		return
	case c.s.Identity == "":
		c.s.Identity = ident.New()
		c.makeRoom()
	}
	if own {
		c.s.Said = append(c.s.Said, text)
	} else {
		c.distrust()
	}
	// Only the user can clear an unknown outcome, and only in reply to an answer that could tell of it.
	if own && c.s.Ended == withAnswer {
		c.s.Unknown, c.s.Invoked = nil, nil
	}
	c.abandon()
	parts := keepIn(&c.spareParts, model.Part{Text: text})
	for _, image := range images {
		parts = append(parts, model.Part{Image: &image})
	}
	c.append(model.Message{Role: model.RoleUser, Parts: parts}, note{Untrusted: !own})
	c.restart()
}

// restart makes the conversation want an answer, with the limits afresh.
func (c *Conversation) restart() {
	c.s.Earlier, c.s.Tally = c.Usage(), tally{}
	c.s.Ended, c.s.Answer, c.s.Stop = running, "", nil
}

// release ends a run's hold on the conversation.
func (c *Conversation) release() {
	later := c.later
	c.later = nil
	c.busy.Store(false)
	for _, add := range later {
		add()
	}
}

func (c *Conversation) append(m model.Message, n note) {
	c.s.History, c.s.Notes = append(c.s.History, m), append(c.s.Notes, n)
	c.s.Changes++
}

// ID returns the conversation's id, which is made with its first message.
func (c *Conversation) ID() string { return c.s.Identity }

// Revision returns a number that grows with every change.
func (c *Conversation) Revision() int { return c.s.Changes }

// Owner returns the principal of the first run. Before it, or if it was
// anonymous, the uid is zero.
func (c *Conversation) Owner() cedar.EntityUID { return cedar.EntityUID(c.s.Principal) }

// Usage returns what all the conversation's runs consumed, sub-agents included.
func (c *Conversation) Usage() model.Usage { return c.s.Earlier.Add(c.s.Tally.Usage) }

// Messages returns the messages as the model is shown them. Do not change them.
func (c *Conversation) Messages() []model.Message { return slices.Clip(c.s.History) }

// Facts returns what policy would know of a call proposed now.
func (c *Conversation) Facts() authz.Facts {
	return authz.Facts{
		Known: true, Run: c.s.Identity, Trusted: !c.s.Untrusted, Seen: c.s.Seen,
		Completed: slices.Clone(c.s.Completed), Done: slices.Clone(c.s.Done), UserMessages: slices.Clone(c.s.Said),
	}
}

// beginTurn fixes the facts under which the model's next calls are proposed.
func (c *Conversation) beginTurn(outer *frame.Frame) {
	if outer != nil && !outer.Facts().Trusted {
		c.distrust()
	}
	c.s.Then = moment{Trusted: !c.s.Untrusted, Completed: len(c.s.Completed), Done: len(c.s.Done)}
}

// facts writes down those of the current turn, on top of any outer dispatch's.
func (c *Conversation) facts(facts *authz.Facts, outer *frame.Frame) {
	then, since := c.s.Completed[:c.s.Then.Completed:c.s.Then.Completed], slices.Clip(c.s.Completed[c.s.Then.Completed:])
	doneThen, doneSince := slices.Clip(c.s.Done[:c.s.Then.Done]), slices.Clip(c.s.Done[c.s.Then.Done:])
	if outer == nil {
		facts.Known, facts.Run, facts.Trusted, facts.Seen, facts.UserMessages = true, c.s.Identity, c.s.Then.Trusted, c.s.Seen, c.s.Said
		facts.Completed, facts.CompletedSince, facts.Done, facts.DoneSince = then, since, doneThen, doneSince
		return
	}
	*facts = outer.Facts()
	if len(facts.Done)+len(facts.DoneSince) > 0 || len(facts.Completed)+len(facts.CompletedSince) == 0 { // the outer run tracks it too
		facts.Done, facts.DoneSince = append(slices.Clip(facts.Done), doneThen...), append(slices.Clip(facts.DoneSince), doneSince...)
	}
	if !c.s.tracksDone() {
		facts.Done, facts.DoneSince = nil, nil
	}
	if c.s.Untrusted && c.s.Seen == nil { // nothing is known of its own past
		facts.Seen = nil
	}
	facts.Trusted = c.s.Then.Trusted && outer.Inherited.Trusted
	facts.Completed = frame.Union(slices.Clip(facts.Completed), then)
	facts.CompletedSince = frame.Union(slices.Clip(facts.CompletedSince), since)
}

// conclude takes a reply as the answer.
func (c *Conversation) conclude(reply *model.Response) {
	c.append(storable(reply.Message), note{})
	if c.s.Ended, c.s.Answer = withAnswer, reply.Message.Text(); reply.Truncated {
		c.s.Ended = cutOff
	}
}

func (c *Conversation) answer() (string, error) {
	if c.s.Ended == cutOff {
		return c.s.Answer, ErrTruncated
	}
	return c.s.Answer, nil
}
