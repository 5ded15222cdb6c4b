package authz_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bridle/bridle/authz"
)

func listFromUser(t testing.TB) func(list, message string) bool {
	a := newAudited(t, auditedDirectory(`permit (principal, action, resource) when { context.from_user.contains("ids") };`, ""), authz.Options{},
		authz.Action{Tool: "list", Parameters: []byte(`{"type": "object", "properties": {"ids": {"type": "array"}}}`)})
	return func(list, message string) bool {
		req := annCalls("list", `{"ids": [`+list+`]}`)
		req.Facts.UserMessages = []string{message}
		return a.Decide(t.Context(), req).Refusal == ""
	}
}

func TestALongListIsFromTheUserJustAsAShortOneIs(t *testing.T) {
	const message = `Pay 50.00 to "ann", then 12.50 to jo.ann@corp.com.au in New York ... true!`
	fromUser := listFromUser(t)
	for item, want := range map[string]bool{
		`50`: true, `12.5`: true, `"ann"`: true, `"New York"`: true, `"true!"`: true, `["ann"]`: true,
		`12`: false, `"50"`: false, `"ann@corp.com"`: false, `"..."`: false, `""`: false, `true`: false, `[]`: false, `{}`: false,
	} {
		for _, before := range []int{0, 40} {
			if got := fromUser(strings.Repeat(`"Pay",`, before)+item, message); got != want {
				t.Errorf("%s after %d others: got %t", item, before, got)
			}
		}
	}
}

func BenchmarkListFromUser(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			ids, fromUser := make([]string, n), listFromUser(b)
			for i := range ids {
				ids[i] = fmt.Sprint(i)
			}
			list := strings.Join(ids, ", ")
			for b.Loop() {
				if !fromUser(list, list) {
					b.Fatal("the list was not found")
				}
			}
		})
	}
}
