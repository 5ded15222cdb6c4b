package durable_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

// outlive gives up the worker that is held at g for dead, lets another end the
// run, and then checks that the first changes nothing when it wakes.
func (b *bank) outlive(g *gate, id string) *durable.Run {
	b.t.Helper()
	<-g.reached
	b.rescue(id)
	run, story := b.ends(id, durable.Answered), b.story(id)
	g.open()
	b.drain()
	equal(b.t, "the events after the old worker woke", b.story(id), story)
	equal(b.t, "the time of the last change", b.get(id).Updated, run.Updated)
	return run
}

func TestACallThatLostItsWorkerRunsAgainOnlyIfHarmless(t *testing.T) {
	t.Parallel()
	for tool, want := range map[string]struct{ outcomes, effects string }{
		"pay":     {"OutcomeUnknown served", "pay 1, pay 2"},
		"reserve": {"served served", "reserve 1, reserve 1, pay 2"},
		"quote":   {"served served", "quote 1, quote 1, pay 2"},
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, testmodel.Script(testmodel.Together(testmodel.Call(tool, `{"amount": 1}`), pay(2)), done), setup{during: g.inTool})
			equal(t, "the outcomes", outcomes(b.outlive(g, b.start())), want.outcomes)
			equal(t, "the effects", b.did(), want.effects)
			equal(t, "the second call has the first's key", b.keys[0] == b.keys[1], tool != "pay")
			equal(t, "the attempts that the run's job has used", b.count(`SELECT attempt FROM river_job WHERE id = (SELECT job FROM bridle_runs)`), 1)
		})
	}
}

func TestAWorkerGivenUpForDeadStartsNoCall(t *testing.T) {
	t.Parallel()
	for effect, call := range map[string]model.Message{"pay 1": pay(1), "quote 1": quote("1")} {
		t.Run(effect, func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, turns(func(context.Context, int) error { g.pass(); return nil }, call, done), setup{})
			b.outlive(g, b.start())
			equal(t, "the effects", b.did(), effect)
		})
	}
}

// nesting gives the bank a tool that pays 1 and then 2, by a sub-agent or by its own code.
func nesting(subAgent bool) func(*bank, *durable.Config[string]) {
	return func(b *bank, c *durable.Config[string]) {
		tool := tools.New("both", func(ctx context.Context, _ string, _ struct {
			Prompt string `json:"prompt"`
		}) (string, error) {
			if _, err := tools.Invoke[string](ctx, "pay", payment{1}); err != nil {
				return "", err
			}
			return tools.Invoke[string](ctx, "pay", payment{2})
		}, nil)
		if subAgent {
			clerk, err := agent.New(agent.Config[string]{Model: testmodel.Script(pay(1), pay(2), done), Tools: b.set})
			check(b.t, err)
			tool = clerk.AsTool("both", nil)
		}
		c.Agent.Tools, c.Agent.Model = b.tools(tool), testmodel.Script(testmodel.Call("both", `{"prompt": "Pay."}`), done)
	}
}

func TestWritesInsideAToolAreFenced(t *testing.T) {
	t.Parallel()
	for _, subAgent := range []bool{false, true} {
		t.Run(fmt.Sprint("lost worker, sub-agent ", subAgent), func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, nil, setup{during: g.inTool, config: nesting(subAgent)})
			equal(t, "the outcomes", outcomes(b.outlive(g, b.start())), "OutcomeUnknown")
			equal(t, "the effects", b.did(), "pay 1")
		})
		t.Run(fmt.Sprint("cancel, sub-agent ", subAgent), func(t *testing.T) {
			t.Parallel()
			g := newGate()
			b := newBank(t, nil, setup{during: g.inTool, config: nesting(subAgent)})
			id := b.start()
			<-g.reached
			check(t, b.Cancel(b.soon(), "ann", id))
			g.open()
			b.ends(id, durable.Cancelled)
			equal(t, "the effects", b.did(), map[bool]string{false: "pay 1, pay 2", true: "pay 1"}[subAgent])
		})
	}
}

