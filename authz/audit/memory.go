package audit

import (
	"context"
	"slices"
	"sync"
)

// Memory is a [Sink] that holds every record, for tests. Its zero value is ready to use.
type Memory struct {
	mu      sync.Mutex
	records []*Record
}

// Write keeps r.
func (m *Memory) Write(_ context.Context, r *Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records = append(m.records, r)
	return nil
}

// Records returns what has been written so far, in order.
func (m *Memory) Records() []*Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.records)
}
