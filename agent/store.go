package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/kv"
)

// The errors of a [Store], for [errors.Is].
var (
	// ErrNoConversation is also the error for a conversation of another owner's.
	ErrNoConversation = errors.New("agent: there is no such conversation")
	// ErrStale refuses a save that would overwrite what somebody else has saved.
	ErrStale = errors.New("agent: the conversation has been changed, deleted or taken over since it was loaded")
)

// A Store keeps conversations by owner. It is safe for concurrent use, also by
// processes that share a database. Most applications need only [Store.Update].
//
// A conversation is found by its [Conversation.ID], or by the name under which
// Update started it.
type Store struct{ entries kv.Store }

// NewStore returns a Store that keeps its conversations in s, which may be the engine's.
func NewStore(s authz.Store) *Store { return &Store{kv.Over(s)} }

// A StoredConversation describes one in a list.
type StoredConversation struct {
	ID string `json:"id"`
	// Name is the ID, unless the conversation was started under another.
	Name string `json:"name"`
	// Title is the start of the user's first message. Show it as text.
	Title   string    `json:"title"`
	Updated time.Time `json:"updated"`
}

// A place is where an owner's conversation of some name is kept.
type place struct {
	owner cedar.EntityUID
	name  string
}

// The kinds of entry. An alias holds the name that an ID stands for.
const headEntry, bodyEntry, aliasEntry, leaseEntry, listEntry = "head/", "body/", "alias/", "lease/", "list/"

func (p place) prefix(kind string) string {
	return "conversation/" + kv.Digest(string(p.owner.Type), string(p.owner.ID)) + "/" + kind
}

func (p place) key(kind string) string { return p.prefix(kind) + kv.Digest(p.name) }

// A head describes the latest save, whose Tag no other has.
type head struct {
	StoredConversation
	Tag string `json:"tag"`
}

// A body repeats the tag, so that one read gives a conversation together with it.
type body struct {
	Tag          string        `json:"tag"`
	Conversation *Conversation `json:"conversation"`
}

// A copyOf says which save a conversation in memory follows.
type copyOf struct {
	place
	tag      string
	revision int
	// unsure holds the tags of its later saves that failed, and may have been committed all the same.
	unsure []string
	// store and holder are set while [Store.Update] has the conversation.
	store  *Store
	holder string
}

// maxName limits the bytes of a conversation's name.
const maxName = 200

// find returns the place of a name or an ID, whether or not anything is there.
func (s *Store) find(ctx context.Context, owner cedar.EntityUID, name string) (place, error) {
	p := place{owner, name}
	switch {
	case owner.Type == "" || owner.ID == "":
		return p, errors.New("agent: a stored conversation needs an owner")
	case name == "" || len(name) > maxName || !utf8.ValidString(name):
		return p, fmt.Errorf("%w: a name is 1 to %d bytes of UTF-8", ErrNoConversation, maxName)
	}
	alias, err := kv.Fetch[string](ctx, s.entries, p.key(aliasEntry))
	if alias != nil {
		p.name = *alias
	}
	return p, err
}

// Load returns the owner's conversation as it was last saved. It does not wait for a run.
func (s *Store) Load(ctx context.Context, owner cedar.EntityUID, name string) (*Conversation, error) {
	p, err := s.find(ctx, owner, name)
	if err != nil {
		return nil, err
	}
	return s.load(ctx, p)
}

func (s *Store) load(ctx context.Context, p place) (*Conversation, error) {
	b, err := kv.Fetch[body](ctx, s.entries, p.key(bodyEntry))
	switch {
	case err != nil:
		return nil, fmt.Errorf("agent: loading a conversation: %w", err)
	case b == nil:
		return nil, ErrNoConversation
	case b.Conversation == nil:
		return nil, fmt.Errorf("agent: the store's entry %s is damaged", p.key(bodyEntry))
	}
	b.Conversation.stored = copyOf{place: p, tag: b.Tag, revision: b.Conversation.Revision()}
	return b.Conversation, nil
}

