package authz_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// Policy keeps each user to the orders of their own tenant, which it learns
// from the application's data.
func Example() {
	dir := fstest.MapFS{"orders.cedar": {Data: []byte(`
		permit (principal, action == Action::"read_order", resource is Order)
		when { resource.tenant == principal.tenant };`)}}
	tenantOf := map[string]string{"o-1": "acme", "o-2": "zeta"}

	orders := func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		tenant, found := tenantOf[string(uid.ID)]
		return cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"tenant": cedar.String(tenant)})}, found, nil
	}
	engine, err := authz.Load(dir, &authz.Options{Entities: map[cedar.EntityType]authz.EntitySource{"Order": orders}})
	if err != nil {
		log.Fatal(err)
	}

	type order struct {
		ID string `json:"id"`
	}
	read := func(_ context.Context, _ string, o order) (order, error) { return o, nil }
	identify := func(_ context.Context, user string) (authz.Principal, error) {
		return authz.User("acme/"+user).With("tenant", cedar.String("acme")), nil
	}
	set, err := tools.NewSet(engine, identify, []tools.Tool[string]{
		tools.New("read_order", read, &tools.Options{Resource: `Order::"{id}"`, ReadOnly: true}),
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, id := range []string{"o-1", "o-2", "o-3"} {
		fmt.Println(set.Call(context.Background(), "ann", tools.Call{Name: "read_order", Args: `{"id": "` + id + `"}`}).Err)
	}
	// Output:
	// <nil>
	// AuthzDenied: The action read_order on Order::"o-2" is not permitted for this user.
	// AuthzDenied: The action read_order on Order::"o-3" is not permitted for this user.
}
