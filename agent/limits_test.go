package agent_test

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/model"
)

// billed is a model whose every reply is altered.
type billed struct {
	model.Model
	usage     model.Usage
	truncated bool
}

func (b billed) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	reply, err := b.Model.Generate(ctx, req, stream)
	reply.Usage, reply.Truncated = b.usage, b.truncated
	return reply, err
}

// endless proposes the same turn for ever, with the turn's number for each #.
func endless(pattern string) model.Model {
	return always(func(n int) string { return strings.ReplaceAll(pattern, "#", fmt.Sprint(n)) })
}

func TestEachLimitEndsTheRunUntilTheNextMessage(t *testing.T) {
	using := func(u model.Usage) model.Model { return billed{Model: endless("look #"), usage: u} }
	for name, c := range map[string]struct {
		limits agent.Limits
		model  model.Model
		want   error
		ran    int
	}{
		"turns by default":     {agent.Limits{}, endless("look #"), agent.ErrTurnLimit, 50},
		"turns":                {agent.Limits{Turns: 3}, endless("look #"), agent.ErrTurnLimit, 3},
		"calls by default":     {agent.Limits{}, endless("look a#, look b#, look c#, look d#, look e#, look f#"), agent.ErrCallLimit, 200},
		"calls within a batch": {agent.Limits{Calls: 2}, endless("look a#, look b#, look c#"), agent.ErrCallLimit, 2},
		"refusals by default":  {agent.Limits{}, endless("pay #, pay secret#"), agent.ErrRefusalLimit, 10},
		"repeats by default":   {agent.Limits{}, endless("look a"), agent.ErrRepeatLimit, 5},
		"repeats respelled":    {agent.Limits{Repeats: 2}, endless(`pay a, pay { "what" : "\u0061" }`), agent.ErrRepeatLimit, 2},
		"repeats in a cycle":   {agent.Limits{Repeats: 2}, endless("look a, look b"), agent.ErrRepeatLimit, 4},
		"a write between":      {agent.Limits{Repeats: 2, Turns: 6}, endless("look a, pay #"), agent.ErrTurnLimit, 12},
		"tokens":               {agent.Limits{Tokens: 100}, using(model.Usage{InputTokens: 30, OutputTokens: 10}), agent.ErrTokenLimit, 2},
		"tokens unreported":    {agent.Limits{Tokens: 1}, using(model.Usage{}), agent.ErrTokenLimit, 0},
		"tokens overflowing":   {agent.Limits{Tokens: 100}, using(model.Usage{InputTokens: math.MaxInt, OutputTokens: 9}), agent.ErrTokenLimit, 0},
		"cost":                 {agent.Limits{Cost: 1}, using(model.Usage{Cost: 0.25}), agent.ErrCostLimit, 3},
		"cost unreported":      {agent.Limits{Cost: 1}, using(model.Usage{CostUnknown: true}), agent.ErrCostLimit, 0},
		"cost not a number":    {agent.Limits{Cost: 1}, using(model.Usage{Cost: math.NaN()}), agent.ErrCostLimit, 0},
		"calls retold":         {agent.Limits{}, endless(`[Called look with {"what":"a"}].`), agent.ErrNoAnswer, 0},
		"calls as text":        {agent.Limits{}, endless("<tool_call>look</tool_call>."), agent.ErrNoAnswer, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, conv := newShop(t), agent.Ask("Go")
			a := s.agent(config{Model: c.model, Limits: c.limits})
			_, err := a.Run(t.Context(), "ann", conv)
			is(t, err, c.want)
			same(t, "calls run", len(s.calls()), c.ran)

			conv = reload(t, conv)
			_, err = a.Run(t.Context(), "ann", conv)
			is(t, err, c.want)
			same(t, "calls run after resuming", len(s.calls()), c.ran)

			conv.Add("Again")
			_, err = a.Run(t.Context(), "ann", conv)
			is(t, err, c.want)
			same(t, "calls run after a new message", len(s.calls()), 2*c.ran)
		})
	}
}

func TestParallelCallsCannotSweepPastTheRefusalLimit(t *testing.T) {
	conv := agent.Ask("Go")
	_, err := newShop(t).agent(config{Limits: agent.Limits{Refusals: 2}}, "look secret1, look secret2, look secret3, look a").Run(t.Context(), "ann", conv)
	is(t, err, agent.ErrRefusalLimit)
	same(t, "outcomes", outcomes(conv), "AuthzDenied AuthzDenied Cancelled Cancelled")
}

func TestRefusalsCountWhenEachEndsTheRun(t *testing.T) {
	conv := agent.Ask("Go")
	a := newShop(t).agent(config{Model: endless("look secret#"), Limits: agent.Limits{Refusals: 2}, StopOn: agent.StopOn{Refusal: true}})
	var err error
	for range 3 {
		_, err = a.Run(t.Context(), "ann", conv)
	}
	is(t, err, agent.ErrRefusalLimit)
}

func TestPausedCallCountsOnce(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	a := s.agent(config{Limits: agent.Limits{Calls: 1}}, "pay large", "Done.")
	pause(t, a, conv)
	s.approve(pause(t, a, conv))
	finish(t, a, conv)
	s.wantRan("pay large")
}

func TestAnswerCutOffComesWithAnError(t *testing.T) {
	answer, err := newShop(t).agent(config{Model: billed{Model: play("So far."), truncated: true}}).Run(t.Context(), "ann", agent.Ask("Go"))
	is(t, err, agent.ErrTruncated)
	same(t, "answer", answer, "So far.")
}

// wide returns a model that proposes n calls of a tool in one turn.
func wide(tool string, n int) model.Model {
	calls := make([]string, n)
	for i := range calls {
		calls[i] = fmt.Sprint(tool, " ", i)
	}
	return play(strings.Join(calls, ", "), "Done.")
}

func TestTurnOfThousandsOfCallsIsAnsweredWhole(t *testing.T) {
	s, conv := newShop(t), agent.Ask("Go")
	_, err := s.agent(config{Model: wide("pay", 3000), Limits: agent.Limits{Calls: 2000}}).Run(t.Context(), "ann", conv)
	is(t, err, agent.ErrCallLimit)
	same(t, "outcomes", outcomes(conv)+" ", strings.Repeat("served ", 2000)+strings.Repeat("Cancelled ", 1000))
	same(t, "records", len(s.Records()), 2*2000+1000)
}

func TestTheLastCallAllowedIsAnsweredButOneMoreEndsTheRunForGood(t *testing.T) {
	s, limits := newShop(t), agent.Limits{Calls: 2}
	finish(t, s.agent(config{Limits: limits}, "look a, look b", "Done."), agent.Ask("Go"))
	a, conv := s.agent(config{Limits: limits}, "look a, look b", "look c", "Done."), agent.Ask("Go")
	for range 2 {
		_, err := a.Run(t.Context(), "ann", conv)
		is(t, err, agent.ErrCallLimit)
		conv = reload(t, conv)
	}
}

func TestAnAnswerMayMentionFunctions(t *testing.T) {
	const answer = "Run <function_name> on a std::map<function_id, int>."
	same(t, "the answer", finish(t, newShop(t).agent(config{}, answer), agent.Ask("Go")), answer)
}
