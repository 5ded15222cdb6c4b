package value_test

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/test/seeded"
)

func parse(t *testing.T, text string) value.Value {
	t.Helper()
	v, err := value.Parse(text, value.DefaultDepth)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func TestParseKeepsOrderAndSpellingAndCanonicalFormDoesNot(t *testing.T) {
	v := parse(t, " {\"b\": [1.50, -0, 1E+2, true, null], \"\\u0061\": {\"z\": \"\\n\\u00e9\", \"Z\": {}}}\r\n")
	if got, want := v.String(), `{"b":[1.50,-0,1E+2,true,null],"a":{"z":"\né","Z":{}}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := string(v.AppendCanonical(nil)), `{"a":{"Z":{},"z":"\né"},"b":[1.5,0,100,true,null]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if v.Names[0] != "b" || v.Get("missing").Kind != value.Absent {
		t.Errorf("got %#v", v)
	}
}

func TestParseRefusesWhatIsNotExactlyOneValue(t *testing.T) {
	for text, want := range map[string]string{
		``: "cut off", `{"a":`: "cut off", `[1,`: "cut off", `"a`: "cut off", `tru`: "cut off",
		`1 2`: "more text", `{}}`: "more text",
		`[1,]`: "invalid JSON", `{1:2}`: "invalid JSON", `{"a"}`: "invalid JSON", `[}`: "invalid JSON", `NaN`: "invalid JSON",
		"\"\xff\"": "invalid JSON", `"\ud800x"`: "invalid JSON",
		`[{"a":1,"\u0061":2}]`: `"a" is repeated`,
		`1e401`:                "exponent", strings.Repeat("1", 401): "longer than",
	} {
		if _, err := value.Parse(text, value.DefaultDepth); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %s", text, err, want)
		}
		if got := parse(t, `{"a":[1]}`).String(); got != `{"a":[1]}` {
			t.Errorf("after %.20s, the next parse gave %s", text, got)
		}
	}
}

func TestParseStopsAtTheDepthLimit(t *testing.T) {
	for text, refused := range map[string]bool{`[{"a":1}]`: false, `[{"a":[]}]`: true, strings.Repeat("[", 1<<20): true} {
		if _, err := value.Parse(text, 2); errors.Is(err, value.ErrTooDeep) != refused {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
}

func TestEqualIgnoresOnlyKeyOrderAndNumberSpelling(t *testing.T) {
	for pair, want := range map[string]bool{
		`[1,1.0]`: true, `[{"a":1,"b":2},{"b":2e0,"a":1}]`: true, `[null,null]`: true,
		`[1,"1"]`: false, `["a","A"]`: false, `[[1,2],[2,1]]`: false, `[[],{}]`: false, `[9007199254740993,9007199254740992]`: false,
	} {
		if v := parse(t, pair); v.Items[0].Equal(v.Items[1]) != want {
			t.Errorf("%s: want %v", pair, want)
		}
	}
}

func TestNumbersAgreeWithMathBig(t *testing.T) {
	numbers := rapid.OneOf(
		rapid.StringMatching(`-?(0|[1-9][0-9]{0,25})(\.[0-9]{1,25})?([eE][+-]?[0-3]?[0-9]{1,2})?`),
		rapid.StringMatching(`-?(0|1[01]?)(\.[01]{1,2})?(e-?[012])?`), // often equal
	)
	canonical := regexp.MustCompile(`^(0|-?(0\.[0-9]*[1-9]|[1-9][0-9]*(\.[0-9]*[1-9])?))$`)
	exact := func(s string) *big.Rat {
		r, _ := new(big.Rat).SetString(s)
		return r
	}
	seeded.Check(t, 5000, func(t *rapid.T) {
		a, b := numbers.Draw(t, "a"), numbers.Draw(t, "b")
		if got, want := value.CompareNumbers(a, b), exact(a).Cmp(exact(b)); got != want {
			t.Fatalf("got the order %d, want %d", got, want)
		}
		if c := value.CanonicalNumber(a); !canonical.MatchString(c) || exact(c).Cmp(exact(a)) != 0 {
			t.Fatalf("got the spelling %s", c)
		}
		if !value.IsNumber(a) || value.IsInteger(a) != exact(a).IsInt() {
			t.Fatal("IsNumber or IsInteger is wrong")
		}
	})
}

func TestIsNumberFollowsJSON(t *testing.T) {
	for _, text := range []string{"", "-", "+1", "01", "1.", ".5", "1e", "1e+", "1e1e1", "0x1", "1_0", " 1", "--1", "١", "Inf", "1e99999999999999999999"} {
		if value.IsNumber(text) {
			t.Errorf("%q is taken for a number", text)
		}
	}
}

func TestCedarIsExactOrRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`5.0`: `5`, `-9223372036854775808`: `-9223372036854775808`, `-0.5`: `decimal("-0.5")`, `1e-4`: `decimal("0.0001")`,
		`[null,true]`: `[true]`, `{"a":null}`: `{}`, `{"__entity":{"id":"x"}}`: `{"__entity":{"id":"x"}}`,
		`9223372036854775808`: ``, `[0.00001]`: ``, `922337203685477.5808`: ``,
	} {
		got := ""
		if c, err := parse(t, text).Cedar(); err == nil {
			got = strings.ReplaceAll(string(c.MarshalCedar()), " ", "")
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	whole := value.Value{Kind: value.Number, Text: "5", Decimal: true}
	if c, err := whole.Cedar(); err != nil || string(c.MarshalCedar()) != `decimal("5.0")` {
		t.Errorf("a whole decimal: got %v, %v", c, err)
	}
}

func TestCedarRefusesOnlyTheLongListsWhoseHashesCanCollide(t *testing.T) {
	for items, refused := range map[string]bool{`1,2`: false, `"a",0.5`: false, `{"a":1},{"a":0.5}`: false, `1,0.5`: true, `1,[1]`: true, `{},{"a":[1]}`: true} {
		list := "[" + strings.Repeat(items+",", 499) + items
		if _, err := parse(t, list+"]").Cedar(); err != nil {
			t.Errorf("1000 of %s: %v", items, err)
		}
		if _, err := parse(t, list+","+items+"]").Cedar(); (err != nil) != refused {
			t.Errorf("1002 of %s: %v, want refused %t", items, err, refused)
		}
	}
}

func TestAStringIsQuotedAsTheJSONLibraryQuotesIt(t *testing.T) {
	for c := range 256 {
		for at := range 18 {
			s := strings.Repeat("a", at) + string([]byte{byte(c)}) + strings.Repeat("~", 17-at) + `"`
			want, _ := jsontext.AppendQuote(nil, s)
			if got := value.AppendString(nil, s); string(got) != string(want) {
				t.Fatalf("%q is quoted as %s, want %s", s, got, want)
			}
			if _, rest := value.AppendASCII(nil, s); (rest == "") != (' ' <= c && c <= '~') {
				t.Fatalf("of %q, %q is left", s, rest)
			}
		}
	}
}

func TestParseAcceptsWhatTheJSONLibraryDoes(t *testing.T) {
	pieces := []string{"{", "}", "[", "]", ",", ":", " ", "\n", `"a"`, `"\u0061"`, `"b,:"`, "1", "-0.5", "true", "null", `{"a":`, `[1,`}
	seeded.Check(t, 20_000, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 8).Draw(t, "pieces"), "")
		want := jsontext.Value(text)
		v, err := value.Parse(text, value.DefaultDepth)
		if (err == nil) != (want.Compact(jsontext.AllowDuplicateNames(false), jsontext.PreserveRawStrings(false)) == nil) || err == nil && v.String() != string(want) {
			t.Fatalf("%q gave %s, %v; want %s", text, v, err, want)
		}
	})
}
