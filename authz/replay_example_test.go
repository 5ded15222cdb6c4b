package authz_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

func ExampleGuard_Replay() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "audit")
	check(err)
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "audit.jsonl")
	policies := fstest.MapFS{"all.cedar": {Data: []byte(`permit (principal, action, resource);`)}}
	stricter := fstest.MapFS{"ann.cedar": {Data: []byte(`permit (principal == User::"ann", action, resource);`)}}
	actions := []authz.Action{{Tool: "export", Parameters: json.RawMessage(`{"type": "object"}`)}}
	key, err := audit.CreateKey(filepath.Join(dir, "audit.key"))
	check(err)

	trail, err := audit.OpenFile(path, &audit.FileOptions{Key: key, Sync: true})
	check(err)
	defer trail.Close()
	engine, err := authz.Load(policies, &authz.Options{Audit: trail})
	check(err)

	live, err := engine.Declare(actions)
	check(err)
	for _, user := range []string{"ann", "bob"} {
		live.Do(ctx, authz.Request{Principal: authz.User(user), Tool: "export"}, func(*authz.Decision) authz.Outcome { return authz.Outcome{} })
	}
	file, err := os.Open(path)
	check(err)
	defer file.Close()

	next, err := authz.Load(stricter, nil)
	check(err)
	guard, err := next.Declare(actions) // from a Set, set.Actions()
	check(err)
	for r, err := range audit.Read(file) {
		check(err)
		if replayed := guard.Replay(ctx, r); replayed.Changed {
			fmt.Println(r.Principal, r.Tool, "would be", replayed.After.Result)
		}
	}
	// Output: User::"bob" export would be AuthzDenied
}
