package httpapi_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/sqlstore"
	"github.com/bridle/bridle/internal/serve/host"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/httpapi"
)

const day = 24 * time.Hour

var hostCalls = flag.Int("host-calls", 6000, "how many calls memory must stay level over")

// bubble runs a test on synctest's clock.
func bubble(t *testing.T, test func(*testing.T)) {
	t.Helper()
	operations() // read once, outside any bubble
	synctest.Test(t, test)
}

// rows counts a store's entries, once it has dropped those that have expired.
func rows(t *testing.T, store authz.Store) int {
	for last := -1; ; {
		must(0, store.Update(t.Context(), nil, func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error) {
			return []authz.StoreEntry{{Key: "nothing"}}, nil // a store drops some at each write
		}))
		n := len(must(store.Scan(t.Context(), "", "~", 1<<30)))
		if n == last {
			return n
		}
		last = n
	}
}

func TestARunLapsesAfterThirtyIdleDays(t *testing.T) {
	t.Run("in memory", func(t *testing.T) { lapse(t, func(*testing.T) authz.Store { return authz.NewMemoryStore() }) })
	t.Run("in SQLite", func(t *testing.T) {
		lapse(t, func(t *testing.T) authz.Store {
			store := must(sqlstore.Open(t.Context(), filepath.Join(t.TempDir(), "bridle.db")))
			t.Cleanup(func() { store.Close() })
			return store
		})
	})
}

func lapse(t *testing.T, open func(*testing.T) authz.Store) {
	bubble(t, func(t *testing.T) {
		d := hostDesk(t, hostPolicies(), open(t))
		c := d.chat("chat", alice, "r")
		c.run("ended", "pay", `{"amount":5}`, nil)
		c.want("allow", "open", "note", "")
		// Any use keeps the run, and its keys with it.
		for range 4 {
			time.Sleep(29 * day)
			rows(t, d.store)
			must(c.Manifest(t.Context()))
		}
		c.want("done", "ended", "pay", `{"amount":5}`)
		c.want("OutcomeUnknown", "open", "note", "")
		c.want("allow", "send", "send", "")

		time.Sleep(32 * day)
		if n := rows(t, d.store); n != 1 {
			t.Errorf("a run that has lapsed leaves %d rows", n)
		}
		for range 2 {
			must(0, c.Say(t.Context(), "I am back."))
			c.want("RunLapsed", "ended", "pay", `{"amount":5}`)
			c.want("RunLapsed", "new", "book", `{"amount":5}`)
			if calls := d.recorded(audit.Decision); calls[len(calls)-1] != "RunLapsed" {
				t.Errorf("the log has the decisions %v", calls)
			}
			c.run("read", "look", "", nil)
			for _, tool := range must(c.Manifest(t.Context())) {
				if tool.Name == "send" {
					t.Error("the run has come back trusted")
				}
			}
			time.Sleep(40 * day)
		}
	})
}

// TestMemoryAndRowsFollowRunsAndNotCalls gives each day ten new runs of a hundred
// calls, of which half are writes. The store is in memory, and so is counted too.
func TestMemoryAndRowsFollowRunsAndNotCalls(t *testing.T) {
	bubble(t, func(t *testing.T) {
		store, p := authz.NewMemoryStore(), alice
		engine := must(authz.Load(hostPolicies(), &authz.Options{Store: store}))
		set := must(tools.FromActions(engine, must(tools.ReadActions(hostPolicies())), nil))
		service := host.New(engine, func() *host.Set { return set }, nil)
		named := &host.Principal{ID: host.UID(p.UID), Parents: []host.UID{host.UID(p.Parents[0])}}
		p.Host = "chat"
		heap := func() float64 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			return float64(m.HeapAlloc) / (1 << 20)
		}

		const perRun = 100
		runs, start := *hostCalls/perRun, heap()
		pause := max(day/10, 4*32*day/time.Duration(runs)) // by the first quarter, runs lapse as fast as they start
		var quarters []float64
		for n := range runs {
			scope := host.Scope{Principal: named, Run: fmt.Sprint(n)}
			for i := range perRun {
				call := &host.Call{Scope: scope, Key: fmt.Sprint(i), Tool: []string{"look", "note"}[i%2], Mode: "run"}
				if a := must(service.Call(t.Context(), p, call)); a.Decision != "allow" {
					t.Fatalf("got %s", a.Tell)
				}
				if i%10 != 0 { // some outcomes never come
					must(service.Report(t.Context(), p, &host.Outcome{Scope: scope, Key: call.Key, Outcome: "ok"}))
				}
			}
			if time.Sleep(pause); (n+1)%(runs/4) == 0 {
				quarters = append(quarters, heap()-start)
			}
		}
		time.Sleep(32 * day)
		left := rows(t, store)
		t.Logf("%d calls in %d runs: MiB of heap at each quarter %.1f, and %d rows at the end", runs*perRun, runs, quarters, left)
		// A run's marker stays for good, and its decoded state until the cache is full.
		if grown := quarters[3] - quarters[0]; grown > 0.25+float64(runs)/1024 || left != runs {
			t.Errorf("the heap grew by %.1f MiB, and %d runs leave %d rows", grown, runs, left)
		}
	})
}

// TestStoredRunsAndToolsetsStillOpen reads entries that were written at the start of synctest's time.
func TestStoredRunsAndToolsetsStillOpen(t *testing.T) {
	const fixture = "../../testdata/formats/host-entries-v2.json"
	session := func(d *desk, run string) chat {
		return chat{d.host("chat").As(alice, &httpapi.SessionOptions{Run: run, Toolset: "desk"}), d.t}
	}
	bubble(t, func(t *testing.T) {
		store := authz.NewMemoryStore()
		must(0, store.Update(t.Context(), nil, func(authz.StoreReader, time.Time) (entries []authz.StoreEntry, err error) {
			err = json.Unmarshal(must(os.ReadFile(fixture)), &entries)
			return entries, err
		}))
		d := hostDesk(t, hostPolicies(), store)
		c, start := session(d, "trusted"), time.Now()
		if a := c.want("done", "ended", "note", ""); string(a.Result) != `{"for":"ended"}` {
			t.Errorf("the result is %s", a.Result)
		}
		if waited := time.Since(start); waited < 15*time.Second {
			t.Errorf("a write waited only %v for the turn of a server that has died", waited)
		}
		c.want("OutcomeUnknown", "open", "pay", `{"amount":60}`)
		c.want("BudgetExceeded", "more", "pay", `{"amount":60}`)
		must(c.Report(t.Context(), "open", nil, tools.ErrNoEffect))
		c.want("allow", "more", "pay", `{"amount":60}`)
		if a := must(c.Report(t.Context(), "read", map[string]int{"secret": 4711}, nil)); strings.Contains(string(a.Tell), "4711") {
			t.Errorf("the model is told %s", a.Tell)
		}
		c.want("allow", "send", "send", "")
		session(d, "untrusted").want("AuthzDenied", "send", "send", "")
		session(d, "").want("done", "lone", "note", "")

		time.Sleep(32 * day)
		session(d, "trusted").want("RunLapsed", "later", "note", "")
	})
}
