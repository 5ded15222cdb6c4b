package approval

import (
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/kv"
)

// List calls visit, in order, with each request that q finds for the world's
// principal, and with the actions that the principal has on it.
func List(w *world.World, store kv.Store, q *Query, visit func(r *Request, actions []string) (more bool)) error {
	in := &inbox{World: w, store: store, query: q}
	return in.each(func(c *candidate) (more bool, err error) {
		r, err := in.read(c)
		return r == nil || visit(r, c.actions), err
	})
}

// Count returns how many requests List would visit. It reads none that is pending,
// unless q asks about what it holds.
func Count(w *world.World, store kv.Store, q *Query) (n int, err error) {
	in := &inbox{World: w, store: store, query: q}
	err = in.each(func(c *candidate) (more bool, err error) {
		counts, err := in.counts(c)
		if counts {
			n++
		}
		return true, err
	})
	return n, err
}

// An inbox merges a principal's lists with the pending requests that are in none.
type inbox struct {
	*world.World
	store     kv.Store
	query     *Query
	sieve     func(id string, s sketch) bool
	lists     []*listReader
	unindexed []*candidate
}

// A candidate is a request that a query may find.
type candidate struct {
	// key is its place, which in the history is reversed.
	key string
	// judged is set once the principal is known to see it, and has actions on it.
	judged  bool
	actions []string
	// waitingKey is set if the index says that it is pending. The store has that key if it truly is.
	waitingKey string
}

func (in *inbox) each(visit func(*candidate) (more bool, err error)) error {
	err := in.open()
	for more := true; more && err == nil; {
		var c *candidate
		if c, err = in.next(); c == nil {
			break
		}
		more, err = visit(c)
	}
	return err
}

func (in *inbox) open() (err error) {
	q := in.query
	if !q.onlyPending() {
		if err := catchUp(in.Ctx, in.store); err != nil {
			return err
		}
	}
	names := []string{votedList(in.Principal.UID)}
	if !q.Voted {
		if names, err = listsFor(in.World, in.store); err != nil {
			return err
		}
	}
	after, before := q.span()
	if in.sieve = q.sieve(); q.onlyPending() {
		for _, name := range names {
			in.lists = append(in.lists, &listReader{prefix: indexPrefix + name, last: after, end: before, batch: 128, maxBatch: 512})
		}
	} else {
		in.lists = q.historyReaders(names, in.Now())
	}
	if !slices.Contains(q.Statuses, Pending) {
		return nil
	}
	// These are whole requests, of any size and in no order, so only their places are kept.
	whole := &listReader{prefix: pendingPrefix, end: indexedMark, batch: 2, maxBatch: 2}
	for {
		if ok, err := whole.fill(in); !ok {
			slices.SortFunc(in.unindexed, func(a, b *candidate) int { return strings.Compare(a.key, b.key) })
			return err
		}
		c, err := in.judge(whole.pop())
		if err != nil {
			return err
		}
		if c != nil && after < c.key && c.key < before {
			c.waitingKey, in.unindexed = "", append(in.unindexed, c)
		}
	}
}

// next returns the first candidate that is left, or nil at the end.
func (in *inbox) next() (*candidate, error) {
	for {
		var first *listReader
		for _, l := range in.lists {
			ok, err := l.fill(in)
			if err != nil {
				return nil, err
			}
			if ok && (first == nil || l.head() < first.head()) {
				first = l
			}
		}
		if len(in.unindexed) > 0 && (first == nil || in.unindexed[0].key <= first.head()) {
			c := in.unindexed[0]
			in.unindexed = in.unindexed[1:]
			in.pass(c.key)
			return c, nil
		}
		if first == nil {
			return nil, nil
		}
		key, entry := first.head(), first.read[0]
		if in.pass(key); !in.query.onlyPending() {
			return &candidate{key: key}, nil
		}
		if c, err := in.judge(entry); c != nil || err != nil {
			return c, err
		}
	}
}

// pass takes a request from every list that has it next.
func (in *inbox) pass(key string) {
	for _, l := range in.lists {
		if len(l.read) > 0 && l.head() == key {
			l.pop()
		}
	}
}

// judge reads an entry that holds a brief or a whole request. It returns nil if the query cannot find that.
func (in *inbox) judge(entry kv.Entry) (*candidate, error) {
	b, err := kv.Decode[brief](entry)
	if err != nil || !in.Now().Before(b.Expires) || !in.sieve(b.ID, b.Sketch) {
		return nil, err
	}
	if !canJudge(in.World, b) {
		r, err := Fetch(in.Ctx, in.store, b.ID, in.Now())
		if r == nil {
			return nil, err
		}
		b = r.brief()
	}
	actions, err := actionsOn(in.World, b)
	if err != nil || actions == nil && (in.query.Unvoted || !b.madeBy(in.Principal)) {
		return nil, err
	}
	return &candidate{in.query.key(Place(b.Created, b.ID)), true, actions, waitingOf(b.Requester) + b.ID}, nil
}

// read returns a candidate's request, if the principal may see it and the query finds it.
func (in *inbox) read(c *candidate) (*Request, error) {
	_, id, _ := strings.Cut(c.key, "-")
	r, err := Fetch(in.Ctx, in.store, id, in.Now())
	if r == nil {
		return nil, err
	}
	if !c.judged {
		if c.actions, err = r.ActionsOf(in.World); err != nil || c.actions == nil && !r.MadeBy(in.Principal) {
			return nil, err
		}
	}
	if !in.query.matches(r, in.Principal.UID, c.actions) {
		return nil, nil
	}
	return r, nil
}

// counts reports whether read would return a request.
func (in *inbox) counts(c *candidate) (bool, error) {
	if q := in.query; c.waitingKey == "" || len(q.Words) > 0 || q.Tool != "" || !q.Requester.IsZero() {
		r, err := in.read(c)
		return r != nil, err
	}
	mark, err := kv.Fetch[waitingRequest](in.Ctx, in.store, c.waitingKey)
	return mark != nil && (!in.query.Unvoted || !slices.Contains(mark.Voters, in.Principal.UID)), err
}

// A listReader reads the keys that start with prefix and come before prefix+end, in batches that grow.
type listReader struct {
	// last is what followed the prefix in the last key that was read.
	prefix, last, end string
	batch, maxBatch   int
	// keep, if set, says which entries are worth taking.
	keep  func(kv.Entry) (bool, error)
	read  []kv.Entry
	ended bool
}

// fill reports whether there is an entry to take.
func (l *listReader) fill(in *inbox) (ok bool, err error) {
	for len(l.read) == 0 && !l.ended {
		if err := in.Ctx.Err(); err != nil {
			return false, err
		}
		found, err := in.store.Scan(in.Ctx, l.prefix+l.last+" ", l.prefix+l.end, l.batch)
		if err != nil {
			return false, err
		}
		l.ended, l.batch = len(found) < l.batch, min(2*l.batch, l.maxBatch)
		for _, entry := range found {
			if l.last, ok = entry.Key[len(l.prefix):], true; l.keep != nil {
				if ok, err = l.keep(entry); err != nil {
					return false, err
				}
			}
			if ok {
				l.read = append(l.read, entry)
			}
		}
	}
	return len(l.read) > 0, nil
}

func (l *listReader) head() string { return l.read[0].Key[len(l.prefix):] }

func (l *listReader) pop() (entry kv.Entry) {
	entry, l.read = l.read[0], l.read[1:]
	return entry
}
