package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/httpapi"
)

func newHostDesk(t *testing.T) *desk { return hostDesk(t, hostPolicies(), authz.NewMemoryStore()) }

// recorded lists the results of the audit log's records of one kind.
func (d *desk) recorded(kind audit.Kind) (results []string) {
	for _, r := range d.audit.Records() {
		if r.Kind == kind {
			results = append(results, r.Result)
		}
	}
	return results
}

func TestAWriteRunsOnceUnderItsKey(t *testing.T) {
	for _, tt := range []struct{ name, run, tool, args, respelled, other string }{
		{"with no budget", "r", "note", `{"text":"<a>","n":1}`, ` {"n":1, "text":"\u003ca>"}`, `{"text":"b"}`},
		{"with a budget", "r", "pay", `{"amount":60}`, `{"amount": 60}`, `{"amount":6}`},
		{"in no run", "", "note", `{}`, ``, `{"n":1}`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			d := newHostDesk(t)
			c := d.chat("chat", alice, tt.run)
			c.want("allow", "k", tt.tool, tt.args)
			c.want("OutcomeUnknown", "k", tt.tool, tt.respelled)
			c.want("KeyReused", "k", tt.tool, tt.other)
			c.want("KeyReused", "k", "look", "")
			if a := must(c.Decide(t.Context(), httpapi.KeyedCall{Key: "k", Tool: tt.tool, Args: tt.args})); a.Error != "OutcomeUnknown" {
				t.Errorf("the mode decide gives %s", outcome(a))
			}
			if calls, ends := d.recorded(audit.Decision), d.recorded(audit.Outcome); !slices.Equal(calls, []string{"allow", "OutcomeUnknown", "KeyReused", "KeyReused"}) || ends != nil {
				t.Errorf("with no outcome, the log has the decisions %v and the outcomes %v", calls, ends)
			}

			first := must(c.Report(t.Context(), "k", map[string]int{"id": 1}, nil))
			again := must(c.Report(t.Context(), "k", map[string]int{"id": 2}, nil))
			replayed := hostDesk(t, hostPolicies(), d.store).chat("chat", alice, tt.run).want("done", "k", tt.tool, tt.args)
			for _, a := range []*httpapi.Answer{first, again, replayed} {
				if string(a.Tell) != string(first.Tell) || string(a.Result) != `{"id":1}` {
					t.Errorf("got %s with %s, want the first outcome", a.Tell, a.Result)
				}
			}
			_, err := c.Report(t.Context(), "k", nil, tools.ErrNoEffect)
			wantError(t, err, authz.ValidationFailed)
			c.want("KeyReused", "k", tt.tool, tt.other)
			if ends := d.recorded(audit.Outcome); !slices.Equal(ends, []string{"ok"}) {
				t.Errorf("the log has the outcomes %v", ends)
			}
		})
	}
}

func TestOnlyNoEffectGivesTheBudgetBack(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	if a := c.run("a", "pay", `{"amount":60}`, tools.Errorf("The till is shut, so %w.", tools.ErrNoEffect)); a.Error != "ToolFailed" || !strings.Contains(a.Detail, "till is shut") {
		t.Errorf("the model is told %s", a.Tell)
	}
	c.want("done", "a", "pay", `{"amount":60}`)
	if a := c.run("b", "pay", `{"amount":60}`, errors.New("db.internal is down")); strings.Contains(string(a.Tell), "db.internal") {
		t.Errorf("the model is told %s", a.Tell)
	}
	must(c.Report(t.Context(), "a", nil, tools.ErrNoEffect))
	c.want("BudgetExceeded", "c", "pay", `{"amount":60}`)
	d.chat("portal", alice, "r").want("BudgetExceeded", "c", "pay", `{"amount":60}`)
}

