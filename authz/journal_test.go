package authz_test

import (
	"context"
	"errors"
	"testing"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

// A startedCalls is a journal that counts a call as unsettled once it starts.
type startedCalls map[string]string

func (j startedCalls) Unsettled() map[string]string { return j }

func (j startedCalls) Starting(_ context.Context, d *authz.Decision) error {
	j[d.Digest()] = d.Key
	return nil
}

type fullDisk struct{}

func (fullDisk) Write(context.Context, *audit.Record) error { return errors.New("the disk is full") }

func TestUnrecordedWriteIsInDoubtOnlyIfItStartedBefore(t *testing.T) {
	d := newTill(t, tillPermit, authz.Options{Audit: fullDisk{}})
	call := authz.Request{Principal: tillAnn, Tool: "set", Key: "k", Journal: startedCalls{}}
	d.expect(authz.Unavailable, call)
	d.expect(authz.OutcomeUnknown, call)
}
