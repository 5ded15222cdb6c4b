package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

const bankPolicy = `
@id("customers") permit (principal, action, resource) when { action != Action::"authorize" };
@id("large") @approval("authorize") forbid (principal, action == Action::"pay", resource) when { context.args.amount > 100 };
@id("manager") permit (principal == User::"manager", action == Action::"authorize", resource);`

// forever ends a wait that would hang. With the race detector on a busy machine, SQLite is very slow.
const forever = 3 * time.Minute

var quiet = slog.New(slog.DiscardHandler)

func policies(text string) fstest.MapFS { return fstest.MapFS{"bank.cedar": {Data: []byte(text)}} }

func identify(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil }

func refOf(user string) string { return user }

func depsOf(_ context.Context, ref string) (string, error) { return ref, nil }

type payment struct {
	Amount int `json:"amount"`
}

func pay(amount int) model.Message {
	return testmodel.Call("pay", fmt.Sprintf(`{"amount": %d}`, amount))
}

// A bank is an agent on SQLite whose deps are a user's name.
type bank struct {
	*durable.Runs[string, *sql.Tx]
	t      *testing.T
	db     *sql.DB
	engine *authz.Engine
	set    *tools.Set[string]
	log    audit.Memory
	config durable.Config[string]
	river  *river.Config
	client *river.Client[*sql.Tx]
	// during, if set, is called inside each tool, after its effect.
	during func(ctx context.Context, effect string) error

	mu      sync.Mutex
	effects []string
	keys    []string
}

type setup struct {
	config    func(*bank, *durable.Config[string])
	approvals authz.ApprovalOptions
	store     authz.Store
	during    func(ctx context.Context, effect string) error
	// idle leaves the workers unstarted.
	idle bool
}

func openSQLite(t testing.TB, path string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+filepath.ToSlash(path)+"?_pragma=busy_timeout(10000)&_pragma=synchronous(OFF)")
	check(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

// riverTables is a database file that River has migrated, which is slow enough to do once.
var riverTables struct {
	sync.Once
	file []byte
}

func withRiverTables(t *testing.T) *sql.DB {
	riverTables.Do(func() {
		path := filepath.Join(t.TempDir(), "river.db")
		migrator := must(rivermigrate.New(riversqlite.New(openSQLite(t, path)), &rivermigrate.Config{Logger: quiet}))
		must(migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil))
		riverTables.file = must(os.ReadFile(path))
	})
	path := filepath.Join(t.TempDir(), "runs.db")
	check(t, os.WriteFile(path, riverTables.file, 0o600))
	return openSQLite(t, path)
}

func riverConfig() *river.Config {
	return &river.Config{
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 10}}, RescueStuckJobsAfter: time.Hour,
		FetchCooldown: 5 * time.Millisecond, FetchPollInterval: 40 * time.Millisecond, Logger: quiet, TestOnly: true,
	}
}

func newBank(t *testing.T, m model.Model, s setup) *bank {
	t.Helper()
	b := &bank{t: t, db: withRiverTables(t), river: riverConfig(), during: s.during}
	var err error
	b.engine, err = authz.Load(policies(bankPolicy), &authz.Options{Approvals: s.approvals, Store: s.store, Audit: &b.log, Logger: quiet})
	check(t, err)
	b.set = b.tools()
	b.config = durable.Config[string]{
		Agent: agent.Config[string]{Model: m, Tools: b.set}, Ref: refOf, Deps: depsOf,
		Backoff: time.Millisecond, Poll: 400 * time.Millisecond, Logger: quiet,
	}
	if s.config != nil {
		s.config(b, &b.config)
	}
	b.Runs, err = durable.New(t.Context(), durable.SQLite(b.db), b.river, b.config)
	check(t, err)
	b.client, err = river.NewClient(riversqlite.New(b.db), b.river)
	check(t, err)
	if !s.idle {
		b.work()
	}
	return b
}

func (b *bank) tools(more ...tools.Tool[string]) *tools.Set[string] {
	effect := func(name string) func(context.Context, string, payment) (string, error) {
		return func(ctx context.Context, _ string, p payment) (string, error) {
			done := fmt.Sprint(name, " ", p.Amount)
			b.mu.Lock()
			b.effects, b.keys = append(b.effects, done), append(b.keys, tools.Key(ctx))
			b.mu.Unlock()
			if b.during != nil {
				return "done", b.during(ctx, done)
			}
			return "done", nil
		}
	}
	set, err := tools.NewSet(b.engine, identify, append(more,
		tools.New("pay", effect("pay"), nil),
		tools.New("reserve", effect("reserve"), &tools.Options{Idempotent: true}),
		tools.New("quote", effect("quote"), &tools.Options{ReadOnly: true}),
	), &tools.SetOptions{Logger: quiet})
	check(b.t, err)
	return set
}

