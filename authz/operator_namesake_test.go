package authz_test

import (
	"fmt"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

func TestAnOperatorDoesNotOverseeANamesakeInAnotherTenant(t *testing.T) {
	olga := authz.User("olga").In("Team", "acme").With("tenant", cedar.String("acme"))
	recorded := func(team, attributes string) *audit.Record {
		return &audit.Record{Principal: `User::"olga"`, Directory: "hash", Ancestors: []string{`Team::"` + team + `"`}, Given: audit.Given{Attributes: []byte(attributes)}}
	}
	records := []*audit.Record{
		recorded("acme", `{"tenant":"acme"}`),
		recorded("acme", `{"tenant":"acme","desk":7}`),
		recorded("acme", `{"tenant":"globex"}`),
		recorded("globex", `{"tenant":"acme"}`),
		{Principal: `User::"olga"`},
	}
	for condition, want := range map[string]string{
		``: "[true true true true true]",
		`when { principal.tenant == context.requester.tenant }`: "[true true false true true]",
		`when { context.requester in Team::"acme" }`:            "[true true true false true]",
		`when { context.requester == principal }`:               "[true false false false true]",
		`unless { context.requester == principal }`:             "[false false false false false]",
	} {
		engine, err := authz.Load(operatorsFiles(mayObserve+condition+";"), nil)
		if err != nil {
			t.Fatal(err)
		}
		if may, err := engine.Oversees(t.Context(), olga, "bridle.observe", records...); fmt.Sprint(may) != want {
			t.Errorf("%s\ngot %v (%v), want %s", condition, may, err, want)
		}
	}
}
