// Package workload is the work by which Bridle and its peers are timed: seven
// typed tools of trivial cost, and a script of five calls for a model to make.
package workload

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// What every framework's model is asked, and answers.
const (
	Prompt = "Look over the open orders, and refund the one that the customer wrote about."
	Answer = "The order is refunded."
)

// A Call is what the model proposes.
type Call struct{ ID, Name, Args string }

// A visit is one run of a tool's body, with the arguments that it was given.
type visit struct {
	tool, order, region, status string
	number                      int
}

// A script is the calls of one run, and the visits that they lead to with and
// without the desk's policy.
type script struct {
	calls              [5]Call
	proposed, governed [5]visit
}

// scripts are written beforehand, so that no framework is charged for them.
// No two are the same.
var scripts = sync.OnceValue(func() []script {
	all := make([]script, 750)
	for n := range all {
		all[n] = newScript(n)
	}
	return all
})

func newScript(n int) script {
	region, limit, amount := [...]string{"eu", "uk"}[n%2], 51+n, 1+n
	order := fmt.Sprintf("ord-%04d", n%80*5+1+n%3) // none is in the us
	s := script{
		calls: [...]Call{
			{"call_1", "desk_status", `{}`},
			{"call_2", "search_orders", fmt.Sprintf(`{"region":%q,"status":"open"}`, region)},
			{"call_3", "search_orders", fmt.Sprintf(`{"region":%q,"limit":%d,"status":"closed"}`, region, limit)},
			{"call_4", "read_order", fmt.Sprintf(`{"order_id":%q}`, order)},
			{"call_5", "issue_refund", fmt.Sprintf(`{"order_id":%q,"amount":%d,"region":"eu"}`, order, amount)},
		},
		proposed: [...]visit{
			{tool: "desk_status"},
			{tool: "search_orders", region: region, status: "open"},
			{tool: "search_orders", region: region, status: "closed", number: limit},
			{tool: "read_order", order: order},
			{tool: "issue_refund", order: order, region: "eu", number: amount},
		},
	}
	// Alice's default fills the limit that was left out, and replaces the one over 50.
	s.governed = s.proposed
	s.governed[1].number, s.governed[2].number = 10, 10
	return s
}

// A Job is one caller's runs, one after another.
type Job struct {
	// OneTurn has the model propose all five calls at once.
	OneTurn bool
	// BeforeAnswer, if set, is called when the model is about to answer.
	BeforeAnswer func()
	// InBody, if set, is called by each tool's body.
	InBody func()

	runs   int
	script *script
	count  atomic.Int32
	visits [5]visit
}

// An Agent makes one run of the job in ctx, and checks it.
type Agent func(ctx context.Context) error

type jobKey struct{}

// Context returns the context to run j in.
func (j *Job) Context() context.Context { return context.WithValue(context.Background(), jobKey{}, j) }

// From returns the job of ctx.
func From(ctx context.Context) *Job { return ctx.Value(jobKey{}).(*Job) }

// Start moves the job of ctx on to its next script.
func Start(ctx context.Context) *Job {
	j, all := From(ctx), scripts()
	j.runs++
	j.script = &all[j.runs%len(all)]
	j.count.Store(0)
	return j
}

// Next returns the calls of a model that has been given so many results.
// With none, it is time to answer.
func (j *Job) Next(results int) []Call {
	calls := j.script.calls[results:]
	if len(calls) == 0 && j.BeforeAnswer != nil {
		j.BeforeAnswer()
	}
	if j.OneTurn || len(calls) == 0 {
		return calls
	}
	return calls[:1]
}

func (j *Job) visit(v visit) {
	if j.InBody != nil {
		j.InBody()
	}
	if i := int(j.count.Add(1)) - 1; i < len(j.visits) {
		j.visits[i] = v
	}
}

// Check returns an error unless the run answered, and ran the five bodies with
// the arguments proposed or, if governed, with those that policy leaves.
func (j *Job) Check(answer string, governed bool) error {
	want := &j.script.proposed
	if governed {
		want = &j.script.governed
	}
	missed := slices.ContainsFunc(want[:], func(v visit) bool { return !slices.Contains(j.visits[:], v) })
	if n := int(j.count.Load()); missed || n != len(want) || answer != Answer {
		return fmt.Errorf("the run answered %q after %d calls, %+v; want %+v", answer, n, j.visits, *want)
	}
	return nil
}
