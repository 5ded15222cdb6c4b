package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

func TestACancelledRunWithANestedCallIsRecordedAndMasked(t *testing.T) {
	type card struct {
		Number string `json:"number" mask:"redact"`
	}
	type memo struct {
		Text string `json:"text"`
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	trail := new(audit.Memory)
	engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(`permit (principal, action, resource);`)}}, &authz.Options{Audit: trail})
	if err != nil {
		t.Fatal(err)
	}
	identify := func(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil }
	set, err := tools.NewSet(engine, identify, []tools.Tool[string]{
		tools.New("pay", func(ctx context.Context, _ string, c card) (string, error) {
			defer cancel()
			return tools.Invoke[string](ctx, "note", memo{"paid by " + c.Number})
		}, nil),
		tools.New("note", func(_ context.Context, _ string, m memo) (string, error) { return "", errors.New(m.Text) }, nil),
	}, &tools.SetOptions{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	a, err := agent.New(agent.Config[string]{Model: testmodel.Script(testmodel.Call("pay", `{"number":"s3cr3t"}`)), Tools: set})
	if err != nil {
		t.Fatal(err)
	}
	conv := agent.Ask("Pay with s3cr3t.")
	if _, err := a.Run(ctx, "ann", conv); !errors.Is(err, context.Canceled) {
		t.Fatalf("the run ended with %v", err)
	}

	var got []string
	for _, r := range trail.Records() {
		got = append(got, fmt.Sprint(r.Kind, ":", r.Tool))
		if text, _ := json.Marshal(r); strings.Contains(string(text), "s3cr3t") || r.Run != conv.ID() || (r.Parent != "") != (r.Tool == "note") {
			t.Errorf("got %s", text)
		}
	}
	if want := "[decision:pay decision:note outcome:note outcome:pay cancelled:]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
