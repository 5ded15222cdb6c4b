// Package kv keeps versioned JSON entries in a store, and changes them in transactions.
package kv

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// An Entry is the twin of authz.StoreEntry.
type Entry struct {
	Key     string
	Value   string
	Expires time.Time
}

type entryTwin interface {
	~struct {
		Key     string
		Value   string
		Expires time.Time
	}
}

// These are authz.StoreReader and authz.Store, which this package cannot import.
type (
	reader[E any] interface {
		Get(ctx context.Context, key string) (string, error)
		Scan(ctx context.Context, from, to string, limit int) ([]E, error)
	}
	store[E, R any] interface {
		reader[E]
		Update(ctx context.Context, locks []string, change func(R, time.Time) ([]E, error)) error
	}
)

// A Reader reads what has been committed.
type Reader = reader[Entry]

// A Store is an authz.Store in this package's terms.
type Store interface {
	Reader
	// Update calls change under the locks, and commits its writes unless it fails.
	Update(ctx context.Context, locks []string, change func(*Tx) error) error
}

// Over returns the Store that keeps its entries in s.
func Over[E entryTwin, R reader[E]](s store[E, R]) Store { return adapter[E, R]{twinReader[E]{s}, s} }

type twinReader[E entryTwin] struct{ reader[E] }

func (r twinReader[E]) Scan(ctx context.Context, from, to string, limit int) ([]Entry, error) {
	found, err := r.reader.Scan(ctx, from, to, limit)
	return convert[Entry](found), err
}

type adapter[E entryTwin, R reader[E]] struct {
	twinReader[E]
	store store[E, R]
}

func (a adapter[E, R]) Update(ctx context.Context, locks []string, change func(*Tx) error) error {
	return a.store.Update(ctx, locks, func(from R, now time.Time) ([]E, error) {
		tx := &Tx{Reader: twinReader[E]{from}, Now: now, written: map[string]int{}}
		if err := change(tx); err != nil {
			return nil, err
		}
		for _, e := range tx.writes {
			if cause, failed := strings.CutPrefix(e.Value, unencoded); failed {
				return nil, fmt.Errorf("the store's entry %s cannot be written: %s", e.Key, cause)
			}
		}
		return convert[E](tx.writes), nil
	})
}

func convert[To, From entryTwin](entries []From) (twins []To) {
	for _, e := range entries {
		twins = append(twins, To(e))
	}
	return twins
}

// A Tx is one transaction. Its reads do not see its own writes.
type Tx struct {
	Reader
	// Now is from the store's own clock.
	Now time.Time

	writes  []Entry
	written map[string]int
}

// Write adds to the transaction. The last write of a key wins.
func (tx *Tx) Write(entries ...Entry) {
	for _, e := range entries {
		if i, ok := tx.written[e.Key]; ok {
			tx.writes[i] = e
		} else {
			tx.written[e.Key], tx.writes = len(tx.writes), append(tx.writes, e)
		}
	}
}

// Delete adds the removal of a key to the transaction.
func (tx *Tx) Delete(key string) { tx.Write(Entry{Key: key}) }

// Deletes reports whether the transaction removes a key.
func (tx *Tx) Deletes(key string) bool {
	i, ok := tx.written[key]
	return ok && tx.writes[i].Value == ""
}

// Discard drops the writes so far.
func (tx *Tx) Discard() { tx.writes, tx.written = nil, map[string]int{} }
