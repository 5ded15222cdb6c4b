package tools_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cedar-policy/cedar-go"
	"pgregory.net/rapid"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/test/seeded"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

func hide(annotation, condition string) string {
	return annotation + ` forbid (principal, action == Action::"t", resource) when { ` + condition + " };\n"
}

func returning(out tools.Output, err error) tool {
	return doing("t", tools.Options{}, func(context.Context) (tools.Output, error) { return out, err })
}

func TestWhatPolicyHidesOfAResult(t *testing.T) {
	const (
		vendor   = `{"name":"Acme","bank":{"iban":"DE02"},"contacts":[{"phone":"1","name":"x"},{"name":"y"}],"ratio":0.123456}`
		orders   = `{"orders":[{"id":1,"tenant":"acme"},{"id":2,"tenant":"zeta"},{"id":3},7]}`
		withheld = `{"result":null} ["*"]`
	)
	iban, rows := hide(`@hide_fields("bank.iban, contacts[].phone")`, "true"), hide(`@hide_rows("orders")`, "context.row.tenant != principal.tenant")
	text := func(s string) tools.Output { return tools.Output{Parts: []model.Part{{Text: s}}} }
	structured := func(s string) tools.Output { return tools.Output{JSON: []byte(s)} }
	for name, c := range map[string]struct {
		rules string
		out   tools.Output
		want  string
	}{
		"fields":             {iban, structured(vendor), `{"name":"Acme","bank":{},"contacts":[{"name":"x"},{"name":"y"}],"ratio":0.123456} ["bank.iban","contacts[].phone"]`},
		"for others":         {hide(`@hide_fields("bank")`, `principal.tenant != "acme"`), text("plain"), `{"result":"plain"}`},
		"by the result":      {hide(`@hide_fields("bank, contacts, ratio")`, `context.result.name == "Acme"`), structured(vendor), `{"name":"Acme"} ["bank","contacts","ratio"]`},
		"not by the result":  {hide(`@hide_fields("*")`, `context.result.name == "Zeta"`), structured(vendor), vendor},
		"a failure hides":    {hide(`@hide_fields("*")`, `context.result.none`), structured(vendor), withheld},
		"an inexact number":  {hide(`@hide_fields("*")`, `context.result.ratio.lessThan(decimal("0.1"))`), structured(vendor), withheld},
		"rows":               {rows, structured(orders), `{"orders":[{"id":1,"tenant":"acme"}]} ["orders[]"]`},
		"no row":             {rows, structured(`{"orders":[]}`), `{"orders":[]} ["orders[]"]`},
		"rows before fields": {hide(`@hide_fields("orders[].tenant")`, "true") + rows, structured(orders), `{"orders":[{"id":1}]} ["orders[]","orders[].tenant"]`},
		"a list":             {hide(`@hide_rows("")`, "context.row > 1"), structured(`[1,2,3]`), `{"result":[1]} ["[]"]`},
		"no list":            {rows, structured(`{"orders":{"id":2},"n":1}`), `{"n":1} ["orders[]"]`},
		"another shape":      {iban, structured(`{"bank":"IBAN DE02","n":1}`), `{"n":1} ["bank.iban","contacts[].phone"]`},
		"another case":       {iban, structured(`{"Bank":{"IBAN":"DE02"}}`), `{"Bank":{}} ["bank.iban","contacts[].phone"]`},
		"a string":           {iban, structured(`"IBAN DE02"`), withheld},
		"text":               {iban, text("IBAN DE02"), withheld},
		"JSON as text":       {iban, text(`{"bank": {"iban": "DE02"}}`), `{"bank":{}} ["bank.iban","contacts[].phone"]`},
		"a repeated name":    {iban, text(`{"bank": {}, "bank": {"iban": "DE02"}}`), withheld},
		"text and an image":  {iban, tools.Output{JSON: []byte(`{"n":1}`), Parts: []model.Part{{Text: "DE02"}, {Image: &model.Image{Data: []byte("DE02")}}}}, `{"n":1} ["bank.iban","contacts[].phone"]`},
		"before it is cut":   {hide(`@hide_fields("long")`, "true"), structured(`{"long":"` + strings.Repeat("DE02", 100_000) + `","n":1}`), `{"n":1} ["long"]`},
	} {
		r := call(t, world{policies: permitAll + c.rules}.set(t, returning(c.out, nil)), "t", "")
		got := r.Text
		if r.Envelope != "" {
			hidden, _ := json.Marshal(r.Decision.Hidden)
			got = strings.Replace(r.Text, `,"_authz":`+r.Envelope, "", 1) + " " + string(hidden)
			if !strings.Contains(r.Envelope, `"hidden":`+string(hidden)) || r.Output.Parts != nil || (got == withheld) != strings.Contains(r.Envelope, "The call ran") {
				t.Errorf("%s: %s, with %v", name, r.Envelope, r.Output.Parts)
			}
		}
		if got != c.want || r.Err != nil {
			t.Errorf("%s:\n got %.300s\nwant %s", name, got, c.want)
		}
	}
}

