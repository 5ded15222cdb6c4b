package authz

import "errors"

// A settlement is what a dispatch has spent and reserved.
type settlement struct{}

// settle gets the approvals and reserves the budgets that the final call needs.
// It is called in every mode, with d.permits and d.held from the last gate.
func (d *dispatch) settle() bool {
	needed := len(d.held) > 0 || d.tool.Confirm || d.req.Approval != ""
	for _, p := range d.permits {
		needed = needed || p.Budget != nil
	}
	return !needed || d.unavailable(errors.New("approvals and budgets are not enforced yet"))
}

// undo gives back whatever settle took for a call that does not run after all.
// It is called for every refused call of Do, whether or not settle ran.
func (d *dispatch) undo() {}

// release gives back the budgets of a call whose body had no effect.
func (d *dispatch) release() {}
