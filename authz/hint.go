package authz

import "github.com/cedar-policy/cedar-go"

// A hint is a likely mistake of wiring that shows only when a call is denied.
// It holds no argument, since the log is not masked.
type hint struct{ message, tool, about string }

// hint tells the log what a denial may not tell the model, once for each state.
func (d *dispatch) hint(located bool) {
	if d.explaining() {
		return
	}
	for _, f := range d.failures {
		if h := (hint{"a call was denied, and a policy failed to evaluate: tools.Decide or bridle explain says why", d.Tool, f.policy.ID}); d.firstTime(h) {
			d.engine.opts.Logger.WarnContext(d.ctx, h.message, "tool", h.tool, "policy", h.about)
		}
	}
	if located {
		return
	}
	if d.tool.resource.slots != nil && !d.tool.Creates {
		d.hintAtType(d.tool.resource.uid.Type)
	}
	for _, r := range d.tool.refs {
		d.hintAtType(r.uid.Type)
	}
}

func (d *dispatch) hintAtType(entityType cedar.EntityType) {
	h := hint{"a tool names entities of a type that nothing gives: add a source to Options.Entities", d.Tool, string(entityType)}
	if d.engine.opts.Entities[entityType] != nil || !d.firstTime(h) {
		return
	}
	for uid := range d.state.dir.Entities {
		if uid.Type == entityType {
			return
		}
	}
	d.engine.opts.Logger.WarnContext(d.ctx, h.message, "tool", h.tool, "type", h.about)
}

func (d *dispatch) firstTime(h hint) bool {
	if d.state.hinted.Get(h) {
		return false
	}
	d.state.hinted.Put(h, true)
	return true
}
