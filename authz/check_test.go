package authz_test

import (
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
)

func TestAForbidThatMissesItsActionStopsTheLoad(t *testing.T) {
	for _, tt := range []struct {
		permitted, forbidden string
		warning              bool
	}{
		{`action == Action::"claims.pay"`, "claim.pay", false},
		{`action == Action::"claims.pay"`, "pay_claim", false},
		{"action", "claim.pay", true}, // it may be another application's
	} {
		text := "permit (principal, " + tt.permitted + `, resource); forbid (principal, action == Action::"` + tt.forbidden + `", resource);`
		problems := authz.Check(fstest.MapFS{"p.cedar": {Data: []byte(text)}}, []authz.Action{{Tool: "pay_claim", ID: "claims.pay"}})
		if len(problems) != 1 || problems[0].Warning != tt.warning {
			t.Errorf("%s gave %v", text, problems)
		}
	}
}
