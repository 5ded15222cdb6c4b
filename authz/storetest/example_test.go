package storetest_test

import (
	"testing"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/storetest"
)

// A store of your own is tested with one call.
func ExampleRun() {
	_ = func(t *testing.T) { // func TestMyStore(t *testing.T)
		storetest.Run(t, func(*testing.T) authz.Store { return authz.NewMemoryStore() })
	}
}