func TestAnErrorsTextIsWithheldAndItsKindIsNot(t *testing.T) {
	for want, failure := range map[error]error{
		tools.ErrNoEffect:    tools.Errorf("DE02 is closed (%w)", tools.ErrNoEffect),
		authz.OutcomeUnknown: fmt.Errorf("DE02: %w", context.DeadlineExceeded),
		authz.AuthzDenied:    fmt.Errorf("DE02: %w", fs.ErrPermission),
	} {
		var logged bytes.Buffer
		log := new(audit.Memory)
		r := call(t, world{
			policies: permitAll + hide(`@hide_fields("iban")`, "true"), engine: authz.Options{Audit: log},
			options: tools.SetOptions{ShowErrors: true, Logger: slog.New(slog.NewTextHandler(&logged, nil))},
		}.set(t, returning(tools.Output{JSON: []byte(`"DE02"`)}, failure)), "t", "")
		records, _ := json.Marshal(log.Records())
		if all := fmt.Sprint(r.Text, r.Err, string(r.Output.JSON), logged.String(), string(records)); strings.Contains(all, "DE02") || !errors.Is(r.Err, want) {
			t.Errorf("want %v: %s", want, all)
		}
	}
}

func TestARuleOnResultsDeniesWhereTheResultDoesNotPass(t *testing.T) {
	s := world{policies: permitAll + hide(`@hide_rows("")`, `principal.tenant == "acme" && context.row > 1`)}.set(t, returning(tools.Output{}, nil))
	other := ann.With("tenant", cedar.String("zeta"))
	for _, mode := range []tools.Mode{tools.Propose, tools.Spend} {
		c := tools.Call{Name: "t", Mode: mode}
		if bound, free := s.Call(t.Context(), ann, c), s.Call(t.Context(), other, c); !errors.Is(bound.Err, authz.AuthzDenied) || free.Err != nil {
			t.Errorf("mode %d: %v, and for another %v", mode, bound.Err, free.Err)
		}
	}
	guard, err := s.Engine().Declare(s.Actions())
	if err != nil {
		t.Fatal(err)
	}
	if d := guard.Do(t.Context(), authz.Request{Principal: ann, Tool: "t"}, func(*authz.Decision) authz.Outcome { return authz.Outcome{} }); d.Refusal != authz.AuthzDenied {
		t.Errorf("a bare guard: %v", d.Err())
	}
}

