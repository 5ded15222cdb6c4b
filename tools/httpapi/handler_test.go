package httpapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/tools/httpapi"
)

func TestOneOfManyExecutorsSpendsAnApproval(t *testing.T) {
	d := newDesk(t)
	p := d.propose("issue_refund", largeRefund)
	wantError(t, d.spend(p.Call), authz.ApprovalPending)
	d.approve("dana-votes", p.RequestID).want(200, `"status":"approved"`)

	var wg sync.WaitGroup
	var spent atomic.Int32
	for range 50 {
		wg.Go(func() {
			if err := d.spend(p.Call); err == nil {
				spent.Add(1)
			} else {
				wantError(t, err, authz.OutcomeUnknown)
			}
		})
	}
	if wg.Wait(); spent.Load() != 1 {
		t.Errorf("%d executors were told to act", spent.Load())
	}
	// Leaving the id out only asks anew.
	wantError(t, d.spend(httpapi.Call{Tool: p.Tool, Args: p.Args}), authz.ApprovalPending)

	if !slices.ContainsFunc(d.audit.Records(), func(r *audit.Record) bool {
		return r.Kind == audit.Spend && r.Principal == `User::"alice"` && r.Labels["executor"] == `User::"payments"`
	}) {
		t.Error("no record names both the requester and the executor")
	}
}

func TestAWrongSpendIsRefusedAndCostsNothing(t *testing.T) {
	d := newDesk(t)
	const args = `{"order_id":"ord-1","amount":9007199254740993,"region":"eu"}`
	p := d.propose("issue_refund", args)
	d.approve("dana-votes", p.RequestID).want(200, `"status":"pending"`)
	d.approve("erin-votes", p.RequestID).want(200, `"status":"approved"`, "9007199254740993")

	for _, tt := range []struct {
		name, executor, requester, old, new string
		want                                error
	}{
		{"a rounded amount", "executor", "alice-agent", "993", "992", authz.AuthzDenied},
		{"one more argument", "executor", "alice-agent", "}", `,"note":"x"}`, authz.AuthzDenied},
		{"a value that narrows to the approved one", "executor", "alice-agent", `"eu"`, `"us"`, authz.ArgumentRejected},
		{"a value left to its default", "executor", "alice-agent", `,"region":"eu"`, "", authz.ArgumentRejected},
		{"a number as text", "executor", "alice-agent", "9007199254740993", `"9007199254740993"`, authz.ArgumentRejected},
		{"a repeated name", "executor", "alice-agent", "}", `,"amount":1}`, authz.ValidationFailed},
		{"another requester", "executor", "bob-agent", "", "", authz.AuthzDenied},
		{"an unknown requester", "executor", "mallory", "", "", authz.NoContext},
		{"no requester", "executor", "", "", "", authz.NoContext},
		{"a requester who cannot be looked up", "executor", "outage", "", "", authz.Unavailable},
		{"the requester's voting token", "executor", "alice-votes", "", "", authz.AuthzDenied},
		{"the executor as requester", "executor", "executor", "", "", authz.AuthzDenied},
		{"the agent as executor", "alice-agent", "alice-agent", "", "", authz.AuthzDenied},
		{"another tool's executor", "mailer", "alice-agent", "", "", authz.AuthzDenied},
	} {
		call := p.Call
		call.Args = json.RawMessage(strings.Replace(args, tt.old, tt.new, 1))
		if _, err := d.client(tt.executor).Spend(t.Context(), tt.requester, call); !errors.Is(err, tt.want) {
			t.Errorf("%s: got %v, want %v", tt.name, err, tt.want)
		}
	}
	d.send("executor", "POST /v1/spend", string(must(json.Marshal(p.Call)))).want(401, "Bridle-Requester")

	p.Args = json.RawMessage(`{ "region": "e\u0075", "amount": 9007199254740993.0, "order_id": "ord-1" }`)
	wantError(t, d.spend(p.Call), nil)
}

func TestACookieNeverStandsForTheRequester(t *testing.T) {
	d := newDesk(t)
	tokenOrCookie := func(r *http.Request) (httpapi.Caller, error) {
		if caller, err := byToken(r); caller.May != "" || r.Header.Get("Cookie") == "" {
			return caller, err
		}
		return callers["alice-agent"], nil
	}
	d.mux = http.NewServeMux()
	d.mux.Handle("/", http.StripPrefix("/approvals", must(httpapi.NewHandler(d.engine, d.actions, tokenOrCookie, nil))))
	for requester, want := range map[string]int{"Bearer wrong": 401, "Bearer alice-agent": 200} {
		d.send("executor", "POST /v1/spend", `{"tool":"pay_out","args":{"amount":1}}`, "Cookie", "a=b", "Bridle-Requester", requester).want(want)
	}
}

