package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

const adminsMay = `permit (principal in Role::"admin", action, resource);`

var admin = cedar.NewEntityUID("Role", "admin")

// expectAccess checks that the manifest and the gate agree with want.
func expectAccess(t *testing.T, s *set, p authz.Principal, want bool, when string) {
	t.Helper()
	visible, r := shown(t, s, p, authz.Facts{}) == "t", s.Call(t.Context(), p, tools.Call{Name: "t"})
	if visible != want || (r.Err == nil) != want {
		t.Errorf("%s: visible %t, and the call gives %s", when, visible, r.Text)
	}
}

func TestTimeEndsAMembershipAndAPolicysWindow(t *testing.T) {
	membership := func(member, in string) string {
		return fmt.Sprintf("memberships: [{member: '%s', in: '%s', expires: 2000-01-01T01:00:00Z}]", member, in)
	}
	for name, w := range map[string]world{
		"the user's":     {policies: adminsMay, grants: membership(`User::"ann"`, `Role::"admin"`)},
		"the team's":     {policies: adminsMay, grants: membership(`Team::"ops"`, `Role::"admin"`)},
		"the resource's": {policies: `permit (principal, action, resource in Kit::"lent");`, grants: membership(`Resource::"t"`, `Kit::"lent"`)},
		"context.now":    {policies: forbid("context.now >= 946688400")},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := w.set(t, echo[struct{}](tools.Options{}))
			time.Sleep(time.Hour - time.Second)
			expectAccess(t, s, ann, true, name+", before")
			time.Sleep(time.Second)
			expectAccess(t, s, ann, false, name+", after")
		})
	}
}

func TestNoCacheOutlivesWhatTheApplicationSaid(t *testing.T) {
	s := world{policies: adminsMay + `permit (principal, action, resource) when { principal has vip || context.app has open };`}.set(t, echo[struct{}](tools.Options{}))
	opened := ann
	opened.App = cedar.NewRecord(cedar.RecordMap{"open": cedar.True})
	for i, p := range []authz.Principal{ann.In("Role", "admin"), ann, ann.With("vip", cedar.True), ann, opened, ann} {
		expectAccess(t, s, p, i%2 == 0, fmt.Sprint("principal ", i))
	}
}

func TestSourcesAreAskedAtEachDispatch(t *testing.T) {
	var member bool
	groups := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		return cedar.Entity{UID: uid, Parents: cedar.NewEntityUIDSet(admin)}, member, nil
	}
	reused := []authz.Membership{{Member: ann.UID}}
	for name, w := range map[string]world{
		"users":     {policies: adminsMay, engine: authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"User": groups}}},
		"teams":     {policies: adminsMay, engine: authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"Team": groups}}},
		"resources": {policies: `permit (principal, action, resource in Role::"admin");`, engine: authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"Resource": groups}}},
		"grants": {policies: adminsMay, engine: authz.Options{Grants: func(context.Context, authz.Principal) (authz.Grants, error) {
			if reused[0].In = cedar.NewEntityUID("Role", "guest"); member {
				reused[0].In = admin
			}
			return authz.Grants{Memberships: reused}, nil
		}}},
	} {
		s := w.set(t, echo[struct{}](tools.Options{}))
		for _, member = range []bool{true, false, true} {
			expectAccess(t, s, ann, member, name)
		}
	}
}

