package authz

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/value"
)

// explaining reports whether the steps are being written down.
func (d *dispatch) explaining() bool { return d.mode == deciding }

func (d *dispatch) note(s Step) { d.Steps = append(d.Steps, s) }

func (d *dispatch) explainPrincipal() {
	if !d.explaining() {
		return
	}
	var groups []string
	for _, a := range d.subject.lineage[1:] {
		groups = append(groups, a.uid.String())
	}
	d.note(Step{Name: "identify", Summary: d.Principal.String() + " is in " + cmp.Or(strings.Join(groups, ", "), "no group")})
}

func (d *dispatch) explainDefaults() {
	if !d.explaining() {
		return
	}
	for i := range d.args {
		if d.origins[i] > proposed {
			d.noteDefault("complete", i, "=")
		}
	}
}

func (d *dispatch) explainRefills() {
	if !d.explaining() {
		return
	}
	for _, r := range d.Rejected {
		d.noteDefault("narrow", d.tool.schema.Index(r.Name), "is replaced by")
	}
}

func (d *dispatch) noteDefault(name string, i int, verb string) {
	step, whose := Step{Name: name}, "tool"
	if d.origins[i] == principalDefault {
		first := slices.IndexFunc(d.plan.bounds[i], func(b *bound.Bound) bool { return b.Default.Kind != value.Absent })
		step.Bounds, whose = []string{d.plan.bounds[i][first].ID}, "principal"
	}
	step.Summary = fmt.Sprintf("%s %s %s, the %s's default", d.tool.schema.Properties[i].Name, verb, d.args[i], whose)
	d.note(step)
}

func (d *dispatch) explainGate(located bool) {
	if !d.explaining() {
		return
	}
	if d.plan.reads.Untrusted || d.plan.reads.Completed || d.plan.reads.FromUser {
		completed := "unknown"
		if facts := d.req.Facts; facts.Known {
			completed = fmt.Sprint(slices.Concat(facts.Completed, facts.CompletedSince))
		}
		d.note(Step{Name: "facts", Summary: fmt.Sprintf("run.untrusted %t, run.completed %s, from_user %v", !d.req.Facts.Trusted, completed, d.fromUser())})
	}
	gate := func(summary string, ids ...string) { d.note(Step{Name: "gate", Summary: summary, Policies: ids}) }
	call := d.Action + " on " + d.Resource.String()
	switch {
	case !located:
		gate(d.Resource.String() + ", or another entity that the call names, does not exist")
	case len(d.permits) == 0:
		gate("nothing permits " + call)
	default:
		gate("a permit matches "+call, policyIDs(d.permits)...)
	}
	for _, f := range d.failures {
		effect := "is skipped"
		if slices.Contains(d.blockers, f.policy) {
			effect = "denies the call"
		}
		gate(fmt.Sprintf("a policy fails to evaluate, and %s: %v", effect, f.err), f.policy.ID)
	}
	for _, p := range d.blockers {
		if !slices.ContainsFunc(d.failures, func(f failure) bool { return f.policy == p }) {
			gate("a forbid denies the call", p.ID)
		}
	}
	if len(d.held) > 0 {
		gate("a forbid holds the call to an approval or a budget", policyIDs(d.held)...)
	}
}

func (d *dispatch) explainBounds(i int, bounds []*bound.Bound, broken *bound.Bound, rule string) {
	if !d.explaining() || len(bounds) == 0 || d.args[i].Kind == value.Absent && broken == nil {
		return
	}
	step := Step{Name: "narrow", Summary: fmt.Sprintf("%s = %s ", d.tool.schema.Properties[i].Name, d.withZeros(i, d.args[i]))}
	for _, b := range bounds {
		step.Bounds = append(step.Bounds, b.ID)
	}
	if broken == nil {
		step.Summary += "is within bounds"
	} else {
		step.Summary += "is rejected by " + broken.ID + ": it " + broken.Reason(rule)
	}
	d.note(step)
}
