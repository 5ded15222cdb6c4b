package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/sqlstore"
	"github.com/bridle/bridle/internal/test/pgtest"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

var annID, bobID = authz.User("ann").UID, authz.User("bob").UID

// onEachDatabase gives test a function that connects to one database anew, as another process would.
func onEachDatabase(t *testing.T, test func(t *testing.T, connect func() *agent.Store)) {
	memory := authz.NewMemoryStore()
	t.Run("memory", func(t *testing.T) { test(t, func() *agent.Store { return agent.NewStore(memory) }) })
	on := func(t *testing.T, where string) {
		test(t, func() *agent.Store {
			db, err := sqlstore.Open(t.Context(), where)
			must(t, err)
			t.Cleanup(func() { db.Close() })
			return agent.NewStore(db)
		})
	}
	t.Run("sqlite", func(t *testing.T) { on(t, filepath.Join(t.TempDir(), "chats.db")) })
	t.Run("postgres", func(t *testing.T) { on(t, pgtest.Start(t).NewDatabase(t)) })
}

func load(t *testing.T, chats *agent.Store, name string) *agent.Conversation {
	t.Helper()
	conv, err := chats.Load(t.Context(), annID, name)
	must(t, err)
	return conv
}

func titles(t *testing.T, chats *agent.Store, user string) string {
	t.Helper()
	var all []string
	for c, err := range chats.List(t.Context(), authz.User(user).UID) {
		must(t, err)
		all = append(all, c.Title)
	}
	return strings.Join(all, " ")
}

// say is one request of ann's to the conversation named chat.
func say(ctx context.Context, chats *agent.Store, a *agent.Agent[string], text string) error {
	return chats.Update(ctx, annID, "chat", func(conv *agent.Conversation) error {
		conv.Add(text)
		_, err := a.Run(ctx, "ann", conv)
		return err
	})
}

func TestAStoreKeepsConversationsByOwnerAndRefusesStaleOnes(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, connect func() *agent.Store) {
		ctx, chats, other := t.Context(), connect(), connect()
		first, second := agent.Ask("one\x00"), agent.Ask("two")
		must(t, chats.Save(ctx, annID, first))
		must(t, chats.Save(ctx, annID, second))
		same(t, "ann's list", titles(t, other, "ann"), "two one\x00")

		same(t, "bob's list", titles(t, other, "bob"), "")
		_, err := other.Load(ctx, bobID, first.ID())
		is(t, err, agent.ErrNoConversation)
		is(t, other.Delete(ctx, bobID, first.ID()), agent.ErrNoConversation)
		is(t, chats.Save(ctx, bobID, first), agent.ErrNotOwner)

		fork := load(t, other, first.ID())
		first.Add("more")
		must(t, chats.Save(ctx, annID, first))
		fork.Add("a fork")
		fork.Add("with a higher revision")
		is(t, other.Save(ctx, annID, fork), agent.ErrStale)
		is(t, other.Save(ctx, annID, reload(t, first)), agent.ErrStale)
		same(t, "messages", len(load(t, other, first.ID()).Messages()), 2)
		same(t, "ann's list", titles(t, other, "ann"), "one\x00 two")

		must(t, other.Delete(ctx, annID, first.ID()))
		is(t, chats.Save(ctx, annID, first), agent.ErrStale)
		same(t, "ann's list", titles(t, chats, "ann"), "two")
	})
}

func TestRequestsAtOnceLoseNoTurnAndRepeatNoWrite(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, connect func() *agent.Store) {
		s := newShop(t)
		a := s.agent(config{Model: testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
			if last := req.Messages[len(req.Messages)-1]; last.Role == model.RoleUser {
				return turn("pay " + last.Text()), nil
			}
			return turn("Done."), nil
		})})
		stores, errs := []*agent.Store{connect(), connect()}, make([]error, 8)
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { errs[i] = say(t.Context(), stores[i%2], a, fmt.Sprint(i)) })
		}
		wg.Wait()
		must(t, errors.Join(errs...))
		same(t, "calls", fmt.Sprint(slices.Sorted(slices.Values(s.calls()))), "[pay 0 pay 1 pay 2 pay 3 pay 4 pay 5 pay 6 pay 7]")
		conv := load(t, stores[0], "chat")
		same(t, "messages", len(conv.Messages()), 4*len(errs))
		same(t, "found by its id", load(t, stores[1], conv.ID()).Revision(), conv.Revision())
	})
}

func TestAStaleCopyMakesNoWriteThroughTheCheckpoint(t *testing.T) {
	s, chats := newShop(t), agent.NewStore(authz.NewMemoryStore())
	conv := agent.Ask("Pay.")
	must(t, chats.Save(t.Context(), annID, conv))
	twin, a := load(t, chats, conv.ID()), s.agent(config{Checkpoint: agent.SaveTo[string](chats)}, "pay a", "Done.")
	finish(t, a, conv)
	_, err := a.Run(t.Context(), "ann", twin)
	is(t, err, agent.ErrStale)
	s.wantRan("pay a")
}

// A cutOff store stops answering, as it does for a process that has died or stalled.
type cutOff struct {
	authz.Store
	shop *shop
}

