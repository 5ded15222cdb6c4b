package cedarx

import (
	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
	"github.com/cedar-policy/cedar-go/x/exp/eval"
)

// Possible returns every outcome that the conditions can have when
// the keys of the context that are not [InManifest] are unknown. With
// anyResource, only the type of env.Resource is known. It may return an
// outcome that cannot occur, and never misses one that can.
// It asks for no argument.
func (p *Policy) Possible(env *Env, anyResource bool) Outcomes {
	if !p.Conditional {
		return True
	}
	return p.possible()(env, unknowns{unknownInManifest(), anyResource})
}

// PossibleWithout is [Policy.Possible] when everything is known but some keys of
// the context. Whatever env holds for those is ignored.
func (p *Policy) PossibleWithout(env *Env, unknown Keys) Outcomes {
	if !p.Conditional {
		return True
	}
	return p.possible()(env, unknowns{keys: unknown})
}

// unknowns are the parts of a request that may have any value.
type unknowns struct {
	keys     Keys
	resource bool
}

// A guess returns the outcomes of an expression that stands where a boolean is wanted.
type guess func(env *Env, u unknowns) Outcomes

const anything = True | False | Error

func guessOf(node ast.IsNode) guess {
	switch n := node.(type) {
	case ast.NodeTypeAnd:
		return branch(guessOf(n.Left), guessOf(n.Right), always(False))
	case ast.NodeTypeOr:
		return branch(guessOf(n.Left), always(True), guessOf(n.Right))
	case ast.NodeTypeNot:
		return branch(guessOf(n.Arg), always(False), always(True))
	case ast.NodeTypeIfThenElse:
		return branch(guessOf(n.If), guessOf(n.Then), guessOf(n.Else))
	case ast.NodeTypeNotEquals:
		return branch(guessOf(ast.NodeTypeEquals(n)), always(False), always(True))
	case ast.NodeTypeIsIn:
		in := ast.NodeTypeIn{BinaryNode: ast.BinaryNode{Left: n.Left, Right: n.Entity}}
		return branch(guessOf(n.NodeTypeIs), guessOf(in), always(False))
	case ast.NodeTypeIs:
		if isVariable(n.Left, "resource") {
			return func(env *Env, _ unknowns) Outcomes { return outcomeOf(env.Resource.Type == n.EntityType) }
		}
	}
	needs, exact, inexact := needsOf(node), newCondition(node), guessOperator(node)
	return func(env *Env, u unknowns) Outcomes {
		if !needs.known(u) {
			return inexact(env, u)
		}
		outcome, _ := exact.eval(env)
		return outcome
	}
}

func always(o Outcomes) guess { return func(*Env, unknowns) Outcomes { return o } }

func branch(test, then, otherwise guess) guess {
	return func(env *Env, u unknowns) Outcomes {
		tested := test(env, u)
		outcomes := tested & Error
		if tested&True != 0 {
			outcomes |= then(env, u)
		}
		if tested&False != 0 {
			outcomes |= otherwise(env, u)
		}
		return outcomes
	}
}

// guessOperator judges an operator by its known operands, when some are not.
// Each operator that reaches it fails if any operand does.
func guessOperator(node ast.IsNode) guess {
	if has, ok := node.(ast.NodeTypeHas); ok {
		switch onContext := isVariable(has.Arg, "context"); {
		case onContext && keysAt(string(has.Value))&(InCall.Keys()&^mayBeAbsent.Keys()) != 0:
			return always(True)
		case onContext, isArgs(has.Arg):
			return always(True | False)
		}
	}
	if _, ok := contextPath(node); ok {
		return always(anything)
	}
	parts := operands(node)
	values := make([]func(*Env, unknowns) (cedar.Value, error), len(parts))
	for i, part := range parts {
		values[i] = knownValue(part)
	}
	return func(env *Env, u unknowns) Outcomes {
		outcomes := anything
		for i, value := range values {
			v, err := value(env, u)
			if err != nil {
				return Error
			}
			if v != nil && len(parts) == 2 {
				outcomes &= givenOperand(node, v, i == 0, parts[1-i], env.Resource.Type)
			}
		}
		return outcomes
	}
}

// givenOperand returns the outcomes of a binary operator with one operand known.
func givenOperand(node ast.IsNode, v cedar.Value, left bool, other ast.IsNode, resourceType cedar.EntityType) Outcomes {
	set, isSet := v.(cedar.Set)
	empty := isSet && set.Len() == 0
	switch node.(type) {
	case ast.NodeTypeEquals:
		if uid, ok := v.(cedar.EntityUID); isVariable(other, "resource") {
			if ok && uid.Type == resourceType {
				return True | False
			}
			return False
		}
	case ast.NodeTypeContains:
		if left && empty {
			return False | Error
		}
	case ast.NodeTypeContainsAny, ast.NodeTypeIn:
		if empty {
			return False | Error
		}
	}
	return anything
}

// knownValue evaluates an expression, or returns nil if it needs what is unknown.
func knownValue(node ast.IsNode) func(*Env, unknowns) (cedar.Value, error) {
	needs, literal, quick := needsOf(node), literalOf(node), operandOf(node)
	return func(env *Env, u unknowns) (cedar.Value, error) {
		if literal != nil || !needs.known(u) {
			return literal, nil
		}
		if v := quick(env); v != nil {
			return v, nil
		}
		inner := eval.Env{Entities: env.Entities, Principal: env.Principal, Action: env.Action, Resource: env.Resource}
		if inner.Entities == nil {
			inner.Entities = cedar.EntityMap{}
		}
		if needs.context {
			inner.Context = env.Context.Record()
		}
		return eval.Eval(node, inner)
	}
}

// needs is what an expression depends on.
type needs struct {
	keys              Keys
	context, resource bool
}

func (n needs) known(u unknowns) bool { return n.keys&u.keys == 0 && (!n.resource || !u.resource) }

func needsOf(node ast.IsNode) needs {
	var n needs
	eachRead(node, func(path []string) { n.context, n.keys = true, n.keys|keysAt(path...) })
	ast.Inspect(ast.NewNode(node), func(m ast.IsNode) bool {
		n.resource = n.resource || isVariable(m, "resource")
		return !n.resource
	})
	return n
}
