// Package cedarx looks inside Cedar policies: what they apply to, what they
// read, and what they could come to when the arguments are not known.
// It is the only package that imports cedar-go's x/exp, which has no
// compatibility promise.
package cedarx

import "github.com/cedar-policy/cedar-go"

// A Policy is a Cedar policy taken apart into its scope, which callers index
// and match, and its conditions, which this package evaluates. It is immutable.
type Policy struct {
	Forbid                      bool
	Principal, Action, Resource Scope
	// Conditional reports whether there is any when or unless clause.
	Conditional bool
	Reads       Reads
}

// A Scope constrains the principal, the action or the resource.
// Every part that is set must hold, so the zero Scope matches anything.
type Scope struct {
	Equal cedar.EntityUID
	Is    cedar.EntityType
	// In is met by any one of its entities. It is empty but not nil for `action in []`.
	In []cedar.EntityUID
}

// Reads is what conditions may take from the context. It errs towards more.
type Reads struct {
	// Args names the arguments read or tested with has; AllArgs is set when
	// context.args is used as a whole.
	Args    []string
	AllArgs bool

	Refs, Now, App, Untrusted, Completed, FromUser bool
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
	// Arg returns context.args[name], or nil if there is none.
	Arg(name string) cedar.Value
	// Record returns the whole context.
	Record() cedar.Record
}

// Eval returns the one outcome of the conditions, exactly as cedar-go would
// have it, and with Error the cause. It does not look at the scope.
func (p *Policy) Eval(env *Env) (Outcomes, error) { panic("contract") }

// Possible returns every outcome that the conditions can have when
// context.args, context.refs and context.from_user are unknown. With
// anyResource, only the type of env.Resource is known. It may return an
// outcome that cannot occur, and never misses one that can.
func (p *Policy) Possible(env *Env, anyResource bool) Outcomes { panic("contract") }
