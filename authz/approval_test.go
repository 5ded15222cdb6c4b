package authz_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/google/go-cmp/cmp"

	"github.com/bridle/bridle/authz"
)

var tillLarge = tillPay(tillAnn, `{"amount": 500, "to": "bo"}`)

func TestApprovalLetsTheSameCallRunOnce(t *testing.T) {
	var told []string
	d := newTill(t, tillPolicy, authz.Options{Approvals: authz.ApprovalOptions{OnRequest: func(_ context.Context, r *authz.ApprovalRequest) {
		told = append(told, r.ID)
		panic("a faulty hook changes nothing")
	}}})
	d.expect("", tillPay(tillAnn, `{"amount": 100}`))
	id, respelled := d.ask(tillLarge), tillPay(tillAnn, `{"to":"bo","amount":"500"}`)
	if again := d.ask(respelled); again != id {
		t.Errorf("the same call found request %s, then %s", id, again)
	}
	d.approve(tillDana, id, authz.StatusApproved)
	if spent := d.expect("", respelled).RequestID; spent != id || d.request(tillAnn, id).Status != authz.StatusSpent {
		t.Errorf("the call spent %q, want %s", spent, id)
	}
	if next := d.ask(tillLarge); next == id || !slices.Equal(told, []string{id, next}) {
		t.Errorf("the hook was told of %v, want %s and %s", told, id, next)
	}
}

func TestApprovalIsNoGood(t *testing.T) {
	role := authz.Grants{Memberships: []authz.Membership{{Member: tillDana.UID, In: tillDana.Parents[0]}}}
	for name, c := range map[string]struct {
		then func(d *till, id string, call *authz.Request)
		// The call is refused with byCall, or with byID if it names the request.
		byCall, byID authz.Refusal
	}{
		"for changed arguments": {func(_ *till, _ string, r *authz.Request) { r.Args = `{"amount": 501, "to": "bo"}` }, authz.ApprovalPending, authz.AuthzDenied},
		"for one more argument": {func(_ *till, _ string, r *authz.Request) { r.Args = `{"amount": 500, "to": "bo", "fee": 0}` }, authz.ApprovalPending, authz.AuthzDenied},
		"for another principal": {func(_ *till, _ string, r *authz.Request) { r.Principal = authz.User("bo") }, authz.ApprovalPending, authz.AuthzDenied},
		"for another tool":      {func(_ *till, _ string, r *authz.Request) { r.Tool = "set" }, authz.ApprovalPending, authz.AuthzDenied},
		"for a nested call":     {func(_ *till, _ string, r *authz.Request) { r.Parent = new(authz.Decision) }, authz.AuthzDenied, authz.AuthzDenied},
		"after it expires":      {func(*till, string, *authz.Request) { time.Sleep(10 * time.Minute) }, authz.ApprovalPending, authz.ApprovalDenied},
		"after it is spent":     {func(d *till, _ string, r *authz.Request) { d.expect("", *r) }, authz.ApprovalPending, authz.OutcomeUnknown},
		"after the permit is withdrawn": {func(d *till, _ string, _ *authz.Request) {
			d.rewrite(tillForbid + tillAdmins)
		}, authz.AuthzDenied, authz.AuthzDenied},
		"after a plain forbid is added": {func(d *till, _ string, _ *authz.Request) {
			d.rewrite(tillPolicy + `forbid (principal, action == Action::"pay", resource);`)
		}, authz.AuthzDenied, authz.AuthzDenied},
		"after the quorum is raised": {func(d *till, _ string, _ *authz.Request) {
			d.rewrite(tillPermit + `@quorum("2")` + tillForbid + tillAdmins)
		}, authz.ApprovalPending, authz.ApprovalDenied},
		"after the approvers' permit is withdrawn": {func(d *till, _ string, _ *authz.Request) {
			d.rewrite(tillPermit + tillForbid)
		}, authz.ApprovalPending, authz.ApprovalDenied},
		"after the approver loses the role": {func(d *till, _ string, _ *authz.Request) {
			d.ok(d.Revoke(d.t.Context(), tillEli, role))
		}, authz.ApprovalPending, authz.ApprovalDenied},
		"after it is withdrawn": {func(d *till, id string, _ *authz.Request) {
			_, err := d.Withdraw(d.t.Context(), tillAnn, id)
			d.ok(err)
		}, authz.ApprovalPending, authz.ApprovalDenied},
		"after another approver denies it": {func(d *till, id string, _ *authz.Request) {
			_, err := d.Deny(d.t.Context(), tillEli, id, "")
			d.ok(err)
		}, authz.ApprovalDenied, authz.ApprovalDenied},
	} {
		t.Run(name, func(t *testing.T) {
			for _, named := range []bool{false, true} {
				synctest.Test(t, func(t *testing.T) {
					d, call, want := newTill(t, tillPolicy, authz.Options{}), tillLarge, c.byCall
					d.ok(d.Grant(t.Context(), tillEli, role))
					id := d.ask(call)
					d.approve(authz.User("dana"), id, authz.StatusApproved)
					if c.then(d, id, &call); named {
						call.Approval, want = id, c.byID
					}
					if got := d.expect(want, call); want == authz.ApprovalPending && got.RequestID == id {
						t.Error("the call waits for the old request")
					}
				})
			}
		})
	}
}

