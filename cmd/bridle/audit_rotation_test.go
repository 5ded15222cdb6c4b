package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/app/cli"
	"github.com/bridle/bridle/tools"
)

func TestAuditCommandsFilterARotatedLog(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	path, policies := filepath.Join(t.TempDir(), "audit.jsonl"), auditedPolicies(t, "true")
	log, err := audit.OpenFile(path, &audit.FileOptions{MaxBytes: 1})
	check(err)
	engine, err := authz.Load(os.DirFS(policies), &authz.Options{Audit: log})
	check(err)
	actions, err := tools.ReadActions(os.DirFS(policies))
	check(err)
	guard, err := engine.Declare(actions)
	check(err)
	for i, tenant := range []cedar.String{"acme", "globex", "acme"} {
		p := authz.User("ann")
		p.Attributes = cedar.NewRecord(cedar.RecordMap{"tenant": tenant})
		request := authz.Request{Principal: p, Tool: "pay", Args: `{"to":"bob"}`, Facts: authz.Facts{Known: true, Run: fmt.Sprint("run-", i)}}
		guard.Do(t.Context(), request, func(*authz.Decision) authz.Outcome { return authz.Outcome{} })
	}
	check(log.Close())

	bridle(t, "audit", "verify", path).want(cli.Done, "is whole: 11 records in 6 files")
	bridle(t, "audit", "report", path).want(cli.Done, "Calls: 3.")
	bridle(t, "audit", "report", path, "--attr", "tenant=acme").want(cli.Done, "Calls: 2.", "| `outcome` | 2 |")
	bridle(t, "audit", "report", path, "--request", "none").want(cli.Done, "no records")
	bridle(t, "audit", "replay", path, "--policies", policies, "--run", "run-1").want(cli.Done, "Replayed 1 call:")
	bridle(t, "audit", "report", path, "--attr", "tenant=").want(cli.Usage, "NAME=VALUE")
	bridle(t, "audit", "report", path, "--run", "").want(cli.Usage, "--run is empty")

	check(os.Remove(path))
	check(os.Remove(path + ".part-000002"))
	bridle(t, "audit", "verify", path).want(cli.Done, "is whole from record 4", "8 records in 4 files", "nothing vouches")
	bridle(t, "audit", "report", path).want(cli.Done, "Calls: 2.", "oldest files are gone")
	check(os.Remove(path + ".part-000004"))
	bridle(t, "audit", "report", path).want(cli.Failed, "part-000004", "--no-verify")
	bridle(t, "audit", "report", path, "--no-verify").want(cli.Done, "Calls: 2.")
}

// grantingArgs returns a function that gives the arguments of a command that writes one record to a log.
func grantingArgs(t *testing.T, log string) func(flags ...string) []string {
	policies, n := dirWith(t, map[string]string{"p.cedar": "permit (principal, action, resource);"}), 0
	return func(flags ...string) []string {
		n++
		store := filepath.Join(filepath.Dir(log), fmt.Sprint(n, ".db"))
		return append([]string{"grants", "add", "--policies", policies, "--store", store, "--audit", log,
			"--member", `User::"` + strings.Repeat("a", 500) + `"`, "--in", `Role::"b"`}, flags...)
	}
}

// proposeThrough has a server with some flags write one record to a log.
func proposeThrough(t *testing.T, log string, flags ...string) {
	s := newServed(t)
	agent := s.agent()
	url, stop := s.start(append([]string{"--audit", log}, flags...)...)
	_, err := s.client(url, agent, nil).Propose(t.Context(), strings.Repeat("a", 60), map[string]string{"note": strings.Repeat("a", 500)})
	s.is(err, authz.UnknownTool)
	stop().want(cli.Done)
}

func TestAServerRotatesOnlyWhenAskedAndOtherWritersFollow(t *testing.T) {
	log := filepath.Join(t.TempDir(), "audit.jsonl")
	proposeThrough(t, log)
	proposeThrough(t, log, "--audit-max-size", "1MiB")
	bridle(t, "audit", "verify", log).want(cli.Done, "is whole: 2 records.")
	proposeThrough(t, log, "--audit-max-size", "1kB", "--audit-daily")
	bridle(t, grantingArgs(t, log)()...).want(cli.Done)
	bridle(t, "audit", "verify", log).want(cli.Done, "5 records in 2 files")

	s := newServed(t)
	s.agent()
	for _, size := range []string{"100", "0", "-1MB", "big", ""} {
		bridle(t, s.args("--audit", log, "--audit-max-size", size)...).want(cli.Usage, "at least 1kB")
	}
	bridle(t, s.args("--audit-daily")...).want(cli.Usage, "need an audit log")
	bridle(t, s.args("--audit", log, "--audit-sign-every", "1s")...).want(cli.Usage, "--audit-key")
}

func TestTheLastReleaseRefusesItsLogOnceThatHasRotated(t *testing.T) {
	program := os.Getenv("BRIDLE_TEST_RELEASE")
	if program == "" {
		t.Skip("BRIDLE_TEST_RELEASE does not name the last release's command")
	}
	log, key := filepath.Join(t.TempDir(), "audit.jsonl"), filepath.Join(t.TempDir(), "audit.key")
	bridle(t, "audit", "keygen", key).want(cli.Done)
	args := grantingArgs(t, log)
	old := func(fails bool, args ...string) {
		t.Helper()
		out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
		if (err != nil) != fails || strings.Contains(string(out), "upgrade Bridle") != fails {
			t.Fatalf("%v: %s", err, out)
		}
	}
	old(false, args("--audit-key", key)...)
	proposeThrough(t, log, "--audit-key", key, "--audit-max-size", "1kB")
	old(true, args("--audit-key", key)...)
	old(true, "audit", "verify", log)
	bridle(t, "audit", "verify", log, "--key", key+".pub").want(cli.Done, "is whole: 3 records in 2 files")

	if err := os.Remove(log); err != nil {
		t.Fatal(err)
	}
	old(true, args("--audit-key", key)...)
	bridle(t, "audit", "verify", log, "--key", key+".pub").want(cli.Done, "is whole from record 2")
}
