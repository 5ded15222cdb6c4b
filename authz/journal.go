package authz

import (
	"maps"
	"slices"
)

func (d *dispatch) unsettled() map[string]string {
	if d.req.Journal == nil {
		return nil
	}
	return d.req.Journal.Unsettled()
}

// resumed reports whether this very call started earlier and gave no result.
func (d *dispatch) resumed() bool {
	unsettled := d.unsettled()
	return len(unsettled) > 0 && slices.Contains(slices.Collect(maps.Values(unsettled)), d.Key)
}

// checkJournal lets a call that may already have run go on only if repeating it
// is harmless, and then under its first key.
func (d *dispatch) checkJournal() bool {
	unsettled := d.unsettled()
	if len(unsettled) == 0 {
		return true
	}
	key, same := unsettled[d.Digest()]
	if same && d.tool.repeatable() {
		d.Key = key
		return true
	}
	return !same && !d.resumed() || d.outcomeUnknown()
}

// start tells the journal that a write is about to run.
func (d *dispatch) start() bool {
	if d.req.Journal == nil || d.tool.ReadOnly {
		return true
	}
	d.firstStart = !d.resumed()
	err := d.req.Journal.Starting(d.ctx, d.Decision)
	return err == nil || d.unavailable(err)
}

// doubt corrects the refusal of a call that started earlier: whatever refuses
// it now, nobody can say that nothing was done.
func (d *dispatch) doubt() {
	if d.Refusal != "" && !d.firstStart && d.resumed() {
		d.outcomeUnknown()
	}
}

func (d *dispatch) outcomeUnknown() bool {
	d.Allowed = nil
	return d.refuse(OutcomeUnknown, "This call was started before, and may have taken effect. It was not run again. Check what happened, or tell the user.")
}
