package authz_test

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
)

// A till is an engine with a few tools that move money, for the tests of
// approvals, budgets and run-time grants.
type till struct {
	*authz.Engine
	t     *testing.T
	files fstest.MapFS
	guard *authz.Guard
	runs  atomic.Int32
}

const (
	tillPermit = `@id("open") permit (principal, action in [Action::"pay", Action::"set", Action::"wipe"], resource);`
	tillForbid = `@id("large") @approval("authorize") forbid (principal, action in [Action::"pay", Action::"set"], resource) when { context.args.amount > 100 };`
	tillAdmins = `@id("admins") permit (principal in Role::"admin", action == Action::"authorize", resource);`
	tillPolicy = tillPermit + tillForbid + tillAdmins
)

var (
	tillAnn  = authz.User("ann")
	tillDana = authz.User("dana").In("Role", "admin")
	tillEli  = authz.User("eli").In("Role", "admin")
)

func tillActions() []authz.Action {
	args := []byte(`{"type": "object", "properties": {"amount": {"type": "integer"}, "fee": {"type": "number"}, "to": {"type": "string"}, "memo": {"type": "object"}}}`)
	return []authz.Action{
		{Tool: "pay", Parameters: args},
		{Tool: "set", Parameters: args, Idempotent: true},
		{Tool: "wipe", Parameters: args, Confirm: true},
		{Tool: "pay_account", ID: "pay", Resource: `Account::"{to}"`, Parameters: args},
	}
}

// newVotingTill declares no tools, like the process of a command.
func newVotingTill(t *testing.T, policy string, opts authz.Options) *till {
	t.Helper()
	d := &till{t: t, files: fstest.MapFS{"till.cedar": {Data: []byte(policy)}}}
	opts.Logger = slog.New(slog.DiscardHandler)
	var err error
	if d.Engine, err = authz.Load(d.files, &opts); err != nil {
		t.Fatal(err)
	}
	return d
}

func newTill(t *testing.T, policy string, opts authz.Options) *till {
	t.Helper()
	d := newVotingTill(t, policy, opts)
	var err error
	if d.guard, err = d.Declare(tillActions()); err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *till) rewrite(policy string) {
	d.t.Helper()
	d.files["till.cedar"].Data = []byte(policy)
	d.ok(d.Reload())
}

func (d *till) ok(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *till) run(req authz.Request, outcome authz.Outcome) *authz.Decision {
	return d.guard.Do(d.t.Context(), req, func(*authz.Decision) authz.Outcome {
		d.runs.Add(1)
		return outcome
	})
}

// expect makes a call, which must run exactly if no refusal is wanted.
func (d *till) expect(want authz.Refusal, req authz.Request) *authz.Decision {
	d.t.Helper()
	before := d.runs.Load()
	got := d.run(req, authz.Outcome{})
	if ran := d.runs.Load() > before; got.Refusal != want || ran != (want == "") {
		d.t.Fatalf("%s %s by %s: %v (ran: %t), want %q", req.Tool, req.Args, req.Principal.UID, got.Err(), ran, want)
	}
	return got
}

func tillPay(p authz.Principal, args string) authz.Request {
	return authz.Request{Principal: p, Tool: "pay", Args: args}
}

// ask makes a call that must wait, and returns its request's id.
func (d *till) ask(req authz.Request) string {
	d.t.Helper()
	return d.expect(authz.ApprovalPending, req).RequestID
}

func (d *till) approve(p authz.Principal, id string, want authz.ApprovalStatus) {
	d.t.Helper()
	if r, err := d.Approve(d.t.Context(), p, id); err != nil || r.Status != want {
		d.t.Fatalf("Approve by %s = %+v, %v; want %s", p.UID, r, err, want)
	}
}

func (d *till) cannotApprove(p authz.Principal, id string, want error) {
	d.t.Helper()
	if _, err := d.Approve(d.t.Context(), p, id); !errors.Is(err, want) {
		d.t.Fatalf("Approve by %s = %v, want %v", p.UID, err, want)
	}
}

func (d *till) request(p authz.Principal, id string) *authz.ApprovalRequest {
	d.t.Helper()
	r, err := d.Request(d.t.Context(), p, id)
	d.ok(err)
	return r
}

func (d *till) inbox(p authz.Principal) (ids []string) {
	d.t.Helper()
	requests, err := d.Requests(d.t.Context(), p)
	d.ok(err)
	for _, r := range requests {
		ids = append(ids, r.ID)
	}
	return ids
}
