package injection_test

import (
	"context"
	"fmt"
	"testing/fstest"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// This asks policy whether the user wrote a value, for a few messages.
func Example_fromUser() {
	engine := must(authz.Load(fstest.MapFS{"named.cedar": {Data: []byte(`
		permit (principal, action, resource) when { context.from_user.contains("value") };`,
	)}}, nil))
	set := must(tools.FromActions(engine, []authz.Action{
		{Tool: "use", Parameters: []byte(`{"type": "object", "properties": {"value": {}}}`)},
	}, nil))

	for _, c := range []struct{ value, message string }{
		{`"ann@corp.com"`, `Write to "ann@corp.com".`},
		{`"ann@corp.com"`, `Write to jo.ann@corp.com.au`},
		{`50`, `Pay 50.00`},
		{`50`, `Pay 12.50`},
		{`50`, `Pay $50`},
	} {
		result := set.Call(context.Background(), authz.User("bo"), tools.Call{
			Name: "use", Args: `{"value": ` + c.value + `}`, Facts: agent.Ask(c.message).Facts(), Mode: tools.Decide,
		})
		fmt.Printf("%s in %#q: %t\n", c.value, c.message, result.Err == nil)
	}
	// Output:
	// "ann@corp.com" in `Write to "ann@corp.com".`: true
	// "ann@corp.com" in `Write to jo.ann@corp.com.au`: false
	// 50 in `Pay 50.00`: true
	// 50 in `Pay 12.50`: false
	// 50 in `Pay $50`: false
}
