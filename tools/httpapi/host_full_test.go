package httpapi_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/tools/httpapi"
)

func TestAFullRunRefusesWritesAndRecordsThat(t *testing.T) {
	d := newHostDesk(t)
	c := d.chat("chat", alice, "r")
	c.run("first", "note", "", nil)
	// It takes seconds to fill a run, so its count is moved to one short of the limit.
	for _, entry := range must(d.store.Scan(t.Context(), "", "~", 100)) {
		entry.Value = strings.Replace(entry.Value, `"writes":1,`, `"writes":9999,`, 1)
		must(0, d.store.Update(t.Context(), nil, func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error) {
			return []authz.StoreEntry{entry}, nil
		}))
	}
	c.run("last", "note", "", nil)
	c.want("RunFull", "more", "pay", `{"amount":5}`)
	if a := must(c.Decide(t.Context(), httpapi.KeyedCall{Key: "decided", Tool: "note"})); a.Error != "RunFull" {
		t.Errorf("the mode decide gives %s", outcome(a))
	}
	c.want("done", "first", "note", "")
	c.want("allow", "read", "look", "")
	if calls := d.recorded(audit.Decision); !slices.Equal(calls, []string{"allow", "allow", "RunFull", "allow"}) || d.recorded(audit.Spend) != nil {
		t.Errorf("the log has the decisions %v, and has the spends %v", calls, d.recorded(audit.Spend))
	}
}
