package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

type Caller struct{ User string }

type Refund struct {
	Amount int `json:"amount"`
}

// refundTools has one tool. Refunds over 100 need the user's confirmation.
func refundTools() *tools.Set[Caller] {
	engine, err := authz.Load(fstest.MapFS{"refunds.cedar": {Data: []byte(`
		permit (principal, action, resource);
		@id("confirm") @approval("self")
		forbid (principal, action == Action::"refund", resource) when { context.args.amount > 100 };`)}}, nil)
	check(err)
	identify := func(_ context.Context, c Caller) (authz.Principal, error) { return authz.User(c.User), nil }
	refund := func(_ context.Context, _ Caller, r Refund) (Refund, error) { return r, nil }
	set, err := tools.NewSet(engine, identify, []tools.Tool[Caller]{tools.New("refund", refund, nil)}, nil)
	check(err)
	return set
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, set := context.Background(), refundTools()
	m := testmodel.Script(testmodel.Call("refund", `{"amount": 20}`), testmodel.Say("Refunded."))

	desk, err := agent.New(agent.Config[Caller]{Model: m, Instructions: "You run the refunds desk.", Tools: set})
	check(err)
	conv := agent.Ask("Refund 20.")
	answer, err := desk.Run(ctx, Caller{User: "alice"}, conv)

	fmt.Println(answer, err)
	// Output: Refunded. <nil>
}

func ExampleAgent_Stream() {
	m := testmodel.Script(testmodel.Call("refund", `{"amount": 20}`), testmodel.Say("That is done."))
	desk, err := agent.New(agent.Config[Caller]{Model: m, Tools: refundTools()})
	check(err)
	ctx, alice, conv := context.Background(), Caller{User: "alice"}, agent.Ask("Refund 20.")

	for event, err := range desk.Stream(ctx, alice, conv) {
		check(err)
		switch event.Kind {
		case agent.Wrote:
			fmt.Print(event.Text)
		case agent.CallEnded:
			fmt.Println(event.Tool, event.Outcome)
		}
	}
	// Output:
	// refund served
	// That is done.
}

func ExampleRunAs() {
	m := testmodel.Script(testmodel.Call("final_answer", `{"amount": -5}`), testmodel.Call("final_answer", `{"amount": 5}`))
	desk, err := agent.New(agent.Config[Caller]{Model: m})
	check(err)
	ctx, alice := context.Background(), Caller{User: "alice"}

	owed, err := agent.RunAs(ctx, desk, alice, agent.Ask("What is owed?"), func(_ context.Context, r Refund) error {
		if r.Amount < 0 {
			return errors.New("the amount cannot be negative")
		}
		return nil
	})

	fmt.Println(owed.Amount, err)
	// Output: 5 <nil>
}

func ExampleVerdict() {
	m, set := testmodel.Script(testmodel.Call("refund", `{"amount": 900}`), testmodel.Say("Refunded.")), refundTools()
	userAgrees := func(tool string, args []byte) bool { fmt.Printf("%s %s? yes\n", tool, args); return true }

	desk, err := agent.New(agent.Config[Caller]{
		Model: m, Tools: set,
		OnApproval: func(_ context.Context, _ Caller, r *authz.ApprovalRequest) (agent.Verdict, error) {
			switch {
			case !r.CanVote:
				return agent.Abstain, nil // it is for others to decide
			case userAgrees(r.Tool, r.Args):
				return agent.Approve, nil
			}
			return agent.Deny, nil
		},
	})

	check(err)
	fmt.Println(desk.Run(context.Background(), Caller{User: "alice"}, agent.Ask("Refund 900.")))
	// Output:
	// refund {"amount":900}? yes
	// Refunded. <nil>
}

func ExampleWaitingError() {
	m, set := testmodel.Script(testmodel.Call("refund", `{"amount": 900}`), testmodel.Say("Refunded.")), refundTools()
	desk, err := agent.New(agent.Config[Caller]{Model: m, Tools: set})
	check(err)
	ctx, alice, conv := context.Background(), Caller{User: "alice"}, agent.Ask("Refund 900.")

	_, err = desk.Run(ctx, alice, conv)
	waiting, paused := errors.AsType[*agent.WaitingError](err)
	saved, err := json.Marshal(conv)
	check(err)

	_, err = set.Engine().Approve(ctx, authz.User("alice"), waiting.Calls[0].RequestID)
	check(err)

	// Later, in any process that shares the engine's store:
	conv = new(agent.Conversation)
	check(json.Unmarshal(saved, conv))
	answer, err := desk.Run(ctx, alice, conv)

	fmt.Println(paused, answer, err)
	// Output: true Refunded. <nil>
}

func ExampleAgent_AsTool() {
	set := refundTools()
	clerk, err := agent.New(agent.Config[Caller]{Model: testmodel.Script(testmodel.Call("refund", `{"amount": 20}`), testmodel.Say("Done.")), Tools: set})
	check(err)

	askClerk := clerk.AsTool("ask_clerk", &tools.Options{Description: "Hand a task to the refunds clerk."})

	front, err := tools.NewSet(set.Engine(), set.Identify, []tools.Tool[Caller]{askClerk}, nil)
	check(err)
	desk, err := agent.New(agent.Config[Caller]{Model: testmodel.Script(testmodel.Call("ask_clerk", `{"prompt": "Refund 20."}`), testmodel.Say("Refunded.")), Tools: front})
	check(err)
	conv := agent.Ask("I want my 20 back.")
	answer, err := desk.Run(context.Background(), Caller{User: "alice"}, conv)
	fmt.Println(answer, conv.Facts().Completed, err)
	// Output: Refunded. [refund ask_clerk] <nil>
}