// Save stores a conversation for its owner. It fails with [ErrStale] unless conv is
// new to the store, or follows the latest save and no other [Store.Update] has it.
func (s *Store) Save(ctx context.Context, owner cedar.EntityUID, conv *Conversation) (err error) {
	if conv == nil || len(conv.s.History) == 0 {
		return errEmpty
	}
	from := conv.stored
	if from.name == "" {
		if from.place, err = s.find(ctx, owner, conv.ID()); err != nil {
			return err
		}
	}
	if from.owner != owner || !conv.Owner().IsZero() && conv.Owner() != owner {
		return ErrNotOwner
	}
	next := head{StoredConversation{ID: conv.ID(), Name: from.name, Title: conv.title()}, ident.New()}
	whole, byID := kv.Encode(from.key(bodyEntry), body{next.Tag, conv}, time.Time{}), place{owner, next.ID}
	err = s.change(ctx, from.place, func(tx *kv.Tx, last head, l lease) error {
		if last.Tag != from.tag && !slices.Contains(from.unsure, last.Tag) || !l.admits(from.holder, tx.Now) {
			return ErrStale
		}
		if last.Tag == "" { // the name may have become another's ID since it was looked up
			if err := from.vacant(ctx, tx); err != nil {
				return err
			}
		}
		if last.ID != next.ID && next.ID != next.Name {
			if err := byID.vacant(ctx, tx); err != nil {
				return err
			}
		}
		from.unlist(tx, last)
		next.Updated = tx.Now.UTC()
		tx.Write(whole, kv.Encode(from.key(headEntry), next, time.Time{}), kv.Encode(from.listKey(next), next.StoredConversation, time.Time{}))
		if next.ID != next.Name {
			tx.Write(kv.Encode(byID.key(aliasEntry), next.Name, time.Time{}))
		}
		return nil
	}, byID)
	switch {
	case err == nil:
		from.tag, from.revision, from.unsure = next.Tag, conv.Revision(), nil
		conv.stored = from
	case !next.Updated.IsZero(): // it got as far as the commit
		from.unsure = append(from.unsure, next.Tag)
		conv.stored = from
	}
	return err
}

// vacant fails if the place's name already finds a conversation.
func (p place) vacant(ctx context.Context, tx *kv.Tx) error {
	for _, kind := range []string{headEntry, aliasEntry} {
		if text, err := tx.Get(ctx, p.key(kind)); err != nil || text != "" {
			return cmp.Or(err, fmt.Errorf("%w: its id or its name already finds a stored conversation, so delete that first", ErrStale))
		}
	}
	return nil
}

func (c *Conversation) title() string {
	if len(c.s.Said) == 0 {
		return ""
	}
	return fmt.Sprintf("%.100s", c.s.Said[0])
}

// SaveTo returns a [Config.Checkpoint] that saves each conversation in s, so that a
// stale copy makes no write. A conversation from [Store.Update] needs none.
func SaveTo[D any](s *Store) func(context.Context, D, *Conversation) error {
	return func(ctx context.Context, _ D, conv *Conversation) error {
		if conv.stored.store != nil {
			return nil
		}
		return s.Save(ctx, cmp.Or(conv.stored.owner, conv.Owner()), conv)
	}
}

// List yields the owner's conversations, the one that was saved last first.
func (s *Store) List(ctx context.Context, owner cedar.EntityUID) iter.Seq2[StoredConversation, error] {
	return func(yield func(StoredConversation, error) bool) {
		enough := errors.New("enough")
		err := kv.Each(ctx, s.entries, place{owner: owner}.prefix(listEntry), "", func(c *StoredConversation) error {
			if !yield(*c, nil) {
				return enough
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			yield(StoredConversation{}, err)
		}
	}
}

// Delete removes the owner's conversation. A run that has it ends at its next save,
// before any further write. Requests for approval are not withdrawn.
func (s *Store) Delete(ctx context.Context, owner cedar.EntityUID, name string) error {
	p, err := s.find(ctx, owner, name)
	if err != nil {
		return err
	}
	return s.change(ctx, p, func(tx *kv.Tx, last head, _ lease) error {
		if last.Tag == "" {
			return ErrNoConversation
		}
		p.unlist(tx, last)
		for _, kind := range []string{headEntry, bodyEntry, leaseEntry} {
			tx.Delete(p.key(kind))
		}
		return nil
	})
}

// change calls edit under a conversation's lock, and those of the other places that
// edit may take. What the store lacks is zero.
func (s *Store) change(ctx context.Context, p place, edit func(*kv.Tx, head, lease) error, others ...place) error {
	locks := []string{p.key(headEntry)}
	for _, other := range others {
		if other != p {
			locks = append(locks, other.key(headEntry))
		}
	}
	return s.entries.Update(ctx, locks, func(tx *kv.Tx) error {
		last, err := kv.Fetch[head](ctx, tx, p.key(headEntry))
		if err != nil {
			return err
		}
		l, err := kv.Fetch[lease](ctx, tx, p.key(leaseEntry))
		if err != nil {
			return err
		}
		return edit(tx, *cmp.Or(last, new(head)), *cmp.Or(l, new(lease)))
	})
}

func (p place) listKey(h head) string {
	return p.prefix(listEntry) + kv.Sortable(math.MaxInt64-h.Updated.UnixNano()) + h.Tag
}

// unlist removes the entries that lead to a save.
func (p place) unlist(tx *kv.Tx, h head) {
	if h.Tag != "" {
		tx.Delete(p.listKey(h))
		tx.Delete(place{p.owner, h.ID}.key(aliasEntry))
	}
}
