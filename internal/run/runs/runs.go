// Package runs keeps, in a store, the facts of conversations whose loop runs
// elsewhere, and the keys of their calls. Every process that shares the store sees the same.
//
// A run starts on first use. After 30 idle days it lapses: all that is left is a
// small marker, by which it comes back untrusted.
package runs

import (
	"context"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/cache"
	"github.com/bridle/bridle/internal/kv"
)

const (
	// idle is how long a run lasts without use.
	idle = 30 * 24 * time.Hour
	// renewEvery is how often use puts off the end of a run and of all its keys.
	renewEvery = 24 * time.Hour
)

// An ID is a run that is private to one host and one principal.
type ID struct {
	name, digest string
	// lone is set for a call that is in no conversation, of which only the key is kept.
	lone bool
}

// Named returns the run that a host calls name, for a principal.
func Named(host string, principal cedar.EntityUID, name string) ID {
	return ID{name: name, digest: kv.Digest("run", host, string(principal.Type), string(principal.ID), name)}
}

// Lone stands in for the run of a call that has none. Its facts are the least trusted.
func Lone(host string, principal cedar.EntityUID, key string) ID {
	return ID{digest: kv.Digest("call", host, string(principal.Type), string(principal.ID), key), lone: true}
}

// Qualify returns a key that no other run's call has, and that still starts with the given one.
func (id ID) Qualify(key string) string { return key + "@" + id.digest[:32] }

// entry names one of the run's entries. With no part it is the marker, and the lock on them all.
func (id ID) entry(part string) string { return "run/" + id.digest + part }

// The parts of a run.
const (
	factsPart = "/facts"
	turnPart  = "/turn"
	callsPart = "/call/"
)

// A marker is what stays of a run for good. It has the completed actions, which
// are few, so that a rule against what follows one still holds after a lapse.
type marker struct {
	Completed []string `json:"completed,omitempty"`
}

// Runs are all those in one store. They are safe for concurrent use.
type Runs struct {
	store kv.Store
	// decoded saves decoding an entry again. The store is asked every time.
	decoded cache.Map[string, decoded]
}

type decoded struct {
	text  string
	state *state
}

// New returns the runs that are kept in a store.
func New(store authz.Store) *Runs {
	return &Runs{store: kv.Over[authz.StoreEntry, authz.StoreReader](store)}
}

// A Run is a run as it stood at one moment.
type Run struct {
	id    ID
	state *state
	// turn is the stored turn, while the run is held by [Runs.Hold].
	turn string
}

// Load returns a run as it stands, and counts as a use of it.
func (s *Runs) Load(ctx context.Context, id ID) (Run, error) {
	st, err := s.read(ctx, s.store, id, time.Now())
	if err != nil || st.Until.IsZero() && !st.Lapsed || !st.stale(time.Now()) {
		return Run{id: id, state: st}, err
	}
	// Only under the lock, and by the store's clock, is a run found to have lapsed.
	return s.change(ctx, id, func(*kv.Tx, *state) error { return nil })
}

// Say adds the user's own words. To say the same again changes nothing.
func (s *Runs) Say(ctx context.Context, id ID, text string) error {
	return s.amend(ctx, id, func(st *state) { st.say(text) })
}

// Distrust marks a run as having read untrusted text, for good.
func (s *Runs) Distrust(ctx context.Context, id ID) error {
	return s.amend(ctx, id, func(st *state) {
		if !st.Untrusted {
			st.learn(Learned{Untrusted: true, Seen: new(authz.Seen)})
		}
	})
}

// Add takes in what a call read and did.
func (s *Runs) Add(ctx context.Context, id ID, l Learned) error {
	return s.amend(ctx, id, func(st *state) { st.learn(l) })
}

// Clear forgets a run with its keys, so that it starts again, trusted.
// It reports whether there was one. If so, record is called before the commit, and its error stops that.
func (s *Runs) Clear(ctx context.Context, id ID, record func() error) (found bool, err error) {
	err = s.store.Update(ctx, []string{id.entry("")}, func(tx *kv.Tx) error {
		err := eachEntry(ctx, tx, id.entry(""), func(e kv.Entry) error {
			found = true
			tx.Delete(e.Key)
			return nil
		})
		if err != nil || !found {
			return err
		}
		return record()
	})
	return found && err == nil, err
}

// amend changes a run's facts. It takes no lock if they already say as much.
func (s *Runs) amend(ctx context.Context, id ID, edit func(*state)) error {
	r, err := s.Load(ctx, id)
	if err != nil {
		return err
	}
	trial := *r.state
	if edit(&trial); !trial.changed && !trial.Until.IsZero() {
		return nil
	}
	_, err = s.change(ctx, id, func(_ *kv.Tx, st *state) error {
		edit(st)
		return nil
	})
	return err
}

// read returns a run's state, which is shared. Its Until is zero if none is stored.
func (s *Runs) read(ctx context.Context, from kv.Reader, id ID, now time.Time) (*state, error) {
	if id.lone {
		return new(state), nil
	}
	text, err := from.Get(ctx, id.entry(factsPart))
	if err != nil {
		return nil, err
	}
	if text != "" {
		known := s.decoded.Get(id.digest)
		if known.text != text {
			if known.state, err = kv.Decode[state](kv.Entry{Key: id.entry(factsPart), Value: text}); err != nil {
				return nil, err
			}
			s.remember(id, text, known.state)
		}
		if now.Before(known.state.Until) {
			return known.state, nil
		}
	}
	left, err := kv.Fetch[marker](ctx, from, id.entry(""))
	if left == nil {
		return new(state), err
	}
	return &state{Lapsed: true, Untrusted: true, Completed: left.Completed}, nil
}

func (s *Runs) remember(id ID, text string, st *state) {
	s.decoded.Grow(2 * len(text))
	s.decoded.Put(id.digest, decoded{text, st})
}

// change calls edit under the run's lock with a copy of its state, and stores what comes of it.
func (s *Runs) change(ctx context.Context, id ID, edit func(*kv.Tx, *state) error) (Run, error) {
	var st state
	var written string
	err := s.store.Update(ctx, []string{id.entry("")}, func(tx *kv.Tx) error {
		stored, err := s.read(ctx, tx, id, tx.Now)
		if err != nil {
			return err
		}
		if st, written = *stored, ""; st.stale(tx.Now) {
			st.Until, st.changed = tx.Now.Add(idle+renewEvery).UTC(), true
			if !stored.Until.IsZero() {
				err = renewCalls(ctx, tx, id, st.Until)
			}
		}
		if err == nil {
			err = edit(tx, &st)
		}
		if err != nil || !st.changed || id.lone {
			return err
		}
		if stored.Until.IsZero() || len(st.Completed) != len(stored.Completed) {
			tx.Write(kv.EncodeV2(id.entry(""), marker{st.Completed}, time.Time{}))
		}
		facts := kv.EncodeV2(id.entry(factsPart), &st, st.Until)
		written = facts.Value
		tx.Write(facts)
		return nil
	})
	if st.changed = false; err == nil && written != "" {
		s.remember(id, written, &st)
	}
	return Run{id: id, state: &st}, err
}

func eachEntry(ctx context.Context, r kv.Reader, prefix string, visit func(kv.Entry) error) error {
	const page = 500
	for from := prefix; ; {
		found, err := r.Scan(ctx, from, prefix+"~", page)
		for i := 0; i < len(found) && err == nil; i++ {
			err = visit(found[i])
		}
		if err != nil || len(found) < page {
			return err
		}
		from = found[page-1].Key + " "
	}
}
