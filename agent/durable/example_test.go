package durable_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	_ "modernc.org/sqlite"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "runs"))
	defer os.RemoveAll(dir)
	db := must(sql.Open("sqlite", filepath.Join(dir, "runs.db")))
	defer db.Close()
	db.SetMaxOpenConns(1)

	type Refund struct {
		Amount int `json:"amount"`
	}
	refund := tools.New("refund", func(_ context.Context, _ string, r Refund) (Refund, error) { return r, nil }, nil)
	engine := must(authz.Load(fstest.MapFS{"desk.cedar": {Data: []byte(`permit (principal == User::"ann", action, resource);`)}}, nil))
	identify := func(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil }
	desk := agent.Config[string]{
		Model: testmodel.Script(testmodel.Call("refund", `{"amount": 40}`), testmodel.Say("Refunded.")),
		Tools: must(tools.NewSet(engine, identify, []tools.Tool[string]{refund}, nil)),
	}

	config := &river.Config{
		Queues:               map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 100}},
		RescueStuckJobsAfter: 6 * time.Minute,
	}
	runs := must(durable.New(ctx, durable.SQLite(db), config, durable.Config[string]{
		Agent: desk,
		Ref:   func(user string) string { return user },
		Deps:  func(_ context.Context, ref string) (string, error) { return ref, nil },
	}))
	client := must(river.NewClient(riversqlite.New(db), config))
	if err := client.Start(ctx); err != nil {
		panic(err)
	}

	id := must(runs.Start(ctx, "ann", agent.Ask("Refund 40."), &durable.StartOptions{Key: "ticket-17"}))
	run := must(runs.Wait(ctx, "ann", id))
	fmt.Println(run.Status, run.Answer)

	_, err := runs.Get(ctx, "bob", id)
	fmt.Println(err)

	stop()
	<-client.Stopped()
	// Output:
	// answered Refunded.
	// durable: there is no such run, or it is not this user's
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
