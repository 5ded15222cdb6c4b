package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/kv"
)

// Update gives use the owner's conversation of that name, or an empty one, and saves
// it however use ends. Updates of one conversation take turns, across processes, so
// one that is called from inside another waits until its context ends.
//
// A run inside use also saves the conversation when it starts, around each write, and
// before it gives its answer. So a crash loses no message, and repeats no write.
func (s *Store) Update(ctx context.Context, owner cedar.EntityUID, name string, use func(*Conversation) error) (err error) {
	p, err := s.find(ctx, owner, name)
	if err != nil {
		return err
	}
	holder := ident.New()
	release, err := s.hold(ctx, p, holder)
	if err != nil {
		return fmt.Errorf("agent: waiting for a conversation: %w", err)
	}
	defer release()
	conv, err := s.load(ctx, p)
	if errors.Is(err, ErrNoConversation) {
		conv = &Conversation{stored: copyOf{place: p}}
	} else if err != nil {
		return err
	}
	conv.stored.store, conv.stored.holder = s, holder
	defer func() { // use may panic
		if conv.Revision() != conv.stored.revision {
			err = joinNew(err, conv.saveAnyway(ctx))
		}
		conv.stored.store, conv.stored.holder = nil, ""
	}()
	return use(conv)
}

// joinNew adds a failed save to an error, and otherwise leaves that as it is.
func joinNew(err, unsaved error) error {
	if unsaved == nil {
		return err
	}
	return errors.Join(err, unsaved)
}

// save saves a conversation that [Store.Update] has, and does nothing for any other.
func (c *Conversation) save(ctx context.Context) error {
	if c.stored.store == nil {
		return nil
	}
	if err := c.stored.store.Save(ctx, c.stored.owner, c); err != nil {
		return fmt.Errorf("agent: saving the conversation: %w", err)
	}
	return nil
}

// saveAnyway is save for what must be kept even if ctx was cancelled.
func (c *Conversation) saveAnyway(ctx context.Context) error {
	if c.stored.store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return c.save(ctx)
}

// leaseTime is how long a process that has died keeps a conversation from the others.
const leaseTime = 15 * time.Second

// A lease says whose turn it is. It only makes others wait: what keeps a holder that
// has been replaced from doing harm is that its saves are refused.
type lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}

// admits reports whether a holder may save. One that holds nothing is "".
func (l lease) admits(holder string, now time.Time) bool {
	return l.Holder == holder || holder == "" && now.After(l.Until)
}

// hold waits for the lease on a conversation, and renews it until it is released.
func (s *Store) hold(ctx context.Context, p place, holder string) (release func(), err error) {
	// extend gives the lease to holder, if from may have it.
	extend := func(ctx context.Context, from string) error {
		return s.change(ctx, p, func(tx *kv.Tx, _ head, l lease) error {
			if !l.admits(from, tx.Now) {
				return ErrStale
			}
			tx.Write(kv.Encode(p.key(leaseEntry), lease{holder, tx.Now.Add(leaseTime)}, tx.Now.Add(24*time.Hour)))
			return nil
		})
	}
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, 250*time.Millisecond) {
		if err = extend(ctx, ""); err == nil {
			break
		} else if !errors.Is(err, ErrStale) {
			return nil, err
		}
		select {
		case <-time.After(wait + rand.N(wait)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}

	// A write goes on after its request is cancelled, and so must the lease.
	lasting, released := context.WithoutCancel(ctx), make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-time.After(leaseTime / 3):
				_ = extend(lasting, holder) // if it is lost, the next save says so
			case <-released:
				return
			}
		}
	})
	return func() {
		close(released)
		renewing.Wait()
		_ = s.change(lasting, p, func(tx *kv.Tx, _ head, l lease) error { // or else it runs out
			if l.Holder == holder {
				tx.Delete(p.key(leaseEntry))
			}
			return nil
		})
	}, nil
}