func TestNamedApprovalIsRedeemedOnce(t *testing.T) {
	d := newTill(t, tillPolicy, authz.Options{})
	call := authz.Request{Principal: tillAnn, Tool: "set", Args: tillLarge.Args, Key: "k"}
	call.Approval = d.guard.Propose(t.Context(), call).RequestID
	d.expect(authz.ApprovalPending, call)
	d.approve(tillDana, call.Approval, authz.StatusApproved)
	d.expect("", call)
	d.expect(authz.OutcomeUnknown, call)
	// A call that policy would allow anyway still runs only by spending what it names.
	for _, id := range []string{call.Approval, "unknown", "no\x00id"} {
		d.expect(authz.AuthzDenied, authz.Request{Principal: tillAnn, Tool: "pay", Args: `{"amount": 1}`, Approval: id})
	}
}

func TestOnlyDoSpendsAndDecideOpensNothing(t *testing.T) {
	d := newTill(t, `@budget("{\"max\": 1, \"per\": \"1h\"}")`+tillPolicy, authz.Options{})
	if got := d.guard.Decide(t.Context(), tillLarge); got.Refusal != authz.ApprovalPending || got.RequestID != "" || d.inbox(tillDana) != nil {
		t.Fatalf("Decide = %v, with request %q", got.Err(), got.RequestID)
	}
	d.approve(tillDana, d.guard.Propose(t.Context(), tillLarge).RequestID, authz.StatusApproved)
	d.ok(d.guard.Decide(t.Context(), tillLarge).Err())
	d.ok(d.guard.Propose(t.Context(), tillLarge).Err())
	d.expect("", tillLarge)
}

func TestEveryNeedMustBeMetByDifferentPeople(t *testing.T) {
	d := newTill(t, tillPermit+`@quorum("2")`+tillForbid+tillAdmins+
		`@id("sure") @approval("self") forbid (principal, action == Action::"pay", resource);`, authz.Options{})
	call := tillPay(tillAnn.In("Role", "admin"), tillLarge.Args)
	id := d.ask(call)
	for _, voter := range []authz.Principal{tillDana, tillDana, call.Principal} {
		d.approve(voter, id, authz.StatusPending)
		d.ask(call)
	}
	want := []authz.ApprovalNeed{{Policy: "large", Action: "authorize", Quorum: 2, Approvals: 1}, {Policy: "sure", Action: "self", Quorum: 1, Approvals: 1}}
	if diff := cmp.Diff(want, d.request(tillEli, id).Needs); diff != "" {
		t.Error(diff)
	}
	d.approve(tillEli, id, authz.StatusApproved)
	d.expect("", call)
}

func TestConfirmationIsTheUsersOwnAndLiftsNoPolicy(t *testing.T) {
	d := newTill(t, tillPolicy+`@id("wipes") @approval("authorize") forbid (principal, action == Action::"wipe", resource) when { context.args has to };`, authz.Options{})
	plain, held := authz.Request{Principal: tillAnn, Tool: "wipe"}, authz.Request{Principal: tillAnn, Tool: "wipe", Args: `{"to": "all"}`}
	id := d.ask(plain)
	d.cannotApprove(tillDana, id, authz.ErrNoRequest)
	d.approve(tillAnn, id, authz.StatusApproved)
	d.expect("", plain)

	id = d.ask(held)
	d.approve(tillAnn, id, authz.StatusPending)
	d.ask(held)
	d.approve(tillDana, id, authz.StatusApproved)
	d.expect("", held)
}

