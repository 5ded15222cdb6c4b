package cedarx

import (
	"slices"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/x/exp/ast"
)

// A shortcut evaluates the commonest conditions without building the context.
// On any other shape, any unexpected type and anything that would be an error,
// it returns undecided, and cedar-go evaluates the whole condition afresh.
type shortcut func(*Env) Outcomes

const undecided Outcomes = 0

// An operand returns a value, or nil where a shortcut would be undecided.
type operand func(*Env) cedar.Value

func shortcutOf(node ast.IsNode) shortcut {
	switch n := node.(type) {
	case ast.NodeTypeAnd:
		return sequence(n.BinaryNode, True)
	case ast.NodeTypeOr:
		return sequence(n.BinaryNode, False)
	case ast.NodeTypeNot:
		return negation(shortcutOf(n.Arg))
	case ast.NodeTypeEquals:
		return equality(n.BinaryNode)
	case ast.NodeTypeNotEquals:
		return negation(equality(n.BinaryNode))
	case ast.NodeTypeLessThan:
		return less(n.Left, n.Right)
	case ast.NodeTypeGreaterThan:
		return less(n.Right, n.Left)
	case ast.NodeTypeLessThanOrEqual:
		return negation(less(n.Right, n.Left))
	case ast.NodeTypeGreaterThanOrEqual:
		return negation(less(n.Left, n.Right))
	case ast.NodeTypeContains:
		if action, ok := literalOf(n.Right).(cedar.String); ok && isCompleted(n.Left) {
			return func(env *Env) Outcomes { return env.Context.Completed(string(action)) }
		}
		return binary(n.Left, n.Right, func(set cedar.Set, v cedar.Value) bool { return set.Contains(v) })
	case ast.NodeTypeContainsAll:
		return binary(n.Left, n.Right, containsAll)
	case ast.NodeTypeIn:
		if member, group := entityOf(n.Left), entityOf(n.Right); member != nil && group != nil {
			return func(env *Env) Outcomes { return membership(env.Entities, member(env), group(env)) }
		}
	case ast.NodeTypeHas:
		if isArgs(n.Arg) {
			return func(env *Env) Outcomes { return outcomeOf(env.Context.Member(KeyArgs, string(n.Value)) != nil) }
		}
		if isCompleted(ast.NodeTypeAccess(n)) {
			return func(env *Env) Outcomes {
				if env.Context.Completed("") == undecided {
					return undecided // context.run may be missing too
				}
				return True
			}
		}
	}
	value := operandOf(node)
	return func(env *Env) Outcomes {
		if b, ok := value(env).(cedar.Boolean); ok {
			return outcomeOf(bool(b))
		}
		return undecided
	}
}

// sequence is && or ||: the right side counts only if the left ends in goOn.
func sequence(n ast.BinaryNode, goOn Outcomes) shortcut {
	left, right := shortcutOf(n.Left), shortcutOf(n.Right)
	return func(env *Env) Outcomes {
		if outcome := left(env); outcome != goOn {
			return outcome
		}
		return right(env)
	}
}

func negation(s shortcut) shortcut { return func(env *Env) Outcomes { return s(env).not() } }

func equality(n ast.BinaryNode) shortcut {
	if left, right := entityOf(n.Left), entityOf(n.Right); left != nil && right != nil {
		return func(env *Env) Outcomes { return outcomeOf(left(env) == right(env)) }
	}
	return binary(n.Left, n.Right, cedar.Value.Equal)
}

func less(left, right ast.IsNode) shortcut {
	return binary(left, right, func(a, b cedar.Long) bool { return a < b })
}

func containsAll(set, subset cedar.Set) bool {
	for v := range subset.All() {
		if !set.Contains(v) {
			return false
		}
	}
	return true
}

func binary[L, R cedar.Value](leftNode, rightNode ast.IsNode, test func(L, R) bool) shortcut {
	left, right := operandOf(leftNode), operandOf(rightNode)
	return func(env *Env) Outcomes {
		if l, ok := left(env).(L); ok {
			if r, ok := right(env).(R); ok {
				return outcomeOf(test(l, r))
			}
		}
		return undecided
	}
}

