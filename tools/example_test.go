package tools_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// Caller is the deps: who a run is for. The model never sees it.
type Caller struct{ Tenant, User string }

func identify(_ context.Context, c Caller) (authz.Principal, error) {
	if c.User == "" {
		return authz.Principal{}, nil // nobody
	}
	return authz.User(c.Tenant+"/"+c.User).In("Role", "support").With("tenant", cedar.String(c.Tenant)), nil
}

type SearchArgs struct {
	Region string `json:"region" jsonschema:"which region to search"`
	Limit  int    `json:"limit" jsonschema:"how many rows to return" default:"20"`
}

type Orders struct {
	Rows int `json:"rows"`
}

func searchOrders(_ context.Context, _ Caller, a SearchArgs) (Orders, error) {
	return Orders{Rows: a.Limit}, nil
}

var policies = fstest.MapFS{"orders.cedar": {Data: []byte(`
	@id("support-may-search")
	@constraints("{\"limit\": {\"maximum\": 100}}")
	permit (principal in Role::"support", action == Action::"orders.search", resource)
	when { context.args.region == "eu" };`)}}

func newSet() *tools.Set[Caller] {
	engine, err := authz.Load(policies, nil)
	if err != nil {
		log.Fatal(err)
	}
	set, err := tools.NewSet(engine, identify, []tools.Tool[Caller]{
		tools.New("search_orders", searchOrders, &tools.Options{
			Description: "Search orders.", Action: "orders.search", ReadOnly: true,
		}),
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	return set
}

func Example() {
	set := newSet()
	result := set.Call(context.Background(), Caller{"acme", "ann"}, tools.Call{Name: "search_orders", Args: `{"region": "eu", "limit": 5000}`})
	fmt.Println(string(result.Output.JSON), result.Decision.Narrowed)
	// Output: {"rows":20} [limit]
}

func ExampleCallAs() {
	ctx, set, caller := context.Background(), newSet(), Caller{"acme", "ann"}

	orders, err := tools.CallAs[Orders](ctx, set, caller, tools.Call{Name: "search_orders", Args: `{"region": "us"}`})
	if errors.Is(err, authz.AuthzDenied) {
		fmt.Println("403:", err)
		return
	}
	fmt.Println(orders, err)
	// Output: 403: AuthzDenied: The action orders.search on Resource::"search_orders" is not permitted for this user.
}

func ExampleInvoke() {
	set := newSet()
	brief := func(ctx context.Context, _ Caller, _ struct{}) (string, error) {
		orders, err := tools.Invoke[Orders](ctx, "search_orders", SearchArgs{Region: "eu", Limit: 3})
		return fmt.Sprint(orders.Rows, " orders"), err
	}
	if err := set.Swap("reports", []tools.Tool[Caller]{tools.New("brief", brief, &tools.Options{Ungoverned: true})}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(set.Call(context.Background(), Caller{"acme", "ann"}, tools.Call{Name: "brief"}).Text)
	// Output: {"result":"3 orders"}
}
