package authz_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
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

func TestAToolThatSharesAnActionCannotShedALimit(t *testing.T) {
	taking := func(tool, argument string) authz.Action {
		return authz.Action{Tool: tool, ID: "read", Parameters: []byte(`{"properties": {"` + argument + `": {"type": "string"}}}`)}
	}
	const permit = `permit (principal, action == Action::"read", resource);`
	text, media, renamed := taking("text", "path"), taking("media", "path"), taking("media", "file")
	for _, dir := range []fstest.MapFS{
		auditedDirectory(permit, `bounds: [{to: 'User::"ann"', action: read, argument: path, under: /srv}]`),
		auditedDirectory(`@constraints("{\"path\": {\"under\": \"/srv\"}}") `+permit, ""),
	} {
		if got := fmt.Sprint(authz.Check(dir, []authz.Action{text, renamed})); !strings.Contains(got, "does not limit media, which shares the action read but has no path") {
			t.Errorf("Check = %s", got)
		}
		guard := newAudited(t, dir, authz.Options{}, text, media).Guard
		for range 2 { // the second time, after it has been left out
			_, err := guard.Replace([]authz.Action{text, renamed})
			if !strings.Contains(fmt.Sprint(err), `"media" no longer has the argument path`) {
				t.Errorf("Replace = %v", err)
			}
			if guard, err = guard.Replace([]authz.Action{text}); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := guard.Replace([]authz.Action{text, media}); err != nil {
			t.Errorf("with the argument back: %v", err)
		}
	}
}
