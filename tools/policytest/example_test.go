package policytest_test

import (
	"context"
	"fmt"
	"log"
	"testing/fstest"

	"github.com/bridle/bridle/tools/policytest"
)

func ExampleRun() {
	dir := fstest.MapFS{
		"refunds.cedar": {Data: []byte(`
@id("anybody-refunds")
permit (principal, action == Action::"refund", resource);

@id("nothing-large")
forbid (principal, action == Action::"refund", resource) when { context.args.amount > 100 };`)},
		"refunds_test.yaml": {Data: []byte(`
version: 1
cases:
  - as: User::"alice"
    action: refund
    args: {amount: 100}
    expect: AuthzDenied`)},
	}
	report, err := policytest.Run(context.Background(), dir)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range report.Cases {
		fmt.Println(c.Name, c.Failures)
	}
	for _, rule := range report.Unreached {
		fmt.Println("not reached:", rule.ID)
	}
	// Output:
	// User::"alice" calls refund with {"amount":100} [outcome: expected AuthzDenied, got allow]
	// not reached: nothing-large
}
