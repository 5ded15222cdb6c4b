package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/tools"
)

type purchase struct {
	Doc   string `json:"doc"`
	Count int    `json:"count"`
}

type quote struct {
	Total int     `json:"total"`
	Rate  float64 `json:"rate"`
	IBAN  string  `json:"iban" mask:"redact"`
}

// A store sells at a price that can change. Its tool returns the values that it was decided on.
type store struct {
	price, asked int
	failure      error
}

func (s *store) tool() tool {
	buy := tools.New("t", func(ctx context.Context, _ authz.Principal, _ purchase) (quote, error) {
		return tools.Derived[quote](ctx)
	}, &tools.Options{Resource: `Doc::"{doc}"`})
	return tools.Derive(buy, func(_ context.Context, _ authz.Principal, p purchase) (quote, error) {
		s.asked++
		return quote{Total: p.Count * s.price, Rate: 2, IBAN: "DE02-1203"}, s.failure
	})
}

const buyUpTo100 = `@id("buy") permit (principal, action == Action::"t", resource)
	when { resource.tenant == principal.tenant && context.derived.total <= 100 && context.derived.rate.greaterThan(decimal("1.5")) };`

func TestDerivedValuesDecideTheCall(t *testing.T) {
	const mine, served = `{"doc": "mine", "count": 5}`, `{"total":50,"rate":2,"iban":"DE02-1203"}`
	for name, c := range map[string]struct {
		policies, grants, args string
		failure                error
		want                   string
		asked                  int
	}{
		"within the limit":                   {buyUpTo100, "", mine, nil, served, 1},
		"above it":                           {buyUpTo100, "", `{"doc": "mine", "count": 11}`, nil, "AuthzDenied", 1},
		"after narrowing":                    {buyUpTo100, bounds(`id: few, argument: count, maximum: 3, default: 2, on_reject: refill`), mine, nil, `"total":20`, 2},
		"a hidden tool":                      {`permit (principal == User::"bob", action, resource);`, "", mine, nil, "AuthzDenied", 0},
		"another's resource":                 {buyUpTo100, "", `{"doc": "theirs", "count": 5}`, tools.Errorf("No such product."), "AuthzDenied", 0},
		"a missing resource":                 {buyUpTo100, "", `{"doc": "none", "count": 5}`, tools.Errorf("No such product."), "AuthzDenied", 0},
		"a bound on the id":                  {buyUpTo100, bounds(`id: docs, argument: doc, deny: [mine]`), mine, tools.Errorf("No such product."), "AuthzDenied", 1},
		"an error to tell":                   {buyUpTo100, "", mine, tools.Errorf("No such product."), "No such product.", 1},
		"any other error":                    {buyUpTo100, "", mine, errors.New("db-7 is down"), `"Unavailable"`, 1},
		"a bound":                            {permitAll, bounds(`id: cap, argument: derived.total, maximum: 40`), mine, nil, `"ArgumentRejected"`, 1},
		"a ceiling":                          {`@constraints("{\"derived.total\": {\"maximum\": 40}}") ` + permitAll, "", mine, nil, `"ArgumentRejected"`, 1},
		"a budget":                           {`@id("b") @budget("{\"sum\": \"derived.total\", \"max\": 40, \"per\": \"1h\"}") ` + permitAll, "", mine, nil, `"BudgetExceeded"`, 1},
		"an attribute":                       {permitAll, bounds(`id: own, argument: resource.tenant, allow: [acme]`), `{"doc": "theirs", "count": 5}`, nil, "AuthzDenied", 1},
		"an attribute, and an error to tell": {permitAll, bounds(`id: own, argument: resource.tenant, allow: [acme]`), `{"doc": "theirs", "count": 5}`, tools.Errorf("No such product."), "AuthzDenied", 1},
		"an attribute, and an argument out of bounds": {
			permitAll, `bounds: [{id: own, to: 'User::"ann"', action: t, argument: resource.tenant, allow: [acme]}, {id: few, to: 'User::"ann"', action: t, argument: count, maximum: 3, on_reject: refuse}]`,
			`{"doc": "theirs", "count": 5}`, nil, "AuthzDenied", 1,
		},
	} {
		shop := &store{price: 10, failure: c.failure}
		r := call(t, world{policies: c.policies, grants: c.grants}.set(t, shop.tool()), "t", c.args)
		if !strings.Contains(r.Text, c.want) || shop.asked != c.asked || strings.Contains(r.Text, "db-7") {
			t.Errorf("%s: %s, after asking %d times", name, r.Text, shop.asked)
		}
	}
}

