// Package cedarx looks inside Cedar policies: what they apply to, what they
// read, and what they could come to when the arguments are not known.
// It is the only package that imports cedar-go's x/exp, which has no
// compatibility promise.
package cedarx

import (
	"sync"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

// A Policy is a Cedar policy taken apart into its scope, which callers index
// and match, and its conditions, which this package evaluates. It is immutable.
type Policy struct {
	Forbid                      bool
	Principal, Action, Resource Scope
	// Conditional reports whether there is any when or unless clause.
	Conditional bool
	Reads       Reads
	Annotations []Annotation
	// Line is where the policy starts, with its annotations.
	Line int

	source statement
	tree   *ast.Policy
	// body is all the conditions as one expression.
	body      ast.IsNode
	condition *condition
	possible  func() guess
	paths     func() [][]string
}

// An Annotation is @Key("Value").
type Annotation struct{ Key, Value string }

// A Scope constrains the principal, the action or the resource.
// Every part that is set must hold, so the zero Scope matches anything.
type Scope struct {
	Equal cedar.EntityUID
	Is    cedar.EntityType
	// In is met by any one of its entities. It is empty but not nil for `action in []`.
	In []cedar.EntityUID
}

// Outcomes is a set of the ways in which conditions can end.
type Outcomes uint8

// The outcomes.
const (
	True Outcomes = 1 << iota
	False
	Error
)

// An Env is a request as conditions see it.
type Env struct {
	Entities                    cedar.EntityGetter
	Principal, Action, Resource cedar.EntityUID
	Context                     Context
}

// A Context supplies Cedar's context on demand, since building records is the
// largest cost of a decision.
type Context interface {
	// Member returns one of the record under a key, or nil if there is none.
	// But for the arguments, nil may also leave that to Record.
	Member(key Keys, name string) cedar.Value
	// Value returns that of one key, or nil if it has none.
	Value(key Keys) cedar.Value
	// Completed says whether context.run.completed holds an action, or returns 0 to leave that to Record.
	Completed(action string) Outcomes
	// Record returns the whole context.
	Record() cedar.Record
}

func newPolicy(tree *ast.Policy, source statement) *Policy {
	p := &Policy{
		Forbid:      tree.Effect == ast.EffectForbid,
		Principal:   scopeOf(tree.Principal),
		Action:      scopeOf(tree.Action),
		Resource:    scopeOf(tree.Resource),
		Conditional: len(tree.Conditions) > 0,
		Line:        source.line + tree.Position.Line - 1,
		source:      source,
		tree:        tree,
	}
	for _, a := range tree.Annotations {
		p.Annotations = append(p.Annotations, Annotation{string(a.Key), string(a.Value)})
	}
	if p.Conditional {
		p.body = conditionsOf(tree)
		p.Reads = readsOf(p.body)
		p.condition = newCondition(p.body)
		p.paths = sync.OnceValue(func() [][]string { return pathsOf(p.body) })
		p.possible = sync.OnceValue(func() guess { return guessOf(p.body) })
	}
	return p
}

// conditionsOf joins the when and unless clauses as cedar-go does.
func conditionsOf(tree *ast.Policy) ast.IsNode {
	unscoped := ast.Permit()
	unscoped.Conditions = tree.Conditions
	return eval.PolicyToNode(unscoped).AsIsNode()
}

func scopeOf(node ast.IsScopeNode) Scope {
	switch n := node.(type) {
	case ast.ScopeTypeEq:
		return Scope{Equal: n.Entity}
	case ast.ScopeTypeIn:
		return Scope{In: []cedar.EntityUID{n.Entity}}
	case ast.ScopeTypeInSet:
		return Scope{In: append([]cedar.EntityUID{}, n.Entities...)}
	case ast.ScopeTypeIs:
		return Scope{Is: n.Type}
	case ast.ScopeTypeIsIn:
		return Scope{Is: n.Type, In: []cedar.EntityUID{n.Entity}}
	default:
		return Scope{}
	}
}

// operands returns the expressions directly inside n.
func operands(n ast.IsNode) []ast.IsNode {
	var inside []ast.IsNode
	root := true
	ast.Inspect(ast.NewNode(n), func(m ast.IsNode) bool {
		if root {
			root = false
			return true
		}
		inside = append(inside, m)
		return false
	})
	return inside
}

func isVariable(n ast.IsNode, name cedar.String) bool {
	v, ok := n.(ast.NodeTypeVariable)
	return ok && v.Name == name
}