func TestACallThatNeedsNoApprovalIsChargedAtEachSpend(t *testing.T) {
	d := newDesk(t)
	var p *httpapi.Proposal
	for range 5 {
		if p = d.propose("pay_out", `{"amount":40}`); p.Pending || p.RequestID != "" {
			t.Fatalf("got %+v", p)
		}
	}
	wantError(t, d.spend(p.Call), nil)
	wantError(t, d.spend(p.Call), nil)
	wantError(t, d.spend(p.Call), authz.BudgetExceeded)

	_, err := d.client("executor").Spend(t.Context(), "dana-agent", p.Call)
	wantError(t, err, authz.AuthzDenied)
}

func TestAProposalSaysWhatChanged(t *testing.T) {
	d := newDesk(t)
	p := d.propose("issue_refund", `{"order_id":"<1>","amount":"20","region":"us","note":null}`)
	if !slices.Equal(p.Changed, []string{"amount", "note", "region"}) || len(p.Rejected) != 1 || p.Rejected[0].Policy != "support-regions" {
		t.Errorf("got %+v", p)
	}
	wantError(t, d.spend(p.Call), nil)
}

func TestAnAgentCannotConfirmForItsUser(t *testing.T) {
	d := newDesk(t)
	p := d.propose("send_email", `{"to":"ann@example.com"}`)
	d.approve("alice-agent", p.RequestID).want(403, "WrongCredential")
	d.approve("dana-votes", p.RequestID).want(404)
	d.send("alice-agent", "GET /v1/requests/"+p.RequestID, "").want(200, `"can_vote":false`, `"pending"`)
	d.approve("alice-votes", p.RequestID).want(200, `"status":"approved"`)
	_, err := d.client("mailer").Spend(t.Context(), "alice-agent", p.Call)
	wantError(t, err, nil)
}

func TestAnApproversAgentLearnsNothingOfOthersRequests(t *testing.T) {
	d := newDesk(t)
	id := d.propose("issue_refund", largeRefund).RequestID
	d.send("dana-votes", "GET /v1/requests", "").want(200, id)
	d.approve("alice-votes", id).want(403, `"error":"AuthzDenied","detail":"nobody approves their own request"`)
	for _, request := range []string{"GET /v1/requests/%s", "POST /v1/requests/%s/withdraw"} {
		unknown := d.send("dana-agent", fmt.Sprintf(request, "unknown"), "{}")
		d.send("dana-agent", fmt.Sprintf(request, id), "{}").want(404, unknown.body)
	}
}

func TestAListingIsLimitedAndSaysSo(t *testing.T) {
	d := newDesk(t)
	for i := range 201 {
		d.propose("send_email", fmt.Sprintf(`{"to":"%d"}`, i))
	}
	if r := d.send("alice-votes", "GET /v1/requests", "").want(200, `"total":201`); strings.Count(r.body, `"request_id"`) != 200 {
		t.Error("the listing does not hold 200 requests")
	}
}

func TestALongPollIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDesk(t)
		id := d.propose("issue_refund", largeRefund).RequestID
		for wait, want := range map[time.Duration]time.Duration{0: 0, 5 * time.Second: 5 * time.Second, time.Hour: 30 * time.Second} {
			start := time.Now()
			if r := must(d.client("alice-agent").Status(t.Context(), id, wait)); r.Status != authz.StatusPending || time.Since(start) != want {
				t.Errorf("a wait of %v gave %s after %v", wait, r.Status, time.Since(start))
			}
		}
	})
}

func TestRequireEndsAsTheRequestDoes(t *testing.T) {
	for _, tt := range []struct {
		name string
		// act happens after 70 seconds, in another engine that shares the store.
		act    func(other *desk, id string, cancel func())
		want   error
		text   string
		status authz.ApprovalStatus
		within time.Duration
	}{
		{"approved", func(o *desk, id string, _ func()) { o.approve("dana-votes", id) }, nil, "", authz.StatusApproved, 71 * time.Second},
		{"denied", func(o *desk, id string, _ func()) {
			o.send("dana-votes", "POST /v1/requests/"+id+"/deny", `{"reason":"paid\u001b already"}`)
		}, authz.ApprovalDenied, `paid\u001b already`, authz.StatusDenied, 71 * time.Second},
		{"cancelled", func(_ *desk, _ string, cancel func()) { cancel() }, context.Canceled, "", authz.StatusWithdrawn, 70 * time.Second},
		{"ignored", func(*desk, string, func()) {}, authz.ApprovalDenied, "expired", authz.StatusExpired, time.Hour + time.Second},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, start := newDesk(t), time.Now()
				other, id := deskOn(t, d.store), d.propose("issue_refund", largeRefund).RequestID
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				time.AfterFunc(70*time.Second, func() { tt.act(other, id, cancel) })

				p, err := d.client("alice-agent").Require(ctx, "issue_refund", json.RawMessage(largeRefund))
				if wantError(t, err, tt.want); !strings.Contains(fmt.Sprint(err), tt.text) || (p == nil) == (err == nil) || time.Since(start) > tt.within {
					t.Errorf("got %v, %v after %v", p, err, time.Since(start))
				}
				if r := must(d.engine.Request(t.Context(), alice, id)); r.Status != tt.status {
					t.Errorf("the request is %s", r.Status)
				}
			})
		})
	}
}

