package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/app/cli"
	"github.com/bridle/bridle/internal/test/mcptest"
)

func TestProxyKeepsARunAcrossRestartsUntilItIsCleared(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../../testdata/mcp/many")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("WEB_URL", mcptest.Listen(t, mcptest.NewUpstream(mcptest.Tool("fetch", "")).Handler(t, true)).URL)
	t.Setenv("BANK_URL", mcptest.Listen(t, mcptest.NewUpstream(mcptest.Tool("pay", "")).Handler(t, true)).URL)
	config := filepath.Join(dir, "proxy.yaml")
	text, err := os.ReadFile(config)
	if err := errors.Join(err, os.WriteFile(config, append(text, "audit: ./audit.jsonl\n"...), 0o600)); err != nil {
		t.Fatal(err)
	}
	call := func(tool, want string) {
		t.Helper()
		var stdout bytes.Buffer
		var stderr mcptest.Log
		root := rootCommand()
		root.SetIn(strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"ran":1}}}`, tool)))
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		ran{t, cli.Run(t.Context(), root, []string{"proxy", "--config", config}), stdout.String(), stderr.String()}.want(cli.Done, want)
	}
	clearRun := func(who string) ran { return bridle(t, "proxy", "--config", config, "--clear-run", who) }

	clearRun(`User::"erin"`).want(cli.Failed, "there is no store")
	call("bank_pay", `{"ran":1}`)
	call("web_fetch", `{"ran":1}`)
	clearRun(`User::"eirn"`).want(cli.Failed, "holds no run")
	clearRun("erin").want(cli.Usage, "--clear-run")
	call("bank_pay", "AuthzDenied")
	clearRun(`User::"erin"`).want(cli.Done, "Cleared the run")
	log, err := os.ReadFile(filepath.Join(dir, "audit.jsonl"))
	if err != nil || bytes.Count(log, []byte(`"result":"clear"`)) != 1 || !bytes.Contains(log, []byte(`"resource":"User::\"erin\""`)) {
		t.Errorf("the log is %s, %v", log, err)
	}
	bridle(t, "audit", "report", filepath.Join(dir, "audit.jsonl")).want(cli.Done)
	call("bank_pay", `{"ran":1}`)
	bridle(t, "proxy", "--config", passAll(t), "--clear-run", `User::"erin"`).want(cli.Failed, "keeps no runs")
}
