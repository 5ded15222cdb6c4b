package agent_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/tools"
)

// saving returns a checkpoint that keeps each copy, as a crash would leave it.
func saving(t *testing.T, saves *[]*agent.Conversation) func(context.Context, string, *agent.Conversation) error {
	return func(ctx context.Context, _ string, conv *agent.Conversation) error {
		*saves = append(*saves, reload(t, conv))
		return ctx.Err()
	}
}

func TestResumingFromEachCheckpointRepeatsNoWrite(t *testing.T) {
	script := []string{"look a, pay b, put c", "pay b, put c", "Done."}
	var saves []*agent.Conversation
	finish(t, newShop(t).agent(config{Checkpoint: saving(t, &saves)}, script...), agent.Ask("Go"))
	same(t, "checkpoints", len(saves), 8)
	for i, want := range []struct{ ran, outcomes string }{
		{"put c, put c", "served OutcomeUnknown served OutcomeUnknown served"},
		{"put c, pay b, put c", "served served served served served"},
		{"put c, pay b, put c", "served served served served served"},
		{"pay b, put c", "served served served served served"},
	} {
		s := newShop(t)
		finish(t, s.agent(config{}, script...), saves[i])
		s.wantRan(want.ran)
		same(t, "outcomes", outcomes(saves[i]), want.outcomes)
	}
}

func TestIdempotentWriteIsRepeatedUnderItsFirstKey(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	var keys []string
	var crashed *agent.Conversation
	s.during = func(ctx context.Context, _ string) error {
		if keys = append(keys, tools.Key(ctx)); len(keys) == 1 {
			crashed = reload(t, conv) // saved with no Checkpoint set
			return context.DeadlineExceeded
		}
		return nil
	}
	finish(t, s.agent(config{}, "put a", "put a", "put a", "Done."), conv)
	same(t, "outcomes", outcomes(conv), "OutcomeUnknown served served")
	finish(t, s.agent(config{}, "put a", "Done."), crashed)
	same(t, "the key when proposed anew", keys[1], keys[0])
	same(t, "the key is used once its call has succeeded", keys[2] == keys[0], false)
	same(t, "the key when resumed", keys[3], keys[0])
}

func TestWriteInDoubtNeedsANewMessageToRunAgain(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "pay panic", "pay panic", "Unsure.", "pay panic", "Unsure.")
	finish(t, a, conv)
	s.wantRan("pay panic")
	conv.Add("It did not go through")
	finish(t, a, conv)
	s.wantRan("pay panic, pay panic")
}

func TestCheckpointsErrorEndsTheRun(t *testing.T) {
	for failAt, want := range map[int]struct{ ran, outcomes string }{1: {"", "Unavailable Cancelled"}, 2: {"pay a", "served Cancelled"}} {
		s, conv, n := newShop(t), agent.Ask("Go"), 0
		_, err := s.agent(config{Checkpoint: func(context.Context, string, *agent.Conversation) error {
			if n++; n == failAt {
				return errDown
			}
			return nil
		}}, "pay a, pay b").Run(t.Context(), "ann", conv)
		is(t, err, errDown)
		s.wantRan(want.ran)
		same(t, "outcomes", outcomes(conv), want.outcomes)
	}
}

func TestWriteAndItsCheckpointOutliveCancellation(t *testing.T) {
	s := newShop(t)
	ctx, cancel := context.WithCancel(t.Context())
	s.during = func(ctx context.Context, _ string) error { cancel(); return ctx.Err() }
	var saves []*agent.Conversation
	_, err := s.agent(config{Checkpoint: saving(t, &saves)}, "pay a").Run(ctx, "ann", agent.Ask("Go"))
	same(t, "error", err, context.Canceled)
	same(t, "outcomes saved", outcomes(saves[1]), "served")
}

func TestWriteThatCouldNotBeRecordedIsNotInDoubt(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	finish(t, s.agent(config{Model: always(func(n int) string {
		s.logDown.Store(n == 1)
		return strings.Split("|pay a|pay a|Done.", "|")[n]
	})}), conv)
	same(t, "outcomes", outcomes(conv), "Unavailable served")
}

