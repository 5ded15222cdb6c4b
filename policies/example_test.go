package policies_test

import (
	"fmt"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/policies"
	"github.com/bridle/bridle/tools"
)

func ExampleDesk() {
	actions, err := tools.ReadActions(policies.Desk())
	fmt.Println(len(actions), err, authz.Check(policies.Desk(), actions))
	// Output: 8 <nil> []
}
