package proxy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/proxy"
	"github.com/bridle/bridle/internal/test/mcptest"
)

// A governed is a proxy under a policy of the test's own.
type governed struct {
	rig
	engine *authz.Engine
	log    mcptest.Log
}

// govern opens a proxy, which is for stdio if its config names a principal. store may be nil.
func govern(t *testing.T, config, policy string, store authz.Store) (*governed, error) {
	t.Helper()
	dir, g := t.TempDir(), new(governed)
	path := filepath.Join(dir, "proxy.yaml")
	if err := errors.Join(os.WriteFile(path, []byte(config+"\npolicies: ."), 0o600), os.WriteFile(filepath.Join(dir, "p.cedar"), []byte(policy), 0o600)); err != nil {
		t.Fatal(err)
	}
	c, err := proxy.Read(path, strings.Contains(config, "principal: User"))
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.NewTextHandler(&g.log, nil))
	if g.engine, err = authz.Load(os.DirFS(dir), &authz.Options{Audit: &g.audit, Logger: log, Store: store}); err != nil {
		return nil, err
	}
	if g.Proxy, err = proxy.Open(t.Context(), c, g.engine, log); err == nil {
		t.Cleanup(g.Close)
	}
	return g, err
}

func mustGovern(t *testing.T, config, policy string, store authz.Store) *governed {
	t.Helper()
	g, err := govern(t, config, policy, store)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func vendorsFor(t *testing.T, user string) string {
	return fmt.Sprintf("upstream: {url: %q}\nprincipal: User::%q\ndefault: guard", mcptest.Listen(t, mcptest.Vendors()).URL, user)
}

// transcript returns all that the proxy writes for one call that asks for progress.
func (r *rig) transcript(t *testing.T, tool string) string {
	t.Helper()
	var out mcptest.Log
	in := `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}` + "\n" +
		fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"_meta":{"progressToken":7}}}`, tool)
	if err := r.Serve(t.Context(), strings.NewReader(in), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWhatPolicyHidesLeavesInNoForm(t *testing.T) {
	erin, fiona := mustGovern(t, vendorsFor(t, "erin"), mcptest.VendorPolicy, nil), mustGovern(t, vendorsFor(t, "fiona"), mcptest.VendorPolicy, nil)
	for _, c := range mcptest.VendorCalls {
		if all := erin.transcript(t, c.Tool); strings.Contains(all, mcptest.Hidden) || !strings.Contains(all, `"progress":1`) {
			t.Errorf("for %s, erin is sent:\n%s", c.Tool, all)
		}
		if all := fiona.transcript(t, c.Tool); strings.Count(all, mcptest.Hidden) < 2 || strings.Contains(all, "_authz") {
			t.Errorf("for %s, fiona is sent:\n%s", c.Tool, all)
		}
		result := erin.ask(t, "tools/call", fmt.Sprintf(`{"name":%q}`, c.Tool))
		content, structured := result.Get("content").Items, result.Get("structuredContent").String()
		if len(content) != 1 || content[0].Get("text").Text != structured || !strings.HasPrefix(structured, c.Told) ||
			(result.Get("isError").Text == "true") != strings.Contains(c.Told, "ToolFailed") {
			t.Errorf("%s gives %s", c.Tool, result)
		}
	}
	if kept := fmt.Sprintf("%s %s", &erin.log, inJSON(erin.audit.Records())); strings.Contains(kept, mcptest.Hidden) {
		t.Errorf("the logs hold:\n%s", kept)
	}
}

func inJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func TestAFilteredResultFitsTheOutputSchema(t *testing.T) {
	g := mustGovern(t, vendorsFor(t, "erin"), mcptest.VendorPolicy, nil)
	for _, listed := range g.ask(t, "tools/list", "{}").Get("tools").Items[:3] {
		var schema jsonschema.Schema
		var sent any
		text := g.ask(t, "tools/call", fmt.Sprintf(`{"name":%s}`, listed.Get("name"))).Get("structuredContent").String()
		if err := errors.Join(json.Unmarshal([]byte(listed.Get("outputSchema").String()), &schema), json.Unmarshal([]byte(text), &sent)); err != nil {
			t.Fatal(err)
		}
		resolved, err := schema.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := resolved.Validate(sent); err != nil || resolved.Validate(map[string]any{}) == nil {
			t.Errorf("%s against %s: %v", text, listed, err)
		}
	}
}

func TestALongFilteredResultIsNotCutAndCannotForgeTheNote(t *testing.T) {
	kept := `"_authz":"mine","n":9007199254740993,"notes":"` + strings.Repeat("x", 300<<10) + `"`
	url := mcptest.Listen(t, mcptest.Answering(`{"structuredContent":{"pin":1,`+kept+`}}`, tool("read", ""))).URL
	g := mustGovern(t, fmt.Sprintf("upstream: {url: %q}\nprincipal: User::\"erin\"\ndefault: guard", url),
		`permit (principal, action, resource); @hide_fields("pin") forbid (principal, action, resource);`, nil)
	if got := g.ask(t, "tools/call", `{"name":"read"}`).Get("structuredContent").String(); !strings.HasPrefix(got, `{"result":{`+kept+`},"_authz":{"decision"`) {
		t.Errorf("got %.200s", got)
	}
}

func TestHiddenPathsAreCheckedAgainstTheOutputSchema(t *testing.T) {
	_, err := govern(t, vendorsFor(t, "erin"), `@hide_fields("vendor.ibna") forbid (principal, action == Action::"read", resource);`, nil)
	mcptest.Contains(t, fmt.Sprint(err), "p.cedar:1", "hides vendor.ibna", "did you mean iban?")
}

func TestASuspensionStopsAPassedToolAndDropsItFromTheList(t *testing.T) {
	g := mustGovern(t, strings.Replace(vendorsFor(t, "erin"), "guard", "pass", 1), "", nil)
	for _, version := range mcptest.Versions {
		c := mcptest.Connect(t, mcptest.Pipes(t, g.Serve), version)
		stop := authz.Suspension{Tool: "prose", Reason: "a drill"}
		if err := g.engine.Suspend(t.Context(), authz.User("olga"), stop); err != nil {
			t.Fatal(err)
		}
		mcptest.Receive(t, c.Changed)
		if text, result := c.Call("prose", "{}"); slices.Contains(c.Names(), "prose") || len(c.Names()) != 7 || !result.IsError || !strings.Contains(text, "Suspended") {
			t.Errorf("the list is %q, and the call gives %s", c.Names(), text)
		}
		if err := g.engine.Resume(t.Context(), authz.User("olga"), stop); err != nil {
			t.Fatal(err)
		}
		mcptest.Receive(t, c.Changed)
		if _, result := c.Call("prose", "{}"); !slices.Contains(c.Names(), "prose") || result.IsError {
			t.Errorf("after it is resumed the list is %q, and the call gives %+v", c.Names(), result)
		}
	}
}

func TestContentThatCannotBeReadIsWithheldWhole(t *testing.T) {
	answer := `{"content":[{"type":"text","text":"[{\"pin\":\"` + mcptest.Hidden + `\"}]"},{"type":"image","data":[1]}]}`
	for _, rule := range []string{
		`@hide_fields("[].pin") forbid (principal, action, resource);`,
		`@hide_rows("") forbid (principal, action, resource) when { context.row has pin };`,
	} {
		url := mcptest.Listen(t, mcptest.Answering(answer, tool("read", ""))).URL
		g := mustGovern(t, fmt.Sprintf("upstream: {url: %q}\nprincipal: User::\"erin\"\ndefault: guard", url), `permit (principal, action, resource);`+rule, nil)
		if all := g.transcript(t, "read"); strings.Contains(all, mcptest.Hidden) || !strings.Contains(all, `"hidden":["*"]`) {
			t.Errorf("under %s erin is sent:\n%s", rule, all)
		}
	}
}
