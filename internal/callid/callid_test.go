package callid_test

import (
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/callid"
	"github.com/bridle/bridle/model"
)

func TestOnlyABlocksOwnIDFollowsItsCall(t *testing.T) {
	calls := func(ids string) (out []model.Call) {
		for id := range strings.SplitSeq(ids, " ") {
			out = append(out, model.Call{ID: id})
		}
		return out
	}
	for _, tt := range []struct{ before, after, details, want string }{
		{"a b", "x b", `[{"id" : "\u0061", "n":9007199254740995},{"id":"b"}]`, `[{"id" : "x", "n":9007199254740995},{"id":"b"}]`},
		{"a b", "b c", `[{"id":"a"},{"id":"b"}]`, `[{"id":"b"},{"id":"c"}]`},
		{"a a", "x y", `[{"id":"a"}]`, `[{"id":"x"}]`},
		{"a a", "a y", `[{"id":"a"}]`, `[{"id":"a"}]`},
		{"", "x", `[{"id":""}]`, `[{"id":""}]`},
		{"a", "x", `[{"text":"id","a":{"id":"a"},"data":"a","id":null},["id","a"]]`, `[{"text":"id","a":{"id":"a"},"data":"a","id":null},["id","a"]]`},
		{"a", "x", `"a"`, `"a"`},
		{"a", "x", `[{"id":"a`, `[{"id":"a`},
	} {
		r := &model.Reasoning{Provider: "p", Text: "t", Details: []byte(tt.details)}
		got := callid.Follow(r, calls(tt.before), calls(tt.after))
		if string(got.Details) != tt.want || got.Provider != "p" || got.Text != "t" || string(r.Details) != tt.details {
			t.Errorf("%+v: got %s, and left %s", tt, got.Details, r.Details)
		}
	}
}
