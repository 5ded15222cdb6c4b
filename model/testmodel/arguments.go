package testmodel

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// A schema is a decoded JSON Schema, with its numbers as [json.Number].
type schema = map[string]any

// maxValues stops a schema that requires itself, or a vast list.
const maxValues = 10_000

var formats = map[string]string{
	"date-time": "2030-01-02T03:04:05Z", "date": "2030-01-02", "time": "03:04:05Z", "duration": "PT1H",
	"email": "user@example.com", "hostname": "example.com", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1",
	"uri": "https://example.com/", "url": "https://example.com/", "uri-reference": "/example",
	"uuid": "00000000-0000-4000-8000-000000000001", "byte": "dGVzdA==",
}

// arguments returns a JSON object that meets the schema.
func arguments(parameters json.RawMessage) (string, error) {
	if len(parameters) == 0 {
		return "{}", nil
	}
	m := maker{}
	dec := json.NewDecoder(bytes.NewReader(parameters))
	dec.UseNumber()
	if err := dec.Decode(&m.root); err != nil {
		return "", err
	}
	object, _ := m.value(m.root, 0).(map[string]any)
	if m.made > maxValues {
		return "", errors.New("it requires itself, or too many values")
	}
	if object == nil {
		return "{}", nil
	}
	text, err := json.Marshal(object)
	return string(text), err
}

type maker struct {
	root schema
	made int
}

// value returns the nth value of a schema. They differ where they can, for
// the sake of uniqueItems.
func (m *maker) value(node any, nth int) any {
	s := m.flatten(node)
	if m.made++; m.made > maxValues {
		return nil
	}
	if v, ok := s["const"]; ok {
		return v
	}
	if v := s["default"]; v != nil && nth == 0 {
		return v
	}
	examples, enum := list(s["examples"]), list(s["enum"])
	if nth < len(examples) && enum == nil {
		return examples[nth]
	}
	if len(enum) > 0 {
		return enum[nth%len(enum)]
	}
	switch kind(s) {
	case "object":
		return m.object(s)
	case "array":
		return m.array(s)
	case "integer":
		return number(s, true, nth)
	case "number":
		return number(s, false, nth)
	case "boolean":
		return nth%2 == 1
	case "null":
		return nil
	}
	return text(s, nth)
}

// flatten merges into a schema what it refers to, all of its allOf, and the
// first of its alternatives that is not null.
func (m *maker) flatten(node any) schema {
	s, _ := node.(schema)
	parts := slices.Clone(list(s["allOf"]))
	if ref, ok := s["$ref"].(string); ok {
		var target any = m.root
		for _, step := range strings.Split(ref, "/")[1:] {
			parent, _ := target.(schema)
			target = parent[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		}
		parts = append(parts, target)
	}
	for _, choice := range slices.Concat(list(s["anyOf"]), list(s["oneOf"])) {
		if c, _ := choice.(schema); kind(c) != "null" {
			parts = append(parts, c)
			break
		}
	}
	if m.made += len(parts); len(parts) == 0 || m.made > maxValues {
		return s
	}
	merged, properties := maps.Clone(s), schema{}
	own, _ := s["properties"].(schema)
	maps.Copy(properties, own)
	for _, part := range parts {
		for key, v := range m.flatten(part) {
			switch more, _ := v.(schema); {
			case key == "properties":
				maps.Copy(properties, more)
				merged[key] = properties
			case key == "required":
				merged[key] = slices.Concat(list(merged[key]), list(v))
			case merged[key] == nil:
				merged[key] = v
			}
		}
	}
	return merged
}

func (m *maker) object(s schema) map[string]any {
	properties, _ := s["properties"].(schema)
	object := map[string]any{}
	for _, name := range list(s["required"]) {
		if name, ok := name.(string); ok {
			object[name] = m.value(properties[name], 0)
		}
	}
	least := count(s, "minProperties", 0)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if _, ok := object[name]; !ok && len(object) < least {
			object[name] = m.value(properties[name], 0)
		}
	}
	for i := 1; len(object) < least; i++ {
		object["key"+strconv.Itoa(i)] = m.value(s["additionalProperties"], 0)
	}
	return object
}

