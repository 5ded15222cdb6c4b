package authz_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/google/go-cmp/cmp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

// A tillSink keeps records, but fails on those of one kind.
type tillSink struct {
	audit.Memory
	failOn audit.Kind
}

func (s *tillSink) Write(ctx context.Context, r *audit.Record) error {
	if r.Kind == s.failOn {
		return errors.New("the disk is full")
	}
	return s.Memory.Write(ctx, r)
}

var tillGrant = authz.Grants{Memberships: []authz.Membership{{Member: tillAnn.UID, In: tillDana.Parents[0]}}}

func TestVotesSpendsAndGrantsAreAudited(t *testing.T) {
	sink := &tillSink{}
	d := newTill(t, tillBudget(`"sum": "amount", "max": 900, "per": "1h"`)+tillPolicy, authz.Options{Audit: sink})
	id := d.ask(tillLarge)
	d.approve(tillDana, id, authz.StatusApproved)
	d.ok(d.run(tillLarge, authz.Outcome{NoEffect: true}).Err())
	d.ok(d.Grant(t.Context(), tillEli, tillGrant))
	d.ok(d.Revoke(t.Context(), tillEli, tillGrant))
	var got []string
	for _, r := range sink.Records() {
		if r.Kind != audit.Decision && r.Kind != audit.Outcome {
			got = append(got, fmt.Sprintln(r.Kind, r.Result, r.Principal, r.Request == id, r.Charges, strings.Contains(string(r.Grant), "admin")))
		}
	}
	if diff := cmp.Diff(`vote approve User::"dana" true [] false
spend spend User::"ann" true [{open User::"ann" 500}] false
spend release User::"ann" true [{open User::"ann" 500}] false
grant add User::"eli" false [] true
grant revoke User::"eli" false [] true
`, strings.Join(got, "")); diff != "" {
		t.Error(diff)
	}
}

func TestChangeThatCannotBeRecordedDoesNotStand(t *testing.T) {
	sink := &tillSink{failOn: audit.Grant}
	d := newTill(t, tillBudget(`"max": 1, "per": "1h"`)+tillPolicy, authz.Options{Audit: sink})
	err := d.Grant(t.Context(), tillEli, tillGrant)
	if left, _ := d.Grants(t.Context()); !errors.Is(err, authz.Unavailable) || left.Memberships != nil {
		t.Errorf("Grant = %v, and left %v", err, left)
	}

	call := tillLarge
	call.Key = "k"
	id := d.ask(call)
	sink.failOn = audit.Vote
	d.cannotApprove(tillDana, id, authz.Unavailable)
	d.ask(call)

	sink.failOn = ""
	d.approve(tillDana, id, authz.StatusApproved)
	for _, sink.failOn = range []audit.Kind{audit.Spend, audit.Decision} {
		d.expect(authz.Unavailable, call)
	}
	sink.failOn = ""
	d.expect("", call) // with its key, its approval and its budget all unspent
}

func TestMaskedArgumentsStayOutOfVotesAndSpends(t *testing.T) {
	sink := &tillSink{}
	d := newTill(t, `@obligations("redact:amount,redact:to")`+tillBudget(`"sum": "amount", "max": 1e9, "per": "1h", "by": "resource"`)+tillPolicy, authz.Options{
		Audit: sink,
		Entities: map[cedar.EntityType]authz.EntitySource{"Account": func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			return cedar.Entity{UID: uid}, true, nil
		}},
	})
	call := authz.Request{Principal: tillAnn, Tool: "pay_account", Args: `{"amount": 76543210, "to": "secret-account"}`}
	d.approve(tillDana, d.ask(call), authz.StatusApproved)
	d.expect("", call)
	_, err := d.Deny(t.Context(), tillDana, d.ask(call), "Not 76543210 to secret-account again.")
	d.ok(err)
	d.expect(authz.ApprovalDenied, call)
	for _, r := range sink.Records() {
		if text, err := json.Marshal(r); err != nil || strings.Contains(string(text), "76543210") || strings.Contains(string(text), "secret-account") {
			t.Errorf("%s %v", text, err)
		}
	}
}
