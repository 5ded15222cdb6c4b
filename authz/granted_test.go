package authz_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/google/go-cmp/cmp"

	"github.com/bridle/bridle/authz"
)

const tillAdminsPay = `permit (principal in Role::"admin", action == Action::"pay", resource);`

func tillBound(id, argument, rules string) authz.Bound {
	return authz.Bound{ID: id, To: tillAnn.UID, Actions: []string{"pay"}, Arguments: []string{argument}, Rules: []byte(rules)}
}

func TestGrantsAreInForceAtTheNextDispatchOfEveryEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts, ctx := authz.Options{Store: authz.NewMemoryStore()}, t.Context()
		d, other := newTill(t, tillAdminsPay, opts), newTill(t, tillAdminsPay, opts)
		d.expect(authz.AuthzDenied, tillAmount(9))
		grants := authz.Grants{
			Bounds:      []authz.Bound{tillBound("z", "amount", `{"maximum":5,"default":2}`), tillBound("a", "amount", `{"default":3}`)},
			Memberships: []authz.Membership{{Member: tillAnn.UID, In: tillDana.Parents[0], Expires: time.Now().Add(time.Hour)}},
		}
		d.ok(other.Grant(ctx, tillDana, grants))
		d.expect(authz.NoValidArguments, tillAmount(9))
		d.rewrite(tillAdminsPay + "\n") // a reload keeps them
		if got := d.expect("", tillPay(tillAnn, "")).Args; string(got) != `{"amount":2}` {
			t.Errorf("got %s, want the first default", got)
		}
		listed, err := d.Grants(ctx)
		if diff := cmp.Diff(grants, listed); diff != "" || err != nil {
			t.Error(diff, err)
		}
		d.ok(other.Revoke(ctx, tillDana, authz.Grants{Bounds: []authz.Bound{{ID: "z"}}}))
		d.expect("", tillAmount(9))
		time.Sleep(time.Hour)
		d.expect(authz.AuthzDenied, tillAmount(9))
	})
}

func TestMistakenGrantsAreAllReportedAndNoneIsMade(t *testing.T) {
	d, ctx := newTill(t, tillAdminsPay, authz.Options{}), t.Context()
	admin := tillDana.Parents[0]
	d.ok(d.Grant(ctx, tillDana, authz.Grants{Bounds: []authz.Bound{tillBound("taken", "amount", `{"maximum": 5}`)}}))
	err := d.Grant(ctx, tillDana, authz.Grants{
		Bounds: []authz.Bound{
			tillBound("taken", "amount", `{"maximum": 500}`), tillBound("typo", "amunt", `{"maximum": 5}`), tillBound("rule", "amount", `{"maximun": 5}`),
			tillBound("cut", "amount", `{"maxi`), tillBound("two", "amount", `{"maximum": 5}`), tillBound("two", "fee", `{"maximum": 5}`),
		},
		Memberships: []authz.Membership{{Member: tillAnn.UID, In: admin}, {In: admin}, {Member: tillEli.UID, In: admin, Expires: time.Unix(1, 0)}},
	})
	for _, want := range []string{"already been granted", "amunt", "maximun", `"cut"`, "given twice", "needs a member", "in the future"} {
		if _, ok := errors.AsType[*authz.LoadError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("Grant = %v, want it to say %q", err, want)
		}
	}
	if err := d.Revoke(ctx, tillDana, authz.Grants{Bounds: []authz.Bound{{ID: "taken"}, {ID: "never"}}}); err == nil || !strings.Contains(err.Error(), "never") {
		t.Errorf("Revoke = %v", err)
	}
	if left, err := d.Grants(ctx); err != nil || len(left.Bounds) != 1 || left.Memberships != nil {
		t.Errorf("Grants = %+v, %v; want the first alone", left, err)
	}
}

