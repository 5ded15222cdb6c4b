package mcpclient

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
	"github.com/bridle/bridle/internal/serve/mcpwire"
)

var (
	emptyObject = value.Value{Kind: value.Object}

	toolKinds = map[string]value.Kind{
		"title": value.String, "description": value.String, "outputSchema": value.Object,
		"annotations": value.Object, "icons": value.Array, "_meta": value.Object,
	}
	hintKinds = map[string]value.Kind{
		"title": value.String, "readOnlyHint": value.Bool, "destructiveHint": value.Bool, "idempotentHint": value.Bool, "openWorldHint": value.Bool,
	}
	iconKinds = map[string]value.Kind{"src": value.String, "mimeType": value.String, "sizes": value.Array, "theme": value.String}
)

// mended returns a tool's listing without the slips for which a client would
// reject the whole list. What is optional and cannot be mended is left out.
func mended(tool value.Value) value.Value {
	tool = ofKinds(tool, toolKinds)
	if hints := tool.Get("annotations"); hints.Kind == value.Object {
		tool = mcpwire.With(tool, "annotations", ofKinds(hints, hintKinds))
	}
	if slices.ContainsFunc(tool.Get("icons").Items, oddIcon) {
		tool = mcpwire.With(tool, "icons", value.Value{})
	}
	output := mapSchemas(tool.Get("outputSchema"), mendedSchema)
	if output.Kind == value.Object && !portable(output) {
		output = value.Value{}
	}
	return mcpwire.With(mcpwire.With(tool, "outputSchema", output), "inputSchema", mapSchemas(tool.Get("inputSchema"), mendedSchema))
}

// ofKinds returns an object without the members that are not of their kind.
func ofKinds(object value.Value, kinds map[string]value.Kind) value.Value {
	for name, kind := range kinds {
		if got := object.Get(name).Kind; got != kind && got != value.Absent {
			object = mcpwire.With(object, name, value.Value{})
		}
	}
	return object
}

func oddIcon(icon value.Value) bool {
	theme := icon.Get("theme")
	return icon.Get("src").Kind != value.String || len(ofKinds(icon, iconKinds).Names) != len(icon.Names) ||
		slices.ContainsFunc(icon.Get("sizes").Items, notText) || theme.Kind != value.Absent && theme.Text != "light" && theme.Text != "dark"
}

func notText(v value.Value) bool { return v.Kind != value.String }

var (
	// holdsSchemas are the keywords whose value is a schema or a list of them, and
	// namesSchemas those whose value is an object of them.
	holdsSchemas = []string{
		"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
		"propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	namesSchemas = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)

// mapSchemas returns a schema with f applied to it and to each schema within it.
func mapSchemas(schema value.Value, f func(value.Value) value.Value) value.Value {
	if schema.Kind != value.Object {
		return schema
	}
	schema = f(schema)
	schema.Items = slices.Clone(schema.Items)
	for i, v := range schema.Items {
		switch holds := slices.Contains(holdsSchemas, schema.Names[i]); {
		case holds && v.Kind == value.Object:
			v = mapSchemas(v, f)
		case holds || slices.Contains(namesSchemas, schema.Names[i]):
			v.Items = slices.Clone(v.Items)
			for j := range v.Items {
				v.Items[j] = mapSchemas(v.Items[j], f)
			}
		}
		schema.Items[i] = v
	}
	return schema
}

// mendedSchema reads null, and the [] that PHP and Lua write for an empty object, as that object.
func mendedSchema(schema value.Value) value.Value {
	if properties := schema.Get("properties"); properties.Kind == value.Object {
		properties.Items = slices.Clone(properties.Items)
		for i, p := range properties.Items {
			if p.Blank() {
				properties.Items[i] = emptyObject
			}
		}
		schema = mcpwire.With(schema, "properties", properties)
	} else if properties.Kind != value.Absent && properties.Blank() {
		schema = mcpwire.With(schema, "properties", emptyObject)
	}
	if required := schema.Get("required"); required.Kind != value.Array && required.Kind != value.Absent {
		schema = mcpwire.With(schema, "required", value.Value{})
	}
	return schema
}

var (
	typeNames = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
	// notInJavaScript finds the flags and escapes of a pattern that its Unicode mode refuses.
	notInJavaScript = regexp.MustCompile(`\(\?[^:<]|\\[^\^$\\.*+?()\[\]{}|/dDsSwWbBfnrtvx]`)
)

// portable reports whether any client can compile a schema. The TypeScript client
// compiles each output schema as it lists, and one failure costs it the list.
func portable(root value.Value) bool {
	ok := true
	mapSchemas(root, func(s value.Value) value.Value {
		types := s.Get("type").Items
		if s.Get("type").Kind == value.String {
			types = []value.Value{s.Get("type")}
		}
		enum := s.Get("enum")
		ok = ok && !slices.ContainsFunc(types, func(t value.Value) bool { return !slices.Contains(typeNames, t.Text) }) &&
			!notInJavaScript.MatchString(s.Get("pattern").Text) && s.Get("id").Kind == value.Absent &&
			(s.Get("nullable").Kind == value.Absent || len(types) > 0) && (enum.Kind == value.Absent || !enum.Blank())
		for i, v := range s.Items {
			ok = ok && (v.Kind != value.Null || slices.Contains([]string{"const", "default", "example"}, s.Names[i]))
		}
		return s
	})
	var compiled jsonschema.Schema
	if !ok || !schema.Affordable(root) || json.Unmarshal(root.Append(nil), &compiled) != nil {
		return false
	}
	_, err := compiled.Resolve(nil)
	return err == nil
}
