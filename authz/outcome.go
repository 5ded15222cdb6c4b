package authz

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/filter"
	"github.com/bridle/bridle/authz/internal/settle"
)

// finish takes a tool's outcome through steps 9 and 10: it filters the result,
// learns from what is left, gives back the budgets of a call that had no effect, and records how it ended.
func (g *Guard) finish(d *Decision, c *proposed, r *ruling, receipt *settle.Receipt, o Outcome, started time.Time) {
	if c.mode != deciding {
		g.engine.noteOutcome(c.world.Ctx, d.RequestID, o)
	}
	if d.Filtered && o.Err == nil {
		if r.verdict.Hiding == nil || o.Result == "" {
			d.Shown, d.Hidden = filter.Withheld()
		} else {
			d.Shown, d.Hidden = filter.Apply(&c.context, r.verdict.Hiding, r.tool.Result(), o.Result)
		}
		if d.Hidden != nil {
			o.Size = len(d.Shown)
		}
	} else if d.Filtered {
		o.Err = errors.New("policy withholds the error's text")
	}
	learn(d, c, r, o)
	if o.NoEffect && receipt.Charges != nil {
		g.engine.giveBack(d, c, receipt, "release")
	}
	if c.mode != deciding {
		g.engine.recordOutcome(d, c, o, started)
	}
	if o.Denied {
		g.engine.refuse(d, c, r, call.Denied(), false)
	}
}

// Conclude takes the outcome of a call that [Guard.Do] allowed without running it,
// in any process. req is the same request, with Filters set, and d is Do's decision,
// which may have been saved as JSON. The caller sees to it that this happens once.
// report is as Do's run, but only says what happened.
//
// If d is from [Guard.Decide], nothing is recorded or given back: that shows what
// policy would make of a result, and what the call would add to [Facts.Seen].
func (g *Guard) Conclude(ctx context.Context, req Request, d *Decision, report func(*Decision) Outcome) {
	m, derived := running, d.Derived
	if d.Steps != nil {
		m = deciding
	}
	req.Derive, d.Allowed = nil, nil // only a refusal has Allowed, but JSON brings it back as null
	if derived != nil {
		req.Derive = func(context.Context, json.RawMessage) (json.RawMessage, error) { return derived, nil }
	}
	c := g.begin(context.WithoutCancel(ctx), &req, m)
	c.trace = nil

	// The stages run again, for the context that rules on results are judged in. If
	// they no longer come to the same call, no such rule can be trusted to let anything by.
	b, err := g.bind(c.world.Ctx)
	r, no := ruling{}, call.Failed(err)
	if no == nil {
		no = g.identify(c, &r, b)
	}
	if no == nil {
		no = rule(c, &r)
	}
	if no != nil || !bytes.Equal(r.final, d.Args) {
		r.verdict.Hiding, d.Filtered = nil, d.Filtered || r.plan != nil && r.plan.Hides
	} else {
		if d.Filtered = r.verdict.Hiding != nil; m == deciding {
			d.Seen = c.added(&r)
		}
	}
	if g.gatherSecrets(d, c, &r); g.engine.opts.Audit != nil && m != deciding {
		g.describe(d, c, &r)
	}
	receipt, err := settle.Restore(d.Receipt)
	if err != nil {
		g.engine.opts.Logger.ErrorContext(ctx, "a call's receipt cannot be read, so nothing is given back", "tool", d.Tool, "key", d.Key, "error", err)
	}
	g.finish(d, c, &r, &receipt, report(d), time.Now())
	c.end(d)
}