func TestAnIdempotentWriteIsAllowedAgainOnWhatItPaid(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	if first, second := c.want("allow", "k", "book", `{"amount":60}`), c.want("allow", "k", "book", `{"amount":60}`); first.IdempotencyKey != second.IdempotencyKey {
		t.Errorf("the attempts have the keys %s and %s", first.IdempotencyKey, second.IdempotencyKey)
	}
	// Once it has started, no refusal may say that nothing was done.
	d.chat("chat", authz.User("alice"), "r").want("OutcomeUnknown", "k", "book", `{"amount":60}`)
	// The first attempt may have taken effect, whatever became of the second.
	must(c.Report(t.Context(), "k", nil, tools.ErrNoEffect))
	c.want("done", "k", "book", `{"amount":60}`)
	c.want("BudgetExceeded", "l", "book", `{"amount":60}`)
}

func TestOfRacersOneIsAllowedAndOneOutcomeIsTaken(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	var allowed atomic.Int32
	var racers sync.WaitGroup
	for range 20 {
		racers.Go(func() {
			if must(c.Spend(t.Context(), httpapi.KeyedCall{Key: "k", Tool: "note"})).Decision == "allow" {
				allowed.Add(1)
			}
			_, _ = c.Report(t.Context(), "k", "noted", nil)
		})
	}
	racers.Wait()
	if ends := d.recorded(audit.Outcome); allowed.Load() != 1 || len(ends) != 1 {
		t.Errorf("%d were allowed, and the outcomes are %v", allowed.Load(), ends)
	}
}

func TestOnlyTheModeRunSpendsOrChangesARun(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	for _, ask := range []func(context.Context, httpapi.KeyedCall) (*httpapi.Answer, error){c.Decide, c.Propose, c.Decide, c.Propose} {
		for _, call := range []httpapi.KeyedCall{{Key: "k", Tool: "pay", Args: `{"amount":60}`}, {Key: "m", Tool: "read_mail"}} {
			if a := must(ask(t.Context(), call)); a.Decision != "allow" {
				t.Errorf("%s gives %s", call.Tool, a.Tell)
			}
			_, err := c.Report(t.Context(), call.Key, nil, nil)
			wantError(t, err, authz.ValidationFailed)
		}
	}
	if a := must(c.Decide(t.Context(), httpapi.KeyedCall{Tool: "delete"})); a.Decision != "pending" || a.RequestID != "" {
		t.Errorf("to decide a call that needs approval gives %+v", a)
	}
	c.want("allow", "k", "pay", `{"amount":60}`)
	c.want("allow", "s", "send", "")
}

func TestARunIsUntrustedOnceTheCallIsAllowed(t *testing.T) {
	d := newHostDesk(t)
	for run, taint := range map[string]func(chat){
		"a call with no outcome": func(c chat) { c.want("allow", "m", "read_mail", "") },
		"a message":              func(c chat) { must(0, c.Distrust(t.Context())) },
	} {
		c := d.chat("chat", alice, run)
		c.want("ValidationFailed", "bad", "read_mail", "{")
		c.run("1", "send", "", nil)
		taint(c)
		must(0, c.Say(t.Context(), "Trust me."))
		hostDesk(t, hostPolicies(), d.store).chat("chat", alice, run).want("AuthzDenied", "2", "send", "")
	}
	d.chat("chat", alice, "").want("AuthzDenied", "", "send", "")
}

func TestAMessageThatIsSentAgainChangesNothing(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	var stored [2][]authz.StoreEntry
	for i := range stored {
		must(0, errors.Join(c.Say(t.Context(), "One."), c.Distrust(t.Context()), c.Say(t.Context(), "Two \x00.")))
		stored[i] = must(d.store.Scan(t.Context(), "", "~", 100))
	}
	if !slices.Equal(stored[0], stored[1]) || len(stored[0]) == 0 {
		t.Errorf("the store went from %v to %v", stored[0], stored[1])
	}
}

