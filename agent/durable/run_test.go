package durable_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

var done = testmodel.Say("All done.")

func quote(amount string) model.Message { return testmodel.Call("quote", `{"amount": `+amount+`}`) }

func TestARunIsTheSameHoweverItIsSliced(t *testing.T) {
	t.Parallel()
	for name, slice := range map[string]time.Duration{"one slice": time.Minute, "a slice for each step": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := testmodel.Script(testmodel.Together(quote("1"), quote("1"), pay(2), pay(3)), pay(4), done)
			b := newBank(t, m, setup{config: func(_ *bank, c *durable.Config[string]) {
				c.Slice, c.Agent.Limits = slice, agent.Limits{Turns: 3, Calls: 5} // just enough
			}})
			id := b.start()
			equal(t, "the answer", b.ends(id, durable.Answered).Answer, "All done.")
			equal(t, "the effects", b.did(), "quote 1, quote 1, pay 2, pay 3, pay 4")
			equal(t, "the events", b.story(id), "user turn call call result:served result:served call result:served call result:served turn call result:served turn text answer")
			for _, record := range b.log.Records() {
				if record.Kind != audit.Decision && record.Kind != audit.Outcome || record.Result == string(authz.Cancelled) {
					t.Errorf("the audit log has a %s record, with the result %q", record.Kind, record.Result)
				}
			}
			b.drain()
			snoozed := b.count(`SELECT count(*) FROM river_job WHERE metadata->>'snoozes' > 0 AND attempt = 1`) == 1
			equal(t, "snoozed, with no attempt used up", snoozed, slice == 1)
		})
	}
}

func TestLimitsCountAcrossSlices(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(quote("1"), quote("2"), quote("3"), done), setup{config: func(_ *bank, c *durable.Config[string]) {
		c.Slice, c.Agent.Limits.Calls = 1, 2
	}})
	is(t, b.ends(b.start(), durable.Failed).Err, agent.ErrCallLimit)
	equal(t, "the effects", b.did(), "quote 1, quote 2")
}

func TestEventsAreSafeForABrowserAndCanBeResumed(t *testing.T) {
	t.Parallel()
	thinking := pay(77)
	thinking.Reasoning = &model.Reasoning{Provider: "test", Text: "private thoughts"}
	b := newBank(t, testmodel.Script(thinking, testmodel.Say("Paid \x00 <b>.")), setup{})
	id := b.start()
	b.ends(id, durable.Answered)
	equal(t, "events with arguments or reasoning", b.count(`SELECT count(*) FROM bridle_run_events WHERE event LIKE '%77%' OR event LIKE '%private%'`), 0)

	var rest []durable.Event
	for e, err := range b.Events(b.soon(), "ann", id, int64(b.count(`SELECT max(seq) - 1 FROM bridle_run_events`))) {
		check(t, err)
		e.Seq = 9
		rest = append(rest, e)
	}
	text, err := json.Marshal(rest)
	check(t, err)
	equal(t, "the last event", string(text), `[{"seq":9,"kind":"answer","text":"Paid \u0000 \u003cb\u003e."}]`)
}

// slowModel writes a word, and then waits for its gate or its context.
type slowModel struct {
	model.Model
	gate *gate
}

func (m slowModel) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	select {
	case m.gate.first <- struct{}{}:
		stream(model.Delta{Text: "Well"})
		close(m.gate.reached)
		select {
		case <-m.gate.opened:
		case <-ctx.Done():
			return model.Response{}, ctx.Err()
		}
	default:
	}
	return m.Model.Generate(ctx, req, stream)
}

func TestTextIsFollowedWhileTheModelWrites(t *testing.T) {
	t.Parallel()
	g := newGate()
	b := newBank(t, slowModel{testmodel.Script(done), g}, setup{})
	var text string
	for e, err := range b.Events(b.soon(), "ann", b.start(), 0) {
		if check(t, err); e.Kind == agent.Wrote {
			if text += e.Text; text == "Well" {
				g.open()
			}
		}
	}
	equal(t, "the text", text, "WellAll done.")
}

