package trust

import (
	"cmp"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// A shape is one schema that a value may be read by, and the kind that the value has there.
type shape struct {
	*schema.Schema
	kind string
}

// resolve appends to found the shapes that admit v, with alternatives in place of what offers
// them. It follows each alternative once, and returns nil if any shape is mislabelled.
func resolve(found, shapes []shape, v *value.Value) []shape {
	met := map[shape]bool{}
	pending := append(make([]shape, 0, 2), shapes...)
	for i := 0; i < len(pending); i++ {
		s := pending[i]
		if s.Mislabelled {
			return nil
		}
		if s.kind = cmp.Or(s.Labels.Kind, s.kind); met[s] || misfits(s.Schema, v) {
			continue
		}
		if len(pending) > 1 { // most values have one shape
			met[s] = true
		}
		alternatives := s.Alternatives(v)
		for _, alternative := range alternatives {
			pending = append(pending, shape{alternative, s.kind})
		}
		if alternatives == nil || hasOwnParts(s.Schema, v) {
			found = append(found, s)
		}
	}
	return found
}

// misfits reports whether s describes the parts of something that v is not. Their labels would miss v's
// parts, which a lenient server may still find, as in a list that is written inside a string.
func misfits(s *schema.Schema, v *value.Value) bool {
	isObject := s.Type == "object" || s.Type == "" && len(s.Properties) > 0 && s.Alternatives(v) == nil
	return v.Kind > value.Null && (isObject && v.Kind != value.Object || s.Type == "array" && v.Kind != value.Array)
}

// hasOwnParts reports whether s describes v's parts itself, whatever its alternatives do.
func hasOwnParts(s *schema.Schema, v *value.Value) bool {
	return v.Kind >= value.Array && s.Elements != nil || v.Kind == value.Object && s.Keys().Labels.Kind != ""
}
