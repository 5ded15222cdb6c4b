package auditreport_test

import (
	"errors"
	"iter"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/app/auditreport"
)

// liveOver follows a log of so many records, which next makes as they are read.
func liveOver(total int, next func(i int) (*audit.Record, error)) *auditreport.Live {
	return auditreport.NewLive(func(time.Time) iter.Seq2[*audit.Record, error] {
		read := 0
		return func(yield func(*audit.Record, error) bool) {
			for read < total {
				if read++; !yield(next(read - 1)) {
					return
				}
			}
		}
	})
}

func allowedNow(i int) *audit.Record {
	return &audit.Record{Kind: audit.Decision, Time: time.Now(), Key: strconv.Itoa(i), Principal: `User::"ann"`, Tool: "pay", Result: audit.Allowed}
}

func TestALongLogIsReadOverSeveralLooksAndForgottenInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		live := liveOver(3, func(i int) (*audit.Record, error) {
			time.Sleep(1500 * time.Millisecond)
			return allowedNow(i), nil
		})
		if s, err := live.Look(); !s.Behind || s.Entries != nil || err != nil {
			t.Errorf("the first look gave %+v, %v", s, err)
		}
		if s, err := live.Look(); s.Behind || len(s.Entries) != 3 || s.Entries[0].Who != s.Entries[2].Who || err != nil {
			t.Errorf("the second look gave %+v, %v", s, err)
		}
		time.Sleep(32 * 24 * time.Hour)
		if s, _ := live.Look(); len(s.Entries) != 0 {
			t.Errorf("%d calls are left after 32 days", len(s.Entries))
		}
	})
}

func TestTheOldestCallsGiveWayAndTheSnapshotSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const total = 40_000
		arguments := []byte(`{"note":"` + strings.Repeat("x", 4000) + `"}`)
		s, err := liveOver(total, func(i int) (*audit.Record, error) {
			r := allowedNow(i)
			r.Run, r.Arguments = r.Key, arguments
			return r, nil
		}).Look()
		if n := len(s.Entries); err != nil || s.Since.IsZero() || n*len(arguments) > 128<<20 || s.Entries[n-1].Run != strconv.Itoa(total-1) {
			t.Errorf("got %d calls since %v, and %v", n, s.Since, err)
		}
	})
}

func TestALogThatFailedIsReadAgainAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("the disk is away")
		failure := broken
		live := liveOver(1, func(i int) (*audit.Record, error) { return allowedNow(i), failure })
		for range 2 {
			if _, err := live.Look(); !errors.Is(err, broken) {
				t.Errorf("got %v", err)
			}
			failure = nil
		}
		time.Sleep(time.Minute)
		if s, err := live.Look(); len(s.Entries) != 1 || err != nil {
			t.Errorf("got %+v, %v", s, err)
		}
	})
}

func TestAHeldCallEndsAsItsVoteSays(t *testing.T) {
	for vote, want := range map[string]string{"approve": "ApprovalPending", "deny": "ApprovalDenied", "withdraw": "Cancelled"} {
		s, err := liveOver(2, func(i int) (*audit.Record, error) {
			r := allowedNow(0)
			if r.Request, r.Result = "r", "ApprovalPending"; i == 1 {
				r.Kind, r.Result = audit.Vote, vote
			}
			return r, nil
		}).Look()
		if err != nil || len(s.Entries) != 1 || s.Entries[0].Result != want {
			t.Errorf("after the vote %s, got %+v and %v, want %s", vote, s.Entries, err, want)
		}
	}
}
