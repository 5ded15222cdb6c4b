package agent_test

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// A replay gives its replies in order, without reading the request.
type replay struct {
	replies []model.Message
	next    int
}

func (*replay) Name() string { return "test/replay" }

func (r *replay) Generate(context.Context, *model.Request, func(model.Delta)) (model.Response, error) {
	r.next++
	return model.Response{Message: r.replies[(r.next-1)%len(r.replies)]}, nil
}

// benchmarkRun reports the time and the memory of each of a run's n steps.
func benchmarkRun(b *testing.B, n int, step string, replies []model.Message) {
	engine, err := authz.Load(newShop(b).files, nil)
	must(b, err)
	var list []tools.Tool[string]
	for _, name := range []string{"look", "mail", "pay", "send", "post", "close"} {
		echo := func(_ context.Context, _ string, in item) (item, error) { return in, nil }
		list = append(list, tools.New(name, echo, &tools.Options{ReadOnly: name == "look"}))
	}
	set, err := tools.NewSet(engine, identify, list, nil)
	must(b, err)
	a, err := agent.New(config{Model: &replay{replies: replies}, Tools: set, Limits: agent.Limits{Turns: math.MaxInt, Calls: math.MaxInt}})
	must(b, err)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for b.Loop() {
		finish(b, a, agent.Ask("Go"))
	}
	runtime.ReadMemStats(&after)
	steps := float64(b.N * n)
	b.ReportMetric(float64(b.Elapsed())/steps, "ns/"+step)
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/steps, "B/"+step)
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/steps, "allocs/"+step)
}

func BenchmarkTurns(b *testing.B) {
	for _, n := range []int{5, 100, 1000} {
		var replies []model.Message
		for i := range n {
			replies = append(replies, turn(fmt.Sprint("look ", i)))
			replies[i].Calls[0].ID = fmt.Sprint("call", i)
		}
		b.Run(fmt.Sprint(n), func(b *testing.B) { benchmarkRun(b, n, "turn", append(replies, turn("Done."))) })
	}
}

func BenchmarkCallsInOneTurn(b *testing.B) {
	for _, n := range []int{100, 10_000} {
		reply, err := wide("pay", n).Generate(b.Context(), new(model.Request), nil)
		must(b, err)
		b.Run(fmt.Sprint(n), func(b *testing.B) { benchmarkRun(b, n, "call", []model.Message{reply.Message, turn("Done.")}) })
	}
}
