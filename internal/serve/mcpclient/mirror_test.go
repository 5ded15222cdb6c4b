package mcpclient

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/mcpwire"
	"github.com/bridle/bridle/tools"
)

func TestManyToolsThatTheSetRefusesCostFewSwaps(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(`permit (principal, action, resource);`)}}, &authz.Options{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	set, err := tools.FromActions(engine, nil, &tools.SetOptions{Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	swaps := 0
	m := &Mirror[authz.Principal]{
		Upstream: &Upstream{log: quiet, ctx: context.Background()},
		Swap:     func(list []tools.Tool[authz.Principal]) error { swaps++; return set.Swap("server", list) },
		Plan: func(d *Definition) (*Plan, error) {
			return &Plan{Name: mcpwire.ValidName(d.Name), Parameters: d.Parameters}, nil
		},
	}
	m.current.Store(new(Snapshot))
	var listed []*Definition
	for i := range maxTools { // each second one clashes with the one before
		listed = append(listed, parseDefinition(fmt.Appendf(nil, `{"name": "a%c%d", "inputSchema": {}}`, "._"[i%2], i/2)))
	}
	m.update(listed)
	if got := m.Current(); swaps > 300 || len(got.Offered) == 0 || len(got.Offered)+len(got.Withheld) != maxTools {
		t.Errorf("%d swaps left %d tools offered and %d withheld", swaps, len(got.Offered), len(got.Withheld))
	}
}
