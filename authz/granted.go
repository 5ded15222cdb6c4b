package authz

import "context"

// current returns the state in force.
func (e *Engine) current(context.Context) (*state, error) { return e.state.Load(), nil }