func TestACallThatPolicyNeedsDerivedValuesForIsRefusedWithoutThem(t *testing.T) {
	w := world{policies: permitAll + `forbid (principal, action, resource) when { context has derived && context.derived.total > 100 };`}
	declared, err := tools.FromActions(w.load(t), w.set(t, new(store).tool()).Actions(), &tools.SetOptions{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]authz.Refusal{
		"": authz.Unavailable, `{}`: authz.Unavailable, `{"total": "9", "rate": 1, "iban": ""}`: authz.Unavailable,
		`{"total": 900, "rate": 1, "iban": ""}`: authz.AuthzDenied, `{"total": 9, "rate": 1, "iban": ""}`: "",
	} {
		c := tools.Call{Name: "t", Args: `{"doc": "mine", "count": 1}`, Mode: tools.Spend}
		if given != "" {
			c.Derive = func(context.Context, json.RawMessage) (json.RawMessage, error) { return []byte(given), nil }
		}
		if got := declared.Call(t.Context(), ann, c).Decision.Refusal; got != want {
			t.Errorf("with %q: got %q, want %q", given, got, want)
		}
	}
}

func TestAnApprovalIsForTheDerivedValues(t *testing.T) {
	const policies = `@id("buy") permit (principal, action == Action::"t", resource);
		@id("ask") @approval("sign") @approval_wait("72h") @approval_valid("24h") forbid (principal, action == Action::"t", resource) when { context.derived.total > 10 };
		@id("sign") permit (principal in Role::"boss", action == Action::"sign", resource) when { context.derived.total < 1000 && context.derived.rate.lessThan(decimal("3.0")) };`
	const args = `{"doc": "mine", "count": 5}`
	shop, boss, junior := &store{price: 10}, authz.User("dana").In("Role", "boss"), authz.User("eli").In("Role", "boss")
	s := world{policies: policies, grants: `bounds: [{id: junior, to: 'User::"eli"', action: sign, argument: derived.total, maximum: 20}]`}.set(t, shop.tool())
	engine, first := s.Engine(), call(t, s, "t", args).Decision.RequestID

	if own, err := engine.Request(t.Context(), ann, first); err != nil || own.Derived != nil || own.Expires.Sub(own.Created) != 72*time.Hour {
		t.Fatalf("the requester sees %+v, %v", own, err)
	}
	if _, err := engine.Approve(t.Context(), junior, first); !errors.Is(err, authz.ErrNoRequest) {
		t.Errorf("a vote above the voter's bound: %v", err)
	}
	approved, err := engine.Approve(t.Context(), boss, first)
	if err != nil || !strings.Contains(string(approved.Derived), `"total":50`) || time.Until(approved.Expires) < 23*time.Hour {
		t.Fatalf("got %+v, %v", approved, err)
	}

	shop.price = 11
	second := call(t, s, "t", args).Decision
	if second.Refusal != authz.ApprovalPending || second.RequestID == first {
		t.Fatalf("after the price changed: %+v", second)
	}
	if _, err := engine.Approve(t.Context(), boss, second.RequestID); err != nil {
		t.Fatal(err)
	}
	if r := call(t, s, "t", args); !strings.HasPrefix(r.Text, `{"total":55,`) {
		t.Error(r.Text)
	}
	shop.price = 900
	if _, err := engine.Approve(t.Context(), boss, call(t, s, "t", args).Decision.RequestID); !errors.Is(err, authz.ErrNoRequest) {
		t.Errorf("a vote above what the voter's policy allows: %v", err)
	}
}

func TestDerivedValuesAreRecordedMaskedAndReplayed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the real clock could spell the masked digits
		type total struct {
			Total int `json:"total"`
		}
		plain := tools.Derive(echo[purchase](tools.Options{}), func(_ context.Context, _ authz.Principal, p purchase) (total, error) { return total{10 * p.Count}, nil })
		for name, c := range map[string]struct {
			tool             tool
			recorded, replay string
		}{
			"plain":  {plain, `{"total":20}`, "AuthzDenied"},
			"masked": {(&store{price: 10}).tool(), `{"total":20,"rate":2,"iban":"[redacted]"}`, ""},
		} {
			log, few := new(audit.Memory), bounds(`id: few, argument: count, maximum: 3, default: 2, on_reject: refill`)
			live := world{policies: permitAll, grants: few, engine: authz.Options{Audit: log}}.set(t, c.tool)
			call(t, live, "t", `{"doc": "mine", "count": 5}`)
			record := log.Records()[0]
			if text, _ := json.Marshal(record); string(record.Derived) != c.recorded || strings.Contains(string(text), "1203") {
				t.Errorf("%s: %s", name, text)
			}
			next, err := world{policies: permitAll + `forbid (principal, action, resource) when { context.derived.total == 20 };`, grants: few}.load(t).Declare(live.Actions())
			if err != nil {
				t.Fatal(err)
			}
			if got := next.Replay(t.Context(), record); got.After.Result != c.replay || (got.Unjudged == "") != (c.replay != "") {
				t.Errorf("%s: %+v", name, got)
			}
		}
	})
}

func TestPathsIntoArguments(t *testing.T) {
	type line struct {
		Quantity int    `json:"quantity"`
		Note     string `json:"note,omitempty"`
	}
	type order struct {
		Lines    []line `json:"lines"`
		Shipping *struct {
			Country string `json:"country"`
		} `json:"shipping"`
	}
	log := new(audit.Memory)
	s := world{
		policies: `@obligations("redact:lines[].note") ` + permitAll, engine: authz.Options{Audit: log},
		grants: bounds(`id: few, argument: "lines[].quantity", maximum: 10`, `id: near, argument: shipping.country, allow: [de]`),
	}.set(t, echo[order](tools.Options{ReadOnly: true}))
	for args, want := range map[string]authz.Refusal{
		`{"lines": [{"quantity": 1, "note": "sesame"}, {"quantity": 10}], "shipping": {"country": "de"}}`: "",
		`{"lines": [{"quantity": 1, "note": "sesame"}, {"quantity": 11}], "shipping": {"country": "de"}}`: authz.ArgumentRejected,
		`{"lines": [], "shipping": {"country": "fr"}}`:                                                    authz.ArgumentRejected,
		`{"lines": []}`: authz.ArgumentRejected,
	} {
		if r := call(t, s, "t", args); r.Decision.Refusal != want {
			t.Errorf("%s: %s", args, r.Text)
		}
	}
	if text, _ := json.Marshal(log.Records()); strings.Contains(string(text), "sesame") || !strings.Contains(string(text), `"quantity":10`) {
		t.Errorf("%s", text)
	}
}
