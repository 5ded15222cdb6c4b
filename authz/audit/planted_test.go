package audit_test

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// A reader would give that record, with a number that the check has vouched for.
func TestALoneRecordInAFileBeyondTheHeadFailsVerify(t *testing.T) {
	const record = `{"v":1,"seq":1,"kind":"decision","time":"2026-03-01T12:00:00Z","key":"planted"}`
	eachMode(t, func(t *testing.T, key ed25519.PrivateKey) {
		for _, l := range []testLog{newLog(t, key, 2), fourFiles(t, key, 0)} {
			for _, text := range []string{record, record + "\n", "\uFEFF" + record + "\r\n"} {
				l.create(part(9), text)
				_, err := l.verify()
				wantError(t, err, "holds records that the head file does not know of")
			}
		}
	})
}

func TestAWriterThatHasYetToSignFollowsNoHeadIntoAnotherFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLog(t, testKey, 0)
		f := l.openWith(hourly)
		l.check(f.Write(t.Context(), decision(0)))
		l.create(part(2), "")
		l.put(".head", strings.Replace(l.text(".head"), `"part":1`, `"part":2`, 1))
		time.Sleep(time.Second)
		wantError(t, f.Write(t.Context(), decision(1)), "keep the log and its head as evidence")
		if head := l.text(".head"); strings.Contains(head, `"records":0`) {
			t.Fatalf("the writer signed for an empty log: %s", head)
		}
		l.wantRecords(2)
	})
}