func TestTransientFailuresAreRetriedAndOthersEndTheRun(t *testing.T) {
	t.Parallel()
	failure := func(class error) error { return &model.Error{Class: class, Model: "test/flaky", Reason: "no luck"} }
	for name, c := range map[string]struct {
		err, want    error
		times, asked int32
	}{
		"twice in each of two turns": {failure(model.ErrRate), nil, 2, 6},
		"more often than Attempts":   {failure(model.ErrTransient), model.ErrTransient, 9, 3},
		"a bad key":                  {failure(model.ErrAuthentication), model.ErrAuthentication, 9, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var asked [2]atomic.Int32
			b := newBank(t, turns(func(_ context.Context, turn int) error {
				if asked[turn].Add(1) <= c.times {
					return c.err
				}
				return nil
			}, pay(1), done), setup{config: func(_ *bank, c *durable.Config[string]) { c.Attempts = 3 }})
			id := b.start()
			run, err := b.Wait(b.soon(), "ann", id)
			check(t, err)
			is(t, run.Err, c.want)
			equal(t, "the requests", asked[0].Load()+asked[1].Load(), c.asked)
			if c.want != nil {
				equal(t, "the cause", run.Err.Error(), c.err.Error())
				asked[0].Store(9)
				asked[1].Store(9)
				check(t, b.Add(b.soon(), "ann", id, "Try again."))
				b.ends(id, durable.Answered)
			}
			equal(t, "the effects", b.did(), "pay 1")
		})
	}
}

func TestRetryAfterIsHeeded(t *testing.T) {
	t.Parallel()
	b := newBank(t, turns(func(context.Context, int) error {
		return &model.Error{Class: model.ErrRate, RetryAfter: 10 * time.Minute}
	}, done), setup{})
	b.start()
	until(t, "the job is ten minutes away", func() bool {
		return b.count(`SELECT count(*) FROM river_job WHERE scheduled_at > datetime('now', '+9 minutes')`) == 1
	})
}

func TestTheApplicationsErrorsAreNotStored(t *testing.T) {
	t.Parallel()
	secret := fmt.Errorf("postgres://app:hunter2@db: %w", model.ErrTransient)
	for want, config := range map[string]func(*bank, *durable.Config[string]){
		"the deps cannot be rebuilt": func(_ *bank, c *durable.Config[string]) {
			c.Deps = func(context.Context, string) (string, error) { return "", errors.New(secret.Error()) }
		},
		"tool pay failed": func(b *bank, c *durable.Config[string]) {
			c.Agent.StopOn.Failure, b.during = true, func(context.Context, string) error { return secret }
		},
		"temporary failure": func(_ *bank, c *durable.Config[string]) {
			c.Agent.InstructionsFor = func(context.Context, string) (string, error) { return "", secret }
		},
		"the worker's log": func(_ *bank, c *durable.Config[string]) {
			c.Deps = func(context.Context, string) (string, error) { panic(secret) }
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testmodel.Script(pay(1), done), setup{config: func(b *bank, c *durable.Config[string]) { c.Attempts = 2; config(b, c) }})
			mentions(t, b.ends(b.start(), durable.Failed).Err, want)
			b.drain()
			equal(t, "rows with the secret", b.count(`SELECT count(*) FROM (SELECT detail || conversation AS text FROM bridle_runs
				UNION ALL SELECT event FROM bridle_run_events UNION ALL SELECT json(errors) FROM river_job) WHERE text LIKE '%hunter2%'`), 0)
		})
	}
}

func TestAShutdownLetsTheRunningCallFinish(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, testmodel.Script(testmodel.Together(quote("1"), pay(2)), done), setup{idle: true, during: func(ctx context.Context, _ string) error {
		g.pass()
		return ctx.Err()
	}})
	ctx, stop := context.WithCancel(context.Background())
	check(t, b.client.Start(ctx))
	id := b.start()
	<-g.reached
	stop()
	g.open()
	<-b.client.Stopped()
	equal(t, "the effects at the shutdown", b.did(), "quote 1")

	b.work()
	equal(t, "the outcomes", outcomes(b.ends(id, durable.Answered)), "served served")
	equal(t, "the effects", b.did(), "quote 1, pay 2")
}

