package ollama

import (
	"encoding/json"
	"math"
	"slices"

	"github.com/ollama/ollama/api"

	"github.com/bridle/bridle/model/internal/wire"
)

// arguments returns the text of a call's arguments.
//
// The daemon passes numbers through float64, so one of 2^53 or more may name
// the wrong order or account, and its digits are gone. Such a call gets
// arguments that repeat a name. Every tool refuses that, whatever its schema,
// and quotes the name, which tells the model what to do instead.
func arguments(args *api.ToolCallFunctionArguments) string {
	for name, value := range args.All() {
		if rounded(value) {
			advice := wire.Member{Name: "number too large; send it as a quoted string: " + name, Value: json.RawMessage("0")}
			return string(wire.Object{advice, advice}.JSON())
		}
	}
	return args.String()
}

func rounded(value any) bool {
	switch v := value.(type) {
	case float64:
		return math.Abs(v) >= 1<<53
	case []any:
		return slices.ContainsFunc(v, rounded)
	case map[string]any:
		for _, member := range v {
			if rounded(member) {
				return true
			}
		}
	}
	return false
}
