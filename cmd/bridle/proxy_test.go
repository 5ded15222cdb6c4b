package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/cli"
	"github.com/bridle/bridle/internal/mcptest"
)

func TestProxyInitGivesAConfigThatServes(t *testing.T) {
	upstream := mcptest.NewUpstream(mcptest.Tool("look", "", `"annotations":{"readOnlyHint":true}`), mcptest.Tool("erase", ""))
	url, config := mcptest.Listen(t, upstream.Handler(t, true)).URL, filepath.Join(t.TempDir(), "proxy.yaml")
	printed := bridle(t, "proxy", "--init", url).want(cli.Done, "look: {mode: guard, pin: ").stdout
	bridle(t, "proxy", "--init", "--config", config, url).want(cli.Done, "proxy.cedar")
	bridle(t, "proxy", "--init", "--config", config, url).want(cli.Failed, "is there already")
	bridle(t, "proxy", "--init", "--config", config).want(cli.Done, printed)

	var stdout, stderr bytes.Buffer
	root := rootCommand()
	root.SetIn(strings.NewReader(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look","arguments":{"at":1}}}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"erase"}}`))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	ran{t, cli.Run(t.Context(), root, []string{"proxy", "--config", config}), stdout.String(), stderr.String()}.want(cli.Done, `"structuredContent":{"at":1}`, "AuthzDenied")
	if lines := strings.Count(stdout.String(), "\n"); lines != 3 || len(upstream.Calls()) != 1 {
		t.Errorf("the upstream got %q, and the output is:\n%s", upstream.Calls(), &stdout)
	}
	if log, err := os.ReadFile(filepath.Join(filepath.Dir(config), "audit.jsonl")); err != nil || !bytes.Contains(log, []byte(`"tool":"erase"`)) {
		t.Errorf("the audit log: %v\n%s", err, log)
	}
}

func TestProxyRefusesWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"":                                  "--config is missing",
		"--init":                            "needs an upstream",
		"--config c npx":                    "unexpected argument",
		"--config c --listen 127.0.0.1:0":   "tokens",
		"--config c --host example.com":     "--host needs --listen",
		"--config c --listen :0 --tokens t": "beyond loopback",
		"--config c --listen= --tokens t":   "needs a host and a port",
		"--config c --listen x --tokens t --host=https://example.com": "bare name",
	} {
		bridle(t, append([]string{"proxy"}, strings.Fields(args)...)...).want(cli.Usage, want)
	}
}
