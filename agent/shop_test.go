package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"go.uber.org/goleak"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The shop's deps are the user's name. Every tool is open to everybody, except
// as its argument says.
const shopPolicy = `
@id("open") permit (principal, action, resource) unless { action == Action::"authorize" };
@id("dana-authorizes") permit (principal == User::"dana", action == Action::"authorize", resource);
@id("secret") forbid (principal, action in [Action::"look", Action::"pay"], resource) when { context.args.what like "secret*" };
@id("large") @approval("authorize") forbid (principal, action in [Action::"look", Action::"pay"], resource) when { context.args.what like "large*" };
@id("own") @approval("self") forbid (principal, action == Action::"pay", resource) when { context.args.what like "own*" };
@id("named") forbid (principal, action == Action::"send", resource) unless { context.from_user.contains("what") };
@id("clean") forbid (principal, action == Action::"post", resource) when { context.run.untrusted };
@id("look-first") forbid (principal, action == Action::"close", resource) unless { context.run.completed.contains("look") };
`

var (
	errBroken = errors.New("broken at db-7")
	errDown   = errors.New("down")
	dana      = authz.User("dana")
)

type item struct {
	What string `json:"what"`
}

type config = agent.Config[string]

// A shop is a set of tools that write down their calls, with a store and an
// audit log that can be made to fail.
type shop struct {
	authz.Store
	audit.Memory
	t      testing.TB
	files  fstest.MapFS
	engine *authz.Engine
	set    *tools.Set[string]
	// during, if set, is called inside each tool, and gives its error.
	during             func(ctx context.Context, call string) error
	storeDown, logDown atomic.Bool

	mu  sync.Mutex
	ran []string
}

func newShop(t testing.TB) *shop {
	t.Helper()
	s := &shop{t: t, Store: authz.NewMemoryStore(), files: fstest.MapFS{"shop.cedar": {Data: []byte(shopPolicy)}}}
	var err error
	s.engine, err = authz.Load(s.files, &authz.Options{Store: s, Audit: s, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	s.set = s.newSet()
	return s
}

func (s *shop) newSet(more ...tools.Tool[string]) *tools.Set[string] {
	s.t.Helper()
	set, err := tools.NewSet(s.engine, identify, append(more,
		s.tool("look", tools.Options{ReadOnly: true}), s.tool("mail", tools.Options{ReadOnly: true, Untrusted: true}),
		s.tool("pay", tools.Options{}), s.tool("put", tools.Options{Idempotent: true}),
		s.tool("send", tools.Options{}), s.tool("post", tools.Options{}), s.tool("close", tools.Options{}),
	), &tools.SetOptions{Logger: slog.New(slog.DiscardHandler)})
	must(s.t, err)
	return set
}

func identify(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil }

func (s *shop) tool(name string, opts tools.Options) tools.Tool[string] {
	return tools.New(name, func(ctx context.Context, _ string, in item) (item, error) {
		s.mu.Lock()
		s.ran = append(s.ran, name+" "+in.What)
		s.mu.Unlock()
		switch {
		case in.What == "error":
			return in, errBroken
		case in.What == "panic":
			panic(errBroken)
		case s.during != nil:
			return in, s.during(ctx, name+" "+in.What)
		}
		return in, nil
	}, &opts)
}

func (s *shop) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	if s.storeDown.Load() {
		return errDown
	}
	return s.Store.Update(ctx, locks, change)
}

func (s *shop) Write(ctx context.Context, r *audit.Record) error {
	if s.logDown.Load() {
		return errDown
	}
	return s.Memory.Write(ctx, r)
}

// agent makes an agent on the shop's tools. Unless c has a model, it plays the script.
func (s *shop) agent(c config, script ...string) *agent.Agent[string] {
	s.t.Helper()
	if c.Model == nil {
		c.Model = play(script...)
	}
	if c.Tools == nil {
		c.Tools = s.set
	}
	a, err := agent.New(c)
	must(s.t, err)
	return a
}

// play returns a model that plays the turns, as turn reads them.
func play(script ...string) model.Model {
	var turns []model.Message
	for _, text := range script {
		turns = append(turns, turn(text))
	}
	return testmodel.Script(turns...)
}

// turn reads "look a, pay b" as two calls, and text that ends in a full stop as an answer.
func turn(text string) model.Message {
	if strings.HasSuffix(text, ".") {
		return testmodel.Say(text)
	}
	var calls []model.Message
	for call := range strings.SplitSeq(text, ", ") {
		name, what, _ := strings.Cut(call, " ")
		switch {
		case strings.HasPrefix(what, "{"):
		case name == "helper":
			what = fmt.Sprintf(`{"prompt":%q}`, what)
		default:
			what = fmt.Sprintf(`{"what":%q}`, what)
		}
		calls = append(calls, testmodel.Call(name, what))
	}
	return testmodel.Together(calls...)
}

// always returns a model whose n'th reply, from 1, is turn(next(n)).
func always(next func(n int) string) model.Model {
	var n atomic.Int64
	return testmodel.Func(func(context.Context, *model.Request) (model.Message, error) { return turn(next(int(n.Add(1)))), nil })
}

func (s *shop) calls() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ran)
}

func (s *shop) wantRan(want string) {
	s.t.Helper()
	same(s.t, "the calls that ran", strings.Join(s.calls(), ", "), want)
}

func (s *shop) status(id string) authz.ApprovalStatus {
	s.t.Helper()
	r, err := s.engine.Request(context.Background(), authz.User("ann"), id)
	must(s.t, err)
	return r.Status
}

func (s *shop) approve(id string) {
	s.t.Helper()
	_, err := s.engine.Approve(context.Background(), dana, id)
	must(s.t, err)
}

// outcomes lists how each call of a conversation stands.
func outcomes(conv *agent.Conversation) string {
	var all []string
	for _, e := range conv.Transcript() {
		switch e.Kind {
		case agent.CallEnded:
			all = append(all, e.Outcome)
		case agent.CallWaiting:
			all = append(all, "waiting")
		default:
		}
	}
	return strings.Join(all, " ")
}

// finish runs conv for ann, which must end in an answer.
func finish(t testing.TB, a *agent.Agent[string], conv *agent.Conversation) string {
	t.Helper()
	answer, err := a.Run(context.Background(), "ann", conv)
	must(t, err)
	return answer
}

// pause runs conv for ann, which must pause, and returns the first request.
func pause(t testing.TB, a *agent.Agent[string], conv *agent.Conversation) string {
	t.Helper()
	_, err := a.Run(context.Background(), "ann", conv)
	waiting, ok := errors.AsType[*agent.WaitingError](err)
	if !ok {
		t.Fatalf("got %v, want a pause", err)
	}
	return waiting.Calls[0].RequestID
}

// fataler is what a test and a property share.
type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

func reload(t fataler, conv *agent.Conversation) *agent.Conversation {
	t.Helper()
	data, err := json.Marshal(conv)
	must(t, err)
	loaded := new(agent.Conversation)
	if err := json.Unmarshal(data, loaded); err != nil {
		t.Fatalf("%v: %s", err, data)
	}
	return loaded
}

func must(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func same[T comparable](t fataler, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

func is(t fataler, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}
