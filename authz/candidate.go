package authz

import (
	"errors"
	"fmt"
	"slices"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/derive"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/policy"
)

// loadCandidate reads the candidate directory, if there is one. After an error
// the old one stays. The caller holds e.mu, or is Load.
func (e *Engine) loadCandidate() error {
	if e.opts.Candidate == nil {
		return nil
	}
	if e.opts.Audit == nil {
		return errors.New("authz: a candidate directory only records where it disagrees: set Options.Audit too")
	}
	dir, problems := policy.Read(e.opts.Candidate)
	if err := loadError(check(dir, problems, e.declared(nil))); err != nil {
		return fmt.Errorf("authz: the candidate directory: %w", err)
	}
	e.candidate.Store(dir)
	return nil
}

// reloadCandidate follows a reload of the live directory, which it must not hold
// back: that may be withdrawing somebody's access.
func (e *Engine) reloadCandidate() {
	if e.state.Load() == nil {
		return // Load has just read it
	}
	if err := e.loadCandidate(); err != nil {
		e.opts.Logger.Error("the candidate directory was not reloaded, and the old one stays on trial", "error", err)
	}
}

// A trial is the candidate directory, set up beside one live state.
type trial struct {
	binding
	live *world.State
	// unfit is why the candidate could not be put in force with these tools.
	unfit error
}

func (g *Guard) trialBeside(live *world.State) *trial {
	dir := g.engine.candidate.Load()
	if t := g.trial.Load(); t != nil && t.live == live && t.state.Dir == dir {
		return t
	}
	t := &trial{binding{state: world.NewState(dir, live.Runtime)}, live, loadError(check(dir, nil, g.allTools()))}
	if t.unfit != nil {
		g.engine.opts.Logger.Error("the candidate directory does not fit the tools", "error", t.unfit)
	}
	g.trial.Store(t)
	return t
}

// tryCandidate decides a recorded call under the candidate directory too, and
// records a disagreement. Nothing here can change what becomes of the call.
func (g *Guard) tryCandidate(d *Decision, c *proposed, live *ruling, decided *audit.Record) {
	if g.engine.opts.Candidate == nil || live.view == nil || live.plan == nil || undecided(recordedVerdict(decided)) {
		return
	}
	t, s := g.trialBeside(c.world.State), new(proposed)
	s.findings = findings{req: c.req, facts: c.facts, args: c.args, deriver: derive.Deriver{Func: c.deriver.Func, Made: slices.Clip(c.deriver.Made)}}
	s.world = g.engine.world(c.world.Ctx, t.state, c.req.Principal)
	s.world.At, s.world.Sources = c.world.Now(), c.world.Sources
	r, no := ruling{tool: live.tool}, call.Failed(t.unfit)
	if no == nil {
		if no = g.identify(s, &r, &t.binding); no == nil {
			no = rule(s, &r)
		}
	}
	verdict := verdictOf(&r, no, s.world.State)
	if no != nil && cancelled(c.world.Ctx, no.Cause) || sameVerdict(recordedVerdict(&audit.Record{Result: decided.Result, Arguments: d.Args, Needs: decided.Needs}), verdict) {
		return
	}

	// What is masked is the live directory's to say.
	var masker mask.Masker
	masker.Gather(g.maskPlan(c.world.State, live.tool), g.engine.opts.MaskKey, d.secrets, &s.args, &r.args, s.derivations())
	verdict.Arguments = masker.Show(&mask.Clear{Final: r.final}).Arguments
	record := *decided
	record.Kind, record.Candidate = audit.Disagreement, &verdict
	if err := g.engine.audit(c.world.Ctx, &record); err != nil {
		g.engine.opts.Logger.ErrorContext(c.world.Ctx, "a disagreement could not be recorded", "tool", d.Tool, "key", d.Key, "error", err)
	}
}