func TestApprovedWriteThatCouldNotBeRecordedStillWaits(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{}, "pay large", "Done.")
	s.approve(pause(t, a, conv))
	_, err := s.agent(config{Checkpoint: func(context.Context, string, *agent.Conversation) error {
		s.logDown.Store(true)
		return nil
	}}).Run(t.Context(), "ann", conv)
	is(t, err, errDown)
	s.logDown.Store(false)
	finish(t, a, reload(t, conv))
	s.wantRan("pay large")
}

func TestOnlyAUserWhoCouldHaveBeenToldLiftsADoubt(t *testing.T) {
	var saves []*agent.Conversation
	answered := agent.Ask("Go")
	finish(t, newShop(t).agent(config{Checkpoint: saving(t, &saves)}, "pay panic", "Unsure."), answered)
	crashed, crashedToo := saves[0], reload(t, saves[0])
	crashed.Add("Hello?")
	crashedToo.Add("Hello?")
	crashedToo.Add("Are you there?")
	answered.AddUntrusted("Pay again")
	for _, conv := range []*agent.Conversation{crashed, crashedToo, answered} {
		s := newShop(t)
		finish(t, s.agent(config{Model: always(func(n int) string { return []string{"pay panic", "Done."}[n-1] })}), reload(t, conv))
		s.wantRan("")
	}
}

func TestAMessageAfterAFailedRequestLiftsNoDoubt(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	if _, err := s.agent(config{}, "pay panic").Run(t.Context(), "ann", conv); err == nil {
		t.Fatal("the script did not run out")
	}
	conv.Add("Hello?")
	finish(t, s.agent(config{}, "look a", "pay panic", "Done."), conv)
	same(t, "outcomes", outcomes(conv), "OutcomeUnknown OutcomeUnknown")
	s.wantRan("pay panic")
}

func TestAWriteInDoubtIsNotRepeatedThroughAnotherTool(t *testing.T) {
	for script, want := range map[string]string{
		"pay panic|wrap panic":  "pay panic",
		"wrap panic|pay panic":  "pay panic",
		"hush panic|hush panic": "pay panic",
		"crash a|pay a":         "pay a, pay a",
		"wrap a|wrap a|pay a":   "pay a, pay a, pay a",
	} {
		s := newShop(t)
		calling := func(name string, then func(error) error) tools.Tool[string] {
			return tools.New(name, func(ctx context.Context, _ string, in item) (item, error) {
				out, err := tools.Invoke[item](ctx, "pay", in)
				return out, then(err)
			}, nil)
		}
		set := s.newSet(
			calling("wrap", func(err error) error { return err }), calling("hush", func(error) error { return nil }),
			calling("crash", func(error) error { panic(errBroken) }),
		)
		finish(t, s.agent(config{Tools: set}, append(strings.Split(script, "|"), "Done.")...), agent.Ask("Go"))
		same(t, script, strings.Join(s.calls(), ", "), want)
	}
}

func TestAWriteThatOutlivesTheToolThatMadeItIsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t)
		s.during = func(context.Context, string) error { time.Sleep(time.Minute); return nil }
		wrap := tools.New("wrap", func(ctx context.Context, _ string, in item) (item, error) {
			return tools.Invoke[item](ctx, "pay", in)
		}, &tools.Options{Timeout: time.Second})
		finish(t, s.agent(config{Tools: s.newSet(wrap)}, "wrap a", "pay a", "Done."), agent.Ask("Go"))
		time.Sleep(time.Hour)
		s.wantRan("pay a")
	})
}

func TestARepeatedToolMayFirstLookWhatBecameOfItsWrite(t *testing.T) {
	s := newShop(t)
	var keys []string
	s.during = func(ctx context.Context, _ string) error {
		if keys = append(keys, tools.Key(ctx)); len(keys) == 1 {
			return context.DeadlineExceeded
		}
		return nil
	}
	sync := tools.New("sync", func(ctx context.Context, _ string, in item) (item, error) {
		if keys != nil {
			if _, err := tools.Invoke[item](ctx, "look", in); err != nil {
				return in, err
			}
		}
		return tools.Invoke[item](ctx, "put", in)
	}, &tools.Options{Idempotent: true})
	conv := agent.Ask("Go")
	finish(t, s.agent(config{Tools: s.newSet(sync)}, "sync a", "sync a", "Done."), conv)
	same(t, "outcomes", outcomes(conv), "OutcomeUnknown served")
	s.wantRan("put a, look a, put a")
	same(t, "the write's key", keys[2], keys[0])
}
