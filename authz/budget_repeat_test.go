package authz_test

import (
	"context"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
)

func TestARepeatPaysIfTheFirstChargeIsGivenBackWhileItsVotesAreDecided(t *testing.T) {
	var meanwhile func()
	users := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		if do := meanwhile; do != nil && uid == tillDana.UID {
			meanwhile = nil
			do()
		}
		return cedar.Entity{}, false, nil
	}
	budget := tillBudget(`"max": 1, "per": "1h"`)
	d := newTill(t, budget+tillPermit, authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"User": users}})
	call := authz.Request{Principal: tillAnn, Tool: "set", Key: "k", Args: `{"amount": 500}`}

	running, fail, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		d.guard.Do(t.Context(), call, func(*authz.Decision) authz.Outcome {
			close(running)
			<-fail
			return authz.Outcome{NoEffect: true}
		})
	}()
	<-running
	d.rewrite(budget + tillPolicy)
	d.approve(tillDana, d.ask(call), authz.StatusApproved)
	meanwhile = func() {
		close(fail)
		<-ended
	}
	if d.expect("", call); meanwhile != nil {
		t.Fatal("the votes were not decided afresh")
	}
	d.expect(authz.BudgetExceeded, tillAmount(1))
}