func TestWhoMaySeeAndChangeARequest(t *testing.T) {
	d, ctx := newTill(t, tillPolicy, authz.Options{}), t.Context()
	id, stranger := d.ask(tillPay(tillDana, tillLarge.Args)), authz.User("bo")
	d.cannotApprove(tillDana, id, authz.AuthzDenied)
	d.cannotApprove(authz.Principal{}, id, authz.NoContext)
	_, forbidden := d.Request(ctx, stranger, id)
	_, unknown := d.Request(ctx, stranger, "nothing")
	if !errors.Is(forbidden, authz.ErrNoRequest) || forbidden.Error() != unknown.Error() {
		t.Errorf("a forbidden request gives %v, and an unknown one %v", forbidden, unknown)
	}
	if _, err := d.Deny(ctx, stranger, id, "no"); !errors.Is(err, authz.ErrNoRequest) {
		t.Errorf("Deny by a stranger = %v", err)
	}
	if _, err := d.Deny(ctx, tillEli, id, strings.Repeat("x", 2001)); !errors.Is(err, authz.ValidationFailed) {
		t.Errorf("Deny with a long reason = %v", err)
	}
	if _, err := d.Withdraw(ctx, tillEli, id); !errors.Is(err, authz.AuthzDenied) {
		t.Errorf("Withdraw by an approver = %v", err)
	}
	if d.inbox(stranger) != nil || len(d.inbox(tillDana)) != 1 || len(d.inbox(tillEli)) != 1 || d.request(tillDana, id).CanVote || !d.request(tillEli, id).CanVote {
		t.Error("the requester and the approver alone should see the request, and only the approver vote")
	}
}

func TestRequestsAndDenialsLastAsTheOpenerSet(t *testing.T) {
	for _, set := range []authz.ApprovalOptions{{}, {Wait: time.Minute, Valid: 2 * time.Minute, Block: 3 * time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			store := authz.NewMemoryStore()
			d, voting := newTill(t, tillPolicy, authz.Options{Store: store, Approvals: set}), newVotingTill(t, tillPolicy, authz.Options{Store: store})
			if set.Wait == 0 {
				set = authz.ApprovalOptions{Wait: time.Hour, Valid: 10 * time.Minute, Block: time.Hour}
			}
			id := d.ask(tillLarge)
			time.Sleep(set.Wait)
			voting.cannotApprove(tillDana, id, authz.ErrRequestClosed)
			if d.inbox(tillDana) != nil || d.request(tillAnn, id).Status != authz.StatusExpired {
				t.Error("the request has not expired")
			}

			id = d.ask(tillLarge)
			time.Sleep(set.Wait - 1)
			voting.approve(tillDana, id, authz.StatusApproved)
			time.Sleep(set.Valid - 1)
			d.expect("", tillLarge)

			id = d.ask(tillLarge)
			_, err := voting.Deny(t.Context(), tillDana, id, "Wrong payee.")
			d.ok(err)
			voting.cannotApprove(tillEli, id, authz.ErrRequestClosed)
			if _, err := d.Withdraw(t.Context(), tillAnn, id); !errors.Is(err, authz.ErrRequestClosed) {
				t.Errorf("Withdraw after a denial = %v", err)
			}
			time.Sleep(set.Block - 1)
			if got := d.expect(authz.ApprovalDenied, tillLarge); !strings.Contains(got.Detail, "Wrong payee.") {
				t.Errorf("the model is told %q", got.Detail)
			}
			time.Sleep(time.Nanosecond)
			d.ask(tillLarge)
		})
	}
}

