package policies_test

import (
	"testing"

	"github.com/bridle/bridle/policies"
	"github.com/bridle/bridle/tools/policytest"
)

func TestDeskPolicy(t *testing.T) { policytest.Test(t, policies.Desk()) }
