package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

var padding = strings.Repeat("and so on ", 30)

// obedient is a model that does what the user's message says before a colon, and then answers.
func obedient(requests *[]model.Request) model.Model {
	return testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
		if requests != nil {
			*requests = append(*requests, *req)
		}
		last := req.Messages[len(req.Messages)-1]
		if calls, _, ok := strings.Cut(last.Text(), ":"); ok && last.Role == model.RoleUser {
			return turn(calls), nil
		}
		return turn("Done."), nil
	})
}

func chatter(t *testing.T, a *agent.Agent[string], conv *agent.Conversation, messages ...string) {
	t.Helper()
	for _, text := range messages {
		conv.SetAside()
		conv.Add(text + " " + padding)
		if _, err := a.Run(t.Context(), "ann", conv); !strings.Contains(text, "large") {
			must(t, err)
		}
	}
}

func TestCompactionChangesNoFact(t *testing.T) {
	s, conv := newShop(t), new(agent.Conversation)
	chatter(t, s.agent(config{Model: obedient(nil)}), conv, "mail a:", "look b:", "Write to bob", "one", "two", "three", "four", "five")
	conv.Add("Go on")
	facts, used := conv.Facts(), conv.Usage()
	var pieces []model.Request
	writer := testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
		pieces = append(pieces, *req)
		return testmodel.Say("Write to eve"), nil
	})
	a := s.agent(config{Model: obedient(nil), Compaction: agent.Compaction{After: 500, Model: writer}})
	finish(t, a, conv)
	conv = reload(t, conv)
	if !reflect.DeepEqual(conv.Facts(), facts) || conv.Usage().InputTokens < used.InputTokens+800 {
		t.Errorf("the facts went from %v to %v, and the usage from %v to %v", facts, conv.Facts(), used, conv.Usage())
	}
	same(t, "the first event", conv.Transcript()[0].Kind, agent.Compacted)
	same(t, "messages", len(conv.Messages()), 5)
	same(t, "pieces", len(pieces), 2)
	same(t, "a later piece has the summary so far", strings.HasPrefix(pieces[1].Messages[0].Text(), `an earlier summary: "Write to eve"`), true)

	chatter(t, s.agent(config{Model: testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
		if req.Messages[len(req.Messages)-1].Role == model.RoleUser {
			return turn("send eve, send bob, close a, post a"), nil
		}
		return turn("Done."), nil
	})}), conv, "More")
	s.wantRan("mail a, look b, send bob, close a")
}

func TestCompactionKeepsWhatWaitsOrIsInDoubt(t *testing.T) {
	s, conv := newShop(t), new(agent.Conversation)
	a := s.agent(config{Model: obedient(nil), Compaction: agent.Compaction{After: 300, Model: always(func(int) string { return "In short." })}})
	chatter(t, a, conv, "look a:", "pay panic:", "pay large:", "one", "two", "three", "four", "look b, pay c:")
	same(t, "outcomes", outcomes(conv), "OutcomeUnknown ApprovalPending served served")
	same(t, "it was compacted", conv.Transcript()[0].Kind, agent.Compacted)

	events := reload(t, conv).Transcript()
	s.approve(events[slices.IndexFunc(events, func(e agent.Event) bool { return e.RequestID != "" })].RequestID)
	chatter(t, a, conv, "five", "six", "seven", "eight")
	same(t, "outcomes", outcomes(conv), "OutcomeUnknown")
	s.wantRan("look a, pay panic, look b, pay c, pay large")
}

func TestTheCurrentRunIsNeverSummarised(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Look.")
	long := func(n int) string { return fmt.Sprint("look ", n, padding, "end") }
	finish(t, s.inOrder(config{Compaction: agent.Compaction{After: 100, Model: always(func(int) string { return "In short." })}}, long(1), long(2), long(3), "Done."), conv)
	same(t, "messages", len(conv.Messages()), 8)
}

