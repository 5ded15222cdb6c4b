package authz_test

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"

	"github.com/bridle/bridle/authz"
)

func payWhen(condition string) fstest.MapFS {
	return fstest.MapFS{"p.cedar": {Data: []byte(`@id("pay") permit (principal, action == Action::"pay", resource) when { ` + condition + ` };`)}}
}

var payAction = authz.Action{
	Tool: "pay", Resource: `Account::"{to}"`,
	Parameters: json.RawMessage(`{"type": "object", "properties": {"to": {"type": "string"}, "iban": {"type": "string", "x-mask": "redact"}}}`),
}

func TestAReplayIsJudgedByWhatSourcesSaidThen(t *testing.T) {
	const then = `resource in Tenant::"acme" && resource.owed > 100 && resource.bank.iban like "DE*" && resource.hasTag("risk")`
	for name, c := range map[string]struct{ args, now, result, unjudged string }{
		"the same policy":      {`{"to": "a"}`, then, "allow", ""},
		"a stricter one":       {`{"to": "a"}`, `resource.owed < 100`, "AuthzDenied", ""},
		"a missing entity":     {`{"to": "z"}`, `true`, "AuthzDenied", ""},
		"an unread attribute":  {`{"to": "a"}`, `resource has seen`, "", "the attribute seen"},
		"an unasked entity":    {`{"to": "a"}`, `Bank::"c" has iban`, "", "does not hold"},
		"a masked value":       {`{"to": "a", "iban": "DE02-1203"}`, then, "", "the attribute iban"},
		"one that is not read": {`{"to": "a", "iban": "DE02-1203"}`, `resource.owed > 100`, "allow", ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { // the real clock could spell the masked digits
				live := newAudited(t, payWhen(then), newAccounts().options(), payAction)
				record := live.call(annCalls("pay", c.args), nil)[0]
				if text := live.text(); strings.Contains(c.args, "iban") && strings.Contains(text, "1203") || strings.Contains(text, `"seen":`) {
					t.Errorf("the log shows too much: %s", text)
				}
				got := newAudited(t, payWhen(c.now), authz.Options{}, payAction).Replay(t.Context(), record)
				if got.After.Result != c.result || !strings.Contains(got.Unjudged, c.unjudged) {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
}

func TestAMaskIsFoundHoweverItsKeyIsEscaped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // the real clock could spell the masked digits
		action := payAction
		action.Parameters = json.RawMessage(strings.ReplaceAll(string(action.Parameters), "x-mask", `x\u002dmask`))
		a := newAudited(t, payWhen("true"), newAccounts().options(), action)
		if a.call(annCalls("pay", `{"to": "a", "iban": "GB29-6016"}`), nil); strings.Contains(a.text(), "6016") || !strings.Contains(a.text(), "[redacted]") {
			t.Error(a.text())
		}
	})
}
