package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

func TestPauseKeepsTheTurnsOtherCalls(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "pay first, pay large, pay last", "Done.")
	id := pause(t, a, conv)
	same(t, "the request at a second try", pause(t, a, conv), id)
	s.wantRan("pay first")
	s.approve(id)
	conv = reload(t, conv)
	same(t, "answer", finish(t, a, conv), "Done.")
	s.wantRan("pay first, pay large, pay last")
}

func TestParallelCallsPauseTogether(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "look large1, look small, look large2", "Done.")
	_, err := a.Run(t.Context(), "ann", conv)
	is(t, err, authz.ApprovalPending)
	waiting, _ := errors.AsType[*agent.WaitingError](err)
	same(t, "calls waiting", len(waiting.Calls), 2)
	s.approve(waiting.Calls[1].RequestID)
	s.approve(pause(t, a, conv))
	finish(t, a, conv)
	s.wantRan("look small, look large2, look large1")
}

func TestFiftyResumeOneConversationAndTheCallRunsOnce(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "pay large", "Done.")
	s.approve(pause(t, a, conv))
	var racers sync.WaitGroup
	for range 50 {
		mine := reload(t, conv)
		racers.Go(func() {
			if _, err := a.Run(t.Context(), "ann", mine); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	s.wantRan("pay large")
}

func TestTellPendingCarriesOn(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	finish(t, s.agent(config{TellPending: true}, "pay large, pay small", "Asked."), conv)
	same(t, "outcomes", outcomes(conv), "ApprovalPending served")
	same(t, "the model has the request's id", strings.Contains(conv.Messages()[2].Text(), `"request_id"`), true)
}

func TestAskingInline(t *testing.T) {
	for name, c := range map[string]struct {
		call     string
		verdict  agent.Verdict
		byDana   bool
		fails    error
		want     error
		outcomes string
		status   authz.ApprovalStatus
	}{
		"yes":                           {call: "pay own", verdict: agent.Approve, outcomes: "served", status: authz.StatusSpent},
		"no":                            {call: "pay own", verdict: agent.Deny, outcomes: "ApprovalDenied", status: authz.StatusDenied},
		"no answer":                     {call: "pay own", want: authz.ApprovalPending, outcomes: "waiting", status: authz.StatusPending},
		"yes to what others decide":     {call: "pay large", verdict: agent.Approve, want: authz.ApprovalPending, outcomes: "waiting", status: authz.StatusPending},
		"no to what others decide":      {call: "pay large", verdict: agent.Deny, outcomes: "ApprovalDenied", status: authz.StatusWithdrawn},
		"another decides meanwhile":     {call: "pay large", byDana: true, outcomes: "served", status: authz.StatusSpent},
		"a yes that comes with a fault": {call: "pay own", verdict: agent.Approve, fails: errDown, want: errDown, outcomes: "waiting", status: authz.StatusPending},
	} {
		t.Run(name, func(t *testing.T) {
			s, conv := newShop(t), agent.Ask("Go")
			var asked []string
			_, err := s.agent(config{OnApproval: func(_ context.Context, _ string, r *authz.ApprovalRequest) (agent.Verdict, error) {
				if asked = append(asked, r.ID); c.byDana {
					s.approve(r.ID)
				}
				return c.verdict, c.fails
			}}, c.call, "Done.").Run(t.Context(), "ann", conv)
			is(t, err, c.want)
			same(t, "times asked", len(asked), 1)
			same(t, "outcomes", outcomes(conv), c.outcomes)
			same(t, "status", s.status(asked[0]), c.status)
			same(t, "the call ran", len(s.calls()) == 1, c.outcomes == "served")
		})
	}
}

func TestResumingAfterTheRequestEnded(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(*shop, string)
		outcome string
	}{
		"denied":             {func(s *shop, id string) { _, _ = s.engine.Deny(context.Background(), dana, id, "no") }, "ApprovalDenied"},
		"withdrawn":          {func(s *shop, id string) { _, _ = s.engine.Withdraw(context.Background(), authz.User("ann"), id) }, "ApprovalDenied"},
		"expired":            {func(*shop, string) { time.Sleep(61 * time.Minute) }, "ApprovalDenied"},
		"approved, too late": {func(s *shop, id string) { s.approve(id); time.Sleep(11 * time.Minute) }, "ApprovalDenied"},
		"forbidden since": {func(s *shop, _ string) {
			s.files["shop.cedar"].Data = []byte(shopPolicy + `forbid (principal, action == Action::"pay", resource);`)
			must(s.t, s.engine.Reload())
		}, "AuthzDenied"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, conv := newShop(t), agent.Ask("Go")
				a := s.agent(config{}, "pay large", "Done.")
				c.end(s, pause(t, a, conv))
				finish(t, a, conv)
				same(t, "outcomes", outcomes(conv), c.outcome)
				inbox, err := s.engine.Requests(t.Context(), dana)
				must(t, err)
				same(t, "requests left open", len(inbox), 0)
				s.wantRan("")
			})
		})
	}
}

