// Hello is a whole governed agent. Policy lets ann refund up to 100, and bob nothing.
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

func main() {
	ctx := context.Background()
	engine := must(authz.Load(must(fs.Sub(files, "policies")), nil))
	set := must(tools.NewSet(engine, identify, []tools.Tool[string]{
		tools.New("refund", refund, &tools.Options{Description: "Refund the customer."}),
	}, nil))
	choice := must(tiers.Choose(ctx, &tiers.Options{Test: testmodel.Auto()}))
	clerk := must(agent.New(agent.Config[string]{Model: choice.Model, Tools: set}))

	log.Println(choice)
	for _, user := range []string{"ann", "bob"} {
		fmt.Printf("%s: %q\n", user, must(clerk.Run(ctx, user, agent.Ask("Refund 40."))))
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