type downStore struct {
	authz.Store
	down atomic.Bool
}

func (s *downStore) Get(ctx context.Context, key string) (string, error) {
	if s.down.Load() {
		return "", errors.New("db.internal is down")
	}
	return s.Store.Get(ctx, key)
}

func TestNothingIsSpentWhileTheStoreIsDown(t *testing.T) {
	store := &downStore{Store: authz.NewMemoryStore()}
	d := deskOn(t, store)
	p := d.propose("issue_refund", largeRefund)
	d.approve("dana-votes", p.RequestID).want(200)
	store.down.Store(true)
	err := d.spend(p.Call)
	r := d.send("alice-agent", "GET /v1/requests/"+p.RequestID, "").want(503)
	if wantError(t, err, authz.Unavailable); strings.Contains(fmt.Sprint(err, r.body), "db.internal") {
		t.Errorf("the cause was told: %v %s", err, r.body)
	}
	store.down.Store(false)
	wantError(t, d.spend(p.Call), nil)
}

func TestItWorksUnderAnyPrefixAndNeverRedirects(t *testing.T) {
	d := newDesk(t)
	h := must(httpapi.NewHandler(d.engine, nil, byToken, nil))
	for _, prefix := range []string{"", "/a/b", "/a/b/"} {
		for path, want := range map[string]int{"/": 200, "/inbox.js": 200, "/v1/me": 401, "/v1/spend": 405, "/v1//me": 404, "/v1/../": 404, "/index.html": 404} {
			w := httptest.NewRecorder()
			http.StripPrefix(prefix, h).ServeHTTP(w, httptest.NewRequest(http.MethodGet, strings.TrimSuffix(prefix, "/")+path, nil))
			if csp := w.Header().Get("Content-Security-Policy"); w.Code != want || !strings.HasPrefix(csp, "default-src 'none'") || strings.Contains(csp, "unsafe") {
				t.Errorf("%s under %q: got %d and %v", path, prefix, w.Code, w.Header())
			}
		}
	}
}

func TestConstructorsReportEveryMistake(t *testing.T) {
	_, err := httpapi.NewHandler(nil, nil, nil, &httpapi.Options{MaxWait: -1, SignInURL: "javascript:void(0)"})
	_, other := httpapi.NewClient("https://user:hunter2@desk.test", "hunter2\n", nil)
	text := fmt.Sprint(err, other)
	for _, want := range []string{"engine", "authenticates", "negative", "SignInURL", "base URL", "token"} {
		if !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("want %q, and no secret, in:\n%s", want, text)
		}
	}
}

func FuzzSpend(f *testing.F) {
	f.Add(smallRefund)
	f.Add(`{"order_id":"1","amount":2e1,"region":"us","note":null}`)
	f.Fuzz(func(t *testing.T, args string) {
		r := newDesk(t).send("executor", "POST /v1/spend", `{"tool":"issue_refund","args":`+args+`}`, "Bridle-Requester", "Bearer alice-agent")
		var sent struct {
			Amount float64
			Region string
		}
		if r.status == http.StatusOK && json.Unmarshal([]byte(args), &sent) == nil && (sent.Amount > 500 || sent.Region != "eu" && sent.Region != "uk") {
			t.Errorf("%s was let through", args)
		}
	})
}

func TestAnEmptyBodyIsNamedAsSuch(t *testing.T) {
	newDesk(t).send("alice-agent", "POST /v1/propose", "").want(http.StatusBadRequest, "The body is empty")
}

func TestASpendOfArgumentsThatAreNotFinalIsRecorded(t *testing.T) {
	d := newDesk(t)
	wantError(t, d.spend(httpapi.Call{Tool: "issue_refund", Args: json.RawMessage(`{"order_id":"ord-1","amount":20}`)}), authz.ArgumentRejected)
	if r := d.audit.Records(); len(r) != 1 || r[0].Result != string(authz.ArgumentRejected) || !strings.Contains(r[0].Detail, "region") {
		t.Errorf("got the records %+v", r)
	}
}