func (c cutOff) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	if slices.Contains(c.shop.calls(), "pay a") {
		return errDown
	}
	return c.Store.Update(ctx, locks, change)
}

func TestAfterACrashTheNextRequestGoesOnAndRepeatsNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, db := newShop(t), authz.NewMemoryStore()
		a := s.agent(config{}, "pay a", "pay a", "Done.")
		is(t, say(t.Context(), agent.NewStore(cutOff{db, s}), a, "Pay."), errDown)
		chats, start := agent.NewStore(db), time.Now()
		must(t, say(t.Context(), chats, a, "Well?"))
		same(t, "it waited for the lease", time.Since(start).Truncate(time.Second), 15*time.Second)
		same(t, "outcomes", outcomes(load(t, chats, "chat")), "OutcomeUnknown OutcomeUnknown")
		s.wantRan("pay a")
	})
}

func TestALongRunKeepsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, chats := newShop(t), agent.NewStore(authz.NewMemoryStore())
		s.during = func(ctx context.Context, _ string) error {
			patient, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			is(t, chats.Update(patient, annID, "chat", nil), context.DeadlineExceeded)
			is(t, chats.Save(ctx, annID, load(t, chats, "chat")), agent.ErrStale)
			return nil
		}
		must(t, say(t.Context(), chats, s.agent(config{}, "pay a", "Done."), "Pay."))
		same(t, "outcomes", outcomes(load(t, chats, "chat")), "served")
	})
}

func TestUpdateSavesHoweverItEnds(t *testing.T) {
	s, db := newShop(t), authz.NewMemoryStore()
	chats := agent.NewStore(db)
	ctx, cancel := context.WithCancel(t.Context())
	s.during = func(context.Context, string) error { cancel(); return nil }
	is(t, say(ctx, chats, s.agent(config{}, "pay a", "Done."), "Pay."), context.Canceled)
	same(t, "outcomes", outcomes(load(t, chats, "chat")), "served")

	s.during = func(ctx context.Context, _ string) error { return chats.Delete(ctx, annID, "chat") }
	is(t, say(t.Context(), chats, s.agent(config{}, "", "pay b, pay c", "Done."), "Again."), agent.ErrStale)
	is(t, chats.Update(t.Context(), annID, "chat", func(conv *agent.Conversation) error {
		conv.Add("Pay.")
		_, err := s.agent(config{}, "pay d").Run(t.Context(), "bob", conv)
		return err
	}), agent.ErrNotOwner)
	must(t, chats.Update(t.Context(), annID, "untouched", func(*agent.Conversation) error { return nil }))
	s.wantRan("pay a, pay b")
	left, err := db.Scan(t.Context(), "", "~", 10)
	must(t, err)
	same(t, "entries left", len(left), 0)
}

func TestStoredConversationsOfVersionOneOpen(t *testing.T) {
	data, err := os.ReadFile("../testdata/formats/conversation-store-v1.json")
	must(t, err)
	var entries map[string]string
	must(t, json.Unmarshal(data, &entries))
	s := newShop(t)
	must(t, s.Update(t.Context(), nil, func(authz.StoreReader, time.Time) (all []authz.StoreEntry, _ error) {
		for key, value := range entries {
			all = append(all, authz.StoreEntry{Key: key, Value: value})
		}
		return all, nil
	}))
	chats := agent.NewStore(s)
	same(t, "the list", titles(t, chats, "ann"), "Hello.")
	conv := load(t, chats, load(t, chats, "chat").ID())
	same(t, "the first event", conv.Transcript()[0].Kind, agent.Compacted)
	same(t, "documents", documents(conv.Messages()), "bill.pdf")

	// Its call was set aside, and this store does not have the request.
	must(t, say(t.Context(), chats, s.agent(config{Model: always(func(int) string { return "Done." })}), "Any news?"))
	same(t, "outcomes", outcomes(load(t, chats, "chat")), "ApprovalPending AuthzDenied")
	s.wantRan("")
}

func TestUpdateSavesWhenItsFunctionPanics(t *testing.T) {
	chats := agent.NewStore(authz.NewMemoryStore())
	defer func() {
		same[any](t, "the panic", recover(), errBroken)
		same(t, "messages", len(load(t, chats, "chat").Messages()), 1)
	}()
	_ = chats.Update(t.Context(), annID, "chat", func(conv *agent.Conversation) error {
		conv.Add("Pay.")
		panic(errBroken)
	})
}

// An unheard store commits some change, but its answer is lost.
type unheard struct {
	authz.Store
	lose func(authz.StoreEntry) bool
}

func (u unheard) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	var written []authz.StoreEntry
	err := u.Store.Update(ctx, locks, func(r authz.StoreReader, now time.Time) (_ []authz.StoreEntry, err error) {
		written, err = change(r, now)
		return written, err
	})
	if err == nil && slices.ContainsFunc(written, u.lose) {
		return errDown
	}
	return err
}