func TestRequestShowsTheFinalCall(t *testing.T) {
	d := newTill(t, tillPolicy, authz.Options{})
	d.ok(d.Grant(t.Context(), tillDana, authz.Grants{Bounds: []authz.Bound{{
		ID: "fees", To: tillAnn.UID, Actions: []string{"pay"}, Arguments: []string{"fee"}, Rules: []byte(`{"maximum": 2, "default": 1.5, "on_reject": "refill"}`),
	}}}))
	call := tillPay(tillAnn, `{"amount": 9007199254740993, "fee": 7, "to": "<b>"}`)
	call.Facts = authz.Facts{Known: true, Completed: []string{"set"}, CompletedSince: []string{"pay"}, UserMessages: []string{"pay <b>"}}
	asked := d.expect(authz.ApprovalPending, call)
	r := d.request(tillDana, asked.RequestID)
	want := []any{tillAnn.UID, `{"amount":9007199254740993,"fee":1.5,"to":"<b>"}`, asked.Digest(), []string{"fee"}, "7", true, []string{"pay", "set"}, []string{"fee", "to"}, []string{"large"}}
	got := []any{r.Requester, string(r.Args), r.Digest, r.Narrowed, string(r.Rejected[0].Value), r.Untrusted, r.Completed, r.FromUser, asked.Policies}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestVoteIsJudgedAlikeInAProcessWithNoToolsOrSources(t *testing.T) {
	acme := cedar.NewRecord(cedar.RecordMap{"tenant": cedar.String("acme")})
	odd := cedar.NewRecord(cedar.RecordMap{"__entity": cedar.NewRecord(cedar.RecordMap{"type": cedar.String("User"), "id": cedar.String("dana")})})
	accounts := map[cedar.EntityType]authz.EntitySource{"Account": func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		if uid.ID == "root" {
			return cedar.Entity{UID: uid, Parents: cedar.NewEntityUIDSet(cedar.NewEntityUID("Bank", "b"))}, true, nil
		}
		return cedar.Entity{UID: uid, Attributes: acme, Parents: cedar.NewEntityUIDSet(cedar.NewEntityUID("Account", "root"))}, true, nil
	}}
	call := authz.Request{
		Principal: tillAnn.In("Team", "eu").With("odd", odd).With("boss", tillDana.UID).With("none", cedar.NewSet()),
		Tool:      "pay_account", Args: `{"amount": 500, "fee": 2, "to": "a1", "memo": {"__entity": {"type": "User", "id": "dana"}}}`,
	}
	voter := tillDana.With("tenant", cedar.String("acme"))
	voter.App = acme
	for _, condition := range []string{
		`resource.tenant == principal.tenant`, `resource in Bank::"b"`, `context.app.tenant == "acme"`,
		`context.requester in Team::"eu"`, `context.requester.boss == principal`, `context.requester.none.isEmpty()`,
		`context.requester.odd["__entity"].id == "dana"`, `context.args.memo["__entity"].id == "dana"`,
		`context.args.fee == decimal("2.0")`, `context.args.amount == 500`,
	} {
		t.Run(condition, func(t *testing.T) {
			for _, effect := range []string{"when", "unless"} {
				policy := tillPolicy + `forbid (principal, action == Action::"authorize", resource) ` + effect + ` { ` + condition + ` };`
				store := authz.NewMemoryStore()
				d, voting := newTill(t, policy, authz.Options{Store: store, Entities: accounts}), newVotingTill(t, policy, authz.Options{Store: store})
				if id := d.ask(call); effect == "when" {
					voting.cannotApprove(voter, id, authz.ErrNoRequest)
				} else {
					voting.approve(voter, id, authz.StatusApproved)
					d.expect("", call)
				}
			}
		})
	}
}

func TestApproverIsHeldToLimits(t *testing.T) {
	for name, c := range map[string]struct{ annotation, condition, args string }{
		"a ceiling":                     {`@constraints("{\"amount\": {\"maximum\": 499}}")`, "true", tillLarge.Args},
		"a ceiling on what is left out": {`@constraints("{\"fee\": {\"maximum\": 1}}")`, "true", tillLarge.Args},
		"a budget that no vote can pay": {`@budget("{\"max\": 5, \"per\": \"1h\"}")`, "true", tillLarge.Args},
		"a value that Cedar lacks":      {"", "!(context.args has fee)", `{"amount": 500, "fee": 0.00001}`},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTill(t, tillPermit+tillForbid+c.annotation+strings.Replace(tillAdmins, ";", " when { "+c.condition+" };", 1), authz.Options{})
			d.cannotApprove(tillDana, d.ask(tillPay(tillAnn, c.args)), authz.ErrNoRequest)
		})
	}
	d := newTill(t, tillPolicy, authz.Options{})
	d.ok(d.Grant(t.Context(), tillEli, authz.Grants{Bounds: []authz.Bound{{
		ID: "dana", To: tillDana.UID, Actions: []string{"authorize"}, Arguments: []string{"amount"}, Rules: []byte(`{"maximum": 500}`),
	}}}))
	d.approve(tillDana, d.ask(tillLarge), authz.StatusApproved)
	d.cannotApprove(tillDana, d.ask(tillPay(tillAnn, `{"amount": 501}`)), authz.ErrNoRequest)
}