func TestMisspeltBoundFromAProcessWithNoToolsStopsItsHolder(t *testing.T) {
	opts := authz.Options{Store: authz.NewMemoryStore()}
	d, typo := newTill(t, tillPermit, opts), authz.Grants{Bounds: []authz.Bound{tillBound("typo", "amunt", `{"maximum": 5}`)}}
	d.ok(newVotingTill(t, tillPermit, opts).Grant(t.Context(), tillDana, typo))
	d.expect(authz.Unavailable, tillAmount(9))
	d.expect("", tillPay(tillEli, ""))
	d.ok(d.Revoke(t.Context(), tillDana, typo))
	d.expect("", tillAmount(9))
}

type tillCountingStore struct {
	authz.Store
	gets, updates int
}

func (s *tillCountingStore) Get(ctx context.Context, key string) (string, error) {
	s.gets++
	return s.Store.Get(ctx, key)
}

func (s *tillCountingStore) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	s.updates++
	return s.Store.Update(ctx, locks, change)
}

func TestUnchangedGrantsCostOneReadAndNoAllocation(t *testing.T) {
	store := &tillCountingStore{Store: authz.NewMemoryStore()}
	d := newTill(t, tillPermit, authz.Options{Store: store})
	d.ok(d.Grant(t.Context(), tillDana, authz.Grants{Bounds: []authz.Bound{tillBound("b", "amount", `{"maximum": 5}`)}}))
	store.gets, store.updates = 0, 0
	if d.expect("", tillAmount(1)); store.gets != 1 || store.updates != 0 {
		t.Errorf("a dispatch made %d reads and %d transactions", store.gets, store.updates)
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = store.Get(t.Context(), "grants") }); n != 0 {
		t.Errorf("the read allocates %v times", n)
	}
}

func TestASlipInAGrantIsRefusedWhereverItComesFrom(t *testing.T) {
	on := func(action string) authz.Grants {
		b := tillBound("b", "amount", `{"maximum": 5}`)
		b.Actions = []string{action}
		return authz.Grants{Bounds: []authz.Bound{b}}
	}
	pay := cedar.NewEntityUID("Action", "pay")
	held := on("pay")
	held.Bounds[0].To = pay
	for want, grants := range map[string]authz.Grants{
		"no wildcards":     on("p*"),
		"the name alone":   on(`Action::"pay"`),
		"write several as": on("pay,refund"),
		"remove the space": on("pay "),
		"needs an id":      on(""),
		"hold no bound":    held,
		"no membership":    {Memberships: []authz.Membership{{Member: pay, In: cedar.NewEntityUID("Action", "frozen")}}},
	} {
		d := newTill(t, tillPermit, authz.Options{})
		if err := d.Grant(t.Context(), tillDana, grants); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("Grant = %v, want it to say %q", err, want)
		}
		source := func(context.Context, authz.Principal) (authz.Grants, error) { return grants, nil }
		newTill(t, tillPermit, authz.Options{Grants: source}).expect(authz.Unavailable, tillAmount(9))
	}
}

func TestAGrantMakesNoCycleAndItsNamesAreQuestioned(t *testing.T) {
	var log strings.Builder
	engine, err := authz.Load(auditedDirectory(staffMaySearch, ""), &authz.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	join := func(member, group cedar.String) error {
		m := authz.Membership{Member: cedar.NewEntityUID("Role", member), In: cedar.NewEntityUID("Role", group)}
		return engine.Grant(t.Context(), tillDana, authz.Grants{Memberships: []authz.Membership{m}})
	}
	if err := join("staff", "everyone"); err != nil || log.Len() > 0 {
		t.Errorf("got %v and the log %q", err, &log)
	}
	for _, group := range []cedar.String{"everyone", "staff", "support"} {
		if err := join("everyone", group); !strings.Contains(fmt.Sprint(err), "cycle") {
			t.Errorf("everyone in %s: got %v", group, err)
		}
	}
	if err := join("interns", "supports"); err != nil || !strings.Contains(log.String(), `did you mean Role::\"support\"`) {
		t.Errorf("got %v and the log %q", err, &log)
	}
}