func TestASourceThatFailsIsNeverAnAbsence(t *testing.T) {
	down := errors.New("password=hunter2")
	entities := func(of cedar.EntityType, source authz.EntitySource) authz.Options {
		return authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{of: source}}
	}
	failing := func(context.Context, authz.Principal, cedar.EntityUID) (cedar.Entity, bool, error) {
		return cedar.Entity{}, false, down
	}
	granting := func(argument, rules string, err error) authz.Options {
		return authz.Options{Grants: func(context.Context, authz.Principal) (authz.Grants, error) {
			return authz.Grants{Bounds: []authz.Bound{{ID: "b", To: ann.UID, Actions: []string{"t"}, Arguments: []string{argument}, Rules: json.RawMessage(rules)}}}, err
		}}
	}
	for name, opts := range map[string]authz.Options{
		"the principal's": entities("User", failing),
		"an ancestor's":   entities("Role", failing),
		"the resource's":  entities("Doc", failing),
		"a condition's":   entities("Flag", failing),
		"a panic":         entities("Doc", func(context.Context, authz.Principal, cedar.EntityUID) (cedar.Entity, bool, error) { panic(down) }),
		"an endless chain": entities("Role", func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			return cedar.Entity{Parents: cedar.NewEntityUIDSet(cedar.NewEntityUID("Role", cedar.String(fmt.Sprint(time.Now().UnixNano(), len(uid.ID)))+uid.ID[:1]), cedar.NewEntityUID("Role", uid.ID+"x"))}, true, nil
		}),
		"grants":                 granting("limit", `{"maximum":5}`, down),
		"a misspelt rule":        granting("limit", `{"maximun":5}`, nil),
		"a misspelt argument":    granting("limt", `{"maximum":5}`, nil),
		"a default that misfits": granting("limit", `{"default":"many"}`, nil),
	} {
		s := world{policies: forbid(`Flag::"x" has frozen`), engine: opts}.set(t, echo[document](tools.Options{Resource: `Doc::"{id}"`}))
		if r := call(t, s, "t", `{"id":"mine","limit":1}`); !errors.Is(r.Err, authz.Unavailable) || strings.Contains(r.Text, "hunter2") {
			t.Errorf("%s: %s", name, r.Text)
		}
	}

	s := world{policies: permitAll, engine: granting("limit", `{"maximum":5,"default":2}`, nil)}.set(t, echo[document](tools.Options{ReadOnly: true}))
	if r := call(t, s, "t", `{"id":"x","limit":6}`); outcome(r) != `{"id":"x","limit":2}` {
		t.Errorf("a source's bound gives %s", r.Text)
	}
	s = world{policies: permitAll, engine: entities("User", failing)}.set(t, echo[document](tools.Options{}))
	if manifest, err := s.Manifest(t.Context(), ann, authz.Facts{}); manifest != nil || !errors.Is(err, authz.Unavailable) || !errors.Is(err, down) {
		t.Errorf("the manifest is %v, %v", manifest, err)
	}
	s = world{policies: adminsMay, engine: entities("Doc", failing)}.set(t, echo[document](tools.Options{Resource: `Doc::"{id}"`}))
	if r := call(t, s, "t", `{"id":"mine"}`); outcome(r) != "AuthzDenied" {
		t.Errorf("a hidden tool gives %s", r.Text)
	}
}

func TestTheLogHintsOnceAtWiringThatDeniesEverything(t *testing.T) {
	for _, c := range []struct{ resource, policies, want string }{
		{`Dok::"{id}"`, permitAll, "type=Dok"},
		{`Doc::"{id}"`, `@id("typo") permit (principal, action, resource) when { resource.tennant == "acme" };`, "policy=typo"},
		{`Doc::"x{id}"`, permitAll, ""},
	} {
		var log strings.Builder
		s := world{policies: c.policies, engine: authz.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}}.set(t, echo[document](tools.Options{Resource: c.resource}))
		call(t, s, "t", `{"id":"mine"}`)
		call(t, s, "t", `{"id":"mine"}`)
		if got := log.String(); strings.Count(got, "\n") != min(len(c.want), 1) || !strings.Contains(got, c.want) || strings.Contains(got, "mine") {
			t.Errorf("%s: the log holds %q, want %q once", c.resource, got, c.want)
		}
	}
}

func TestAPolicyOnTheRunDoesNotFreezeOneOnASource(t *testing.T) {
	var open bool
	gates := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		return cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"open": cedar.Boolean(open)})}, true, nil
	}
	const afterLook = `context.run has completed && context.run.completed.contains("t")`
	for name, policies := range map[string]string{
		"apart":        `permit (principal, action, resource) when { Gate::"g".open }; forbid (principal, action, resource) unless { ` + afterLook + ` };`,
		"asked later":  `permit (principal, action, resource) when { ` + afterLook + ` && Gate::"g".open };`,
		"beside a set": permitAll + `forbid (principal, action, resource) unless { ` + afterLook + ` && Gate::"g".open };`,
	} {
		s := world{policies: policies, engine: authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"Gate": gates}}}.set(t, echo[struct{}](tools.Options{}))
		for _, state := range []int{0, 1, 3, 1, 3, 2, 0, 2, 3} {
			facts := authz.Facts{Known: true}
			if open = state&1 != 0; state&2 != 0 {
				facts.Completed = []string{"t"}
			}
			if visible := shown(t, s, ann, facts) == "t"; visible != (state == 3) {
				t.Errorf("%s: with the gate open %t and %v completed, visible is %t", name, open, facts.Completed, visible)
			}
		}
	}
}

func TestEachAncestorOfAWideHierarchyWithCyclesIsAskedForOnce(t *testing.T) {
	const size = 40
	asked := 0
	ring := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		asked++
		var parents []cedar.EntityUID
		for n := range min(len(uid.ID)+3, size) {
			parents = append(parents, cedar.NewEntityUID("Resource", cedar.String(strings.Repeat("t", n+1))))
		}
		if len(uid.ID) == size {
			parents = append(parents, admin)
		}
		return cedar.Entity{UID: uid, Parents: cedar.NewEntityUIDSet(parents...)}, true, nil
	}
	s := world{
		policies: `permit (principal, action, resource in Role::"admin");`,
		engine:   authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"Resource": ring}},
	}.set(t, echo[struct{}](tools.Options{}))
	if r := call(t, s, "t", ""); r.Err != nil || asked != size {
		t.Errorf("got %s after %d look-ups", r.Text, asked)
	}
}