func (m *maker) array(s schema) []any {
	items := []any{}
	for _, item := range list(s["prefixItems"]) {
		items = append(items, m.value(item, 0))
	}
	// One item shows more than none, unless it may lead back to this list.
	least := 1
	if item, _ := s["items"].(schema); item["$ref"] != nil || s["items"] == false {
		least = 0
	}
	least = min(max(least, count(s, "minItems", 0)), count(s, "maxItems", maxValues))
	for len(items) < least {
		items = append(items, m.value(s["items"], len(items)))
	}
	return items
}

func text(s schema, nth int) string {
	shortest, longest := count(s, "minLength", 0), count(s, "maxLength", maxValues)
	if pattern, ok := s["pattern"].(string); ok {
		if match, ok := matching(pattern, shortest, longest, nth); ok {
			return match
		}
	}
	if format, _ := s["format"].(string); formats[format] != "" {
		return formats[format]
	}
	if s["contentEncoding"] == "base64" {
		return formats["byte"]
	}
	word := "test"
	if nth > 0 {
		word = strconv.Itoa(nth) + word
	}
	word += strings.Repeat("x", max(0, shortest-len(word)))
	return word[:min(len(word), longest)]
}

// number returns the admissible number nearest to nth+1.
func number(s schema, integer bool, nth int) json.Number {
	step := ratio(s["multipleOf"])
	free := step == nil || step.Sign() <= 0
	if free {
		step = big.NewRat(1, 1)
	} else if integer {
		step.SetInt(step.Num())
	}
	var n *big.Rat
	for range 12 {
		k := big.NewInt(int64(nth + 1))
		low, high := steps(s, "minimum", "exclusiveMinimum", step, 1), steps(s, "maximum", "exclusiveMaximum", step, -1)
		if low != nil && k.Cmp(low) < 0 {
			k.Add(low, big.NewInt(int64(nth)))
		}
		if high != nil && k.Cmp(high) > 0 {
			k = high
		}
		n = new(big.Rat).Mul(new(big.Rat).SetInt(k), step)
		if integer || !free || low == nil || k.Cmp(low) >= 0 {
			break
		}
		step.Quo(step, big.NewRat(10, 1)) // no multiple fits: try one more decimal place
	}
	places, _ := n.FloatPrec()
	return json.Number(n.FloatString(places))
}

// steps returns the outermost multiple of step that is within a lower (sign 1)
// or upper (sign -1) limit, as a count of steps, or nil if there is no limit.
func steps(s schema, inclusive, exclusive string, step *big.Rat, sign int64) *big.Int {
	var tightest *big.Int
	for _, key := range []string{inclusive, exclusive} {
		limit := ratio(s[key])
		if limit == nil {
			continue
		}
		limit.Quo(limit, step)
		k := new(big.Int).Quo(limit.Num(), limit.Denom())
		if side := int64(new(big.Rat).SetInt(k).Cmp(limit)); side == -sign || side == 0 && key == exclusive {
			k.Add(k, big.NewInt(sign))
		}
		if tightest == nil || int64(k.Cmp(tightest)) == sign {
			tightest = k
		}
	}
	return tightest
}

func kind(s schema) string {
	if name, ok := s["type"].(string); ok {
		return name
	}
	for _, name := range list(s["type"]) {
		if name, _ := name.(string); name != "null" {
			return name
		}
	}
	switch {
	case s["properties"] != nil || s["required"] != nil:
		return "object"
	case s["items"] != nil:
		return "array"
	case s["minimum"] != nil || s["maximum"] != nil:
		return "number"
	}
	return "string"
}

func list(v any) []any {
	l, _ := v.([]any)
	return l
}

func ratio(v any) *big.Rat {
	n, _ := v.(json.Number)
	r, _ := new(big.Rat).SetString(string(n))
	return r
}

func count(s schema, key string, otherwise int) int {
	n, _ := s[key].(json.Number)
	if i, err := n.Int64(); err == nil && i >= 0 {
		return int(min(i, maxValues))
	}
	return otherwise
}
