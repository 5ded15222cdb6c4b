package agent_test

import (
	"context"
	"slices"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

// inOrder returns an agent whose model gives these replies, whatever it is sent.
func (s *shop) inOrder(c config, replies ...string) *agent.Agent[string] {
	c.Model = always(func(n int) string { return replies[n-1] })
	return s.agent(c)
}

func chatOn(t *testing.T, a *agent.Agent[string], conv *agent.Conversation, text string) *agent.Conversation {
	t.Helper()
	conv.SetAside()
	conv.Add(text)
	finish(t, a, conv)
	return reload(t, conv)
}

func TestAChatGoesOnWhileACallWaits(t *testing.T) {
	for name, c := range map[string]struct {
		decide       func(s *shop, id string) (*authz.ApprovalRequest, error)
		outcome, ran string
	}{
		"approved": {func(s *shop, id string) (*authz.ApprovalRequest, error) {
			return s.engine.Approve(t.Context(), dana, id)
		}, "served", "mail a, pay large"},
		"denied": {func(s *shop, id string) (*authz.ApprovalRequest, error) {
			return s.engine.Deny(t.Context(), dana, id, "")
		}, "ApprovalDenied", "mail a"},
		"withdrawn": {func(s *shop, id string) (*authz.ApprovalRequest, error) {
			return s.engine.Withdraw(t.Context(), authz.User("ann"), id)
		}, "ApprovalDenied", "mail a"},
	} {
		t.Run(name, func(t *testing.T) {
			s, conv := newShop(t), agent.Ask("Pay.")
			a := s.inOrder(config{Limits: agent.Limits{Turns: 2}}, "pay large, pay b", "mail a", "Not yet.", "Decided.")
			id := pause(t, a, conv)
			conv = chatOn(t, a, conv, "Any news?")
			same(t, "the request", s.status(id), authz.StatusPending)
			same(t, "a run with nothing decided", finish(t, a, conv), "Not yet.")

			_, err := c.decide(s, id)
			must(t, err)
			conv.Trim(1)
			same(t, "the answer", finish(t, a, conv), "Decided.")
			same(t, "the answer again", finish(t, a, reload(t, conv)), "Decided.")
			same(t, "outcomes", outcomes(conv), c.outcome)
			same(t, "the user's messages", len(conv.Facts().UserMessages), 2)
			s.wantRan(c.ran)
		})
	}
}

func TestAMessageAfterTheApprovalHasTheCallMade(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Pay.")
	a := s.inOrder(config{}, "pay large, pay b", "Paid.")
	id := pause(t, a, conv)
	s.approve(id)
	same(t, "outcomes", outcomes(chatOn(t, a, conv, "Any news?")), "ApprovalPending Cancelled served")
	same(t, "the request", s.status(id), authz.StatusSpent)
	s.wantRan("pay large")
}

func TestACallThatIsSetAsideAndProposedAgainRunsOnce(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Pay.")
	a := s.inOrder(config{}, "pay large", "pay large", "Waiting.", "look a", "pay large", "Paid.")
	id := pause(t, a, conv)
	conv.SetAside()
	conv.Add("Try again.")
	same(t, "the second request", pause(t, a, conv), id)
	conv = chatOn(t, a, conv, "Well?")
	s.during = func(_ context.Context, call string) (err error) {
		if call == "look a" {
			_, err = s.engine.Approve(t.Context(), dana, id)
		}
		return err
	}
	conv = chatOn(t, a, conv, "And now?")
	finish(t, a, conv)
	same(t, "outcomes", outcomes(conv), "ApprovalPending ApprovalPending served served")
	s.wantRan("look a, pay large")
}

func TestACallThatIsTakenUpDisplacesNoRequest(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Pay.")
	first := pause(t, s.inOrder(config{}, "pay large1"), conv)
	conv.SetAside()
	conv.AddUntrusted("A mail")
	second := pause(t, s.inOrder(config{}, "put a, pay large2"), conv)
	conv.SetAside()
	s.approve(first)
	s.approve(second)
	_, err := s.agent(config{Model: testmodel.Script()}).Run(t.Context(), "ann", conv)
	same(t, "the model fails", err != nil, true)

	conv.Trim(0)
	same(t, "the mail is kept", slices.ContainsFunc(conv.Messages(), func(m model.Message) bool { return m.Text() == "A mail" }), true)
	same(t, "outcomes", outcomes(conv), "ApprovalPending served ApprovalPending served served")
	finish(t, s.agent(config{Model: forgetful("put a")}), reload(t, conv))
	s.wantRan("put a, pay large1, pay large2")
}
