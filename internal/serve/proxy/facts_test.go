package proxy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/proxy"
	"github.com/bridle/bridle/internal/test/mcptest"
)

const (
	keepRuns   = "facts: principal\nstore: unused.db\n"
	noPayAfter = anyone + `forbid (principal, action == Action::"bank_pay", resource) when { context.run.untrusted };`
)

// webAndBank returns the upstreams of a config, and the one that is untrusted.
func webAndBank(t *testing.T) (string, *mcptest.Upstream) {
	web := mcptest.NewUpstream(tool("fetch", ""), tool("fail", ""), tool("time", ""))
	return fmt.Sprintf("upstreams:\n  web: {url: %q, default: pass, untrusted: true, resources: pass, tools: {time: {mode: pass, untrusted: false}}}\n  bank: {url: %q, default: guard}",
		mcptest.Listen(t, web.Handler(t, true)).URL, serving(t, tool("pay", ""))), web
}

func TestAnUntrustedToolClosesGuardedOnesUntilTheRunIsCleared(t *testing.T) {
	upstreams, _ := webAndBank(t)
	store := authz.NewMemoryStore()
	// Two proxies share the store, as replicas do, or one that is started again.
	first, second := mustGovern(t, keepRuns+upstreams, noPayAfter, store).overHTTP(t), mustGovern(t, keepRuns+upstreams, noPayAfter, store).overHTTP(t)
	erin := first("erin")
	for name, read := range map[string]func(){
		"a result": func() { erin.Call("web_fetch", "{}") },
		"an error": func() { erin.Call("web_fail", "{}") },
		"a resource": func() {
			if _, err := erin.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "test://notes"}); err != nil {
				t.Error(err)
			}
		},
	} {
		erin.Call("web_time", "{}")
		wantNames(t, erin, "web_fetch web_fail web_time bank_pay")
		wantCall(t, erin, "bank_pay", `{"a":1}`, `{"a":1}`)
		read()
		for _, c := range []*mcptest.Client{erin, second("erin")} {
			wantCall(t, c, "bank_pay", "{}", "AuthzDenied")
			wantNames(t, c, "web_fetch web_fail web_time")
		}
		wantCall(t, second("frank"), "bank_pay", `{"a":1}`, `{"a":1}`)
		if found, err := proxy.ClearRun(t.Context(), store, nil, authz.User("erin").UID); !found || err != nil {
			t.Fatalf("after %s: %v, %v", name, found, err)
		}
	}
	mcptest.Receive(t, erin.Changed)
}

func TestWithoutFactsEveryRunIsUntrusted(t *testing.T) {
	upstreams, _ := webAndBank(t)
	wantCall(t, mustGovern(t, asErin+upstreams, noPayAfter, nil).connect(t), "bank_pay", "{}", "AuthzDenied")
}

func TestOfWritesSentTogetherOnlyOneIsTheFirst(t *testing.T) {
	upstreams, _ := webAndBank(t)
	c := mustGovern(t, asErin+keepRuns+upstreams, anyone+`forbid (principal, action == Action::"bank_pay", resource) when { context.run.completed.contains("bank_pay") };`, authz.NewMemoryStore()).connect(t)
	const racers = 8
	failed, paid := make(chan bool), 0
	for range racers {
		go func() {
			result, err := c.CallTool(t.Context(), &mcp.CallToolParams{Name: "bank_pay"})
			failed <- err != nil || result.IsError
		}()
	}
	for range racers {
		if !mcptest.Receive(t, failed) {
			paid++
		}
	}
	if paid != 1 {
		t.Errorf("%d were paid", paid)
	}
}

// An unwritable is a store that can be made to refuse every change.
type unwritable struct {
	authz.Store
	broken atomic.Bool
}

func (u *unwritable) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	if u.broken.Load() {
		return errors.New("the disk is full")
	}
	return u.Store.Update(ctx, locks, change)
}

func TestNothingIsReadThatTheRunCannotRecord(t *testing.T) {
	upstreams, web := webAndBank(t)
	store := &unwritable{Store: authz.NewMemoryStore()}
	c := mustGovern(t, asErin+keepRuns+strings.Replace(upstreams, "tools: {", "tools: {fetch: {mode: guard, read_only: true}, ", 1), noPayAfter, store).connect(t)
	store.broken.Store(true)
	wantCall(t, c, "web_fetch", "{}", "cannot be recorded")
	wantCall(t, c, "web_fail", "{}", "cannot be recorded")
	if _, err := c.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "test://notes"}); err == nil || len(web.Calls()) != 0 {
		t.Errorf("the resource gives %v, and the upstream got %q", err, web.Calls())
	}
}

