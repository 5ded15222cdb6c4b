package authz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/suggest"
)

// A Suspension stops calls, whatever policy and approvers say. Exactly one of
// its first four fields is set.
type Suspension struct {
	// Principal stops the calls and votes of that entity, and of everyone who is in it.
	Principal cedar.EntityUID `json:"principal,omitzero"`
	// Tool stops the tool of that name, even if it is ungoverned.
	Tool string `json:"tool,omitempty"`
	// Action stops the tools whose action has that id, or is in the group that has it.
	Action string `json:"action,omitempty"`
	// All stops every call.
	All bool `json:"all,omitzero"`

	// Reason is for operators and the audit log. No model is told it.
	Reason string `json:"reason"`
	// Expires is zero for a suspension that lasts until [Engine.Resume].
	Expires time.Time `json:"expires,omitzero"`

	// By and Since are set by [Engine.Suspensions].
	By    cedar.EntityUID `json:"by,omitzero"`
	Since time.Time       `json:"since,omitzero"`
}

func (s Suspension) target() grant.Target {
	return grant.Target{Principal: s.Principal, Tool: s.Tool, Action: s.Action, All: s.All}
}

// String says what is suspended.
func (s Suspension) String() string { return s.target().String() }

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" || utf8.RuneCountInString(reason) > maxReason {
		return fmt.Errorf("it needs a reason, of at most %d characters", maxReason)
	}
	return nil
}

// Suspend refuses calls from the next dispatch of every engine that shares the
// store. It replaces any suspension of the same thing. The log is warned of a
// name that no policy or tool has, which is suspended all the same.
//
// Policy is not asked who may suspend: by is only recorded.
func (e *Engine) Suspend(ctx context.Context, by Principal, s Suspension) error {
	now := time.Now().UTC()
	err := errors.Join(s.target().Check(), checkReason(s.Reason))
	if err == nil && !s.Expires.IsZero() && (!s.Expires.After(now) || s.Expires.Year() > 9999) {
		err = fmt.Errorf("it expires at %s, which must be in the future, before the year 10000", s.Expires.Format(time.RFC3339))
	}
	if err != nil {
		return fmt.Errorf("authz: nothing was suspended: %w", err)
	}
	stored := &grant.Suspension{Target: s.target(), Reason: s.Reason, By: by.UID, Since: now, Expires: s.Expires}
	if err := e.changeGrants(ctx, by, "suspend", []grant.Grant{{Suspension: stored}}, nil); err != nil {
		return err
	}
	if slip := e.likelySlip(s); slip != "" {
		e.opts.Logger.WarnContext(ctx, "a suspension may stop nothing", "problem", slip)
	}
	return nil
}

// Resume ends the suspension of exactly what s names, and no other. If there is
// none, it returns a [*LoadError].
func (e *Engine) Resume(ctx context.Context, by Principal, s Suspension) error {
	if err := s.target().Check(); err != nil {
		return fmt.Errorf("authz: nothing was resumed: %w", err)
	}
	return e.changeGrants(ctx, by, "resume", []grant.Grant{{Suspension: &grant.Suspension{Target: s.target()}}}, nil)
}

// Suspensions returns those that are in force, oldest first.
func (e *Engine) Suspensions(ctx context.Context) (suspensions []Suspension, err error) {
	all, _, err := grant.ReadAll(ctx, e.store)
	if err != nil {
		return nil, outage(err)
	}
	for _, g := range all {
		if s := g.Suspension; s != nil {
			suspensions = append(suspensions, Suspension{s.Principal, s.Tool, s.Action, s.All, s.Reason, s.Expires, s.By, s.Since})
		}
	}
	return suspensions, nil
}

// Suspended reports whether a suspension stops all of p's calls, or those of any
// of the named tools. It is for work that would rather wait than be refused.
func (e *Engine) Suspended(ctx context.Context, p Principal, tools ...string) (bool, error) {
	state, err := e.current(ctx)
	if err != nil || !state.Runtime.AnySuspended() {
		return false, outage(err)
	}
	w := e.world(ctx, state, p)
	var groups []cedar.EntityUID
	if !p.anonymous() {
		if _, err := w.Enter(nil); err != nil {
			return false, outage(err)
		}
		groups = append(world.Groups(w.Subject.Lineage), p.UID)
	}
	stopped := func(t *tool.Tool) bool {
		return slices.Contains(tools, t.Tool) && state.Runtime.Suspended(w.Now(), nil, t.Tool, state.Action(t.ID).Groups)
	}
	return state.Runtime.Halted(w.Now(), groups) || slices.ContainsFunc((&declaration{engine: e}).allTools(), stopped), nil
}

// likelySlip says why a suspension's name may be a slip, or returns "".
func (e *Engine) likelySlip(s Suspension) string {
	state := e.state.Load()
	named := slices.Concat(state.Runtime.Named(), state.Listed.Named())
	for _, p := range state.Dir.Policies {
		named = append(named, p.Names().Entities...)
	}
	for uid, entity := range state.Dir.Entities {
		named = slices.AppendSeq(append(named, uid), entity.Parents.All())
	}
	var tools, actions, entities []string
	for _, t := range (&declaration{engine: e}).allTools() {
		tools, actions = append(tools, t.Tool), append(actions, t.ID)
	}
	for _, uid := range named {
		if entities = append(entities, uid.String()); uid.Type == "Action" {
			actions = append(actions, string(uid.ID))
		}
	}
	switch {
	case s.Tool != "" && !slices.Contains(tools, s.Tool):
		return fmt.Sprintf("no tool that is declared here is named %q%s", s.Tool, suggest.Hint(s.Tool, tools))
	case s.Action != "" && !slices.Contains(actions, s.Action):
		return fmt.Sprintf("no policy or tool has the action %q%s", s.Action, suggest.Hint(s.Action, actions))
	case !s.Principal.IsZero() && !slices.Contains(named, s.Principal):
		return fmt.Sprintf("no policy, entity or grant names %s%s", s.Principal, suggest.Hint(s.Principal.String(), entities))
	}
	return ""
}
