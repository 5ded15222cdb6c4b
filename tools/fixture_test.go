package tools_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// In these tests the deps are the principal itself.
type (
	tool = tools.Tool[authz.Principal]
	set  = tools.Set[authz.Principal]
)

const permitAll = "permit (principal, action, resource);\n"

var (
	ann   = authz.User("ann").In("Team", "ops").With("tenant", cedar.String("acme"))
	quiet = slog.New(slog.DiscardHandler)
)

func itself(_ context.Context, p authz.Principal) (authz.Principal, error) { return p, nil }

// A world is a policy directory with options. Team ops is in the role staff.
type world struct {
	policies, grants string
	engine           authz.Options
	options          tools.SetOptions
}

func (w world) load(t testing.TB) *authz.Engine {
	t.Helper()
	if w.engine.Logger == nil {
		w.engine.Logger = quiet
	}
	engine, err := authz.Load(fstest.MapFS{
		"p.cedar":     {Data: []byte(w.policies)},
		"grants.yaml": {Data: []byte(w.grants)},
		"entities.json": {Data: []byte(`[
			{"uid": {"type": "Team", "id": "ops"}, "parents": [{"type": "Role", "id": "staff"}]},
			{"uid": {"type": "Doc", "id": "mine"}, "attrs": {"tenant": "acme"}},
			{"uid": {"type": "Doc", "id": "acme/mine"}, "attrs": {"tenant": "acme"}},
			{"uid": {"type": "Doc", "id": "acme/a/b"}, "attrs": {"tenant": "acme"}},
			{"uid": {"type": "Doc", "id": "theirs"}, "attrs": {"tenant": "zeta"}}]`)},
	}, &w.engine)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func (w world) set(t testing.TB, list ...tool) *set {
	t.Helper()
	if w.options.Logger == nil {
		w.options.Logger = quiet
	}
	s, err := tools.NewSet(w.load(t), itself, list, &w.options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// bounds writes grants.yaml for the action t. A bound with no holder is ann's.
func bounds(each ...string) string {
	text := "bounds:\n"
	for _, b := range each {
		if !strings.Contains(b, "to:") {
			b += `, to: 'User::"ann"'`
		}
		text += "  - {action: t, " + b + "}\n"
	}
	return text
}

// echo makes the tool t, which returns its arguments.
func echo[In any](opts tools.Options) tool {
	return tools.New("t", func(_ context.Context, _ authz.Principal, in In) (In, error) { return in, nil }, &opts)
}

func rawEcho(schema string, opts tools.Options) tool {
	return tools.NewRaw("t", json.RawMessage(schema), func(_ context.Context, _ authz.Principal, args json.RawMessage) (tools.Output, error) {
		return tools.Output{JSON: args}, nil
	}, &opts)
}

// doing makes a tool with no arguments.
func doing[Out any](name string, opts tools.Options, body func(context.Context) (Out, error)) tool {
	return tools.New(name, func(ctx context.Context, _ authz.Principal, _ struct{}) (Out, error) { return body(ctx) }, &opts)
}

func call(t testing.TB, s *set, name, args string) tools.Result {
	return s.Call(t.Context(), ann, tools.Call{Name: name, Args: args})
}

// outcome returns a refusal's name, or the final arguments.
func outcome(r tools.Result) string {
	if r.Decision.Refusal != "" {
		return string(r.Decision.Refusal)
	}
	return string(r.Decision.Args)
}

func shown(t testing.TB, s *set, p authz.Principal, facts authz.Facts) string {
	t.Helper()
	manifest, err := s.Manifest(t.Context(), p, facts)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, m := range manifest {
		names = append(names, m.Name)
	}
	return strings.Join(names, " ")
}