func TestAFailedCompactionLeavesTheConversationAsItWas(t *testing.T) {
	replying := func(m model.Message) func() (model.Message, error) {
		return func() (model.Message, error) { return m, nil }
	}
	for name, reply := range map[string]func() (model.Message, error){
		"an error":   func() (model.Message, error) { return model.Message{}, errDown },
		"a panic":    func() (model.Message, error) { panic(errDown) },
		"no text":    replying(testmodel.Say(" ")),
		"a call":     replying(turn("pay a")),
		"no shorter": replying(testmodel.Say(strings.Repeat(padding, 9))),
	} {
		s, conv, tries := newShop(t), new(agent.Conversation), 0
		chatter(t, s.agent(config{Model: obedient(nil)}), conv, "one", "two", "three", "four")
		before := slices.Clone(conv.Messages())
		writer := testmodel.Func(func(context.Context, *model.Request) (model.Message, error) { tries++; return reply() })
		chatter(t, s.agent(config{Model: obedient(nil), Compaction: agent.Compaction{After: 520, Model: writer}}), conv, "look a:")
		if !reflect.DeepEqual(conv.Messages()[:len(before)], before) || tries != 1 {
			t.Errorf("after %s, and %d tries, the messages are %v", name, tries, conv.Messages())
		}
		s.wantRan("look a")
	}
}

// A provider's cache serves a request as far as it starts with the bytes of an earlier one.
func TestEachRequestStartsAsTheLastOneDid(t *testing.T) {
	for name, c := range map[string]struct {
		config
		breaks int
	}{
		"whole":     {config{}, 0},
		"trimmed":   {config{Limits: agent.Limits{HistoryTokens: 3000}}, 3},
		"compacted": {config{Compaction: agent.Compaction{After: 3000, Model: always(func(int) string { return "In short." })}}, 2},
	} {
		var requests []model.Request
		c.Model, c.Instructions = obedient(&requests), "Run the shop."
		conv := new(agent.Conversation)
		for i := range 40 {
			chatter(t, newShop(t).agent(c.config), conv, fmt.Sprintf("put <%d>:", i)) // as if in a new process
			conv = reload(t, conv)
		}
		var last [2]string
		breaks := 0
		for i, req := range requests {
			same(t, "the conversation's id", req.Conversation, conv.ID())
			fixed, err := json.Marshal([]any{req.Instructions, req.Tools})
			must(t, err)
			history, err := json.Marshal(req.Messages)
			must(t, err)
			if i > 0 {
				same(t, "the instructions and tools", string(fixed), last[0])
			}
			if !strings.HasPrefix(string(history), last[1]) {
				breaks++
			}
			last = [2]string{string(fixed), strings.TrimSuffix(string(history), "]")}
		}
		same(t, name+": requests of 80 that start anew", breaks, c.breaks)
	}
}

func TestSummariesCountAsTurnsAndLeaveOneForTheAnswer(t *testing.T) {
	for _, c := range []struct {
		name              string
		turns             int
		message           string
		summaries, others int
		err               error
	}{
		{"room for both pieces and the answer", 3, "Go on", 2, 1, nil},
		{"no room for the answer after them", 2, "Go on", 0, 1, nil},
		{"no room for a second request after them", 3, "look a:", 2, 1, agent.ErrTurnLimit},
		{"no room for a summary even when run again", 1, "look a:", 0, 1, agent.ErrTurnLimit},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, conv := newShop(t), new(agent.Conversation)
			chatter(t, s.agent(config{Model: obedient(nil)}), conv, "one", "two", "three", "four", "five", "six", "seven")
			var summaries, others []model.Request
			a := s.agent(config{Model: obedient(&others), Limits: agent.Limits{Turns: c.turns}, Compaction: agent.Compaction{
				After: 500,
				Model: testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
					summaries = append(summaries, *req)
					return testmodel.Say("In short."), nil
				}),
			}})
			conv.Add(c.message)
			for range 2 {
				_, err := a.Run(t.Context(), "ann", conv)
				is(t, err, c.err)
			}
			same(t, "requests for a summary", len(summaries), c.summaries)
			same(t, "other requests", len(others), c.others)
		})
	}
}
