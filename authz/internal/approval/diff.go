package approval

import (
	"encoding/json"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/internal/base/value"
)

// A Change is the twin of authz.Change.
type Change struct {
	Path     string
	Old, New json.RawMessage
}

// Diff returns what the call would change: the derived value "diff", or else how the
// arguments differ from the members of the derived value "before".
func (r *Request) Diff() (changes []Change) {
	derived := call.Reparse(r.Derived)
	if diff := derived.Get("diff"); diff.Kind == value.Array {
		for _, line := range diff.Items {
			if line.Get("path").Kind != value.String {
				return nil // it is something else of that name
			}
			changes = append(changes, change(line.Get("path").Text, line.Get("old"), line.Get("new")))
		}
		return changes
	}
	if before := derived.Get("before"); before.Kind == value.Object {
		arguments := members(call.Reparse(r.Args))
		for i, name := range before.Names {
			// An argument that is left out changes nothing.
			if after, given := arguments[name]; given {
				changes = compare(changes, name, before.Items[i], after)
			}
		}
	}
	return changes
}

// maxPath keeps a diff in proportion to its values, since each line repeats its path.
const maxPath = 256

// compare appends the differences between two values. It looks inside objects, unless their path is too long.
func compare(changes []Change, path string, before, after value.Value) []Change {
	if before.Kind != value.Object || after.Kind != value.Object || len(path) > maxPath {
		if before.Equal(after) {
			return changes
		}
		return append(changes, change(path, before, after))
	}
	added := members(after)
	for i, name := range before.Names {
		changes = compare(changes, path+"."+name, before.Items[i], added[name])
		delete(added, name)
	}
	for _, name := range after.Names {
		if v, ok := added[name]; ok {
			changes = append(changes, change(path+"."+name, value.Value{}, v))
		}
	}
	return changes
}

func members(object value.Value) map[string]value.Value {
	byName := make(map[string]value.Value, len(object.Names))
	for i, name := range object.Names {
		byName[name] = object.Items[i]
	}
	return byName
}

func change(path string, before, after value.Value) Change {
	c := Change{Path: path}
	if before.Kind != value.Absent {
		c.Old = before.Append(nil)
	}
	if after.Kind != value.Absent {
		c.New = after.Append(nil)
	}
	return c
}