func TestAShutdownCutsTheModelShortAndVoidsItsText(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, slowModel{testmodel.Script(done), g}, setup{config: func(_ *bank, c *durable.Config[string]) { c.Attempts = 1 }})
	id := b.start()
	<-g.reached
	check(t, b.client.StopAndCancel(b.soon()))
	b.work()
	equal(t, "the events", b.story(id), "user turn text discard turn text answer")
}

func TestAStepThatHangsRunsOutOfAttempts(t *testing.T) {
	t.Parallel()
	hang := func(ctx context.Context, _ string) (string, error) { <-ctx.Done(); return "", ctx.Err() }
	for name, change := range map[string]func(*agent.Config[string]){
		"the model":                    func(*agent.Config[string]) {},
		"the model, with a cost limit": func(c *agent.Config[string]) { c.Limits.Cost = 5 },
		"the instructions":             func(c *agent.Config[string]) { c.InstructionsFor = hang },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, turns(func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }, done), setup{config: func(_ *bank, c *durable.Config[string]) {
				c.Slice, c.Timeout, c.Attempts = 1, 500*time.Millisecond, 2
				change(&c.Agent)
			}})
			mentions(t, b.ends(b.start(), durable.Failed).Err, "Config.Timeout")
		})
	}
}

func TestATimeoutInIdentifyIsTriedAgain(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	hanging := func(ctx context.Context, user string) (authz.Principal, error) {
		if user != "rebuilt" {
			return identify(ctx, user)
		}
		tries.Add(1)
		<-ctx.Done()
		return authz.Principal{}, ctx.Err()
	}
	b := newBank(t, testmodel.Script(done), setup{config: func(b *bank, c *durable.Config[string]) {
		c.Slice, c.Timeout, c.Attempts = 1, 100*time.Millisecond, 2
		c.Deps = func(context.Context, string) (string, error) { return "rebuilt", nil }
		c.Agent.Tools = must(tools.NewSet(b.engine, hanging, nil, nil))
	}})
	mentions(t, b.ends(b.start(), durable.Failed).Err, "Config.Timeout")
	equal(t, "the tries", tries.Load(), 2)
}

func TestARunOutlivesItsJob(t *testing.T) {
	t.Parallel()
	const discard = `UPDATE river_job SET state = 'discarded', finalized_at = datetime('now')`
	for name, c := range map[string]struct {
		fate     string
		attempts int
		want     durable.Status
		err      error
	}{
		"discarded":           {discard, 2, durable.Answered, nil},
		"deleted":             {`DELETE FROM river_job`, 2, durable.Answered, nil},
		"discarded too often": {discard, 1, durable.Failed, durable.ErrWorkersLost},
		"cancelled in River":  {strings.Replace(discard, "discarded", "cancelled", 1), 2, durable.Cancelled, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testmodel.Script(done), setup{idle: true, config: func(_ *bank, config *durable.Config[string]) { config.Attempts = c.attempts }})
			id := b.start()
			b.exec(c.fate)
			b.work()
			is(t, b.ends(id, c.want).Err, c.err)
		})
	}
}

// brokenStore fails as many updates as it is told to.
type brokenStore struct {
	authz.Store
	failures atomic.Int32
}

func (s *brokenStore) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	if s.failures.Add(-1) >= 0 {
		return errors.New("down")
	}
	return s.Store.Update(ctx, locks, change)
}

func TestAWorkerFinishesACancellationThatMetAnOutage(t *testing.T) {
	t.Parallel()
	store := &brokenStore{Store: authz.NewMemoryStore()}
	b := newBank(t, testmodel.Script(pay(500), done), setup{store: store, config: func(_ *bank, c *durable.Config[string]) { c.Attempts = 100 }})
	id := b.start()
	request := b.waits(id)
	store.failures.Store(math.MaxInt32)
	is(t, b.Cancel(b.soon(), "ann", id), authz.Unavailable)
	store.failures.Store(0)
	b.ends(id, durable.Cancelled)
	b.isWithdrawn(request)
}

