package authz

import (
	"context"
	"time"
)

// A Store keeps approvals, budgets and run-time grants, as an ordered map with
// transactions. It knows none of their rules. Engines that share a Store share
// all three. Package sqlstore has one for SQLite and PostgreSQL, and package
// storetest checks any other.
type Store interface {
	StoreReader

	// Update takes the named locks, calls change once, and makes the writes that
	// it returns, all or none, before it lets the locks go. The writes have
	// distinct keys. If change fails, Update returns that error.
	//
	// Updates that share a lock take turns, across processes, and each reads what
	// those before it wrote. A Store may lock more than it is asked to.
	//
	// The time given to change is read under the locks from the store's own
	// clock, so that processes whose clocks differ agree on what has expired.
	Update(ctx context.Context, locks []string, change func(r StoreReader, now time.Time) ([]StoreEntry, error)) error
}

// A StoreReader reads what has been committed to a [Store].
type StoreReader interface {
	// Get returns a key's value, or "" if it has none.
	Get(ctx context.Context, key string) (string, error)
	// Scan returns the first limit entries with from <= Key < to, in byte order.
	// It need not set their Expires.
	Scan(ctx context.Context, from, to string, limit int) ([]StoreEntry, error)
}

// A StoreEntry is one key of a [Store] with its value.
type StoreEntry struct {
	// Key is printable ASCII, at most 200 bytes long.
	Key string
	// Value is UTF-8 with no NUL. Writing "" deletes the key.
	Value string
	// Expires, if set, is when the store may drop the entry, by its own clock.
	Expires time.Time
}