func (b *bank) work() {
	check(b.t, b.client.Start(context.Background()))
	b.t.Cleanup(func() { check(b.t, b.client.StopAndCancel(context.Background())) })
}

// soon is a context that ends a test which would otherwise hang.
func (b *bank) soon() context.Context {
	ctx, cancel := context.WithTimeout(b.t.Context(), forever)
	b.t.Cleanup(cancel)
	return ctx
}

func (b *bank) start() string {
	b.t.Helper()
	id, err := b.Start(b.soon(), "ann", agent.Ask("Go on."), nil)
	check(b.t, err)
	return id
}

func (b *bank) get(id string) *durable.Run {
	b.t.Helper()
	run, err := b.Get(b.soon(), "ann", id)
	check(b.t, err)
	return run
}

func (b *bank) ends(id string, want durable.Status) *durable.Run {
	b.t.Helper()
	run, err := b.Wait(b.soon(), "ann", id)
	check(b.t, err)
	if run.Status != want {
		b.t.Fatalf("the run is %s (%v), want %s", run.Status, run.Err, want)
	}
	return run
}

// waits returns the request that the run comes to wait for.
func (b *bank) waits(id string) string {
	b.t.Helper()
	until(b.t, "the run waits", func() bool { return b.get(id).Status == durable.Waiting })
	return b.get(id).Waiting[0].RequestID
}

func (b *bank) isWithdrawn(id string) {
	b.t.Helper()
	request, err := b.engine.Request(b.soon(), authz.User("ann"), id)
	check(b.t, err)
	equal(b.t, "the request", request.Status, authz.StatusWithdrawn)
}

// story is the events of a run that ends, in brief.
func (b *bank) story(id string) string {
	b.t.Helper()
	var words []string
	for e, err := range b.Events(b.soon(), "ann", id, 0) {
		check(b.t, err)
		if word := strings.TrimSuffix(string(e.Kind)+":"+e.Outcome, ":"); e.Kind != agent.Wrote || words[len(words)-1] != word {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func (b *bank) did() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.effects, ", ")
}

func (b *bank) exec(statement string, args ...any) {
	b.t.Helper()
	_, err := b.db.Exec(statement, args...)
	check(b.t, err)
}

func (b *bank) count(query string, args ...any) (n int) {
	b.t.Helper()
	check(b.t, b.db.QueryRow(query, args...).Scan(&n))
	return n
}

// rescue does to a run's job what River does when its worker seems dead.
func (b *bank) rescue(id string) {
	b.t.Helper()
	b.exec(`UPDATE river_job SET state = 'available' WHERE state = 'running' AND id = (SELECT job FROM bridle_runs WHERE id = $1)`, id)
}

// drain waits for every worker, those given up for dead included.
func (b *bank) drain() { check(b.t, b.client.Stop(b.soon())) }

// outcomes lists how the calls of a conversation ended.
func outcomes(run *durable.Run) string {
	var all []string
	for _, e := range run.Conversation.Transcript() {
		if e.Kind == agent.CallEnded {
			all = append(all, e.Outcome)
		}
	}
	return strings.Join(all, " ")
}

// A gate holds the first goroutine that passes it.
type gate struct {
	reached, opened chan struct{}
	first           chan struct{}
}

func newGate() *gate { return &gate{make(chan struct{}), make(chan struct{}), make(chan struct{}, 1)} }

func (g *gate) pass() {
	select {
	case g.first <- struct{}{}:
		close(g.reached)
		select {
		case <-g.opened:
		case <-time.After(forever):
		}
	default:
	}
}

func (g *gate) inTool(context.Context, string) error { g.pass(); return nil }

func (g *gate) open() { close(g.opened) }

// turns is a scripted model that calls before ahead of each turn, counted from 0.
func turns(before func(ctx context.Context, turn int) error, script ...model.Message) model.Model {
	return testmodel.Func(func(ctx context.Context, req *model.Request) (model.Message, error) {
		turn := turnOf(req)
		if turn >= len(script) {
			return model.Message{}, errors.New("the script is over")
		}
		return script[turn], before(ctx, turn)
	})
}

func turnOf(req *model.Request) int {
	return len(slices.DeleteFunc(slices.Clone(req.Messages), func(m model.Message) bool { return m.Role != model.RoleAssistant }))
}

func until(t testing.TB, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(forever); !ok(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %v, want %v", err, want)
	}
}
