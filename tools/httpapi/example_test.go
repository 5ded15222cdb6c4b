package httpapi_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/httpapi"
)

func Example() {
	policies := os.DirFS("testdata/policies")
	actions, err := tools.ReadActions(policies)
	check(err)
	var engine *authz.Engine
	engine, err = authz.Load(policies, &authz.Options{Approvals: authz.ApprovalOptions{
		// Here an admin approves at once. An application would send her a link to the page.
		OnRequest: func(ctx context.Context, r *authz.ApprovalRequest) {
			_, err := engine.Approve(ctx, authz.User("dana").In("Role", "admin"), r.ID)
			check(err)
		},
	}})
	check(err)

	// This stands for the application's own sessions and keys.
	const agentToken, executorToken = "agent-secret", "executor-secret"
	authenticate := func(r *http.Request) (httpapi.Caller, error) {
		switch r.Header.Get("Authorization") {
		case "Bearer " + agentToken:
			return httpapi.Caller{Principal: authz.User("alice").In("Role", "support"), May: httpapi.Propose}, nil
		case "Bearer " + executorToken:
			return httpapi.Caller{Principal: authz.User("payments"), May: httpapi.Spend}, nil
		}
		return httpapi.Caller{}, nil
	}

	mux := http.NewServeMux()
	handler, err := httpapi.NewHandler(engine, actions, authenticate, &httpapi.Options{SignInURL: "/login"})
	check(err)
	mux.Handle("/approvals/", http.StripPrefix("/approvals", handler))

	server := httptest.NewServer(mux)
	defer server.Close()
	ctx, url := context.Background(), server.URL+"/approvals"

	// In the agent's process.
	agent, err := httpapi.NewClient(url, agentToken, nil)
	check(err)
	proposal, err := agent.Require(ctx, "issue_refund", map[string]any{"order_id": "ord-0042", "amount": 900})
	check(err)

	// In the executor's process, which the agent sends proposal.Call and its own token.
	executor, err := httpapi.NewClient(url, executorToken, nil)
	check(err)
	spent, err := executor.Spend(ctx, agentToken, proposal.Call)
	check(err)
	fmt.Printf("refund %s for %s\n", spent.Args, spent.Requester)

	_, err = executor.Spend(ctx, agentToken, proposal.Call)
	fmt.Println("again:", err == nil)
	// Output:
	// refund {"order_id":"ord-0042","amount":900,"region":"eu"} for User::"alice"
	// again: false
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
