package authz_test

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
)

func summarized(summary string) []authz.Action {
	return []authz.Action{{
		Tool: "pay", Summary: summary,
		Parameters: []byte(`{"type": "object", "properties": {
			"amount": {"type": "integer"}, "to": {"type": "string"}, "currency": {"type": "string", "default": "EUR"},
			"card": {"type": "string", "x-mask": "partial"}, "cc": {"type": "array", "items": {"type": "string"}},
			"bank": {"type": "object", "properties": {"iban": {"type": "string"}, "bic": {"type": "string"}}}}}`),
		Derived: []byte(`{"type": "object", "properties": {"amount": {"type": "integer"}, "owner": {"type": "string"},
			"salary": {"type": "string", "x-mask": "redact"}, "before": {"type": "object"}, "diff": {"type": "array"}}}`),
	}}
}

func newSummarizingTill(t *testing.T, summary string) *till {
	t.Helper()
	d := newVotingTill(t, `permit (principal, action == Action::"pay", resource);
		@id("held") @approval("authorize") forbid (principal, action == Action::"pay", resource);`+tillAdmins, authz.Options{})
	var err error
	d.guard, err = d.Declare(summarized(summary))
	d.ok(err)
	return d
}

func deriving(args, derived string) authz.Request {
	req := tillPay(tillAnn, args)
	req.Derive = func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte(derived), nil }
	return req
}

func TestSummaryIsFilledForEachReader(t *testing.T) {
	const derived = `{"amount": 7, "owner": "Ottoline", "salary": "ninety-nine"}`
	for _, tt := range []struct{ summary, args, voter, requester, outsider string }{
		{summary: "Pay {amount} {currency}\n to {to}", args: `{"amount": 500, "to": "<b>{amount}\r\nx"}`, voter: "Pay 500 EUR to <b>{amount} x"},
		{summary: "{{{to}}} {cc} {bank.iban}", args: `{"cc": ["a", "b"], "bank": {"iban": "DE1"}}`, voter: "{(none)} a, b DE1"},
		{summary: "{to}", args: `{"to": "` + strings.Repeat("é", 201) + `"}`, voter: strings.Repeat("é", 200) + "…"},
		{summary: "{amount} of {derived.amount} to {owner}", args: `{"amount": 5}`, voter: "5 of 7 to Ottoline", requester: "5 of [hidden] to [hidden]"},
		{summary: "{card}", args: `{"card": "4111111111111111"}`, voter: "4111111111111111", outsider: "[redacted]"},
		{summary: "To {to}", args: `{"card": "4111111111111111", "to": "card 4111111111111111"}`, voter: "To card 4111111111111111", outsider: "To [redacted]"},
		{summary: "{salary} {to}", args: `{"to": "ninety-nine"}`, voter: "ninety-nine ninety-nine", requester: "[hidden] ninety-nine", outsider: "[redacted] [redacted]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, outsider := newSummarizingTill(t, tt.summary), make(chan string, 1)
			stop, err := d.FollowRequests(t.Context(), "chat", func(_ context.Context, e authz.RequestEvent) error { outsider <- e.Summary; return nil })
			d.ok(err)
			defer stop()
			id := d.ask(deriving(tt.args, derived))
			time.Sleep(time.Second)
			want := [3]string{tt.voter, tt.requester, tt.outsider}
			for i := range want {
				if want[i] == "" {
					want[i] = tt.voter
				}
			}
			if got := [3]string{d.request(tillDana, id).Summary, d.request(tillAnn, id).Summary, <-outsider}; got != want {
				t.Errorf("%q gives %q, want %q", tt.summary, got, want)
			}
		})
	}
}

func TestMistakesInASummaryAreFoundAtLoad(t *testing.T) {
	for summary, want := range map[string]string{
		"Pay {amout}": `"{amout}" is neither an argument nor a derived value (did you mean`, "{bank.ibam}": "is neither", "{to.x}": "is neither", "{cc.x}": "is neither",
		"{derived.none}": "is neither", "{}": "is neither", "Pay {amount": "no partner", "a } b": "no partner", strings.Repeat("x", 501): "the limit is 500",
	} {
		_, err := newVotingTill(t, tillAdmins, authz.Options{}).Declare(summarized(summary))
		if err == nil || !strings.Contains(err.Error(), `tool "pay": its summary: `) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %s", summary, err, want)
		}
	}
}

