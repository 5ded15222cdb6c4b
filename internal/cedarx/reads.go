package cedarx

import (
	"slices"

	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// contextPath returns the keys in context.a.b or context.a has b, if n is such
// an expression or context itself.
func contextPath(n ast.IsNode) (path []string, ok bool) {
	if has, ok := n.(ast.NodeTypeHas); ok {
		n = ast.NodeTypeAccess(has)
	}
	for {
		access, ok := n.(ast.NodeTypeAccess)
		if !ok {
			slices.Reverse(path)
			return path, isVariable(n, "context")
		}
		path, n = append(path, string(access.Value)), access.Arg
	}
}

// eachRead calls read with every longest path into the context. A record that
// is put in a literal or returned by an if is thereby read as a whole.
func eachRead(n ast.IsNode, read func(path []string)) {
	ast.Inspect(ast.NewNode(n), func(m ast.IsNode) bool {
		path, ok := contextPath(m)
		if ok {
			read(path)
		}
		return !ok
	})
}

func readsOf(n ast.IsNode) Reads {
	var r Reads
	eachRead(n, func(path []string) {
		// reaches reports whether the path leads to, or into, the given keys.
		reaches := func(keys ...string) bool {
			shared := min(len(path), len(keys))
			return slices.Equal(path[:shared], keys[:shared])
		}
		if reaches("args") && len(path) > 1 {
			r.Args = append(r.Args, path[1])
		}
		r.AllArgs = r.AllArgs || reaches("args") && len(path) <= 1
		r.Refs = r.Refs || reaches("refs")
		r.Now = r.Now || reaches("now")
		r.App = r.App || reaches("app")
		r.Untrusted = r.Untrusted || reaches("run", "untrusted")
		r.Completed = r.Completed || reaches("run", "completed")
		r.FromUser = r.FromUser || reaches("from_user")
		r.Requester = r.Requester || reaches("requester")
	})
	slices.Sort(r.Args)
	r.Args = slices.Compact(r.Args)
	return r
}