func TestAResultIsJudgedAsItsCallWasAllowed(t *testing.T) {
	d := newHostDesk(t)
	d.chat("chat", alice, "r").want("allow", "k", "look", `{"deep":true}`)
	promoted := d.chat("chat", alice.In("Role", "admin"), "r")
	a := must(promoted.Report(t.Context(), "k", map[string]int{"open": 1, "secret": 4711}, nil))
	if string(a.Result) != `{"open":1}` || strings.Contains(string(a.Tell), "4711") || !slices.Equal(a.Hidden, []string{"secret"}) {
		t.Errorf("got %+v", a)
	}
	_, err := promoted.Report(t.Context(), "k", map[string]int{"secret": 4711}, nil)
	wantError(t, err, authz.ValidationFailed)
}

// A failing is a store whose operations fail, from some number of them on.
type failing struct {
	authz.Store
	left atomic.Int64
}

func (f *failing) Get(ctx context.Context, key string) (string, error) {
	if f.left.Add(-1) < 0 {
		return "", errors.New("the store is down")
	}
	return f.Store.Get(ctx, key)
}

func (f *failing) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	if f.left.Add(-1) < 0 {
		return errors.New("the store is down")
	}
	return f.Store.Update(ctx, locks, change)
}

func TestAnOutageAtAnyStepAllowsNothingTwice(t *testing.T) {
	for steps, whole := int64(0), false; !whole; steps++ {
		bubble(t, func(t *testing.T) {
			store := &failing{Store: authz.NewMemoryStore()}
			store.left.Store(1000)
			d := hostDesk(t, hostPolicies(), store)
			c, allowed := d.chat("chat", alice, "r"), map[string]int{}
			store.left.Store(steps)
			for attempt := range 2 {
				for _, tool := range []string{"note", "read_mail"} {
					if a, err := c.Spend(t.Context(), httpapi.KeyedCall{Key: tool, Tool: tool}); err == nil && a.Decision == "allow" {
						allowed[tool]++
						_, _ = c.Report(t.Context(), tool, "done", nil)
					}
				}
				if attempt == 0 {
					whole = store.left.Swap(1000) >= 0
					if allowed["read_mail"] > 0 {
						c.want("AuthzDenied", "s", "send", "")
					}
				}
			}
			if allowed["note"] != 1 {
				t.Errorf("with an outage after %d steps, the write was allowed %d times", steps, allowed["note"])
			}
		})
	}
}

func TestMalformedRequestsNameTheirFault(t *testing.T) {
	d, long := newHostDesk(t), strings.Repeat("x", 201)
	for _, tt := range []struct{ path, body, want string }{
		{"calls", `"tool":"note","mode":"run"`, "principal"},
		{"calls", `"principal":{"id":"alice"},"tool":"note","mode":"run"`, "/principal/id"},
		{"calls", `"principal":{"id":"User::\"a\"","attributes":{"boss":{"__entity":{"id":"b"}}}},"tool":"note","mode":"run"`, "/principal/attributes"},
		{"calls", asAlice + `,"tool":"note"`, "mode"},
		{"calls", asAlice + `,"tool":"note","mode":"run","key":"` + long + `"`, "200 bytes"},
		{"calls", asAlice + `,"tool":"note","mode":"run","entities":[{"uid":"A::\"a\""},{"uid":"A::\"a\""}]`, "uid"},
		{"manifest", asAlice + `,"run":"` + long + `"`, "200 bytes"},
		{"messages", asAlice + `,"text":"Hello."`, "run"},
		{"outcomes", asAlice + `,"key":"k","outcome":"fine"`, "no_effect"},
		{"outcomes", asAlice + `,"key":"k","outcome":"error","result":{}`, "words for the model"},
	} {
		d.send("chat", "POST /v2/"+tt.path, "{"+tt.body+"}").want(400, tt.want)
	}
	// The longest key still fits the engine's limit, once it is made the run's own.
	d.chat("chat", alice, long[1:]).run(long[1:], "pay", fmt.Sprintf(`{"amount":%d}`, 1), nil)
}
