// Package cache is a concurrent map that cannot grow without limit.
package cache

import (
	"sync"
	"sync/atomic"
)

const (
	// capacity is how many bytes a Map takes in before it starts again. What is
	// in use is soon back, and reads need no lock and no bookkeeping.
	capacity = 64 << 20
	// entrySize is what any entry is taken to weigh, before what Grow adds.
	entrySize = 4 << 10
)

// A Map holds values that can be computed again. The zero Map is empty.
type Map[K comparable, V any] struct {
	entries sync.Map
	size    atomic.Int64
}

// Get returns the value under key, or the zero value.
func (m *Map[K, V]) Get(key K) V {
	entry, _ := m.entries.Load(key)
	v, _ := entry.(V)
	return v
}

// Put stores v under key.
func (m *Map[K, V]) Put(key K, v V) {
	m.Grow(entrySize)
	m.entries.Store(key, v)
}

// Grow counts n more bytes that some entry holds, or is about to.
func (m *Map[K, V]) Grow(n int) {
	if m.size.Add(int64(n)) > capacity {
		m.Clear()
		m.size.Add(int64(min(n, capacity/2)))
	}
}

// Clear drops every entry.
func (m *Map[K, V]) Clear() {
	m.size.Store(0)
	m.entries.Clear()
}
