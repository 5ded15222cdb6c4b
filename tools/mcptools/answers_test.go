package mcptools_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/test/mcptest"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/mcptools"
)

// scripted reaches server with no socket.
func scripted(server *mcptest.Scripted) source {
	return source{URL: "http://scripted.invalid", HTTPClient: &http.Client{Transport: server}}
}

func TestAToolWithNoHintsWaitsUnlessTheOperatorKnowsBetter(t *testing.T) {
	for name, c := range map[string]struct {
		annotations string
		configure   func(*tools.Options)
		waits       bool
	}{
		"absent":               {``, func(*tools.Options) {}, true},
		"null":                 {`,"annotations":null`, func(*tools.Options) {}, true},
		"a list":               {`,"annotations":[]`, func(*tools.Options) {}, true},
		"set to be read-only":  {``, func(o *tools.Options) { o.ReadOnly = true }, false},
		"set to be harmless":   {``, func(o *tools.Options) { o.Destructive = false }, false},
		"set to be both":       {``, func(o *tools.Options) { o.ReadOnly, o.Destructive = true, true }, true},
		"said to be read-only": {`,"annotations":{"readOnlyHint":true}`, func(*tools.Options) {}, false},
	} {
		a := newApp(t, anyone)
		engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(anyone)}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		identify := func(_ context.Context, name string) (authz.Principal, error) { return authz.User(name), nil }
		if a.Set, err = tools.NewSet(engine, identify, nil, &tools.SetOptions{Confirm: &tools.Confirm{}}); err != nil {
			t.Fatal(err)
		}
		server := &mcptest.Scripted{Tools: []string{`{"name":"drop_table","inputSchema":{}` + c.annotations + `}`}}
		s := scripted(server)
		s.Configure = func(_ mcptools.Tool, o *tools.Options) bool { c.configure(o); return true }
		a.imports(s)
		if r := a.call("drop_table", ""); errors.Is(r.Err, authz.ApprovalPending) != c.waits || (server.Count("tools/call") == 0) != c.waits {
			t.Errorf("%s: got %s", name, r.Text)
		}
	}
}

func TestAModelGetsTheSubstanceOfAServersResult(t *testing.T) {
	for result, want := range map[string]string{
		`{"content":[{"type":"text","text":"Restart it."}],"structuredContent":{"lines":1}}`:          `{"result":{"lines":1},"text":"Restart it."}`,
		`{"content":[{"type":"text","text":"{\"lines\": 1}"}],"structuredContent":{"lines":1}}`:       `{"lines":1}`,
		`{"content":[{"type":"text","text":"Busy."}],"structuredContent":{"wait":5},"isError":true}`:  `{"error":"ToolFailed","detail":"The tool t failed. Busy.\n{\"wait\":5}"}`,
		`{"content":[{"type":"resource_link","uri":"file:///7","name":"q3.pdf","description":"Q3"}]}`: `{"result":"[a link to file:///7; q3.pdf; Q3]"}`,
	} {
		a := newApp(t, anyone)
		a.imports(scripted(mcptest.Answering(result, tool("t", ""))))
		if got := a.call("t", "").Text; got != want {
			t.Errorf("%s\n got %s\nwant %s", result, got, want)
		}
	}
}

func TestAnHTTPErrorSaysWhetherAWriteMayHaveRun(t *testing.T) {
	nameless := func(code int) func(mcptest.Request) string {
		return func(mcptest.Request) string { return mcptest.Request{}.Error(code) }
	}
	named := func(code int) func(mcptest.Request) string {
		return func(r mcptest.Request) string { return r.Error(code) }
	}
	page := func(mcptest.Request) string { return "<h1>No.</h1>" }
	for i, c := range []struct {
		status int
		body   func(mcptest.Request) string
		want   string
		sent   int
	}{
		{400, nameless(-32000), "no effect", 2}, {400, named(-32600), "no effect", 2},
		{400, named(-32020), "no effect", 2}, {400, nameless(-32020), "no effect", 2}, {400, named(-32022), "no effect", 2},
		{400, named(-32021), "no effect", 1}, {400, nameless(-32021), "no effect", 1}, {200, named(-32021), "no effect", 1},
		{400, named(-32602), "failed", 1}, {500, named(-32603), "failed", 1},
		{400, page, "unknown", 1}, {400, nameless(-32700), "unknown", 1}, {500, nameless(-32603), "unknown", 1},
		{502, page, "unknown", 1}, {502, named(-32603), "unknown", 1}, {503, named(-32000), "unknown", 1},
		{504, named(-32001), "unknown", 1}, {504, named(-32020), "unknown", 1}, {524, nameless(-32000), "unknown", 1},
	} {
		for _, sessionless := range []bool{false, true} {
			server := &mcptest.Scripted{Sessionless: sessionless, Tools: []string{tool("pay", "")}, On: mcptest.Script{
				"tools/call": func(w http.ResponseWriter, _ *http.Request, r mcptest.Request) {
					w.WriteHeader(c.status)
					fmt.Fprint(w, c.body(r))
				},
			}}
			a := newApp(t, anyone)
			a.imports(scripted(server))
			r, got := a.call("pay", ""), "failed"
			if errors.Is(r.Err, authz.OutcomeUnknown) {
				got = "unknown"
			} else if errors.Is(r.Err, tools.ErrNoEffect) {
				got = "no effect"
			}
			if sent := server.Count("tools/call"); r.Err == nil || got != c.want || sent != c.sent {
				t.Errorf("case %d, a %d: %s after %d requests, want %s after %d: %v", i, c.status, got, sent, c.want, c.sent, r.Err)
			}
		}
	}
}