func TestOnlyRunsThatEndedLongAgoArePruned(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(pay(500), done), setup{idle: true})
	old, recent, going := b.start(), b.start(), b.start()
	check(t, b.Cancel(b.soon(), "ann", old))
	check(t, b.Cancel(b.soon(), "ann", recent))
	b.exec(`UPDATE bridle_runs SET created = 1, updated = 1, ended = ended - $1 WHERE id != $2`, (31 * 24 * time.Hour).Milliseconds(), recent)
	b.work()
	until(t, "the old run is gone", func() bool { _, err := b.Get(b.soon(), "ann", old); return errors.Is(err, durable.ErrNoRun) })
	equal(t, "its events", b.count(`SELECT count(*) FROM bridle_run_events WHERE run = $1`, old), 0)
	equal(t, "the recent run's events", b.story(recent), "user")
	b.waits(going)
}

// pricedModel has the cost of a reply only once the reply is whole.
type pricedModel struct{ model.Model }

func (m pricedModel) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	reply, err := m.Model.Generate(ctx, req, stream)
	if reply.Usage.CostUnknown = err != nil; err == nil {
		reply.Usage.Cost = 1
	}
	return reply, err
}

func TestAShutdownLetsAReplyFinishIfItsCostIsLimited(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, pricedModel{slowModel{testmodel.Script(pay(1), done), g}}, setup{idle: true, config: func(_ *bank, c *durable.Config[string]) { c.Agent.Limits.Cost = 5 }})
	ctx, stop := context.WithCancel(context.Background())
	check(t, b.client.Start(ctx))
	id := b.start()
	<-g.reached
	stop()
	until(t, "the worker has stored the text so far", func() bool { return b.count(`SELECT count(*) FROM bridle_run_events WHERE event LIKE '%Well%'`) > 0 })
	g.open()
	<-b.client.Stopped()
	equal(t, "the effects at the shutdown", b.did(), "")

	b.work()
	equal(t, "the cost", b.ends(id, durable.Answered).Conversation.Usage().Cost, 2)
	equal(t, "the effects", b.did(), "pay 1")
}

func TestWhatStopOnEndsARunWithIsNotRetried(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(testmodel.Together(pay(1), pay(2)), done), setup{
		during: func(context.Context, string) error { return fmt.Errorf("the ledger: %w", authz.Unavailable) },
		config: func(_ *bank, c *durable.Config[string]) { c.Agent.StopOn.Failure = true },
	})
	run := b.ends(b.start(), durable.Failed)
	is(t, run.Err, authz.Unavailable)
	equal(t, "the outcomes", outcomes(run), "ToolFailed Cancelled")
	equal(t, "the effects", b.did(), "pay 1")
}

func TestAShutdownDoesNotTakeARunPastStopOn(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, testmodel.Script(pay(1), pay(2), done), setup{
		idle: true, during: func(context.Context, string) error { g.pass(); return context.Canceled },
		config: func(_ *bank, c *durable.Config[string]) { c.Agent.StopOn.Failure = true },
	})
	ctx, stop := context.WithCancel(context.Background())
	check(t, b.client.Start(ctx))
	id := b.start()
	<-g.reached
	stop()
	g.open()
	<-b.client.Stopped()
	equal(t, "the status", b.get(id).Status, durable.Failed)
}

func TestALostWorkerDoesNotTakeARunPastStopOn(t *testing.T) {
	t.Parallel()
	// The error is one that would be tried again, were it not the run's end.
	stopOn, script := agent.StopOn{Errors: []error{authz.Unavailable}}, testmodel.Script(testmodel.Together(pay(1), pay(2)), done)
	for save, want := range []string{"OutcomeUnknown Cancelled", "ToolFailed Cancelled"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, script, setup{
				idle: true, during: func(context.Context, string) error { return authz.Unavailable },
				config: func(_ *bank, c *durable.Config[string]) { c.Agent.StopOn = stopOn },
			})
			var saves []string
			lost := b.config.Agent
			lost.Checkpoint = func(_ context.Context, _ string, conv *agent.Conversation) error {
				saves = append(saves, string(must(conv.MarshalJSON())))
				return nil
			}
			_, err := must(agent.New(lost)).Run(t.Context(), "ann", agent.Ask("Go on."))
			is(t, err, authz.Unavailable)

			id := b.start()
			b.exec(`UPDATE bridle_runs SET conversation = $1, held = true`, saves[save])
			b.work()
			equal(t, "the outcomes", outcomes(b.ends(id, durable.Failed)), want)
			equal(t, "the effects", b.did(), "pay 1")
		})
	}
}
