package agentotel_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/agentotel"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

func Example() {
	spans := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans))
	m := testmodel.Script(testmodel.Say("Hello."))

	observer, err := agentotel.New(&agentotel.Options{TracerProvider: provider})
	if err != nil {
		log.Fatal(err)
	}
	greeter, err := agent.New(agent.Config[string]{Name: "greeter", Model: m, Observer: observer})
	if err != nil {
		log.Fatal(err)
	}

	if _, err := greeter.Run(context.Background(), "ann", agent.Ask("Hi")); err != nil {
		log.Fatal(err)
	}
	for _, span := range spans.GetSpans() {
		fmt.Println(span.Name)
	}
	// Output:
	// chat script
	// invoke_agent greeter
}

const policy = `
@id("files") @constraints("{\"rows\": {\"maximum\": 10, \"on_reject\": \"refill\"}}") permit (principal, action, resource);
@id("locked") forbid (principal, action, resource == File::"hush-locked");
@id("ask") @approval("self") forbid (principal, action, resource == File::"hush-ask");`

func read(name string, rows int) model.Message {
	return testmodel.Call("read", fmt.Sprintf(`{"name": "hush-%s", "rows": %d}`, name, rows))
}

// observe runs a script. All that must stay out of a trace has "hush" in it.
func observe(t *testing.T, content bool, m model.Model) (tracetest.SpanStubs, metricdata.ResourceMetrics) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	spans, reader := tracetest.NewInMemoryExporter(), sdkmetric.NewManualReader()
	observer, err := agentotel.New(&agentotel.Options{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans)),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
		Content:        content,
	})
	check(err)
	engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(policy)}}, nil)
	check(err)
	type args struct {
		Name string `json:"name"`
		Rows int    `json:"rows" default:"5"`
	}
	tool := tools.New("read", func(ctx context.Context, _ string, a args) (string, error) {
		if trace.SpanFromContext(ctx).AddEvent("in the tool"); a.Name == "hush-broken" {
			return "", errors.New("hush-error")
		}
		return "hush-result", nil
	}, &tools.Options{Action: "files.read", Resource: `File::"{name}"`, Creates: true})
	set, err := tools.NewSet(engine, func(_ context.Context, user string) (authz.Principal, error) { return authz.User(user), nil },
		[]tools.Tool[string]{tool}, &tools.SetOptions{Logger: slog.New(slog.DiscardHandler)})
	check(err)
	a, err := agent.New(agent.Config[string]{Name: "clerk", Model: m, Instructions: "hush-instructions", Tools: set, Observer: observer})
	check(err)
	_, _ = a.Run(t.Context(), "hush-user", agent.Ask("hush-prompt"))
	var metrics metricdata.ResourceMetrics
	check(reader.Collect(t.Context(), &metrics))
	return spans.GetSpans(), metrics
}

func eventful() model.Model {
	return testmodel.Script(testmodel.Together(
		testmodel.Say("hush-text"), read("a", 1), read("a", 99), read("locked", 1), read("broken", 1), testmodel.Call("hush-tool", "{\xff"), read("ask", 1),
	))
}

func get(span tracetest.SpanStub, key attribute.Key) string {
	set := attribute.NewSet(span.Attributes...)
	if v, ok := set.Value(key); ok {
		return v.String()
	}
	return "-"
}

func TestSpansCarryEachDecision(t *testing.T) {
	spans, _ := observe(t, false, eventful())
	run := spans[len(spans)-1]
	var got []string
	for _, s := range spans {
		got = append(got, fmt.Sprintln(s.Name, get(s, "bridle.decision"), get(s, "bridle.outcome"), get(s, "bridle.policies"), get(s, "bridle.rejected_arguments"), s.Status.Code, len(s.Events)))
		if s.Name != run.Name && s.Parent.SpanID() != run.SpanContext.SpanID() {
			t.Errorf("%s is outside the run", s.Name)
		}
	}
	if diff := cmp.Diff(`chat script - - - - Unset 0
execute_tool read allow served ["files"] - Unset 1
execute_tool read narrow served ["files"] ["rows"] Unset 1
execute_tool read deny AuthzDenied ["locked"] - Unset 0
execute_tool read allow ToolFailed ["files"] - Error 1
execute_tool deny UnknownTool - - Unset 0
execute_tool read deny ApprovalPending ["ask"] - Unset 0
invoke_agent clerk - waiting - - Unset 0
`, strings.Join(got, "")); diff != "" {
		t.Error(diff)
	}
	for _, key := range []attribute.Key{"gen_ai.provider.name", "gen_ai.request.model", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"} {
		if chat := get(spans[0], key); chat == "-" || get(run, key) != chat {
			t.Errorf("%s is %s for the request and %s for the run", key, chat, get(run, key))
		}
	}
}

func TestContentIsReportedOnlyOnRequest(t *testing.T) {
	for _, content := range []bool{false, true} {
		spans, metrics := observe(t, content, eventful())
		traced, _ := json.Marshal(spans)
		for _, secret := range []string{"instructions", "prompt", "text", "user", "locked", "result", "error", "tool"} {
			if strings.Contains(string(traced), "hush-"+secret) != content {
				t.Errorf("with Content %t, hush-%s is traced: %t", content, secret, !content)
			}
		}
		if measured, _ := json.Marshal(metrics); strings.Contains(string(measured), "hush") || !strings.Contains(string(measured), "files.read") {
			t.Errorf("the metrics are %s", measured)
		}
	}
}

func TestFailureIsNamedByItsClass(t *testing.T) {
	for want, failure := range map[string]error{"rate": &model.Error{Class: model.ErrRate, Reason: "hush"}, "_OTHER": errors.New("hush")} {
		spans, _ := observe(t, false, testmodel.Func(func(context.Context, *model.Request) (model.Message, error) { return model.Message{}, failure }))
		if len(spans) != 2 {
			t.Fatalf("there are %d spans", len(spans))
		}
		for _, s := range spans {
			if get(s, "error.type") != want || s.Status != (sdktrace.Status{Code: codes.Error, Description: want}) {
				t.Errorf("%s has %s and %v, want %s", s.Name, get(s, "error.type"), s.Status, want)
			}
		}
	}
}

func TestMetricsCountEachOperation(t *testing.T) {
	_, metrics := observe(t, false, eventful())
	got := map[string]uint64{}
	for _, m := range metrics.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				got[m.Name+" "+m.Unit] += p.Count
			}
		case metricdata.Histogram[int64]:
			for _, p := range data.DataPoints {
				kind, _ := p.Attributes.Value("gen_ai.token.type")
				got[m.Name+" "+kind.AsString()] += p.Count
			}
		}
	}
	if diff := cmp.Diff(map[string]uint64{
		"bridle.run.duration s": 1, "bridle.call.duration s": 6, "gen_ai.client.operation.duration s": 1,
		"gen_ai.client.token.usage input": 1, "gen_ai.client.token.usage output": 1,
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNilOptionsUseTheGlobalProviders(t *testing.T) {
	observer, err := agentotel.New(nil)
	if err != nil {
		t.Fatal(err)
	}
	a, _ := agent.New(agent.Config[string]{Model: testmodel.Script(testmodel.Say("Hello.")), Observer: observer})
	if answer, err := a.Run(t.Context(), "", agent.Ask("Hi")); answer != "Hello." {
		t.Errorf("got %q, %v", answer, err)
	}
}
