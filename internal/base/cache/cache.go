// Package cache is a concurrent map that cannot grow without limit.
package cache

import (
	"hash/maphash"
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
	// front holds entries that were lately read, by a hash of their keys. A
	// sync.Map hashes by reflection, which takes several times as long.
	front [128]atomic.Pointer[entry[K, V]]
}

type entry[K, V any] struct {
	key   K
	value V
}

var seed = maphash.MakeSeed()

func (m *Map[K, V]) slot(key K) *atomic.Pointer[entry[K, V]] {
	return &m.front[maphash.Comparable(seed, key)%uint64(len(m.front))]
}

// Get returns a value that was put under key, or the zero value. After a race
// with Put or Clear, it may not be the latest.
func (m *Map[K, V]) Get(key K) (v V) {
	slot := m.slot(key)
	if e := slot.Load(); e != nil && e.key == key {
		return e.value
	}
	if found, ok := m.entries.Load(key); ok {
		e := found.(*entry[K, V])
		slot.Store(e)
		return e.value
	}
	return v
}

// Put stores v under key.
func (m *Map[K, V]) Put(key K, v V) {
	m.Grow(entrySize)
	m.entries.Store(key, &entry[K, V]{key, v})
	m.slot(key).Store(nil)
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
	for i := range m.front {
		m.front[i].Store(nil)
	}
}
