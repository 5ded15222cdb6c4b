package value_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/internal/value"
)

var flatSamples = []string{
	`{}`, ` { } `, `{"a":1}`, `{"a": "x y", "b": true, "": false}`, `{"a":0,"b":"}","c":120} `,
}

// checkFlat holds the quick ways of reading and quoting text to the general ones.
func checkFlat(t *testing.T, text string) (flat bool) {
	t.Helper()
	if want, _ := jsontext.AppendQuote(nil, text); string(value.AppendString(nil, text)) != string(want) {
		t.Errorf("%q is quoted as %s, want %s", text, value.AppendString(nil, text), want)
	}
	got, flat := value.ParseFlat(text, make([]string, 0, 3), nil)
	if want, err := value.Parse(text, 1); flat && (err != nil || !reflect.DeepEqual(got, want)) {
		t.Errorf("%q is read as %#v, but Parse gives %#v, %v", text, got, want, err)
	}
	return flat
}

func TestParseFlatAgreesWithParseOnEverySmallChange(t *testing.T) {
	pieces := []string{"", `,"a":1`, `,"z":1`, "é", "null", strings.Repeat("9", 401)}
	for c := range 256 {
		pieces = append(pieces, string([]byte{byte(c)}))
	}
	for _, sample := range flatSamples {
		if !checkFlat(t, sample) {
			t.Errorf("%s is not read as flat", sample)
		}
		for i := range len(sample) + 1 {
			checkFlat(t, sample[:i])
			for _, piece := range pieces {
				checkFlat(t, sample[:i]+piece+sample[i:])
				checkFlat(t, sample[:i]+piece+sample[min(i+1, len(sample)):])
			}
		}
	}
}

func FuzzParseFlat(f *testing.F) {
	for _, sample := range flatSamples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) { checkFlat(t, text) })
}
