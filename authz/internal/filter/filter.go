// Package filter removes from a tool's result what policy hides.
package filter

import (
	"encoding/json"
	"slices"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/field"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
	"github.com/bridle/bridle/internal/lang/schema"
)

// Whole stands, among the names of what is hidden, for all of a result.
const Whole = "*"

// maxDepth is how deeply a result may nest, and still be looked into.
const maxDepth = 512

// Apply returns what may be shown of a result, and the names of what may not.
// There are none if no rule applies. A list whose rows are judged is named
// whether or not any went. c is the context of the call's last judging.
func Apply(c *gate.Context, rules []*policy.Policy, s *schema.Schema, result string) (shown json.RawMessage, hidden []string) {
	whole, err := value.Parse(result, maxDepth)
	if err != nil {
		return Withheld()
	}
	// Every condition sees the result as it came, so rows go first, and all at once.
	var fields []value.Path
	var lists []rowRule
	for _, rule := range rules {
		for _, path := range rule.Hide.Rows {
			lists = append(lists, rowRule{rule, path, field.PartsRead("row", rule)})
			hidden = append(hidden, append(slices.Clip(path), value.Each).String())
		}
		if rule.Hide.Fields != nil && hides(c, rule, cedarx.KeyResult, s, field.PartsRead("result", rule).Of(whole)) {
			fields = append(fields, rule.Hide.Fields...)
			hidden = append(hidden, call.Map(rule.Hide.Fields, value.Path.String)...)
		}
	}
	// An outer list is judged before those inside its rows have lost anything.
	slices.SortStableFunc(lists, func(a, b rowRule) int { return len(a.list) - len(b.list) })
	for _, r := range lists {
		whole = r.apply(c, s, whole)
	}
	for _, path := range fields {
		whole = path.Replace(whole, func(value.Value, bool) value.Value { return value.Value{} })
	}
	switch slices.Sort(hidden); {
	case hidden == nil:
		return json.RawMessage(result), nil
	case whole.Kind == value.Absent:
		return Withheld()
	}
	return whole.Append(nil), slices.Compact(hidden)
}

// Withheld is [Apply] for a result of which nothing may be shown.
func Withheld() (shown json.RawMessage, hidden []string) {
	return json.RawMessage("null"), []string{Whole}
}

type rowRule struct {
	*policy.Policy
	list value.Path
	read field.Parts
}

// apply drops the rows that the rule hides, and whatever stands where a list should.
func (r rowRule) apply(c *gate.Context, s *schema.Schema, result value.Value) value.Value {
	for _, step := range append(slices.Clip(r.list), value.Each) {
		s = tool.Member(s, step)
	}
	return r.list.Replace(result, func(list value.Value, fits bool) value.Value {
		if list.Kind != value.Null && (!fits || list.Kind != value.Array) {
			return value.Value{}
		}
		list.Items = slices.DeleteFunc(slices.Clone(list.Items), func(row value.Value) bool { return hides(c, r.Policy, cedarx.KeyRow, s, r.read.Of(row)) })
		return list
	})
}

// hides is true too if Cedar cannot hold what the rule reads, or that is not of its declared type.
func hides(c *gate.Context, rule *policy.Policy, key cedarx.Keys, s *schema.Schema, read value.Value) bool {
	typed, misfit := tool.Typed(s, read)
	v, err := typed.Cedar()
	return misfit != nil || err != nil || c.Hides(rule, key, v)
}
