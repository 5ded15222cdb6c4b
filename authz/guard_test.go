package authz_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
)

func TestDeclaringCostsTheSameHoweverManyGuardsAreAlike(t *testing.T) {
	// The misspelt action is a warning, which sends a declaration to the other guards.
	d := newTill(t, tillPolicy+`permit (principal, action == Action::"wipee", resource);`, authz.Options{})
	var guards []*authz.Guard
	declare := func() {
		g, err := d.Declare(tillActions())
		d.ok(err)
		guards = append(guards, g)
	}
	few := testing.AllocsPerRun(2, declare)
	for range 30 {
		declare()
	}
	if many := testing.AllocsPerRun(2, declare); many > few*1.5 {
		t.Errorf("a declaration makes %v allocations among %d guards, and %v among a few", many, len(guards), few)
	}
}

func TestLoadsAreCheckedUntilTheLastOfTheGuardsAlikeIsGone(t *testing.T) {
	d := newTill(t, tillPermit, authz.Options{})
	twin, err := d.Declare(tillActions())
	d.ok(err)
	d.files["till.cedar"].Data = []byte(`permit (principal, action == Action::"pay", resource) when { context.args.amuont > 1 };`)
	twin.Close()
	twin.Close()
	if d.Reload() == nil {
		t.Fatal("a misspelt argument was loaded while a guard was in use")
	}
	runtime.KeepAlive(d.guard)
	d.guard = nil
	for deadline := time.Now().Add(10 * time.Second); d.Reload() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("a guard that was dropped still holds loads back")
		}
	}
}
