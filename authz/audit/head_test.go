package audit_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz/audit"
)

func TestOnlyAnOutcomeInABurstWaitsForTheHead(t *testing.T) {
	for _, opts := range []audit.FileOptions{{}, {Sync: true}} {
		// The clock stands still, so all the records are one burst.
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "audit.jsonl")
			log, err := audit.OpenFile(path, &opts)
			if err != nil {
				t.Fatal(err)
			}
			written := 0
			write := func(kind audit.Kind) {
				if written++; log.Write(t.Context(), &audit.Record{Kind: kind, Time: time.Now()}) != nil {
					t.Fatalf("record %d was not written", written)
				}
			}
			current := func(when string) {
				var head struct{ Records int }
				if text, err := os.ReadFile(path + ".head"); err != nil || json.Unmarshal(text, &head) != nil || head.Records != written {
					t.Fatalf("%s, the head has %d of %d records (%v)", when, head.Records, written, err)
				}
			}
			for i := range 10 {
				write(audit.Decision)
				current("after a decision")
				if write(audit.Outcome); i < 4 || opts.Sync {
					current("after an outcome outside a burst")
				}
			}
			time.Sleep(time.Millisecond)
			synctest.Wait()
			current("a millisecond after a burst")
			for range 20 {
				write(audit.Outcome)
			}
			if err := log.Close(); err != nil {
				t.Fatal(err)
			}
			current("after Close")
		})
	}
}
