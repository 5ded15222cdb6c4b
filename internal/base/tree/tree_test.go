package tree_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/bridle/bridle/internal/base/tree"
)

func TestEveryCopyKeepsItsOwnEntriesInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	copies, models := []*tree.Map[int, int]{tree.New[int, int](cmp.Compare)}, []map[int]int{{}}
	for step := range 300 {
		from := max(0, len(copies)-1-random.IntN(3))
		m, model := copies[from].Copy(), maps.Clone(models[from])
		for range random.IntN(6) {
			if key := random.IntN(80); random.IntN(3) == 0 {
				m.Delete(key)
				delete(model, key)
			} else {
				m.Set(key, step)
				model[key] = step
			}
		}
		copies, models = append(copies, m), append(models, model)
	}
	for i, m := range copies {
		first := random.IntN(80)
		wanted, has := models[i][first]
		if value, found := m.Get(first); value != wanted || found != has {
			t.Errorf("copy %d gets %d, %t under %d", i, value, found, first)
		}
		var keys []int
		for key, value := range m.From(first) {
			if keys = append(keys, key); value != models[i][key] {
				t.Errorf("copy %d has %d under %d, want %d", i, value, key, models[i][key])
			}
		}
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(models[i])), func(key int) bool { return key < first })
		if !slices.Equal(keys, want) || m.Len() != len(models[i]) {
			t.Fatalf("copy %d has %d entries, and %v from %d; want %d and %v", i, m.Len(), keys, first, len(models[i]), want)
		}
	}
}
