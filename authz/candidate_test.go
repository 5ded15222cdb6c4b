package authz_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

// story makes a call and tells its records in brief.
func (a audited) story(req authz.Request) string {
	var parts []string
	for _, r := range a.call(req, nil) {
		if r.Kind == audit.Disagreement {
			parts = append(parts, fmt.Sprintf("(%s%s)", r.Candidate.Result, r.Candidate.Arguments))
		} else {
			parts = append(parts, r.Result)
		}
	}
	return strings.Join(parts, " ")
}

func TestACandidateRecordsDisagreementsAndEnforcesNothing(t *testing.T) {
	candidate := auditedDirectory(searchIf(`context.args.region == "eu"`), annsLimit)
	a := newAudited(t, auditedDirectory(staffMaySearch, annsLimit), authz.Options{Candidate: candidate}, auditedActions...)
	a.grantBound("search", "region", `{"default": "eu"}`)
	for _, c := range []struct{ user, args, want string }{
		{"ann", `{}`, "allow ok"},
		{"ann", `{"region":"us"}`, "allow (AuthzDenied) ok"},
		{"bob", `{"region":"eu"}`, `AuthzDenied (allow{"region":"eu"})`},
		{"bob", `{"region":"us"}`, "AuthzDenied"},
	} {
		if got := a.story(authz.Request{Principal: authz.User(c.user), Tool: "search", Args: c.args}); got != c.want {
			t.Errorf("%s with %s: got %q, want %q", c.user, c.args, got, c.want)
		}
	}
}

func TestABrokenCandidateNeverHoldsBackTheLiveDirectory(t *testing.T) {
	live, candidate := auditedDirectory(staffMaySearch, annsLimit), auditedDirectory(searchIf("context.args.limmit > 1"), annsLimit)
	a := newAudited(t, live, authz.Options{Candidate: candidate}, auditedActions...)
	for _, c := range []struct{ live, candidate, want string }{
		{staffMaySearch, "permit (", "allow (Unavailable) ok"},
		{staffMaySearch, staffMaySearch, "allow ok"},
		{searchIf("false"), "permit (", `AuthzDenied (allow{"limit":10})`},
	} {
		live["p.cedar"].Data, candidate["p.cedar"].Data = []byte(c.live), []byte(c.candidate)
		if err := a.engine.Reload(); err != nil {
			t.Fatal(err)
		}
		if got := a.story(annCalls("search", "")); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
	for want, opts := range map[string]*authz.Options{
		"the candidate directory: p.cedar:1": {Candidate: candidate, Audit: a.log},
		"set Options.Audit":                  {Candidate: live},
	} {
		if _, err := authz.Load(live, opts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestADisagreementIsMaskedAsTheLiveDirectorySays(t *testing.T) {
	candidate := auditedDirectory(`permit (principal, action, resource);`, `bounds: [{id: b, to: 'User::"ann"', action: pay, argument: card, default: s3cr3t}]`)
	a := newAudited(t, auditedDirectory(maskingPolicies, "bounds: []"), authz.Options{Candidate: candidate, MaskKey: maskKey}, maskingActions...)
	if got := a.story(annCalls("pay", `{"phone":"s3cr3t"}`)); got != `allow (allow{"card":"[redacted]","phone":"[redacted]"}) ok` {
		t.Errorf("got %q", got)
	}
	a.wantNone("s3cr3t")
}
