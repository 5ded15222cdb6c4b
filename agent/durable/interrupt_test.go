package durable_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

// interrupts are the two things that an owner can do to a run in progress.
var interrupts = map[string]struct {
	do   func(b *bank, id string) error
	want durable.Status
}{
	"cancel":  {func(b *bank, id string) error { return b.Cancel(b.soon(), "ann", id) }, durable.Cancelled},
	"message": {func(b *bank, id string) error { return b.Add(b.soon(), "ann", id, "Stop that.") }, durable.Answered},
}

func TestAnInterruptLetsAWriteFinishAndStartsNoOther(t *testing.T) {
	t.Parallel()
	for name, c := range interrupts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, testmodel.Script(testmodel.Together(pay(1), pay(2), quote("3")), done), setup{during: g.inTool})
			id := b.start()
			<-g.reached
			check(t, c.do(b, id))
			equal(t, "the status during the write", b.get(id).Status, durable.Running)
			g.open()
			equal(t, "the outcomes", outcomes(b.ends(id, c.want)), "served Cancelled Cancelled")
			equal(t, "the effects", b.did(), "pay 1")
			equal(t, "the events of cancelled calls", strings.Count(b.story(id), "result:Cancelled"), 2)
		})
	}
}

func TestAnInterruptEndsARequestToTheModel(t *testing.T) {
	t.Parallel()
	for name, c := range interrupts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, slowModel{testmodel.Script(done), g}, setup{})
			id := b.start()
			<-g.reached
			check(t, c.do(b, id))
			b.ends(id, c.want)
		})
	}
}

// askingRun starts a run whose worker has opened a request, and is held at g before it parks.
func askingRun(t *testing.T) (b *bank, g *gate, id, request string) {
	g = newGate()
	b = newBank(t, testmodel.Script(pay(500), done), setup{approvals: authz.ApprovalOptions{
		OnRequest: func(_ context.Context, r *authz.ApprovalRequest) { request = r.ID; g.pass() },
	}})
	id = b.start()
	<-g.reached
	return b, g, id, request
}

func TestAnInterruptWithdrawsAWaitingRequest(t *testing.T) {
	t.Parallel()
	for name, c := range interrupts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testmodel.Script(pay(500), done), setup{})
			id := b.start()
			request := b.waits(id)
			check(t, c.do(b, id))
			b.ends(id, c.want)
			b.isWithdrawn(request)
			equal(t, "the effects", b.did(), "")
		})
		t.Run(name+" as the request opens", func(t *testing.T) {
			t.Parallel()
			b, g, id, request := askingRun(t)
			check(t, c.do(b, id))
			g.open()
			b.ends(id, c.want)
			b.isWithdrawn(request)
		})
	}
}

func TestACancelAfterAMessageKeepsTheMessageAndWithdraws(t *testing.T) {
	t.Parallel()
	b, g, id, request := askingRun(t)
	check(t, b.Add(b.soon(), "ann", id, "Stop that."))
	check(t, b.Cancel(b.soon(), "ann", id))
	g.open()
	messages := b.ends(id, durable.Cancelled).Conversation.Messages()
	equal(t, "the last message", messages[len(messages)-1].Text(), "Stop that.")
	b.isWithdrawn(request)
}

func TestCancelWithdrawsTheRequestThatARunWasStartedWith(t *testing.T) {
	t.Parallel()
	b, conv := newBank(t, testmodel.Script(pay(500), done), setup{idle: true}), agent.Ask("Go on.")
	_, err := must(agent.New(b.config.Agent)).Run(b.soon(), "ann", conv)
	paused, ok := errors.AsType[*agent.WaitingError](err)
	if !ok {
		t.Fatalf("got %v, want a pause", err)
	}
	id := must(b.Start(b.soon(), "ann", conv, nil))
	check(t, b.Cancel(b.soon(), "ann", id))
	b.ends(id, durable.Cancelled)
	b.isWithdrawn(paused.Calls[0].RequestID)
}

func TestCancelNeedsNoWorker(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(pay(1), done), setup{idle: true})
	id := b.start()
	for range 2 {
		check(t, b.Cancel(b.soon(), "ann", id))
		equal(t, "the status", b.get(id).Status, durable.Cancelled)
	}
	if r := b.log.Records(); len(r) != 1 || r[0].Kind != audit.Cancelled || r[0].Run != b.get(id).Conversation.ID() {
		t.Errorf("got the records %+v, want one of the cancellation", r)
	}
	b.work()
	until(t, "its job is over", func() bool {
		return b.count(`SELECT count(*) FROM river_job WHERE id = 1 AND state = 'completed'`) == 1
	})
	equal(t, "the effects", b.did(), "")

	check(t, b.Add(b.soon(), "ann", id, "Do it after all."))
	b.ends(id, durable.Answered)
	check(t, b.Cancel(b.soon(), "ann", id))
	equal(t, "the status of a run that had ended", b.get(id).Status, durable.Answered)
}

func TestAMessageContinuesAnAnsweredRun(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(testmodel.Say("First."), testmodel.Say("Second.")), setup{})
	id := b.start()
	b.ends(id, durable.Answered)
	check(t, b.AddUntrusted(b.soon(), "ann", id, "A mail.", model.Image{MediaType: "image/png", Data: []byte{0, 1}}))
	run := b.ends(id, durable.Answered)
	equal(t, "the answer", run.Answer, "Second.")
	equal(t, "trusted", run.Conversation.Facts().Trusted, false)
	equal(t, "the image", string(run.Conversation.Messages()[2].Parts[1].Image.Data), "\x00\x01")
	equal(t, "the events", b.story(id), "user turn text answer user turn text answer")
}

func TestAMessageDuringTheAnswerIsAnsweredToo(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
		g.pass()
		return testmodel.Say("Re: " + req.Messages[len(req.Messages)-1].Text()), nil
	}), setup{})
	id := b.start()
	<-g.reached
	check(t, b.Add(b.soon(), "ann", id, "And this?"))
	g.open()
	equal(t, "the answer", b.ends(id, durable.Answered).Answer, "Re: And this?")
}

func TestMessagesThatNoWorkerTakesAreKeptUpToALimit(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	id := b.start()
	for range 100 {
		check(t, b.Add(b.soon(), "ann", id, "More."))
	}
	mentions(t, b.Add(b.soon(), "ann", id, "More."), "100 messages", "limit")
	equal(t, "the messages", len(b.get(id).Conversation.Messages()), 101)
}

func TestARunThatCannotBeLoadedCanBeCancelled(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	id := b.start()
	b.exec(`UPDATE bridle_runs SET conversation = '{"version": 99}'`)
	check(t, b.Cancel(b.soon(), "ann", id))
	equal(t, "the cancelled runs", b.count(`SELECT count(*) FROM bridle_runs WHERE status = 'cancelled'`), 1)
}
