// Package storetest checks that an [authz.Store] keeps its contract.
//
//	func TestStore(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) authz.Store { return newEmptyStore(t) })
//	}
package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
)

// Run tests the stores that open returns. Each must be new and empty.
func Run(t *testing.T, open func(*testing.T) authz.Store) {
	for _, c := range []struct {
		name string
		test func(*testing.T, authz.Store)
	}{
		{"keeps values exactly", keepsValuesExactly},
		{"is a map in byte order", isAnOrderedMap},
		{"makes many writes at once", makesManyWrites},
		{"writes nothing when a change fails", writesNothingOnFailure},
		{"writes nothing once cancelled", writesNothingOnceCancelled},
		{"lets its locks go when a change panics", survivesAPanic},
		{"makes updates that share a lock take turns", takesTurns},
		{"never shows half an update", showsWholeUpdates},
		{"keeps an entry until its latest expiry", keepsUntilExpiry},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, open(t)) })
	}
}

type entries = []authz.StoreEntry

func put(ctx context.Context, s authz.Store, writes entries, failure error) error {
	return s.Update(ctx, []string{"lock"}, func(authz.StoreReader, time.Time) (entries, error) { return writes, failure })
}

func mustPut(t *testing.T, s authz.Store, writes ...authz.StoreEntry) {
	t.Helper()
	if err := put(t.Context(), s, writes, nil); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, r authz.StoreReader, key, want string) {
	t.Helper()
	if got, err := r.Get(t.Context(), key); err != nil || got != want {
		t.Errorf("Get(%q) = %.60q, %v; want %.60q", key, got, err, want)
	}
}

func keepsValuesExactly(t *testing.T, s authz.Store) {
	expect(t, s, "missing", "")
	for key, value := range map[string]string{
		"case": "lower", "CASE": "upper", "ca se": "padded ", "007": "007", "7": "1.50",
		`'"\%_$1?;--`:            "'\"\\ $1 \r\n é 世 🐎",
		strings.Repeat("k", 200): strings.Repeat("long ", 1<<18),
	} {
		mustPut(t, s, authz.StoreEntry{Key: key, Value: value})
		defer expect(t, s, key, value)
	}
}

