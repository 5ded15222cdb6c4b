// Package tree is an ordered map that is cheap to copy, since copies share
// what neither has changed.
package tree

import (
	"iter"
	"math/rand/v2"
)

// A Map keeps values in the order of their keys. Any number may read it at
// once, while nobody changes it.
type Map[K, V any] struct {
	compare func(a, b K) int
	root    *node[K, V]
	len     int
	// generation marks the nodes that no earlier copy holds, which may change in place.
	generation uint64
}

// A node is part of a treap: a search tree by key that stays shallow because
// it is also a heap by a random priority.
type node[K, V any] struct {
	key                  K
	value                V
	priority, generation uint64
	left, right          *node[K, V]
}

// New returns an empty map whose keys are ordered by compare.
func New[K, V any](compare func(a, b K) int) *Map[K, V] { return &Map[K, V]{compare: compare} }

// Copy returns a map with the same entries, in constant time. Afterwards only
// the copy may be changed, and m may still be read while it is.
func (m *Map[K, V]) Copy() *Map[K, V] {
	next := *m
	next.generation++
	return &next
}

// Shares reports whether one map is an unchanged copy of the other.
func (m *Map[K, V]) Shares(other *Map[K, V]) bool { return m.root == other.root }

// Len returns the number of entries.
func (m *Map[K, V]) Len() int { return m.len }

// Get returns the value under key, if there is one.
func (m *Map[K, V]) Get(key K) (value V, found bool) {
	for n := m.root; n != nil; {
		switch order := m.compare(n.key, key); {
		case order < 0:
			n = n.right
		case order > 0:
			n = n.left
		default:
			return n.value, true
		}
	}
	return value, false
}

// Set puts value under key.
func (m *Map[K, V]) Set(key K, value V) {
	below, above := m.split(m.root, key)
	n := &node[K, V]{key: key, value: value, priority: rand.Uint64(), generation: m.generation}
	m.root = m.join(m.join(below, n), above)
	m.len++
}

// Delete removes key, if it is there.
func (m *Map[K, V]) Delete(key K) { m.root = m.join(m.split(m.root, key)) }

// From yields in order the entries whose keys are not below first.
func (m *Map[K, V]) From(first K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.walk(m.root, first, yield) }
}

func (m *Map[K, V]) walk(n *node[K, V], first K, yield func(K, V) bool) (more bool) {
	for ; n != nil; n = n.right {
		if m.compare(n.key, first) >= 0 && (!m.walk(n.left, first, yield) || !yield(n.key, n.value)) {
			return false
		}
	}
	return true
}

// split parts a tree into the keys below key and those above. The key itself is dropped.
func (m *Map[K, V]) split(n *node[K, V], key K) (below, above *node[K, V]) {
	if n == nil {
		return nil, nil
	}
	switch order := m.compare(n.key, key); {
	case order < 0:
		below = m.own(n)
		below.right, above = m.split(n.right, key)
	case order > 0:
		above = m.own(n)
		below, above.left = m.split(n.left, key)
	default:
		below, above = n.left, n.right
		m.len--
	}
	return below, above
}

// join makes one tree of two, where every key of the first is the lower.
func (m *Map[K, V]) join(below, above *node[K, V]) *node[K, V] {
	switch {
	case below == nil:
		return above
	case above == nil:
		return below
	case below.priority > above.priority:
		below = m.own(below)
		below.right = m.join(below.right, above)
		return below
	default:
		above = m.own(above)
		above.left = m.join(below, above.left)
		return above
	}
}

// own returns n, or a copy if an earlier map holds it too.
func (m *Map[K, V]) own(n *node[K, V]) *node[K, V] {
	if n.generation != m.generation {
		n = new(*n)
		n.generation = m.generation
	}
	return n
}
