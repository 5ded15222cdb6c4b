package durable_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model/testmodel"
)

var manager = authz.User("manager")

func (b *bank) approve(request string) {
	b.t.Helper()
	_, err := b.engine.Approve(b.soon(), manager, request)
	check(b.t, err)
}

func TestAWaitingRunHoldsNoWorkerAndWakes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		decide            func(b *bank, request string)
		outcomes, effects string
	}{
		"approved": {(*bank).approve, "served served", "pay 500, pay 1"},
		"denied": {func(b *bank, request string) {
			_, err := b.engine.Deny(b.soon(), manager, request, "No.")
			check(b.t, err)
		}, "ApprovalDenied served", "pay 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, testmodel.Script(testmodel.Together(pay(500), pay(1)), done), setup{})
			id := b.start()
			request := b.waits(id)
			equal(t, "the arguments", string(b.get(id).Waiting[0].Args), `{"amount":500}`)
			until(t, "its only job is an hour away", func() bool {
				return b.count(`SELECT count(*) FROM river_job WHERE kind LIKE 'bridle.run%' AND state != 'completed'`) == 1 &&
					b.count(`SELECT count(*) FROM river_job WHERE state = 'scheduled' AND scheduled_at > datetime('now', '+58 minutes')`) == 1
			})
			c.decide(b, request)
			equal(t, "the outcomes", outcomes(b.ends(id, durable.Answered)), c.outcomes)
			equal(t, "the effects", b.did(), c.effects)
			equal(t, "the waits left", b.count(`SELECT count(*) FROM bridle_run_waits`), 0)
		})
	}
}

func TestAWaitingRunWakesWhenItsRequestExpires(t *testing.T) {
	t.Parallel()
	b := newBank(t, testmodel.Script(pay(500), done), setup{approvals: authz.ApprovalOptions{Wait: 500 * time.Millisecond}})
	id := b.start()
	until(t, "the run ends", func() bool {
		// River's scheduler does this too, but only every five seconds.
		b.exec(`UPDATE river_job SET state = 'available' WHERE state = 'scheduled'`)
		return b.get(id).Status.Ended()
	})
	equal(t, "the outcomes", outcomes(b.ends(id, durable.Answered)), "ApprovalDenied")
	equal(t, "the effects", b.did(), "")
}

// lateStore calls after once a request has been read, if it is armed.
type lateStore struct {
	authz.Store
	after atomic.Pointer[func()]
}

func (s *lateStore) Get(ctx context.Context, key string) (string, error) {
	value, err := s.Store.Get(ctx, key)
	if strings.HasPrefix(key, "request/") {
		if after := s.after.Swap(nil); after != nil {
			(*after)()
		}
	}
	return value, err
}

func TestADecisionJustBeforeParkingIsNotMissed(t *testing.T) {
	t.Parallel()
	var b *bank
	store := &lateStore{Store: authz.NewMemoryStore()}
	// The worker reads the request as pending. Then it is approved, and a sweep passes it.
	arm := func(_ context.Context, r *authz.ApprovalRequest) {
		store.after.Store(new(func() {
			b.approve(r.ID)
			last := b.count(`SELECT max(id) FROM river_job`)
			until(t, "two more sweeps are over", func() bool {
				return b.count(`SELECT count(*) FROM river_job WHERE id > $1 AND state = 'completed'`, last) >= 2
			})
		}))
	}
	b = newBank(t, testmodel.Script(pay(500), done), setup{store: store, approvals: authz.ApprovalOptions{OnRequest: arm}})
	b.ends(b.start(), durable.Answered)
	equal(t, "the effects", b.did(), "pay 500")
}

func TestAUserWhoLosesAccessWhileWaitingHasLostIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		user      string
		err, want error
	}{
		"the user is gone":               {"", fmt.Errorf("%w: deleted", authz.NoContext), authz.NoContext},
		"the reference is now nobody's":  {"", nil, authz.NoContext},
		"the reference is now another's": {"bob", nil, agent.ErrNotOwner},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var lost atomic.Bool
			b := newBank(t, testmodel.Script(pay(500), done), setup{config: func(_ *bank, config *durable.Config[string]) {
				config.Deps = func(_ context.Context, ref string) (string, error) {
					if lost.Load() {
						return c.user, c.err
					}
					return ref, nil
				}
			}})
			id := b.start()
			request := b.waits(id)
			lost.Store(true)
			b.approve(request)
			is(t, b.ends(id, durable.Failed).Err, c.want)
			equal(t, "the effects", b.did(), "")
		})
	}
}

func TestAnOutageJustAfterACallsResultIsRetried(t *testing.T) {
	t.Parallel()
	store := &brokenStore{Store: authz.NewMemoryStore()}
	b := newBank(t, testmodel.Script(pay(500), done), setup{store: store})
	id := b.start()
	request := b.waits(id)

	// With its tool gone, the call is refused, and then its request cannot be withdrawn.
	check(t, b.set.Swap("", nil))
	store.failures.Store(2)
	until(t, "the run ends", func() bool {
		b.exec(`UPDATE river_job SET state = 'available', scheduled_at = created_at WHERE state = 'scheduled'`)
		return b.get(id).Status.Ended()
	})
	equal(t, "the outcomes", outcomes(b.ends(id, durable.Answered)), "UnknownTool")
	b.isWithdrawn(request)
}