func isAnOrderedMap(t *testing.T, s authz.Store) {
	random := rand.New(rand.NewPCG(1, 1))
	newKey := func() string {
		const alphabet = " /0Aa~"
		key := make([]byte, 1+random.IntN(3))
		for i := range key {
			key[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(key)
	}
	model := map[string]string{}
	for step := range 150 {
		key := newKey()
		if model[key] = strconv.Itoa(step); random.IntN(3) == 0 {
			delete(model, key)
		}
		mustPut(t, s, authz.StoreEntry{Key: key, Value: model[key]})
		expect(t, s, key, model[key])

		from, to, limit := newKey(), newKey(), 1+random.IntN(20)
		var want entries
		for _, key := range slices.Sorted(maps.Keys(model)) {
			if from <= key && key < to && len(want) < limit {
				want = append(want, authz.StoreEntry{Key: key, Value: model[key]})
			}
		}
		check := func(r authz.StoreReader, _ time.Time) (entries, error) {
			got, err := r.Scan(t.Context(), from, to, limit)
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("Scan(%q, %q, %d) = %v, want %v", from, to, limit, got, want)
			}
			return nil, err
		}
		_, outside := check(s, time.Time{})
		if err := errors.Join(outside, s.Update(t.Context(), nil, check)); err != nil {
			t.Fatal(err)
		}
	}
}

func makesManyWrites(t *testing.T, s authz.Store) {
	writes := make(entries, 1234)
	for i := range writes {
		writes[i] = authz.StoreEntry{Key: fmt.Sprintf("k%04d", i), Value: "v"}
	}
	mustPut(t, s, writes...)
	if got, err := s.Scan(t.Context(), "k", "l", 2*len(writes)); err != nil || !slices.Equal(got, writes) {
		t.Errorf("read %d of %d entries back: %v", len(got), len(writes), err)
	}
}

func writesNothingOnFailure(t *testing.T, s authz.Store) {
	mustPut(t, s, authz.StoreEntry{Key: "a", Value: "old"})
	failure := errors.New("no")
	if err := put(t.Context(), s, entries{{Key: "a"}, {Key: "b", Value: "new"}}, failure); !errors.Is(err, failure) {
		t.Errorf("Update = %v, want the change's error", err)
	}
	expect(t, s, "a", "old")
	expect(t, s, "b", "")
}

func writesNothingOnceCancelled(t *testing.T, s authz.Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := put(ctx, s, entries{{Key: "a", Value: "new"}}, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("Update = %v, want context.Canceled", err)
	}
	expect(t, s, "a", "")
	mustPut(t, s, authz.StoreEntry{Key: "a", Value: "later"})
}

func survivesAPanic(t *testing.T, s authz.Store) {
	func() {
		defer func() { _ = recover() }()
		_ = s.Update(t.Context(), []string{"lock"}, func(authz.StoreReader, time.Time) (entries, error) { panic("in a change") })
	}()
	mustPut(t, s, authz.StoreEntry{Key: "a", Value: "later"})
	expect(t, s, "a", "later")
}

// increment adds one to each counter, under locks named as the counters are.
func increment(t *testing.T, s authz.Store, counters ...string) {
	calls := 0
	err := s.Update(t.Context(), counters, func(r authz.StoreReader, _ time.Time) (writes entries, _ error) {
		calls++
		for _, key := range counters {
			text, err := r.Get(t.Context(), key)
			if err != nil {
				return nil, err
			}
			n, _ := strconv.Atoi(text) // a missing counter is 0
			writes = append(writes, authz.StoreEntry{Key: key, Value: strconv.Itoa(n + 1)})
		}
		return writes, nil
	})
	if err != nil || calls != 1 {
		t.Errorf("Update called its change %d times, and returned %v", calls, err)
	}
}

func takesTurns(t *testing.T, s authz.Store) {
	var racers sync.WaitGroup
	for range 25 {
		for _, counters := range [][]string{{"a"}, {"b"}, {"a", "b"}, {"b", "a"}} {
			racers.Go(func() { increment(t, s, counters...) })
		}
	}
	racers.Wait()
	expect(t, s, "a", "75")
	expect(t, s, "b", "75")
}

func showsWholeUpdates(t *testing.T, s authz.Store) {
	increment(t, s, "a", "b")
	var racers sync.WaitGroup
	for range 40 {
		racers.Go(func() { increment(t, s, "a", "b") })
		racers.Go(func() {
			if got, err := s.Scan(t.Context(), "a", "c", 2); err != nil || len(got) != 2 || got[0].Value != got[1].Value {
				t.Errorf("Scan = %v, %v; want two equal counters", got, err)
			}
		})
	}
	racers.Wait()
}

func keepsUntilExpiry(t *testing.T, s authz.Store) {
	for _, lifetime := range []time.Duration{time.Minute, time.Hour} {
		err := s.Update(t.Context(), []string{"lock"}, func(_ authz.StoreReader, now time.Time) (entries, error) {
			if now.IsZero() {
				return nil, errors.New("the change was not told the time")
			}
			return entries{
				{Key: "live", Value: lifetime.String(), Expires: now.Add(lifetime)},
				{Key: "dead", Value: "v", Expires: now.Add(-lifetime)},
				{Key: "revived", Value: "v", Expires: now.Add(-lifetime)},
			}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		mustPut(t, s, authz.StoreEntry{Key: "revived", Value: "for good"})
		mustPut(t, s, authz.StoreEntry{Key: "other", Value: "v"})
		expect(t, s, "live", lifetime.String())
		expect(t, s, "revived", "for good")
	}
}