func TestOutageOrCancellationLeavesACallWaiting(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	var failure error
	a := s.agent(config{Checkpoint: func(context.Context, string, *agent.Conversation) error { return failure }}, "pay large, pay next", "Done.")
	s.approve(pause(t, a, conv))
	fails := func() {
		t.Helper()
		_, err := a.Run(t.Context(), "ann", conv)
		is(t, err, errDown)
		same(t, "outcomes", outcomes(conv), "waiting")
	}
	s.storeDown.Store(true)
	fails()
	s.storeDown.Store(false)
	s.logDown.Store(true)
	fails()
	s.logDown.Store(false)
	failure = errDown
	fails()
	failure = nil
	for range a.Stream(t.Context(), "ann", conv) {
		break
	}
	same(t, "outcomes", outcomes(conv), "waiting")
	finish(t, a, conv)
	s.wantRan("pay large, pay next")
}

func TestNewMessageWithdrawsTheRequestBeforeItCanBeSpent(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "pay large", "pay large")
	id := pause(t, a, conv)
	s.approve(id)
	conv.Add("No, stop")
	conv = reload(t, conv)

	s.storeDown.Store(true)
	_, err := a.Run(t.Context(), "ann", conv)
	is(t, err, authz.Unavailable)
	same(t, "outcomes", outcomes(conv), "Cancelled")
	s.storeDown.Store(false)

	same(t, "the same request again", pause(t, a, conv) == id, false)
	same(t, "status", s.status(id), authz.StatusWithdrawn)
	s.wantRan("")
}

func TestRunThatStopsWithdrawsAtOnce(t *testing.T) {
	s := newShop(t)
	_, err := s.agent(config{StopOn: agent.StopOn{Failure: true}}, "look large, look error").Run(t.Context(), "ann", agent.Ask("Go"))
	is(t, err, errBroken)
	inbox, err := s.engine.Requests(t.Context(), dana)
	must(t, err)
	same(t, "requests left open", len(inbox), 0)
}

func TestCancelledRunAndItsCallsAreRecorded(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	ctx, cancel := context.WithCancel(t.Context())
	s.during = func(context.Context, string) error { cancel(); return nil }
	_, err := s.agent(config{}, "pay a, pay b, look c").Run(ctx, "ann", conv)
	is(t, err, context.Canceled)
	same(t, "outcomes", outcomes(conv), "served Cancelled Cancelled")

	var log []string
	for _, r := range s.Records() {
		log = append(log, strings.TrimSpace(string(r.Kind)+" "+r.Tool+" "+r.Result))
		same(t, "run", r.Run, conv.ID())
		same(t, "principal", r.Principal, `User::"ann"`)
	}
	same(t, "log", strings.Join(log, ", "), "decision pay "+audit.Allowed+", outcome pay "+audit.Succeeded+", decision pay Cancelled, decision look Cancelled, cancelled")
}

func TestTwoRunsThatShareARequestRunTheCallOnce(t *testing.T) {
	s, first, second := newShop(t), agent.Ask("Go"), agent.Ask("Go")
	a := s.agent(config{}, "pay large", "Done.")
	id := pause(t, a, first)
	same(t, "the second run's request", pause(t, a, second), id)
	s.approve(id)
	finish(t, a, first)
	// Told that nothing was done, the model would have the payment approved again.
	finish(t, s.agent(config{}, "pay large", "pay large", "Done."), second)
	same(t, "outcomes", outcomes(second), "OutcomeUnknown OutcomeUnknown")
	s.wantRan("pay large")
}

func TestCallWhoseRequestIsLostNeedsANewApproval(t *testing.T) {
	before, after, conv := newShop(t), newShop(t), agent.Ask("Go")
	before.approve(pause(t, before.agent(config{}, "pay large"), conv))
	id := pause(t, after.agent(config{}, "pay large", "pay large"), conv)
	same(t, "outcomes", outcomes(conv), "AuthzDenied waiting")
	same(t, "status", after.status(id), authz.StatusPending)
	after.wantRan("")
}

func TestAFailureBesideAWaitingCallStillStopsTheRun(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	_, err := s.agent(config{StopOn: agent.StopOn{Failure: true}, OnApproval: func(context.Context, string, *authz.ApprovalRequest) (agent.Verdict, error) {
		return agent.Abstain, errDown
	}}, "look large, look error, pay a").Run(t.Context(), "ann", conv)
	is(t, err, errBroken)
	same(t, "outcomes", outcomes(conv), "Cancelled ToolFailed Cancelled")
}

func TestCallsThatTheLoopCancelsEndInTheStream(t *testing.T) {
	for script, c := range map[string]struct {
		config config
		want   string
	}{
		"look large, look error, pay a": {config{StopOn: agent.StopOn{Failure: true}}, "look ToolFailed, look Cancelled, pay Cancelled"},
		"pay a, pay b":                  {config{Limits: agent.Limits{Calls: 1}}, "pay served, pay Cancelled"},
	} {
		var ends []string
		for e := range newShop(t).agent(c.config, script).Stream(t.Context(), "ann", agent.Ask("Go")) {
			if e.Kind == agent.CallEnded {
				ends = append(ends, e.Result.Decision.Tool+" "+e.Outcome)
			}
		}
		same(t, script, strings.Join(ends, ", "), c.want)
	}
}
