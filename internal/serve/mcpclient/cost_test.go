package mcpclient

import (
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
