package policy

import (
	"maps"
	"slices"

	"github.com/bridle/bridle/internal/suggest"
)

// checkApprovers warns of an approval that nobody can give, and finds policies
// that read context.requester but never judge an approver.
func (d *Directory) checkApprovers() (problems []Problem) {
	askers := map[string][]*Policy{}
	for _, p := range d.Policies {
		if p.Approval != nil && p.Approval.Action != Self {
			askers[p.Approval.Action] = append(askers[p.Approval.Action], p)
		}
	}
	actions := slices.Sorted(maps.Keys(askers))
	judges := map[*Policy]bool{}
	for _, action := range actions {
		policies, _ := d.ForAction(action)
		for _, p := range policies {
			judges[p] = true
		}
		if slices.ContainsFunc(policies, func(p *Policy) bool { return !p.Forbid }) {
			continue
		}
		named := []string{Self}
		for _, m := range d.mentions {
			named = append(named, m.id)
		}
		hint := suggest.Hint(action, named)
		for _, p := range askers[action] {
			problems = append(problems, p.warning("@approval", "asks for approval by %s, but no policy permits that action, so nobody can approve%s", action, hint))
		}
	}
	for _, p := range d.Policies {
		// A use of the whole context sets every one of the Reads.
		if whole := p.Reads.AllArgs && p.Reads.Now; p.Reads.Requester && !whole && !judges[p] {
			hint := ""
			if scope := p.Action.Entities(); len(scope) > 0 {
				hint = suggest.Hint(string(scope[0].ID), actions)
			}
			problems = append(problems, p.problem("requester", "reads context.requester, which only an approver's action has, but no @approval names its action%s", hint))
		}
	}
	return problems
}
