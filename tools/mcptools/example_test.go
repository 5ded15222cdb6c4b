package mcptools_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/mcptools"
)

type Caller struct{ User, Token string }

func newSet(policy string, own ...tools.Tool[Caller]) *tools.Set[Caller] {
	engine, err := authz.Load(fstest.MapFS{"policy.cedar": {Data: []byte(policy)}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	identify := func(_ context.Context, c Caller) (authz.Principal, error) { return authz.User(c.User), nil }
	set, err := tools.NewSet(engine, identify, own, nil)
	if err != nil {
		log.Fatal(err)
	}
	return set
}

// verify stands for the application's own check of a token.
func verify(_ context.Context, token string) (Caller, error) {
	if user, ok := map[string]string{"token-1": "catalog", "token-2": "erin"}[token]; ok {
		return Caller{User: user}, nil
	}
	return Caller{}, errors.New("unknown token")
}

// One program serves a tool, and another imports it under a policy of its own.
func Example() {
	type Refund struct {
		Amount int `json:"amount"`
	}
	set := newSet(`permit (principal, action, resource);`, tools.New("refund", func(_ context.Context, c Caller, r Refund) (string, error) {
		return fmt.Sprintf("%s refunded %d", c.User, r.Amount), nil
	}, nil))
	handler, err := mcptools.NewHandler(set, verify, &mcptools.ServerOptions{Name: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(handler)
	defer server.Close()

	ctx := context.Background()
	set = newSet(`permit (principal, action == Action::"shop_refund", resource) when { context.args.amount <= 100 };`)
	shop, err := mcptools.Import(ctx, set, mcptools.Source[Caller]{
		URL:    server.URL,
		Header: http.Header{"Authorization": {"Bearer token-1"}},
		Prefix: "shop_",
		Credentials: func(_ context.Context, c Caller) (mcptools.Credentials, error) {
			return mcptools.Credentials{Header: http.Header{"Authorization": {"Bearer " + c.Token}}}, nil
		},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer shop.Close()

	erin := Caller{User: "erin", Token: "token-2"}
	fmt.Println(set.Call(ctx, erin, tools.Call{Name: "shop_refund", Args: `{"amount": 40}`}).Text)
	fmt.Println(set.Call(ctx, erin, tools.Call{Name: "shop_refund", Args: `{"amount": 900}`}).Decision.Refusal)
	// Output:
	// {"result":"erin refunded 40"}
	// AuthzDenied
}

func ExampleImport() {
	ctx, set := context.Background(), newSet(`permit (principal, action == Action::"files.read", resource);`)

	files, err := mcptools.Import(ctx, set, mcptools.Source[Caller]{
		Command: []string{"npx", "@modelcontextprotocol/server-filesystem", "/srv"},
		Prefix:  "files_",
		Configure: func(t mcptools.Tool, opts *tools.Options) bool {
			opts.Action, opts.ReadOnly = "files.read", true
			return t.Name == "read_text_file" || t.Name == "list_directory"
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer files.Close()
}

func ExampleServe() {
	ctx, set := context.Background(), newSet(`permit (principal, action, resource);`)

	err := mcptools.Serve(ctx, set, Caller{User: "erin"}, os.Stdin, os.Stdout, nil)
	if err != nil {
		log.Fatal(err)
	}
}