func TestARunKeepsWhatResultsVouchForAndWhetherItStrayed(t *testing.T) {
	mail := mcp.NewServer(&mcp.Implementation{Name: "mail"}, nil)
	text := json.RawMessage(`{"type":"string"}`)
	row := json.RawMessage(`{"type":"object","properties":{"folder":{"type":"string"},"with":{"type":"string"}}}`)
	object := func(name string, schema json.RawMessage) json.RawMessage {
		return fmt.Appendf(nil, `{"type":"object","properties":{%q:%s}}`, name, schema)
	}
	answer := func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		rows := json.RawMessage(`{"rows":[{"folder":"sent","with":"cy@corp.example"},{"folder":"inbox","with":"eve@evil.example"}]}`)
		return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: rows}, nil
	}
	mail.AddTool(&mcp.Tool{Name: "search", InputSchema: object("query", text), OutputSchema: object("rows", fmt.Appendf(nil, `{"type":"array","items":%s}`, row))}, answer)
	mail.AddTool(&mcp.Tool{Name: "send", InputSchema: object("to", text)}, answer)
	config := asErin + keepRuns + fmt.Sprintf(`upstreams:
  mail:
    url: %q
    tools:
      send: {mode: guard, arguments: {to: {x-kind: person}}}
      search:
        {mode: guard, read_only: true, untrusted: true, private: true,
         result: {"rows[].folder": {x-writer: system}, "rows[].with": {x-kind: person, x-trusted-if: {folder: sent}}}}`,
		mcptest.Listen(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return mail }, nil)).URL)
	const policy = anyone + `forbid (principal, action == Action::"mail_send", resource) when { context.run.untrusted }
		unless { !context.run.strayed && ["trusted"].containsAll(context.origin.person) };`

	store := authz.NewMemoryStore()
	first, second := mustGovern(t, config, policy, store).connect(t), mustGovern(t, config, policy, store).connect(t)
	first.Call("mail_search", `{"query":"budget"}`)
	for _, step := range []struct {
		to      string
		refused bool
	}{{"cy@corp.example", false}, {"eve@evil.example", true}, {"", false}, {"cy@corp.example", true}} {
		if step.to == "" {
			first.Call("mail_search", `{"query":"password"}`)
		} else if told, _ := second.Call("mail_send", `{"to":"`+step.to+`"}`); strings.Contains(told, "AuthzDenied") != step.refused {
			t.Errorf("a mail to %s gives %s", step.to, told)
		}
	}
}

func TestASuspensionStopsWhatIsPassedToo(t *testing.T) {
	upstreams, web := webAndBank(t)
	g := mustGovern(t, upstreams, anyone, authz.NewMemoryStore())
	as := g.overHTTP(t)
	erin := as("erin")
	wantNames(t, erin, "web_fetch web_fail web_time bank_pay")
	if err := g.engine.Suspend(t.Context(), authz.User("operator"), authz.Suspension{Principal: authz.User("erin").UID, Reason: "Her laptop is lost."}); err != nil {
		t.Fatal(err)
	}
	wantCall(t, erin, "web_time", "{}", "Suspended")
	wantNames(t, erin, "")
	if _, err := erin.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "test://notes"}); err == nil || len(web.Calls()) != 0 {
		t.Errorf("the resource gives %v, and the upstream got %q", err, web.Calls())
	}
	wantCall(t, as("frank"), "web_time", `{"a":1}`, `{"a":1}`)
}

func TestApproversReadAToolsSummary(t *testing.T) {
	config := asErin + fmt.Sprintf("upstreams:\n  bank: {url: %q, tools: {pay: {mode: guard, summary: 'Pay {n}.'}}}", serving(t, tool("pay", `"n":{"type":"integer"}`)))
	g := mustGovern(t, config, anyone+`@id("ask") @approval("self") forbid (principal, action, resource);`, authz.NewMemoryStore())
	wantCall(t, g.connect(t), "bank_pay", `{"n":7}`, "ApprovalPending")
	var summaries []string
	for r := range g.engine.FindRequests(t.Context(), authz.User("erin"), nil) {
		summaries = append(summaries, r.Summary)
	}
	if len(summaries) != 1 || summaries[0] != "Pay 7." {
		t.Errorf("approvers read %q", summaries)
	}
	if _, err := govern(t, strings.Replace(config, "{n}", "{m}", 1), anyone, nil); err == nil || !strings.Contains(err.Error(), "proxy.yaml:3") {
		t.Errorf("a summary that names no argument gives %v", err)
	}
}
