package kv_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/kv"
)

func TestAValueThatDoesNotMarshalReplacesNothing(t *testing.T) {
	store := kv.Over(authz.NewMemoryStore())
	write := func(n float64) error {
		return store.Update(t.Context(), []string{"n"}, func(tx *kv.Tx) error {
			tx.Write(kv.Encode("n", n, time.Time{}))
			return nil
		})
	}
	if err := write(1); err != nil {
		t.Fatal(err)
	}
	if err := write(math.NaN()); err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("writing NaN: %v", err)
	}
	if n, err := kv.Fetch[float64](t.Context(), store, "n"); err != nil || *n != 1 {
		t.Errorf("the entry is %v, %v", n, err)
	}
}
