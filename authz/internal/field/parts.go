package field

import (
	"slices"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Parts are the paths into a value that a policy reads.
type Parts [][]string

// PartsRead returns those of one key of the context.
func PartsRead(key string, policies ...*policy.Policy) (read Parts) {
	for _, p := range policies {
		if p.Reads.Any(cedarx.KeyResult) && p.Reads.Any(cedarx.KeyRow) {
			return Parts{nil} // the context is used as a whole
		}
		for _, path := range p.Paths() {
			if path[0] == "context" && path[1] == key {
				read = append(read, path[2:])
			}
		}
	}
	return read
}

// Of returns as much of v as is read, so that nothing else need be one of Cedar's values.
func (p Parts) Of(v value.Value) value.Value {
	switch {
	case p == nil:
		return value.Value{}
	case v.Kind != value.Object || slices.ContainsFunc(p, func(path []string) bool { return len(path) == 0 }):
		return v
	}
	kept := value.Value{Kind: value.Object}
	for i, name := range v.Names {
		var within Parts
		for _, path := range p {
			if path[0] == name {
				within = append(within, path[1:])
			}
		}
		if within != nil {
			kept.Names, kept.Items = append(kept.Names, name), append(kept.Items, within.Of(v.Items[i]))
		}
	}
	return kept
}
