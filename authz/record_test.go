package authz_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

const (
	staffMaySearch = `@id("staff") @obligations("notify:owner")
		permit (principal in Role::"staff", action == Action::"search", resource);`
	annIsSupport = `[{"uid": {"type": "User", "id": "ann"}, "attrs": {}, "parents": [{"type": "Role", "id": "support"}]},
		{"uid": {"type": "Role", "id": "support"}, "attrs": {}, "parents": [{"type": "Role", "id": "staff"}]}]`
	annsLimit = `bounds: [{id: ann-limit, to: 'User::"ann"', action: search, argument: limit, maximum: 50, default: 10}]`
)

var auditedActions = []authz.Action{
	{Tool: "search", ReadOnly: true, Parameters: json.RawMessage(`{"type": "object", "properties": {"region": {"type": "string"}, "limit": {"type": "integer"}}}`)},
	{Tool: "clock", Ungoverned: true, Parameters: json.RawMessage(`{"type": "object"}`)},
}

func auditedDirectory(policies, grants string) fstest.MapFS {
	return fstest.MapFS{"p.cedar": {Data: []byte(policies)}, "entities.json": {Data: []byte(annIsSupport)}, "grants.yaml": {Data: []byte(grants)}}
}

// An audited is a guard whose records can be looked at.
type audited struct {
	testing.TB
	*authz.Guard
	engine *authz.Engine
	log    *audit.Memory
}

func newAudited(t testing.TB, dir fstest.MapFS, opts authz.Options, actions ...authz.Action) audited {
	t.Helper()
	a := audited{TB: t, log: new(audit.Memory)}
	if opts.Logger = slog.New(slog.DiscardHandler); opts.Audit == nil {
		opts.Audit = a.log
	}
	var err error
	if a.engine, err = authz.Load(dir, &opts); err == nil {
		a.Guard, err = a.engine.Declare(actions)
	}
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func annCalls(tool, args string) authz.Request {
	return authz.Request{Principal: authz.User("ann"), Tool: tool, Args: args}
}

// call makes a call whose body fails with err, and returns its records.
func (a audited) call(req authz.Request, err error) []*audit.Record {
	before := len(a.log.Records())
	a.Do(a.Context(), req, func(*authz.Decision) authz.Outcome { return authz.Outcome{Err: err} })
	return a.log.Records()[before:]
}

func (a audited) text() string {
	text, err := json.Marshal(a.log.Records())
	if err != nil {
		a.Fatal(err)
	}
	return string(text)
}

func TestADecisionIsRecordedBeforeItsBodyAndTheOutcomeAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{}, auditedActions...)
		req := annCalls("search", `{"region": "eu", "limit": 900}`)
		req.Key, req.Principal = "k", req.Principal.In("Team", "eu").With("level", cedar.Long(3))
		req.Principal.Labels = map[string]string{"tenant": "acme"}
		req.Facts = authz.Facts{Known: true, Run: "run", Completed: []string{"login"}, UserMessages: []string{"my private words: 900 rows"}}
		start := time.Now()
		a.Do(t.Context(), req, func(*authz.Decision) authz.Outcome {
			if n := len(a.log.Records()); n != 1 {
				t.Errorf("the body ran after %d records", n)
			}
			time.Sleep(time.Second)
			return authz.Outcome{Err: errors.New("no such table"), Size: 7}
		})

		decided := audit.Record{
			Kind: audit.Decision, Time: start, Key: "k", Run: "run", Principal: `User::"ann"`, Labels: req.Principal.Labels,
			Tool: "search", Action: "search", Resource: `Resource::"search"`,
		}
		ended := decided
		ended.Kind, ended.Time, ended.Duration = audit.Outcome, start.Add(time.Second), time.Second
		ended.Result, ended.Detail, ended.Size = audit.Failed, "no such table", 7
		decided.Result, decided.Proposed, decided.Arguments = audit.Allowed, req.Args, json.RawMessage(`{"region":"eu","limit":10}`)
		decided.Rejections = []audit.Rejection{{Name: "limit", Rule: "maximum", Reason: "must be at most 50", Policy: "ann-limit", Value: json.RawMessage("900")}}
		decided.Defaults, decided.Policies, decided.Obligations = []string{"limit"}, []string{"staff"}, []string{"notify:owner"}
		decided.Ancestors = []string{`Role::"support"`, `Team::"eu"`, `Role::"staff"`}
		decided.Given = audit.Given{Parents: []string{`Team::"eu"`}, Attributes: json.RawMessage(`{"level":3}`)}
		decided.Facts = audit.Facts{Tracked: true, Completed: []string{"login"}, FromUser: []string{"limit"}}
		got := a.log.Records()
		if diff := cmp.Diff([]*audit.Record{&decided, &ended}, got, cmpopts.IgnoreFields(decided, "Directory")); diff != "" {
			t.Error(diff)
		}
		if len(got[0].Directory) != 64 || strings.Contains(a.text(), "private") {
			t.Errorf("want the directory's hash and none of the user's words: %s", a.text())
		}
	})
}

