package tools_test

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/test/seeded"
	"github.com/bridle/bridle/tools"
)

type (
	label string
	plain struct {
		Text   string `json:"text"`
		Number int    `json:"number,omitempty"`
		Large  int64  `json:"large,omitzero"`
		Flag   bool   `json:"flag,omitempty"`
		Label  label  `json:"label" default:"none"`
		Bare   string
	}
	shouted string
)

func (s shouted) MarshalText() ([]byte, error) { return []byte(strings.ToUpper(string(s))), nil }

func (s *shouted) UnmarshalText(text []byte) error {
	*s = shouted(text) + "!"
	return nil
}

func TestAPlainStructIsReadAndWrittenAsByEncodingJSON(t *testing.T) {
	var got, result plain
	s := world{policies: permitAll}.set(t, tools.New("t", func(_ context.Context, _ authz.Principal, in plain) (plain, error) {
		got = in
		return result, nil
	}, nil))
	text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("ab\"\\<&\n\x7f\u2028\u2029€é"))))
	seeded.Check(t, 500, func(rt *rapid.T) {
		given := map[string]any{"text": text.Draw(rt, "text"), "Bare": text.Draw(rt, "bare")}
		for _, name := range rapid.SliceOf(rapid.SampledFrom([]string{"number", "large", "flag", "label"})).Draw(rt, "names") {
			given[name] = map[string]any{"number": rapid.Int().Draw(rt, "int"), "large": rapid.Int64().Draw(rt, "int64"), "flag": rapid.Bool().Draw(rt, "bool"), "label": "x"}[name]
		}
		args, _ := json.Marshal(given)
		want := plain{Label: "none"}
		if err := json.Unmarshal(args, &want); err != nil {
			rt.Fatal(err)
		}
		result = want
		var written bytes.Buffer
		encoder := json.NewEncoder(&written)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(result); err != nil {
			rt.Fatal(err)
		}
		if r := call(t, s, "t", string(args)); got != want || string(r.Output.JSON)+"\n" != written.String() {
			rt.Fatalf("%s gave the body %+v, and returned %s (%v)", args, got, r.Output.JSON, r.Err)
		}
	})

	result = plain{Text: "a\xffb"}
	if r := call(t, s, "t", `{"text": "", "Bare": "", "number": 1e2}`); got.Number != 100 || r.Text != `{"text":"a`+"\uFFFD"+`b","label":"","Bare":""}` {
		t.Errorf("the body had %+v, and the model was told %s", got, r.Text)
	}
}

func TestAFieldKeepsItsOwnWayOfReadingAndWriting(t *testing.T) {
	type args struct {
		Word shouted `json:"word"`
	}
	s := world{policies: permitAll}.set(t, tools.New("t", func(_ context.Context, _ authz.Principal, in args) (args, error) { return in, nil }, nil))
	if r := call(t, s, "t", `{"word": "hello"}`); r.Text != `{"word":"HELLO!"}` {
		t.Errorf("got %s", r.Text)
	}
}

func TestADerivingFunctionMayTakeTheArgumentsInAnotherOrder(t *testing.T) {
	type (
		forward  struct{ From, To string }
		backward struct{ To, From string }
	)
	for _, derived := range []tool{
		tools.Derive(echo[forward](tools.Options{}), func(_ context.Context, _ authz.Principal, in forward) (forward, error) { return in, nil }),
		tools.Derive(echo[forward](tools.Options{}), func(_ context.Context, _ authz.Principal, in backward) (forward, error) {
			return forward{in.From, in.To}, nil
		}),
	} {
		r := call(t, world{policies: permitAll}.set(t, derived), "t", `{"To": "b", "From": "a"}`)
		if got := string(r.Decision.Derived); got != `{"From":"a","To":"b"}` || r.Text != got {
			t.Errorf("%s was derived, and the model was told %s", got, r.Text)
		}
	}
}
