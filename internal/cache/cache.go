// Package cache is a concurrent map that cannot grow without limit.
package cache

import (
	"sync"
	"sync/atomic"
)

// capacity is how many writes a Map takes before it starts again. What is in
// use is soon back, and reads need no lock and no bookkeeping.
const capacity = 1 << 14

// A Map holds values that can be computed again. The zero Map is empty.
type Map[K comparable, V any] struct {
	entries sync.Map
	writes  atomic.Uint64
}

// Get returns the value under key, or the zero value.
func (m *Map[K, V]) Get(key K) V {
	entry, _ := m.entries.Load(key)
	v, _ := entry.(V)
	return v
}

// Put stores v under key.
func (m *Map[K, V]) Put(key K, v V) {
	if m.writes.Add(1)%capacity == 0 {
		m.entries.Clear()
	}
	m.entries.Store(key, v)
}