func TestASaveWhoseAnswerIsLostDoesNotMakeItsConversationStale(t *testing.T) {
	s, db := newShop(t), authz.NewMemoryStore()
	chats := agent.NewStore(unheard{db, func(e authz.StoreEntry) bool { return strings.Contains(e.Value, `"started"`) }})
	err := say(t.Context(), chats, s.agent(config{}, "pay a", "Done."), "Pay.")
	is(t, err, errDown)
	same(t, "it is stale", errors.Is(err, agent.ErrStale), false)
	same(t, "the outcome of a write that never ran", outcomes(load(t, chats, "chat")), "Unavailable")
	s.wantRan("")

	deaf, conv := agent.NewStore(unheard{db, func(authz.StoreEntry) bool { return true }}), agent.Ask("one")
	is(t, deaf.Save(t.Context(), annID, conv), errDown)
	conv.Add("two")
	is(t, deaf.Save(t.Context(), annID, conv), errDown)
	other := load(t, chats, conv.ID())
	same(t, "messages", len(other.Messages()), 2)
	must(t, chats.Save(t.Context(), annID, other))
	is(t, chats.Save(t.Context(), annID, conv), agent.ErrStale)
}

func TestACopyUnderAnotherNameDoesNotTakeTheOriginalsID(t *testing.T) {
	ctx, chats := t.Context(), agent.NewStore(authz.NewMemoryStore())
	put := func(name string, from *agent.Conversation) error {
		saved, err := json.Marshal(from)
		must(t, err)
		return chats.Update(ctx, annID, name, func(conv *agent.Conversation) error { return json.Unmarshal(saved, conv) })
	}
	unnamed, named := agent.Ask("one"), agent.Ask("two")
	must(t, chats.Save(ctx, annID, unnamed))
	must(t, put("chat", named))
	for _, conv := range []*agent.Conversation{unnamed, named} {
		conv.Add("more")
		is(t, put("copy", conv), agent.ErrStale)
		same(t, "the original's messages", len(load(t, chats, conv.ID()).Messages()), 1)
	}
	must(t, put("chat", named))
	must(t, chats.Delete(ctx, annID, "chat"))
	must(t, put("copy", named))
}

func TestReasoningThatNestsTooDeeplyDoesNotSpoilTheSave(t *testing.T) {
	for _, depth := range []int{9996, 10_000} { // JSON nests up to 10,000 levels
		chats, reply := agent.NewStore(authz.NewMemoryStore()), turn("Done.")
		reply.Reasoning = &model.Reasoning{Provider: "p", Details: []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))}
		must(t, say(t.Context(), chats, newShop(t).agent(config{Model: testmodel.Script(reply)}), "Hello."))
		same(t, "messages", len(load(t, chats, "chat").Messages()), 2)
	}
}

// An overlapping store takes only the locks that it is asked for, as PostgreSQL does. It
// starts another change between the reads and the commit of the first that saves a conversation.
type overlapping struct {
	authz.Store
	other func()
	begun atomic.Bool
	locks sync.Map
}

func (o *overlapping) Update(ctx context.Context, locks []string, change func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error)) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(locks))) {
		lock, _ := o.locks.LoadOrStore(name, make(chan struct{}, 1))
		lock.(chan struct{}) <- struct{}{}
		defer func() { <-lock.(chan struct{}) }()
	}
	writes, err := change(o.Store, time.Now())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(writes, func(e authz.StoreEntry) bool { return strings.Contains(e.Key, "/body/") }) && o.begun.CompareAndSwap(false, true) {
		go o.other()
		synctest.Wait() // until it has ended, or waits for a lock
	}
	return o.Store.Update(ctx, nil, func(authz.StoreReader, time.Time) ([]authz.StoreEntry, error) { return writes, nil })
}

func TestOfTwoImportsAtOnceOnlyOneIsSaved(t *testing.T) {
	original := agent.Ask("one")
	saved, err := json.Marshal(original)
	must(t, err)
	for _, names := range [][2]string{{"chat", "copy"}, {"chat", original.ID()}, {original.ID(), "chat"}} {
		synctest.Test(t, func(t *testing.T) {
			db, second := &overlapping{Store: authz.NewMemoryStore()}, make(chan error)
			chats := agent.NewStore(db)
			put := func(name string) error {
				return chats.Update(t.Context(), annID, name, func(conv *agent.Conversation) error { return json.Unmarshal(saved, conv) })
			}
			db.other = func() { second <- put(names[1]) }
			must(t, put(names[0]))
			is(t, <-second, agent.ErrStale)
			same(t, fmt.Sprint("the list after ", names), titles(t, chats, "ann"), "one")
		})
	}
}

func TestAConversationIsNotSavedUnderANameThatHasBecomeAnothersID(t *testing.T) {
	ctx, chats, original := t.Context(), agent.NewStore(authz.NewMemoryStore()), agent.Ask("one")
	saved, err := json.Marshal(original)
	must(t, err)
	is(t, chats.Update(ctx, annID, original.ID(), func(conv *agent.Conversation) error {
		conv.Add("two")
		return chats.Update(ctx, annID, "chat", func(conv *agent.Conversation) error { return json.Unmarshal(saved, conv) })
	}), agent.ErrStale)
	same(t, "the list", titles(t, chats, "ann"), "one")
}