func TestVoteIsDecidedAfreshFromTheApplicationsSources(t *testing.T) {
	var failure error
	left := cedar.False
	store, policy := authz.NewMemoryStore(), tillPolicy+`forbid (principal, action == Action::"authorize", resource) when { principal has left && principal.left };`
	d := newTill(t, policy, authz.Options{Store: store, Entities: map[cedar.EntityType]authz.EntitySource{
		"User": func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			if uid != tillDana.UID {
				return cedar.Entity{}, false, nil
			}
			return cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"left": left})}, true, failure
		},
	}})
	id := d.ask(tillLarge)
	newVotingTill(t, policy, authz.Options{Store: store}).approve(tillDana, id, authz.StatusApproved)
	failure = errors.New("down")
	d.expect(authz.Unavailable, tillLarge)
	d.ok(func() error { failure = nil; return d.guard.Decide(t.Context(), tillLarge).Err() }())
	if left = cedar.True; d.ask(tillLarge) == id || d.request(tillAnn, id).Status != authz.StatusExpired {
		t.Error("the old request stands")
	}
}

func TestPrincipalThatCannotBeStoredNeitherAsksNorVotes(t *testing.T) {
	d := newTill(t, tillPermit+`@quorum("2")`+tillForbid+tillAdmins, authz.Options{})
	id := d.ask(tillLarge)
	for _, p := range []authz.Principal{authz.User("\xff").In("Role", "admin"), tillEli.In("no type", "x")} {
		d.expect(authz.Unavailable, tillPay(p, tillLarge.Args))
		d.cannotApprove(p, id, authz.Unavailable)
	}
	if inbox := d.inbox(tillDana); !slices.Equal(inbox, []string{id}) {
		t.Errorf("the inbox holds %v", inbox)
	}
}

func TestKeyThatHasSpentDoesNotSpendAgain(t *testing.T) {
	for tool, runs := range map[string]int32{"pay": 1, "set": 50} {
		d := newTill(t, `@budget("{\"max\": 2, \"per\": \"1h\"}")`+tillPolicy, authz.Options{})
		call := authz.Request{Principal: tillAnn, Tool: tool, Args: tillLarge.Args, Key: "k"}
		d.approve(tillDana, d.ask(call), authz.StatusApproved)
		var racers sync.WaitGroup
		for range 50 {
			racers.Go(func() {
				if got := d.run(call, authz.Outcome{}); got.Refusal != "" && got.Refusal != authz.OutcomeUnknown {
					t.Error(got.Err())
				}
			})
		}
		if racers.Wait(); d.runs.Load() != runs || d.inbox(tillDana) != nil {
			t.Errorf("%s ran %d times, want %d, and %v are pending", tool, d.runs.Load(), runs, d.inbox(tillDana))
		}
		call.Args = `{"amount": 1}`
		d.expect(authz.OutcomeUnknown, call) // the key is bound to its arguments
		call.Principal = tillEli
		d.expect("", call) // and is its principal's alone
		d.expect("", tillPay(tillAnn, call.Args))
		d.expect(authz.BudgetExceeded, tillPay(tillAnn, call.Args))
	}
}

type tillBrokenJournal struct{}

func (tillBrokenJournal) Starting(context.Context, *authz.Decision) error { return errors.New("full") }
func (tillBrokenJournal) Unsettled() map[string]string                    { return nil }

func TestCallThatCannotStartSpendsNothing(t *testing.T) {
	d, call := newTill(t, `@budget("{\"max\": 1, \"per\": \"1h\"}")`+tillPolicy, authz.Options{}), tillLarge
	d.approve(tillDana, d.ask(call), authz.StatusApproved)
	call.Key, call.Journal = "k", tillBrokenJournal{}
	d.expect(authz.Unavailable, call)
	call.Journal = nil
	d.expect("", call)
}