func TestAnOutcomeIsReportedInAnotherProcess(t *testing.T) {
	log := new(audit.Memory)
	w := world{
		policies: `@id("one") @budget("{\"max\": 1, \"per\": \"1h\"}") ` + permitAll + hide(`@hide_rows("")`, `context.row != resource.shown`),
		engine:   authz.Options{Store: authz.NewMemoryStore(), Audit: log},
	}
	order, declared := cedar.NewEntityUID("Order", "7"), rawEcho(`{"properties": {"id": {"type": "string"}}}`, tools.Options{Resource: `Order::"{id}"`})
	first, second, user := w.set(t, declared), w.set(t, declared), ann
	user.Host = "shop"
	c := tools.Call{Name: "t", Args: `{"id": "7"}`, Key: "k", Mode: tools.Spend, Reported: true,
		Entities: map[cedar.EntityType]authz.EntitySource{"Order": func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			return cedar.Entity{Attributes: cedar.NewRecord(cedar.RecordMap{"shown": cedar.Long(2)})}, uid == order, nil
		}}}
	report := func(failure error) tools.Result {
		allowed, saved := first.Call(t.Context(), user, c), new(authz.Decision)
		if text, err := json.Marshal(allowed.Decision); errors.Join(allowed.Err, err, json.Unmarshal(text, saved)) != nil {
			t.Fatal(allowed.Err, err)
		}
		return second.Report(t.Context(), user, c, saved, tools.Output{JSON: []byte(`[1, 2, 3]`)}, failure)
	}
	if r := report(tools.ErrNoEffect); !errors.Is(r.Err, tools.ErrNoEffect) || r.Done != nil {
		t.Fatalf("%+v", r)
	}
	if r := report(nil); string(r.Output.JSON) != `[2]` || !slices.Equal(r.Done, []authz.Done{{Action: "t", Resource: order}}) {
		t.Fatalf("%+v", r)
	}
	var got []string
	for _, r := range log.Records() {
		got = append(got, r.Result+" "+r.Labels["host"])
	}
	if want := "spend shop, allow shop, release shop, error shop, spend shop, allow shop, ok shop"; strings.Join(got, ", ") != want {
		t.Errorf("got %q", got)
	}
}

func TestOnlyACallThatWasSpentCanBeReported(t *testing.T) {
	log := new(audit.Memory)
	s := world{policies: permitAll, engine: authz.Options{Audit: log}}.set(t, returning(tools.Output{}, nil))
	decisions := []*authz.Decision{nil}
	for _, c := range []tools.Call{{Mode: tools.Propose, Reported: true}, {Mode: tools.Spend}, {Mode: tools.Run}} {
		c.Name = "t"
		decisions = append(decisions, s.Call(t.Context(), ann, c).Decision)
	}
	before := len(log.Records())
	for i, d := range decisions {
		r := s.Report(t.Context(), ann, tools.Call{Name: "t"}, d, tools.Output{JSON: []byte(`{"n":1}`)}, nil)
		if !errors.Is(r.Err, authz.ValidationFailed) || r.Output.JSON != nil || r.Completed != nil || len(log.Records()) != before {
			t.Errorf("%d: %+v", i, r)
		}
	}
}

func TestAReplayShowsThatARuleOnResultsWasDropped(t *testing.T) {
	log, vendor := new(audit.Memory), returning(tools.Output{JSON: []byte(`{"iban":"DE02"}`)}, nil)
	hiding := permitAll + hide(`@hide_fields("iban")`, "true")
	call(t, world{policies: hiding, engine: authz.Options{Audit: log}}.set(t, vendor), "t", "")
	for policies, changed := range map[string]bool{hiding: false, permitAll: true} {
		s := world{policies: policies}.set(t, vendor)
		guard, err := s.Engine().Declare(s.Actions())
		if err != nil {
			t.Fatal(err)
		}
		if got := guard.Replay(t.Context(), log.Records()[0]); got.Changed != changed || got.Unjudged != "" {
			t.Errorf("under %s: %+v", policies, got)
		}
	}
}

