package authz_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

// replayed puts r through its stored form, and says what a replay makes of it.
func (a audited) replayed(r *audit.Record) string {
	line, err := json.Marshal(r)
	if err != nil {
		a.Fatal(err)
	}
	for r, err = range audit.Read(bytes.NewReader(line)) {
		if err != nil {
			a.Fatal(err)
		}
	}
	switch got := a.Replay(a.Context(), r); {
	case got.Unjudged != "":
		return "unjudged: " + got.Unjudged
	case got.Changed:
		return strings.TrimSpace(fmt.Sprintf("%s %s %s", got.After.Result, got.After.Arguments, strings.Join(got.After.Needs, ";")))
	}
	return "same"
}

func searchIf(condition string) string {
	return `@id("p") permit (principal, action == Action::"search", resource) when { ` + condition + ` };`
}

func TestReplaySaysWhatWouldChange(t *testing.T) {
	const ask = `@id("ask") @approval("self") forbid (principal, action == Action::"search", resource);`
	for name, c := range map[string]struct{ policies, grants, want string }{
		"nothing":          {staffMaySearch, annsLimit, "same"},
		"permit withdrawn": {searchIf("false"), annsLimit, "AuthzDenied"},
		"tighter bound":    {staffMaySearch, strings.Replace(annsLimit, "50", "20", 1), `allow {"region":"eu","limit":10}`},
		"new approval":     {staffMaySearch + ask, annsLimit, `allow {"region":"eu","limit":30} approval by self, quorum 1`},
		"given groups":     {searchIf(`principal in Team::"eu" && principal in Role::"on-call"`), annsLimit, "same"},
		"given attributes": {searchIf(`principal.level == 3 && context.app.plan == "pro"`), annsLimit, "same"},
		"facts":            {searchIf(`!context.run.untrusted && context.run.completed.contains("login")`), annsLimit, "same"},
		"from the user":    {searchIf(`context.from_user == ["region"]`), annsLimit, "same"},
		"the time":         {searchIf(`context.now == 946684800`), annsLimit, "same"},
		"a membership then": {
			searchIf(`principal in Role::"temp"`),
			annsLimit + "\n" + `memberships: [{member: 'User::"ann"', in: 'Role::"temp"', expires: 2000-01-02T00:00:00Z}]`, "same",
		},
		"a source's entity": {searchIf(`Order::"1".open`), annsLimit, "unjudged: the source of Order entities: the record does not hold what it gave"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
					return cedar.Entity{UID: uid, Parents: cedar.NewEntityUIDSet(cedar.NewEntityUID("Role", "on-call"))}, true, nil
				}
				sources := map[cedar.EntityType]authz.EntitySource{"User": source, "Order": source}
				live := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{Entities: sources}, auditedActions...)
				req := annCalls("search", `{"region":"eu","limit":30}`)
				req.Principal = req.Principal.In("Team", "eu").With("level", cedar.Long(3))
				req.Principal.App = cedar.NewRecord(cedar.RecordMap{"plan": cedar.String("pro")})
				req.Facts = authz.Facts{Known: true, Trusted: true, Completed: []string{"login"}, UserMessages: []string{"look in eu"}}
				r := live.call(req, nil)[0]

				time.Sleep(100 * time.Hour)
				other := newAudited(t, auditedDirectory(c.policies, c.grants), authz.Options{}, auditedActions...)
				if got := other.replayed(r); got != c.want || len(other.log.Records()) > 0 {
					t.Errorf("got %q and %d records, want %q and none", got, len(other.log.Records()), c.want)
				}
			})
		})
	}
}

func TestReplaySeesAMembershipLeaveTheDirectory(t *testing.T) {
	dir := auditedDirectory(staffMaySearch, annsLimit)
	r := newAudited(t, dir, authz.Options{}, auditedActions...).call(annCalls("search", ""), nil)[0]
	delete(dir, "entities.json")
	if got := newAudited(t, dir, authz.Options{}, auditedActions...).replayed(r); got != "AuthzDenied" {
		t.Errorf("got %q", got)
	}
}