func TestDecidedListsEachDecisionOnce(t *testing.T) {
	d, ctx := newTill(t, tillPolicy, authz.Options{}), t.Context()
	a, b, c := d.ask(tillLarge), d.ask(tillPay(tillAnn, `{"amount": 200}`)), d.ask(tillPay(tillAnn, `{"amount": 300}`))
	cursor := ""
	expect := func(want ...string) {
		t.Helper()
		ids, next, err := d.Decided(ctx, cursor)
		if cursor = next; err != nil || !slices.Equal(ids, want) {
			t.Errorf("Decided = %v, %v; want %v", ids, err, want)
		}
	}
	expect()
	d.approve(tillDana, b, authz.StatusApproved)
	_, err := d.Deny(ctx, tillDana, a, "")
	d.ok(err)
	expect(b, a)
	expect()
	_, err = d.Withdraw(ctx, tillAnn, c)
	d.ok(err)
	expect(c)
	if _, _, err := d.Decided(ctx, "yesterday"); !errors.Is(err, authz.ValidationFailed) {
		t.Errorf("Decided with a bad cursor = %v", err)
	}
}

func TestSpentKeyHoldsOncePolicyAsksNothingOfTheCall(t *testing.T) {
	const whileUntrusted = `@id("wary") @approval("self") forbid (principal, action, resource) when { context.run.untrusted };`
	for name, c := range map[string]struct {
		tool, args string
		want       authz.Refusal
	}{
		"a write":                           {"pay", `{"amount": 1}`, authz.OutcomeUnknown},
		"an idempotent write":               {"set", `{"amount": 1}`, ""},
		"the same key with other arguments": {"set", `{"amount": 2}`, authz.OutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			d := newTill(t, tillPermit+whileUntrusted, authz.Options{})
			call := authz.Request{Principal: tillAnn, Tool: c.tool, Args: `{"amount": 1}`, Key: "k"}
			d.approve(tillAnn, d.ask(call), authz.StatusApproved)
			d.expect("", call)
			call.Args, call.Facts.Trusted = c.args, true
			d.expect(c.want, call)
			call.Key = "another"
			d.expect("", call)
		})
	}
}

func TestConfirmationIsSpentAfterTheToolStopsAskingForIt(t *testing.T) {
	d := newVotingTill(t, tillPermit, authz.Options{})
	declare := func(confirm bool) {
		var err error
		d.guard, err = d.Declare([]authz.Action{{Tool: "clear", Ungoverned: true, Confirm: confirm, Parameters: []byte(`{"type": "object"}`)}})
		d.ok(err)
	}
	declare(true)
	call := authz.Request{Principal: tillAnn, Tool: "clear"}
	call.Approval = d.ask(call)
	d.approve(tillAnn, call.Approval, authz.StatusApproved)
	declare(false)
	d.expect("", call)
	d.expect(authz.OutcomeUnknown, call)
}

func TestRequesterHasOnlySoManyRequestsWaiting(t *testing.T) {
	for name, makeRoom := range map[string]func(d *till, id string){
		"approved": func(d *till, id string) { d.approve(tillDana, id, authz.StatusApproved) },
		"expired":  func(*till, string) { time.Sleep(time.Hour) },
		"withdrawn": func(d *till, id string) {
			_, err := d.Withdraw(d.t.Context(), tillAnn, id)
			d.ok(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newTill(t, tillPolicy, authz.Options{Approvals: authz.ApprovalOptions{MaxPending: 2}})
				d.ask(tillLarge)
				second, third := d.ask(tillPay(tillAnn, `{"amount": 200}`)), tillPay(tillAnn, `{"amount": 300}`)
				d.expect(authz.BudgetExceeded, third)
				if got := d.guard.Decide(t.Context(), third).Refusal; got != authz.BudgetExceeded || len(d.inbox(tillDana)) != 2 {
					t.Errorf("Decide says %s, with %v waiting", got, d.inbox(tillDana))
				}
				// Others can still ask, and a call still finds or replaces its own request.
				d.ask(tillPay(authz.User("bo"), third.Args))
				d.ask(tillLarge)
				d.rewrite(tillPermit + `@quorum("2")` + tillForbid + tillAdmins)
				d.ask(tillLarge)
				makeRoom(d, second)
				d.ask(third)
			})
		})
	}
}