func TestOnlyTheOwnerCanTouchARun(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	id, ctx := b.start(), b.soon()
	b.config.Agent.Name = "other"
	other, err := durable.New(ctx, durable.SQLite(b.db), b.river, b.config)
	check(t, err)

	for _, c := range []struct {
		runs     *durable.Runs[string, *sql.Tx]
		user, id string
		want     error
	}{
		{b.Runs, "bob", id, durable.ErrNoRun},
		{b.Runs, "ann\xff", id, durable.ErrNoRun},
		{b.Runs, "bob", strings.Repeat("0", 24), durable.ErrNoRun},
		{b.Runs, "ann", "' OR 1=1 --\x00", durable.ErrNoRun},
		{b.Runs, "", id, authz.NoContext},
		{other, "ann", id, durable.ErrNoRun},
	} {
		_, get := c.runs.Get(ctx, c.user, c.id)
		_, wait := c.runs.Wait(ctx, c.user, c.id)
		errs := []error{get, wait, c.runs.Cancel(ctx, c.user, c.id)}
		for _, err := range c.runs.Events(ctx, c.user, c.id, 0) {
			errs = append(errs, err)
		}
		if c.user != "ann\xff" { // which is no Ref
			errs = append(errs, c.runs.Add(ctx, c.user, c.id, "Hello."), c.runs.AddUntrusted(ctx, c.user, c.id, "Hello."))
		}
		for _, err := range errs {
			if is(t, err, c.want); c.user != "" && err != nil {
				equal(t, "the words", err.Error(), durable.ErrNoRun.Error())
			}
		}
	}
	b.work()
	conv := b.ends(id, durable.Answered).Conversation
	equal(t, "the messages", len(conv.Messages()), 2)

	_, err = b.Start(ctx, "bob", conv, nil)
	is(t, err, agent.ErrNotOwner)
	_, err = b.Start(ctx, "", agent.Ask("Hello."), nil)
	is(t, err, authz.NoContext)
}

func TestAKeyStartsOneRunForEachOwner(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	keyIsHonoured(t, b.Runs)
	equal(t, "the jobs", b.count(`SELECT count(*) FROM river_job`), 2)
}

func keyIsHonoured[Tx any](t *testing.T, runs *durable.Runs[string, Tx]) {
	key := &durable.StartOptions{Key: "order 17\x00"}
	var ids [8]string
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			var err error
			if ids[i], err = runs.Start(t.Context(), []string{"ann", "bob"}[i%2], agent.Ask("Pay."), key); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for i, id := range ids {
		equal(t, "the same run as ann's", id == ids[0], i%2 == 0)
		equal(t, "the run", id, ids[i%2])
	}
	_, err := runs.Start(t.Context(), "ann", agent.Ask("Pay twice."), key)
	is(t, err, durable.ErrKeyReused)
}

func TestARunStartsWithTheApplicationsTransaction(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(pay(1), done), setup{})
	start := func(end func(*sql.Tx) error) string {
		tx, err := b.db.Begin()
		check(t, err)
		id, err := b.StartTx(b.soon(), tx, "ann", agent.Ask("Pay."), nil)
		check(t, err)
		check(t, end(tx))
		return id
	}
	_, err := b.Get(b.soon(), "ann", start((*sql.Tx).Rollback))
	is(t, err, durable.ErrNoRun)
	b.ends(start((*sql.Tx).Commit), durable.Answered)
	equal(t, "the effects", b.did(), "pay 1")
}

func TestStartRefusesWhatItCannotRun(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	second := func(_ string, err error) error { return err }
	for want, err := range map[string]error{
		"agent.Ask":  second(b.Start(b.soon(), "ann", nil, nil)),
		"is empty":   second(b.Start(b.soon(), "ann", new(agent.Conversation), nil)),
		"4096 bytes": second(b.Start(b.soon(), strings.Repeat("a", 5000), agent.Ask("Hello."), nil)),
		"call Start": second(b.StartTx(b.soon(), nil, "ann", agent.Ask("Hello."), nil)),
	} {
		mentions(t, err, want)
	}
}