func TestReplayUnderTheSameDirectoryChangesNothing(t *testing.T) {
	const policies = staffMaySearch + `@id("ask") @approval("self")
		forbid (principal, action == Action::"search", resource) when { context.args has region && context.args.region == "us" };`
	a := newAudited(t, auditedDirectory(policies, annsLimit), authz.Options{}, auditedActions...)
	for _, user := range []string{"ann", "bob", ""} {
		for _, tool := range []string{"search", "clock", "none"} {
			for _, args := range []string{"", `{"limit":900}`, `{"limit":"900","region":"eu"}`, `{"region":"us"}`, `{"limit"`} {
				r := a.call(authz.Request{Principal: authz.User(user), Tool: tool, Args: args}, nil)[0]
				if got := a.replayed(r); got != "same" {
					t.Errorf("%q calls %s %s, which was %s: %s", user, tool, args, r.Result, got)
				}
			}
		}
	}
}

func TestReplayDoesNotGuess(t *testing.T) {
	const forbid = `forbid (principal, action == Action::"pay", resource) when `
	for name, c := range map[string]struct{ tool, args, policy, want string }{
		"masked, unread":  {"pay", `{"amount":5,"memo":"m"}`, "", "same"},
		"another is read": {"pay", `{"amount":5,"memo":"m"}`, forbid + `{ context.args.memo == "m" };`, "AuthzDenied"},
		"masked, read":    {"pay", `{"amount":5}`, forbid + `{ context.args.amount > 9 };`, "unjudged: it depends on amount, which is masked"},
		"the resource":    {"pay_card", `{"card":"4111"}`, "", "unjudged: it depends on card, which is masked"},
		"unreadable":      {"pay", `{"card"`, "", "unjudged: the call is masked, or was too long to record"},
	} {
		r := newMasking(t, "", "").call(annCalls(c.tool, c.args), nil)[0]
		if got := newMasking(t, c.policy, "").replayed(r); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}

	live := newMasking(t, "", "")
	live.grantBound("note", "text", `{"default": "hello"}`)
	r := live.call(annCalls("note", ""), nil)[0]
	if got := newMasking(t, "", "").replayed(r); got != "unjudged: it was under bounds that were granted at run time: granted" || live.replayed(r) != "same" {
		t.Errorf("without the store: %q; with it: %q", got, live.replayed(r))
	}
}

func (a audited) grantBound(action, argument, rules string) {
	b := authz.Bound{ID: "granted", To: authz.User("ann").UID, Actions: []string{action}, Arguments: []string{argument}, Rules: json.RawMessage(rules)}
	if err := a.engine.Grant(a.Context(), authz.User("root"), authz.Grants{Bounds: []authz.Bound{b}}); err != nil {
		a.Fatal(err)
	}
}

func TestReplayKeepsTheShapeOfRunTimeMemberships(t *testing.T) {
	dir := auditedDirectory(`permit (principal, action, resource in Project::"eu");`, `bounds:
  - {to: 'Division::"sales"', action: search, argument: limit, default: 99}
  - {to: 'Role::"support"', action: search, argument: limit, default: 5}`)
	live := newAudited(t, dir, authz.Options{}, auditedActions...)
	err := live.engine.Grant(t.Context(), authz.User("root"), authz.Grants{Memberships: []authz.Membership{
		{Member: cedar.NewEntityUID("Role", "support"), In: cedar.NewEntityUID("Division", "sales")},
		{Member: cedar.NewEntityUID("Resource", "search"), In: cedar.NewEntityUID("Project", "eu")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for range 2 { // the second finds the principal already worked out
		r := live.call(annCalls("search", ""), nil)[0]
		if got := newAudited(t, dir, authz.Options{}, auditedActions...).replayed(r); got != "same" || string(r.Arguments) != `{"limit":5}` {
			t.Errorf("the call had %s, and its replay is %q", r.Arguments, got)
		}
	}
}

func TestReplaySeesAConfirmationGo(t *testing.T) {
	dir, confirmed := auditedDirectory(staffMaySearch, ""), auditedActions[0]
	confirmed.Confirm = true
	r := newAudited(t, dir, authz.Options{}, confirmed).call(annCalls("search", ""), nil)[0]
	if got := newAudited(t, dir, authz.Options{}, auditedActions...).replayed(r); got != "allow {}" || fmt.Sprint(r.Needs) != "[approval by self, quorum 1]" {
		t.Errorf("the call needed %q, and its replay is %q", r.Needs, got)
	}
}