// Each leaf of a drawn result is a word of its own, and a model of the rules says which must not leave.
func TestNoHiddenValueLeavesACall(t *testing.T) {
	seeded.Check(t, 300, func(rt *rapid.T) {
		steps := func(label string) []string {
			return rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "[]"}), 0, 3).Draw(rt, label)
		}
		spell := func(path []string) string { return strings.ReplaceAll(strings.Join(path, "."), ".[]", "[]") }
		field, list := steps("field"), steps("list")
		var secret []string
		leaves := 0
		var draw func(at []string, hidden bool) any
		draw = func(at []string, hidden bool) any {
			hidden = hidden || slices.Equal(at, field)
			switch kind := rapid.IntRange(0, 2).Draw(rt, "kind"); {
			case kind == 0 || len(at) > 3:
				leaves++
				word := fmt.Sprintf("word-%d-", leaves)
				if hidden || slices.Equal(at, append(slices.Clip(list), "[]")) {
					secret = append(secret, word)
				}
				return word
			case kind == 1:
				return []any{draw(append(slices.Clip(at), "[]"), hidden || len(at) > 0 && slices.Equal(at, append(slices.Clip(list), "[]"))), draw(append(slices.Clip(at), "[]"), hidden)}
			}
			mine := rapid.Bool().Draw(rt, "mine")
			hidden = hidden || !mine && slices.Equal(at, append(slices.Clip(list), "[]"))
			return map[string]any{"mine": mine, "a": draw(append(slices.Clip(at), "a"), hidden), "b": draw(append(slices.Clip(at), "b"), hidden)}
		}
		result, _ := json.Marshal(draw(nil, false))

		var logged bytes.Buffer
		var nested tools.Output
		log, logger := new(audit.Memory), slog.New(slog.NewTextHandler(&logged, nil))
		s := world{
			policies: permitAll + hide(`@hide_fields("`+cmp.Or(spell(field), "*")+`")`, "true") + hide(`@hide_rows("`+spell(list)+`")`, "!context.row.mine"),
			engine:   authz.Options{Audit: log, Logger: logger}, options: tools.SetOptions{Verbosity: tools.Debug, Logger: logger},
		}.set(t, returning(tools.Output{JSON: result, Parts: []model.Part{{Text: string(result)}}}, nil),
			doing("outer", tools.Options{}, func(ctx context.Context) (_ string, err error) {
				nested, err = tools.Invoke[tools.Output](ctx, "t", nil)
				return "", err
			}))
		r, outer := call(t, s, "t", ""), call(t, s, "outer", "")
		all, err := json.Marshal([]any{r, outer, nested, log.Records(), logged.String()})
		if err := errors.Join(err, r.Err, outer.Err); err != nil {
			rt.Fatal(err)
		}
		for _, word := range secret {
			if strings.Contains(string(all), word) {
				rt.Fatalf("%s of %s leaves in %s", word, result, all)
			}
		}
	})
}

func BenchmarkFilter(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		result := "[" + strings.Repeat(`{"tenant":"acme","iban":"DE02","n":1},{"tenant":"zeta","iban":"DE02","n":2},`, n/2) + "{}]"
		s := world{policies: permitAll + hide(`@hide_rows("")`, "context.row.tenant != principal.tenant") + hide(`@hide_fields("[].iban")`, "true")}.
			set(b, returning(tools.Output{JSON: []byte(result)}, nil))
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			for b.Loop() {
				if r := call(b, s, "t", ""); bytes.Count(r.Output.JSON, []byte("tenant")) != n/2 {
					b.Fatalf("%.200s", r.Text)
				}
			}
		})
	}
}

func TestARuleOnResultsSeesTheTimeOfTheDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := doing("t", tools.Options{}, func(context.Context) (tools.Output, error) {
			time.Sleep(2 * time.Second)
			return tools.Output{JSON: []byte(`[` + strconv.FormatInt(time.Now().Unix()-2, 10) + `]`)}, nil
		})
		r := call(t, world{policies: permitAll + hide(`@hide_rows("")`, "context.row - context.now == 0")}.set(t, slow), "t", "")
		if !strings.HasPrefix(r.Text, `{"result":[]`) {
			t.Errorf("the row with the decision's time is shown: %s", r.Text)
		}
	})
}