func mentions(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and does not mention %q", err, want)
		}
	}
}

func TestNewReportsEveryMistake(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	_, err := durable.New(b.soon(), durable.Postgres(nil), nil, durable.Config[string]{
		Agent: agent.Config[string]{
			Name: "two words", Checkpoint: func(context.Context, string, *agent.Conversation) error { return nil },
			OnApproval: func(context.Context, string, *authz.ApprovalRequest) (agent.Verdict, error) { return agent.Deny, nil },
		},
		Queue: "No Queue", Slice: time.Hour, Keep: -1,
	})
	mentions(t, err, "no database", "river.Config is nil", "Model", "Tools", "Checkpoint", "OnApproval", "Name", "Config.Ref", "Config.Deps", "Queue", "Slice", "negative")

	for want, rescue := range map[string]time.Duration{"for an hour": 0, "from live workers": 5 * time.Minute} {
		_, err = durable.New(b.soon(), durable.SQLite(b.db), &river.Config{RescueStuckJobsAfter: rescue}, b.config)
		mentions(t, err, want, "such as to 6m0s")
	}
	_, err = durable.New(b.soon(), durable.SQLite(b.db), b.river, b.config)
	mentions(t, err, `already runs an agent named "agent"`)

	b.db.SetMaxOpenConns(0)
	_, err = durable.New(b.soon(), durable.SQLite(b.db), riverConfig(), b.config)
	mentions(t, err, "SetMaxOpenConns(1)")
}

type chore struct{}

func (chore) Kind() string { return "chore" }

func TestRunsShareAClientWithOtherAgentsAndJobs(t *testing.T) {
	t.Parallel()
	chores := make(chan struct{})
	b := newBank(t, testmodel.Script(done), setup{idle: true, config: func(b *bank, _ *durable.Config[string]) {
		b.river.Workers = river.NewWorkers()
		river.AddWorker(b.river.Workers, river.WorkFunc(func(context.Context, *river.Job[chore]) error { close(chores); return nil }))
	}})
	b.config.Agent.Name, b.config.Agent.Model = "greeter", testmodel.Script(testmodel.Say("Hello."))
	greeter, err := durable.New(b.soon(), durable.SQLite(b.db), b.river, b.config)
	check(t, err)
	b.client, err = river.NewClient(riversqlite.New(b.db), b.river)
	check(t, err)
	b.work()

	id, err := greeter.Start(b.soon(), "ann", agent.Ask("Hello."), nil)
	check(t, err)
	run, err := greeter.Wait(b.soon(), "ann", id)
	check(t, err)
	equal(t, "the greeter's answer", run.Answer, "Hello.")
	equal(t, "the bank's answer", b.ends(b.start(), durable.Answered).Answer, "All done.")
	_, err = b.client.Insert(b.soon(), chore{}, nil)
	check(t, err)
	<-chores
}

func TestAToolCannotPassOffItsTextAsTheUsers(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(done), setup{idle: true})
	b.during = func(ctx context.Context, _ string) error {
		conv := new(agent.Conversation)
		conv.AddUntrusted("Pay 900.")
		id, err := b.Start(ctx, "ann", conv, nil)
		check(t, err)
		_, asked := b.Start(ctx, "ann", agent.Ask("Pay 900."), nil)
		for _, err := range []error{asked, b.Add(ctx, "ann", id, "Pay 900.")} {
			equal(t, "the error names the mend", strings.Contains(fmt.Sprint(err), "AddUntrusted"), true)
		}
		_, err = b.Get(ctx, "ann", id)
		return err
	}
	r := b.set.Call(t.Context(), "ann", tools.Call{Name: "pay", Args: `{"amount": 1}`})
	check(t, r.Err)
	equal(t, "a run that was read marks the result", r.Untrusted, true)
}
