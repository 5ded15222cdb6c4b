package bound

import (
	"slices"

	"github.com/bridle/bridle/internal/base/value"
)

// The names of the rules that a value can break.
const (
	AllowSet      = "allow-set"
	DenySet       = "deny-set"
	Pattern       = "pattern"
	Minimum       = "minimum"
	Maximum       = "maximum"
	Under         = "under"
	NotComparable = "not-comparable"
)

// Check returns the first rule that v breaks, or "". Every element of a list
// must pass. A blank value passes: see [Rules.MustHaveValue].
func (r *Rules) Check(v value.Value) string {
	if v.Blank() {
		return ""
	}
	return r.check(&v)
}

func (r *Rules) check(v *value.Value) string {
	if v.Kind == value.Array && len(v.Items) > 0 {
		for i := range v.Items {
			if rule := r.check(&v.Items[i]); rule != "" {
				return rule
			}
		}
		return ""
	}
	switch {
	case r.Allow != nil && !r.allowed.has(*v):
		return AllowSet
	case r.Deny != nil && r.Denies(*v):
		return DenySet
	case r.NeedsString() && v.Kind != value.String, r.NeedsNumber() && v.Kind != value.Number:
		return NotComparable
	case r.whole != nil && !r.whole.MatchString(v.Text):
		return Pattern
	case r.Minimum != "" && value.CompareNumbers(v.Text, r.Minimum) < 0:
		return Minimum
	case r.Maximum != "" && value.CompareNumbers(v.Text, r.Maximum) > 0:
		return Maximum
	case r.Under != nil && !r.Under.Hold(v.Text):
		return Under
	}
	return ""
}

// Denies reports whether a denied value stands anywhere in v, keys included.
func (r *Rules) Denies(v value.Value) bool {
	if r.Deny == nil {
		return false
	}
	deniedKey := func(name string) bool { return r.Denies(value.Str(name)) }
	return r.denied.has(v) ||
		slices.ContainsFunc(v.Items, r.Denies) ||
		slices.ContainsFunc(v.Names, deniedKey)
}

// Reason says what a value that broke rule should have been. It never quotes
// the value, which may be one to mask.
func (r *Rules) Reason(rule string) string {
	switch rule {
	case AllowSet:
		return "must be one of " + list(r.Allow)
	case DenySet:
		return "must not be any of " + list(r.Deny)
	case Pattern:
		return "must match " + r.Pattern
	case Minimum:
		return "must be at least " + r.Minimum
	case Maximum:
		return "must be at most " + r.Maximum
	case Under:
		return "must be an absolute path under " + r.Under.String()
	}
	if r.NeedsNumber() {
		return "must be a number"
	}
	return "must be a string"
}

func list(values []value.Value) string {
	return value.Value{Kind: value.Array, Items: values}.String()
}