func TestSearchMatchesOnlyWhatIsShown(t *testing.T) {
	d := newSummarizingTill(t, "Pay {owner}")
	d.ask(deriving(`{"amount": 500}`, `{"owner": "Ottoline", "salary": "ninety-nine"}`))
	for _, view := range []authz.RequestView{"", authz.ViewAll} {
		for _, text := range []string{"ottoline", "ninety"} {
			q := authz.RequestQuery{View: view, Text: text}
			if voter, requester := d.found(tillDana, q), d.found(tillAnn, q); len(voter) != 1 || requester != nil {
				t.Errorf("%+v finds %v for the voter, and %v for the requester", q, voter, requester)
			}
		}
	}
}

func TestDiffIsShownToVoters(t *testing.T) {
	const args = `{"amount": 500, "to": "same", "bank": {"iban": "DE2", "bic": "B"}}`
	for derived, want := range map[string]string{
		`{"before": {"amount": 5, "to": "same", "card": "kept", "bank": {"iban": "DE1", "name": "N"}}}`: `[{"path":"amount","old":5,"new":500},` +
			`{"path":"bank.iban","old":"DE1","new":"DE2"},{"path":"bank.name","old":"N"},{"path":"bank.bic","new":"B"}]`,
		`{"diff": [{"path": "spec.replicas", "old": 2, "new": null}]}`: `[{"path":"spec.replicas","old":2,"new":null}]`,
		`{"diff": [1, 2]}`: `null`,
	} {
		d := newSummarizingTill(t, "")
		id := d.ask(deriving(args, derived))
		if got, _ := json.Marshal(d.request(tillDana, id).Diff); string(got) != want || d.request(tillAnn, id).Diff != nil {
			t.Errorf("%s gives %s, want %s, and none for the requester", derived, got, want)
		}
	}
}

func TestALongNameIsNotRepeatedOnEachLineOfADiff(t *testing.T) {
	d, name := newSummarizingTill(t, ""), strings.Repeat("n", 1000)
	actions := summarized("")
	actions[0].Parameters = []byte(`{"type": "object", "properties": {"notes": {"type": "object"}}}`)
	var err error
	d.guard, err = d.guard.Replace(actions)
	d.ok(err)
	id := d.ask(deriving(`{"notes": {"`+name+`": {"a": 1, "b": 2}}}`, `{"before": {"notes": {"`+name+`": {}}}}`))
	if got, _ := json.Marshal(d.request(tillDana, id).Diff); string(got) != `[{"path":"notes.`+name+`","old":{},"new":{"a":1,"b":2}}]` {
		t.Errorf("the diff is %s", got)
	}
}

func TestEachArgumentShowsWhoChoseIt(t *testing.T) {
	d := newVotingTill(t, `permit (principal, action in [Action::"look", Action::"pay"], resource);
		@id("held") @approval("authorize") forbid (principal, action == Action::"pay", resource) when { context.run.strayed || !context.run.strayed };`+tillAdmins, authz.Options{})
	var err error
	d.guard, err = d.Declare([]authz.Action{
		{Tool: "look", ReadOnly: true, Untrusted: true, Parameters: []byte(`{"type": "object"}`), Result: []byte(`{"type": "object", "properties": {
			"site": {"type": "string", "x-kind": "link", "x-writer": "system"}, "iban": {"type": "string", "x-kind": "iban", "x-writer": "system"}}}`)},
		{Tool: "pay", Parameters: []byte(`{"type": "object", "properties": {"amount": {"type": "integer"}, "currency": {"type": "string", "default": "EUR"},
			"to": {"type": "string", "x-kind": "iban"}, "cc": {"type": "array", "items": {"type": "string", "x-kind": "iban"}}, "memo": {"type": "string"}, "unused": {"type": "string"}}}`)},
	})
	d.ok(err)
	facts := authz.Facts{Known: true, Trusted: true, UserMessages: []string{"pay 500"}}
	looked := d.run(authz.Request{Principal: tillAnn, Tool: "look", Args: "{}", Facts: facts}, authz.Outcome{Result: `{"iban": "DE111", "site": "https://example.com/a"}`})
	facts.Seen, facts.Trusted = looked.Seen, false
	req := tillPay(tillAnn, `{"amount": 500, "to": "DE111", "cc": ["DE111", "DE666"], "memo": "Urgent, see https://example.com/a"}`)
	req.Facts = facts
	want := map[string]string{"amount": "user", "currency": "default", "to": "trusted", "cc": "model", "memo": "model"}
	if r := d.request(tillDana, d.ask(req)); !maps.Equal(r.ArgOrigins, want) {
		t.Errorf("the origins are %v, from %+v, want %v", r.ArgOrigins, r.Origins, want)
	}
}
