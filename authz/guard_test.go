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
		auditedDirectory(permit+`@id("ask") @approval("authorize") forbid (principal, action == Action::"read", resource);
			permit (principal, action == Action::"authorize", resource);`, `bounds: [{to: 'User::"ann"', action: authorize, argument: path, under: /srv}]`),
	} {
		if got := fmt.Sprint(authz.Check(dir, []authz.Action{text, renamed})); !strings.Contains(got, "does not limit media, which has no path: if its file is") {
			t.Errorf("Check = %s", got)
		}
		counted := authz.Action{Tool: "count", ID: "read", Parameters: []byte(`{"properties": {"n": {"type": "integer"}}}`)}
		if got := authz.Check(dir, []authz.Action{text, counted}); len(got) > 0 {
			t.Errorf("with an argument of another type: %v", got)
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

func TestARunTimeBoundIsNotShedAfterAReload(t *testing.T) {
	other := auditedActions[0]
	other.Tool, other.ID = "other", "search"
	a := newAudited(t, auditedDirectory(staffMaySearch, ""), authz.Options{}, auditedActions[0], other)
	a.grantBound("search", "limit", `{"maximum": 5}`)
	if err := a.engine.Reload(); err != nil {
		t.Fatal(err)
	}
	other.Parameters = []byte(`{"properties": {"count": {"type": "integer"}}}`)
	if _, err := a.Replace([]authz.Action{auditedActions[0], other}); !strings.Contains(fmt.Sprint(err), "no longer has the argument limit") {
		t.Errorf("Replace = %v", err)
	}
}