func TestEveryKindOfCallIsRecorded(t *testing.T) {
	a := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{}, auditedActions...)
	for name, c := range map[string]struct {
		req  authz.Request
		want string
	}{
		"refused":    {authz.Request{Principal: authz.User("bob"), Tool: "search"}, "AuthzDenied"},
		"anonymous":  {authz.Request{Tool: "search"}, "NoContext"},
		"ungoverned": {authz.Request{Tool: "clock"}, "allow ok"},
		"unknown":    {annCalls(strings.Repeat("x", 1<<20), "{}"), "UnknownTool"},
		"cut off":    {annCalls("search", `{"limit":`), "ValidationFailed"},
		"too long":   {annCalls("search", strings.Repeat("\xff\x00", 4<<20)), "ValidationFailed"},
	} {
		var got []string
		for _, r := range a.call(c.req, nil) {
			if got = append(got, r.Result); len(r.Tool) > 300 || len(r.Proposed) > 2<<20 {
				t.Errorf("%s: the record has no limit", name)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

type sinkFunc func(context.Context, *audit.Record) error

func (f sinkFunc) Write(ctx context.Context, r *audit.Record) error { return f(ctx, r) }

func TestCancellingDoesNotStopTheRecord(t *testing.T) {
	var got []string
	sink := sinkFunc(func(ctx context.Context, r *audit.Record) error {
		if ctx.Err() == nil {
			got = append(got, string(r.Kind)+" "+r.Result)
		}
		return ctx.Err()
	})
	a := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{Audit: sink}, auditedActions...)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a.Decide(ctx, annCalls("search", ""))
	for range 2 {
		a.Do(ctx, annCalls("search", ""), func(*authz.Decision) authz.Outcome { cancel(); return authz.Outcome{} })
	}
	if err := a.engine.RecordCancelled(ctx, authz.User("ann"), "run"); err != nil {
		t.Error(err)
	}
	if diff := cmp.Diff([]string{"decision allow", "outcome ok", "decision Cancelled", "cancelled "}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNothingRunsOrIsSpentWithoutItsRecord(t *testing.T) {
	const once = `@id("once") @budget("{\"max\": 1, \"per\": \"1h\"}") permit (principal, action == Action::"search", resource);`
	for name, fail := range map[string]sinkFunc{
		"error": func(context.Context, *audit.Record) error { return errors.New("disk full") },
		"panic": func(context.Context, *audit.Record) error { panic("oops") },
		"hang":  func(ctx context.Context, _ *audit.Record) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				broken := true
				sink := sinkFunc(func(ctx context.Context, r *audit.Record) error {
					if broken && r.Kind == audit.Decision {
						return fail(ctx, r)
					}
					return nil
				})
				a, runs := newAudited(t, auditedDirectory(once, annsLimit), authz.Options{Audit: sink}, auditedActions...), 0
				body := func(*authz.Decision) authz.Outcome { runs++; return authz.Outcome{} }
				for _, tool := range []string{"search", "clock"} {
					if d := a.Do(t.Context(), annCalls(tool, ""), body); d.Refusal != authz.Unavailable || runs != 0 {
						t.Errorf("%s: got %q after %d runs", tool, d.Refusal, runs)
					}
				}
				broken = false
				if d := a.Do(t.Context(), annCalls("search", ""), body); runs != 1 {
					t.Errorf("once the sink is back: %v", d.Err())
				}
			})
		})
	}
}

// BenchmarkRecordedCall is one call, with its two records.
func BenchmarkRecordedCall(b *testing.B) {
	file, err := audit.OpenFile(filepath.Join(b.TempDir(), "audit.jsonl"), nil)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	for name, sink := range map[string]audit.Sink{"off": nil, "file": file} {
		b.Run(name, func(b *testing.B) {
			engine, err := authz.Load(auditedDirectory(staffMaySearch, annsLimit), &authz.Options{Audit: sink})
			if err != nil {
				b.Fatal(err)
			}
			guard, err := engine.Declare(auditedActions)
			if err != nil {
				b.Fatal(err)
			}
			req := annCalls("search", `{"region":"eu","limit":5}`)
			req.Facts.UserMessages = []string{"Show me 5 open orders in eu."}
			b.ReportAllocs()
			for b.Loop() {
				guard.Do(b.Context(), req, func(*authz.Decision) authz.Outcome { return authz.Outcome{} })
			}
		})
	}
}

func TestAGiantNameOrKeyIsRefusedAndCutShort(t *testing.T) {
	giant := strings.Repeat("x", 1<<20)
	for _, c := range []struct {
		tool, key string
		want      authz.Refusal
	}{{giant, "k", authz.UnknownTool}, {"search", giant, authz.ValidationFailed}, {"clock", giant, authz.ValidationFailed}, {"search", giant[:256], ""}} {
		a := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{}, auditedActions...)
		req := annCalls(c.tool, "{}")
		req.Key = c.key
		d := a.Propose(t.Context(), req)
		if n := len(d.Tool + d.Key + d.Detail + a.text()); d.Refusal != c.want || n > 4096 {
			t.Errorf("%.10s with the key %.10s: %q in %d bytes, want %q", c.tool, c.key, d.Refusal, n, c.want)
		}
	}
}
