package httpapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools/httpapi"
)

// A spoiler stands between a client and a desk, and changes what passes.
type spoiler struct {
	desk *desk
	// asked is a replacement in the request, and told one in the response.
	asked, told [2]string
	status      int
	contentType string
	cut         bool
	only        string
}

func (s spoiler) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if r.Body != nil {
		r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(must(io.ReadAll(r.Body))), s.asked[0], s.asked[1], 1)))
	}
	resp, err := s.desk.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	body := strings.Replace(string(must(io.ReadAll(resp.Body))), s.told[0], s.told[1], 1)
	if s.only != "" {
		body = s.only
	}
	if resp.Body = io.NopCloser(strings.NewReader(body)); s.cut {
		resp.Body = io.NopCloser(io.MultiReader(resp.Body, iotest.ErrReader(io.ErrUnexpectedEOF)))
	}
	if s.status != 0 {
		resp.StatusCode = s.status
	}
	if s.contentType != "" {
		resp.Header.Set("Content-Type", s.contentType)
	}
	return resp, nil
}

func TestAnythingUnexpectedMeansDoNotAct(t *testing.T) {
	const all, calls = "propose status spend", "propose spend"
	for _, tt := range []struct {
		name, methods string
		spoiler
	}{
		{"", all, spoiler{}},
		{"201", all, spoiler{status: 201}},
		{"202", all, spoiler{status: 202}},
		{"204", all, spoiler{status: 204}},
		{"500", all, spoiler{status: 500}},
		{"a page", all, spoiler{contentType: "text/html"}},
		{"a connection that drops", all, spoiler{cut: true}},
		{"a body cut short", all, spoiler{told: [2]string{"}\n", ""}}},
		{"a second body", all, spoiler{told: [2]string{"}\n", "}{}"}}},
		{"an empty object", all, spoiler{only: "{}"}},
		{"null", all, spoiler{only: "null"}},
		{"a refusal with 200", all, spoiler{only: `{"error":"AuthzDenied","detail":"no"}`}},
		{"an unknown refusal", all, spoiler{status: 403, only: `{"error":"Fine","detail":"go on"}`}},
		{"an unknown member", all, spoiler{told: [2]string{"{", `{"only_if":true,`}}},
		{"a repeated member", all, spoiler{told: [2]string{"{", `{"tool":"pay_out",`}}},
		{"another digest", all, spoiler{told: [2]string{`"digest":"`, `"digest":"0`}}},
		{"another requester", all, spoiler{told: [2]string{"alice", "bob"}}},
		{"other arguments", all, spoiler{told: [2]string{"ord-1", "ord-2"}}},
		{"a true answer to another call", calls, spoiler{asked: [2]string{"ord-1", "ord-2"}}},
		{"not spent", "spend", spoiler{told: [2]string{`"spent":true`, `"spent":false`}}},
		{"pending with 200", "propose", spoiler{told: [2]string{`"pending":false`, `"pending":true`}}},
		{"an unknown status", "status", spoiler{told: [2]string{`"pending"`, `"granted"`}}},
		{"another request", "status", spoiler{told: [2]string{`"request_id":"`, `"request_id":"x`}}},
	} {
		tt.desk = newDesk(t)
		id := tt.desk.propose("issue_refund", largeRefund).RequestID
		client := func(token string) *httpapi.Client {
			return must(httpapi.NewClient("http://desk.test/approvals/", token, &httpapi.ClientOptions{Transport: tt.spoiler}))
		}
		p, proposeErr := client("alice-agent").Propose(t.Context(), "issue_refund", json.RawMessage(smallRefund))
		r, statusErr := client("alice-agent").Status(t.Context(), id, 0)
		s, spendErr := client("executor").Spend(t.Context(), "alice-agent", httpapi.Call{Tool: "issue_refund", Args: json.RawMessage(smallRefund)})
		answered := map[string]bool{"propose": p != nil, "status": r != nil, "spend": s != nil}
		errs := map[string]error{"propose": proposeErr, "status": statusErr, "spend": spendErr}
		for method := range strings.FieldsSeq(tt.methods) {
			if control := tt.name == ""; answered[method] != control || errors.Is(errs[method], authz.Unavailable) == control {
				t.Errorf("%s, given %q: got %v", method, tt.name, errs[method])
			}
		}
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/spend" {
			t.Error("the redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	defer server.Close()
	_, err := must(httpapi.NewClient(server.URL, "secret-1", nil)).Spend(t.Context(), "secret-2", httpapi.Call{Tool: "pay_out", Args: []byte("{}")})
	if wantError(t, err, authz.Unavailable); strings.Contains(err.Error(), "secret") {
		t.Errorf("a token is in %q", err)
	}
}

func TestNumbersAndTextSurviveTheRoundTrip(t *testing.T) {
	d := newDesk(t)
	p := d.propose("send_email", `{"to":"<a>&\u2028","body":"`+strings.Repeat("<", 200_000)+`","extra":{"big":123456789012345678901234567890,"fine":0.1000000000000000000001}}`)
	d.approve("alice-votes", p.RequestID).want(200)
	spent := must(d.client("executor").Spend(t.Context(), "alice-agent", p.Call))
	if !bytes.Contains(spent.Args, []byte(`"big":123456789012345678901234567890,"fine":0.1000000000000000000001`)) || len(p.Changed) > 0 {
		t.Errorf("got %s, with %v changed", spent.Args[200_000:], p.Changed)
	}
}