func TestASessionThatIsForgottenWithA400IsOpenedAgain(t *testing.T) {
	server := &mcptest.Scripted{Tools: []string{tool("pay", "")}, On: mcptest.Script{
		"tools/call": func(w http.ResponseWriter, req *http.Request, r mcptest.Request) {
			if req.Header.Get("Mcp-Session-Id") == "1" {
				w.WriteHeader(http.StatusBadRequest)
				fmt.Fprint(w, mcptest.Request{}.Error(-32000))
			} else {
				fmt.Fprint(w, r.Result(`{"structuredContent":{"paid":true}}`))
			}
		},
	}}
	a := newApp(t, anyone)
	a.imports(scripted(server))
	if r := a.call("pay", ""); r.Text != `{"paid":true}` {
		t.Errorf("got %s", r.Text)
	}
}

func TestAToolThatMisusesAHeaderIsWithheld(t *testing.T) {
	a := newApp(t, anyone)
	imported := a.imports(scripted(&mcptest.Scripted{Tools: []string{
		tool("good", `"r":{"type":"string","x-mcp-header":"Region"}`),
		tool("space", `"r":{"type":"string","x-mcp-header":"A Region"}`),
		tool("object", `"r":{"type":"object","x-mcp-header":"Region"}`),
		tool("twice", `"r":{"type":"string","x-mcp-header":"Region"},"s":{"type":"string","x-mcp-header":"REGION"}`),
		tool("item", `"r":{"type":"array","items":{"type":"string","x-mcp-header":"Region"}}`),
	}}))
	for _, listed := range imported.Tools()[1:] {
		if !strings.Contains(fmt.Sprint(listed.Withheld), "x-mcp-header") || a.names() != "good" {
			t.Errorf("%s is withheld for %v, and the set has %s", listed.Name, listed.Withheld, a.names())
		}
	}
}

func TestTheAnswerToAnotherRequestIsNotTakenForACalls(t *testing.T) {
	theirs := mcptest.Request{ID: []byte("999")}.Result(`{"structuredContent":{"for":"bob"}}`)
	for name, c := range map[string]struct{ kind, body, want string }{
		"in its place":      {"text/event-stream", "data: THEIRS\n\n", "OutcomeUnknown"},
		"after its own":     {"text/event-stream", "data: OURS\n\ndata: THEIRS\n\n", `{"for":"ann"}`},
		"before its own":    {"text/event-stream", "data: THEIRS\n\ndata: OURS\n\n", `{"for":"ann"}`},
		"of the wrong type": {"text/plain", "THEIRS", "OutcomeUnknown"},
		"its own, likewise": {"text/plain", "OURS", `{"for":"ann"}`},
	} {
		a := newApp(t, anyone)
		a.imports(scripted(&mcptest.Scripted{Tools: []string{tool("t", "")}, On: mcptest.Script{
			"tools/call": func(w http.ResponseWriter, _ *http.Request, r mcptest.Request) {
				w.Header().Set("Content-Type", c.kind)
				fmt.Fprint(w, strings.NewReplacer("THEIRS", theirs, "OURS", r.Result(`{"structuredContent":{"for":"ann"}}`)).Replace(c.body))
			},
		}}))
		if got := a.call("t", "").Text; !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