func operandOf(node ast.IsNode) operand {
	if v := literalOf(node); v != nil {
		return func(*Env) cedar.Value { return v }
	}
	if uid := entityOf(node); uid != nil {
		return func(env *Env) cedar.Value { return uid(env) }
	}
	if n, ok := node.(ast.NodeTypeAccess); ok {
		if key := keyOf(n.Arg); key != 0 && !isHas(n.Arg) {
			return func(env *Env) cedar.Value { return env.Context.Member(key, string(n.Value)) }
		}
		if uid := entityOf(n.Arg); uid != nil {
			return func(env *Env) cedar.Value { return attribute(env.Entities, uid(env), n.Value) }
		}
		if key := keyOf(n); key != 0 {
			return func(env *Env) cedar.Value { return env.Context.Value(key) }
		}
		owner := operandOf(n.Arg)
		return func(env *Env) cedar.Value {
			record, _ := owner(env).(cedar.Record)
			member, _ := record.Get(n.Value)
			return member
		}
	}
	return func(*Env) cedar.Value { return nil }
}

// literalOf returns the value of a literal or a set of literals, or nil.
func literalOf(node ast.IsNode) cedar.Value {
	switch n := node.(type) {
	case ast.NodeValue:
		return n.Value
	case ast.NodeTypeSet:
		elements := make([]cedar.Value, len(n.Elements))
		for i, element := range n.Elements {
			if elements[i] = literalOf(element); elements[i] == nil {
				return nil
			}
		}
		return cedar.NewSet(elements...)
	default:
		return nil
	}
}

// entityOf is operandOf for what is plainly an entity, which then need not be
// boxed. It returns nil for anything else.
func entityOf(node ast.IsNode) func(*Env) cedar.EntityUID {
	switch literal, _ := node.(ast.NodeValue); {
	case isVariable(node, "principal"):
		return func(env *Env) cedar.EntityUID { return env.Principal }
	case isVariable(node, "action"):
		return func(env *Env) cedar.EntityUID { return env.Action }
	case isVariable(node, "resource"):
		return func(env *Env) cedar.EntityUID { return env.Resource }
	default:
		if uid, ok := literal.Value.(cedar.EntityUID); ok {
			return func(*Env) cedar.EntityUID { return uid }
		}
		return nil
	}
}

func isArgs(node ast.IsNode) bool {
	n, ok := node.(ast.NodeTypeAccess)
	return ok && n.Value == "args" && isVariable(n.Arg, "context")
}

func isHas(node ast.IsNode) bool {
	_, ok := node.(ast.NodeTypeHas)
	return ok
}

func isCompleted(node ast.IsNode) bool {
	n, ok := node.(ast.NodeTypeAccess)
	return ok && keyOf(n) == KeyCompleted
}

func attribute(entities cedar.EntityGetter, uid cedar.EntityUID, name cedar.String) cedar.Value {
	if entities == nil || uid.IsZero() {
		return nil
	}
	entity, found := entities.Get(uid)
	if v, ok := entity.Attributes.Get(name); found && ok {
		return v
	}
	return nil
}

// membership is `member in group`. It leaves a large hierarchy to cedar-go.
func membership(entities cedar.EntityGetter, member, group cedar.EntityUID) Outcomes {
	if member == group || entities == nil {
		return outcomeOf(member == group)
	}
	var queue [32]cedar.EntityUID
	queue[0] = member
	for next, end := 0, 1; next < end; next++ {
		entity, ok := entities.Get(queue[next])
		if !ok {
			continue
		}
		if entity.Parents.Contains(group) {
			return True
		}
		for parent := range entity.Parents.All() {
			if slices.Contains(queue[:end], parent) {
				continue
			}
			if end == len(queue) {
				return undecided
			}
			queue[end] = parent
			end++
		}
	}
	return False
}
