package mcpclient

import (
	"fmt"
	"strings"
	"testing"
)

func TestASchemaThatCostsTooMuchIsNotCompiled(t *testing.T) {
	many := func(item string, n int) string { return strings.Repeat(item+",", n) + item }
	long, repeats := strings.Repeat("n", 40_000), strings.Repeat("a{1000}", 300)
	for name, schema := range map[string]string{
		"a long name over many schemas": `{"not": {"properties": {"` + long + `": {"anyOf": [` + many("{}", 8000) + `]}}}}`,
		"a long id over many refs":      `{"$id": "https://a.example/` + long + `", "anyOf": [` + many(`{"$ref": "#"}`, 4000) + `]}`,
		"many values, deep down":        strings.Repeat(`{"not": `, 250) + `{"enum": [` + many("1", 20_000) + `]}` + strings.Repeat("}", 250),
		"a pattern that repeats":        `{"properties": {"a": {"pattern": "` + repeats + `"}}}`,
		"one for names":                 `{"patternProperties": {"` + repeats + `": {}}}`,
		"one in JavaScript's spelling":  `{"patternProperties": {"\\u0041` + repeats + `": {}}}`,
	} {
		if d := parseDefinition([]byte(`{"name": "a", "inputSchema": {}, "outputSchema": ` + schema + `}`)); d.Err != nil || d.Result != nil {
			t.Errorf("%s, as an output schema: %d bytes are kept (%v)", name, len(d.Result), d.Err)
		}
		if d := parseDefinition([]byte(`{"name": "a", "inputSchema": ` + schema + `}`)); d.Err == nil {
			t.Errorf("%s is taken as an input schema", name)
		}
	}

	const field = `{"type": "object", "properties": {"id": {"type": "string", "pattern": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$", "description": "Its id."}}}`
	large := `{"type": "object", "properties": {"a": {"anyOf": [` + many(field, 1000) + `]}}}`
	if d := parseDefinition([]byte(`{"name": "a", "inputSchema": ` + large + `, "outputSchema": ` + large + `}`)); d.Err != nil || d.Result == nil {
		t.Errorf("a large but ordinary schema is not taken (%v)", d.Err)
	}
}

func TestWhatAReferenceNamesCostsAsOftenAsItIsCompiled(t *testing.T) {
	// numbered returns n copies of item, with N as the number of each and M as the next.
	numbered := func(item string, n int) string {
		items := make([]string, n)
		for i := range items {
			items[i] = strings.NewReplacer("N", fmt.Sprint(i), "M", fmt.Sprint(i+1)).Replace(item)
		}
		return strings.Join(items, ",")
	}
	pattern := `{"pattern": "` + strings.Repeat("a{1000}", 20) + `"}`
	doubling := `"$defs": {` + numbered(`"dN": {"anyOf": [{"$ref": "#/$defs/dM"}, {"$ref": "#/$defs/dM"}]}`, 5) + `, "d5": ` + pattern + `}`
	described := func(members string) string {
		return `"properties": {` + numbered(`"pN": {"title": "N", `+members+`}`, 30) + `}`
	}
	for name, c := range map[string]struct {
		members string
		taken   bool
	}{
		"a pattern in many conditions": {`"$defs": {"a": ` + pattern + `}, ` + described(`"not": {"$ref": "#/$defs/a"}`), false},
		"in one that many refer to":    {`"$defs": {"a": {"not": ` + pattern + `}}, ` + described(`"$ref": "#/$defs/a"`), false},
		"in one that is merged":        {`"$defs": {"a": {"properties": {"x": {"not": ` + pattern + `}}}}, ` + described(`"$ref": "#/$defs/a", "properties": {"x": {"title": "N"}}`), false},
		"doubled under not":            {doubling + `, "not": {"$ref": "#/$defs/d0"}`, false},
		"doubled beside properties":    {doubling + `, "properties": {}, "anyOf": [{"$ref": "#/$defs/d0"}, {}]`, false},
		"many schemas, written out": {
			`"$defs": {"a": {"anyOf": [` + numbered("{}", 8000) + `]}}, ` + described(`"not": {"$ref": "#/$defs/a"}`), false,
		},

		"one pattern that many share": {`"$defs": {"a": ` + pattern + `}, ` + described(`"$ref": "#/$defs/a"`), true},
		"types that share types": {
			`"$ref": "#/$defs/d0", "$defs": {` + numbered(`"dN": {"properties": {"a": {"$ref": "#/$defs/dM"}, "b": {"$ref": "#/$defs/dM", "title": "b"}}}`, 40) + `, "d40": {}}`, true,
		},
		"types that all hold each other": {
			`"$ref": "#/$defs/d0", "$defs": {` + numbered(`"dN": {"title": "N", "allOf": [{"$ref": "#/$defs/base"}, {"properties": {"own": {"anyOf": [ALL]}}}]}`, 30) +
				`, "base": {"properties": {"next": {"anyOf": [ALL]}}}}`, true,
		},
		"a circle": {`"not": {"$ref": "#"}`, true},
	} {
		members := strings.ReplaceAll(c.members, "ALL", numbered(`{"$ref": "#/$defs/dN"}`, 30))
		if d := parseDefinition([]byte(`{"name": "a", "inputSchema": {` + members + `}}`)); (d.Err == nil) != c.taken {
			t.Errorf("%s: the error is %v", name, d.Err)
		}
	}
}
