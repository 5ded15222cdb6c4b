package sqlstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/sqlstore"
)

// Two engines, which could be in two processes, share a budget of one call a day.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "bridle")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	policies := fstest.MapFS{"mail.cedar": {Data: []byte(`
		@id("one-a-day") @budget("{\"max\": 1, \"per\": \"24h\"}")
		permit (principal, action == Action::"send", resource);`)}}

	send := func() error {
		store, err := sqlstore.Open(ctx, filepath.Join(dir, "bridle.db"))
		if err != nil {
			return err
		}
		defer store.Close()
		engine, err := authz.Load(policies, &authz.Options{Store: store})
		if err != nil {
			return err
		}
		guard, err := engine.Declare([]authz.Action{{Tool: "send", Parameters: []byte(`{"type": "object"}`)}})
		if err != nil {
			return err
		}
		decision := guard.Do(ctx, authz.Request{Principal: authz.User("ann"), Tool: "send"}, func(*authz.Decision) authz.Outcome {
			fmt.Print("sent")
			return authz.Outcome{}
		})
		fmt.Println(string(decision.Refusal))
		return nil
	}
	for range 2 {
		if err := send(); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// sent
	// BudgetExceeded
}
