package authz_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/storetest"
)

func TestMemoryStoreConforms(t *testing.T) {
	storetest.Run(t, func(*testing.T) authz.Store { return authz.NewMemoryStore() })
}

func TestMemoryStoreDoesNotGrowWithTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := authz.NewMemoryStore()
		d := newTill(t, tillBudget(`"max": 5, "per": "1h"`)+tillPolicy, authz.Options{Store: store})
		var sizes []int
		for range 3 {
			for range 40 {
				d.approve(tillDana, d.ask(tillLarge), authz.StatusApproved)
				d.expect("", tillLarge)
				time.Sleep(24 * time.Hour)
			}
			all, err := store.Scan(t.Context(), " ", "~", 10_000)
			d.ok(err)
			sizes = append(sizes, len(all))
		}
		if sizes[2] != sizes[0] {
			t.Errorf("every 40 days the store held %v entries", sizes)
		}
	})
}
