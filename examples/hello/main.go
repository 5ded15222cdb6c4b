// Hello is a whole governed agent. Policy lets ann refund up to 100, and refuses more.
package main

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/model/tiers"
	"github.com/bridle/bridle/tools"
)

//go:embed policies
var files embed.FS

type Refund struct {
	Amount int `json:"amount" jsonschema:"how much to refund"`
}

func refund(_ context.Context, user string, r Refund) (string, error) {
	return fmt.Sprintf("%s refunded %d", user, r.Amount), nil
}

func identify(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil }

// script stands in for a model when there is no key and no Ollama.
var script = testmodel.Script(
	testmodel.Call("refund", `{"amount": 40}`),
	testmodel.Call("refund", `{"amount": 900}`),
	testmodel.Say("I refunded 40, but may not refund 900."),
)

func main() {
	ctx := context.Background()
	engine := must(authz.Load(must(fs.Sub(files, "policies")), nil))
	set := must(tools.NewSet(engine, identify, []tools.Tool[string]{
		tools.New("refund", refund, &tools.Options{Description: "Refund the customer."}),
	}, nil))
	choice := must(tiers.Choose(ctx, &tiers.Options{Test: script}))
	clerk := must(agent.New(agent.Config[string]{Model: choice.Model, Tools: set}))

	log.Println(choice)
	conv := agent.Ask("Refund 40, and then 900.")
	must(clerk.Run(ctx, "ann", conv))
	for _, m := range conv.Messages() {
		if text := m.Text(); text != "" {
			fmt.Printf("%s: %#q\n", m.Role, text)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
