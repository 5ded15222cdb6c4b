package authz

import (
	"container/heap"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// NewMemoryStore returns a [Store] that lasts as long as the process. An engine
// that is given no store makes one of its own.
func NewMemoryStore() Store { return &memoryStore{byKey: map[string]*memoryNode{}} }

type memoryStore struct {
	// turn stands for every lock. Readers do not wait for it.
	turn sync.Mutex

	mu       sync.RWMutex
	byKey    map[string]*memoryNode
	root     *memoryNode
	expiring expiryHeap

	// version is the entry under grantsVersion. Every call reads it, and even a
	// read lock would have the cores take turns.
	version atomic.Pointer[memoryNode]
}

// A memoryNode is an entry in a treap: a search tree by key that stays shallow
// because it is also a heap by a random priority.
type memoryNode struct {
	StoreEntry
	priority    uint64
	left, right *memoryNode
	// position is the node's index in expiring, if it expires.
	position int
}

func (m *memoryStore) Get(_ context.Context, key string) (string, error) {
	n := m.version.Load()
	if key != grantsVersion {
		m.mu.RLock()
		defer m.mu.RUnlock()
		n = m.byKey[key]
	}
	if n == nil {
		return "", nil
	}
	return n.Value, nil
}

func (m *memoryStore) Scan(_ context.Context, from, to string, limit int) ([]StoreEntry, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.root.collect(nil, from, to, limit), nil
}

func (m *memoryStore) Update(ctx context.Context, _ []string, change func(StoreReader, time.Time) ([]StoreEntry, error)) error {
	m.turn.Lock()
	defer m.turn.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	now := time.Now()
	writes, err := change(m, now)
	if err != nil || len(writes) == 0 {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	// Dropping more than is added keeps up, and spares any one call a long pause.
	for range len(writes) + 64 {
		if len(m.expiring) == 0 || m.expiring[0].Expires.After(now) {
			break
		}
		m.remove(m.expiring[0].Key)
	}
	for _, w := range writes {
		if m.remove(w.Key); w.Value != "" {
			m.insert(w)
		}
	}
	m.version.Store(m.byKey[grantsVersion])
	return nil
}

func (m *memoryStore) insert(e StoreEntry) {
	n := &memoryNode{StoreEntry: e, priority: rand.Uint64()}
	below, rest := m.root.split(e.Key)
	m.root, m.byKey[e.Key] = below.join(n).join(rest), n
	if !e.Expires.IsZero() {
		heap.Push(&m.expiring, n)
	}
}

func (m *memoryStore) remove(key string) {
	n := m.byKey[key]
	if n == nil {
		return
	}
	link := &m.root
	for *link != n {
		if key < (*link).Key {
			link = &(*link).left
		} else {
			link = &(*link).right
		}
	}
	*link = n.left.join(n.right)
	delete(m.byKey, key)
	if !n.Expires.IsZero() {
		heap.Remove(&m.expiring, n.position)
	}
}

// split parts a tree into the keys below key and the rest.
func (n *memoryNode) split(key string) (below, rest *memoryNode) {
	switch {
	case n == nil:
		return nil, nil
	case n.Key < key:
		n.right, rest = n.right.split(key)
		return n, rest
	default:
		below, n.left = n.left.split(key)
		return below, n
	}
}

// join makes one tree of n and another whose keys are all higher.
func (n *memoryNode) join(higher *memoryNode) *memoryNode {
	switch {
	case n == nil:
		return higher
	case higher == nil:
		return n
	case n.priority > higher.priority:
		n.right = n.right.join(higher)
		return n
	default:
		higher.left = n.join(higher.left)
		return higher
	}
}

func (n *memoryNode) collect(found []StoreEntry, from, to string, limit int) []StoreEntry {
	if n == nil || len(found) >= limit {
		return found
	}
	if from < n.Key {
		found = n.left.collect(found, from, to, limit)
	}
	if n.Key >= to {
		return found
	}
	if from <= n.Key && len(found) < limit {
		found = append(found, n.StoreEntry)
	}
	return n.right.collect(found, from, to, limit)
}

// An expiryHeap has the node that expires first on top.
type expiryHeap []*memoryNode

func (h expiryHeap) Len() int           { return len(h) }
func (h expiryHeap) Less(i, j int) bool { return h[i].Expires.Before(h[j].Expires) }

func (h expiryHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *expiryHeap) Push(x any) {
	n := x.(*memoryNode)
	n.position, *h = len(*h), append(*h, n)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	n := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return n
}
