package authz

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// Oversees reports whether policy gives the operator p an action, which is
// "bridle.observe" or "bridle.suspend", over the principal of each record. Only
// a permit whose scope names the action grants it. If none could, whoever the
// principal is, the error is [AuthzDenied].
//
// The principal is context.requester, with the groups and attributes that its
// record has. Where a record has only its name, the policy directory and the
// sources are asked. If they do not know it either, or the record names nobody,
// there is no context.requester, and a policy that needs one refuses.
func (e *Engine) Oversees(ctx context.Context, p Principal, action string, records ...*audit.Record) ([]bool, error) {
	if !policy.ForOperators(action) {
		return nil, fmt.Errorf("authz: %q is not an operator's action, as %s and %s are", action, policy.Observe, policy.Suspend)
	}
	w, err := e.viewer(ctx, p)
	if err != nil {
		return nil, err
	}
	policies := policy.JudgingOperators(action, w.State.Action(action).PoliciesFor(w.Subject.Lineage))
	mayGrant := func(q *policy.Policy) bool {
		return !q.Forbid && q.PossibleWithout(operation(w, action, nil), cedarx.KeyRequester)&cedarx.True != 0
	}
	if granted := p.Host == "" && slices.ContainsFunc(policies, mayGrant); w.Err != nil || !granted {
		return nil, cmp.Or(outage(w.Err), fmt.Errorf("%w: no policy that names %s permits it to this user", AuthzDenied, action))
	}
	if action == policy.Suspend {
		if err := e.checkOperator(ctx, w); err != nil {
			return nil, err
		}
	}
	// A permit that asks for an approval or a charge asks for what nobody can give here.
	waits := func(q *policy.Policy) bool { return q.Approval != nil || q.Budget != nil && q.NamesAction(action) }
	passes := func(requester cedar.Value) bool {
		var v gate.Verdict
		v.Evaluate(w, policies, operation(w, action, requester))
		return v.Passes() && !slices.ContainsFunc(slices.Concat(v.Permits, v.Held), waits)
	}
	may := make([]bool, len(records))
	for i, r := range records {
		if len(w.Seen) > world.MaxLookups/2 {
			w.Forget()
		}
		may[i] = passes(pinRequester(w, r))
		if namesake := pinNamesake(w); namesake != nil {
			may[i] = may[i] && passes(namesake)
		}
		if w.Err != nil {
			return nil, outage(w.Err)
		}
	}
	return may, nil
}

// checkOperator refuses the switch to an operator whom somebody else has
// suspended. One who suspended their own group can still resume it.
func (e *Engine) checkOperator(ctx context.Context, w *world.World) error {
	if !w.Suspended("", nil) {
		return nil
	}
	all, err := e.Suspensions(ctx)
	if slices.ContainsFunc(all, func(s Suspension) bool {
		return s.By != w.Principal.UID && world.Within(w.Subject.Lineage, s.Principal)
	}) {
		return fmt.Errorf("%w: %w: this user is suspended, and can neither suspend nor resume", AuthzDenied, Suspended)
	}
	return err
}

// pinRequester has the world see a record's principal as it was, and returns
// it. That is nil if too little is known of it.
func pinRequester(w *world.World, r *audit.Record) cedar.Value {
	var err error
	parse := func(text string) (uid cedar.EntityUID) {
		err = cmp.Or(err, uid.UnmarshalCedar([]byte(text)))
		return uid
	}
	w.Pinned = nil
	was := cedar.Entity{UID: parse(r.Principal), Parents: cedar.NewEntityUIDSet(call.Map(r.Ancestors, parse)...)}
	if cmp.Or(err, readRecord(r.Given.Attributes, &was.Attributes), readRecord(r.Given.Tags, &was.Tags)) != nil {
		return nil
	}
	if r.Directory != "" { // policy was asked, so the record describes the principal
		listed := w.State.Dir.Entities[was.UID]
		was.Attributes, was.Tags = world.Merge(listed.Attributes, was.Attributes), world.Merge(listed.Tags, was.Tags)
		w.Pinned = map[cedar.EntityUID]world.Found{was.UID: {Entity: was, Exists: true}}
	}
	if _, known := w.Get(was.UID); !known {
		return nil
	}
	return was.UID
}

// pinNamesake gives another uid to a pinned principal who has the operator's, and
// a group, attribute or tag that the operator lacks. Under the one uid, policy
// would see only the operator's. It returns nil for anybody else.
func pinNamesake(w *world.World) cedar.Value {
	operator := w.Subject.Entity
	was, ok := w.Pinned[operator.UID]
	adds := func(own, recorded cedar.Record) bool { return !world.Merge(own, recorded).Equal(own) }
	lacked := func(group cedar.EntityUID) bool { return !operator.Parents.Contains(group) }
	if !ok || !adds(operator.Attributes, was.Attributes) && !adds(operator.Tags, was.Tags) && !slices.ContainsFunc(was.Parents.Slice(), lacked) {
		return nil
	}
	was.UID.ID += "\x00"
	w.Pinned[was.UID] = was
	return was.UID
}

// operation returns an operator's action as conditions see it. The requester may be nil.
func operation(w *world.World, action string, requester cedar.Value) *cedarx.Env {
	members := cedar.RecordMap{"args": cedar.Record{}, "now": cedar.Long(w.Now().Unix()), "app": w.Principal.App}
	if requester != nil {
		members["requester"] = requester
	}
	return &cedarx.Env{
		Entities: w, Principal: w.Principal.UID, Action: w.State.Action(action).Groups[0],
		Resource: cedar.NewEntityUID("Bridle", "operations"), Context: operatorContext(cedar.NewRecord(members)),
	}
}

// An operatorContext is a [cedarx.Context] with no arguments.
type operatorContext cedar.Record

func (c operatorContext) Record() cedar.Record { return cedar.Record(c) }

// These leave every condition on the context to cedar-go.
func (operatorContext) Member(cedarx.Keys, string) cedar.Value { return nil }
func (operatorContext) Value(cedarx.Keys) cedar.Value          { return nil }
func (operatorContext) Completed(string) cedarx.Outcomes       { return 0 }
