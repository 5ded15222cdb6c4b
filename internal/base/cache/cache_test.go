package cache_test

import (
	"testing"

	"github.com/bridle/bridle/internal/base/cache"
)

func TestAMapHoldsNoMoreThanItsCapacity(t *testing.T) {
	for name, c := range map[string]struct{ puts, size, most int }{
		"small entries": {100_000, 0, 16 << 10},
		"large entries": {1000, 1 << 20, 64},
	} {
		var m cache.Map[int, bool]
		for i := range c.puts {
			m.Grow(c.size)
			if m.Put(i, true); !m.Get(i) {
				t.Fatalf("%s: entry %d is gone as soon as it is put", name, i)
			}
		}
		held := 0
		for i := range c.puts {
			if m.Get(i) {
				held++
			}
		}
		if held < 2 || held > c.most {
			t.Errorf("%s: %d are held, want several and at most %d", name, held, c.most)
		}
	}
}

func TestAMapGivesWhatWasLastPut(t *testing.T) {
	var m cache.Map[int, int]
	for round := 1; round <= 3; round++ {
		for key := range 1000 {
			if m.Put(key, key*round); m.Get(key) != key*round || m.Get(key/2) != key/2*round {
				t.Fatalf("round %d: %d and %d are under %d and its half", round, m.Get(key), m.Get(key/2), key)
			}
		}
	}
	if m.Clear(); m.Get(999) != 0 {
		t.Error("an entry outlived Clear")
	}
}
