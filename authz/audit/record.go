package audit

import (
	"context"
	"encoding/json"
	"time"
)

// A Sink keeps records. An error from Write stops the call that was about to
// run, so it returns nil only once the record is as safe as the sink can make it.
//
// Write is called from many goroutines. It may keep r, but must not change it.
// Its context outlives the call's, so that a cancelled call is recorded too.
type Sink interface {
	Write(ctx context.Context, r *Record) error
}

// A Kind says what a record is about.
type Kind string

// The kinds of record.
const (
	// Decision is written for every call, before its tool runs.
	Decision Kind = "decision"
	// Outcome is written after a tool has run, with the Key of its Decision.
	Outcome Kind = "outcome"
	// Cancelled is written for a run that was stopped before its answer.
	Cancelled Kind = "cancelled"
	// Vote is an approver's answer to a request.
	Vote Kind = "vote"
	// Spend is the use of an approval or a budget.
	Spend Kind = "spend"
	// Grant is a change to the run-time bounds and memberships.
	Grant Kind = "grant"
	// Disagreement is a call that a candidate directory would decide otherwise.
	Disagreement Kind = "disagreement"
)

// The results that are not the name of a refusal.
const (
	// Allowed is the Result of a Decision that lets the call run.
	Allowed = "allow"
	// Succeeded and Failed are the Results of an Outcome.
	Succeeded = "ok"
	Failed    = "error"
)

// A Record is one thing that happened. Its values are already masked.
// Entities are named as Cedar writes them, as in User::"alice".
type Record struct {
	// Seq is the record's place in its log, from 1. [Read] sets it; a [File]
	// numbers records itself.
	Seq  uint64    `json:"seq,omitzero"`
	Kind Kind      `json:"kind"`
	Time time.Time `json:"time"`
	// Key names the call, and Parent the call whose tool made this one.
	Key    string `json:"key,omitzero"`
	Parent string `json:"parent,omitzero"`
	// Run names the conversation, if there is one.
	Run string `json:"run,omitzero"`
	// Principal is who called, voted or granted. It is empty for nobody.
	Principal string `json:"principal,omitzero"`
	// Labels are the application's own fields, such as a tenant.
	Labels   map[string]string `json:"labels,omitempty"`
	Tool     string            `json:"tool,omitzero"`
	Action   string            `json:"action,omitzero"`
	Resource string            `json:"resource,omitzero"`

	// Result is [Allowed] or a refusal's name for a Decision or a Disagreement,
	// [Succeeded] or [Failed] for an Outcome, "approve", "deny" or "withdraw" for
	// a Vote, "spend", "undo" or "release" for a Spend, and "add", "revoke",
	// "suspend", "resume" or "clear" for a Grant.
	Result string `json:"result,omitzero"`
	// Detail is why a call was refused, a tool's full error, or a voter's reason.
	Detail string `json:"detail,omitzero"`

	// Proposed is the arguments as the model wrote them, which may not be JSON.
	Proposed string `json:"proposed,omitzero"`
	// Arguments are the final ones, as a JSON object.
	Arguments  json.RawMessage `json:"arguments,omitempty"`
	Rejections []Rejection     `json:"rejections,omitempty"`
	// Derived are the derived values that the call was decided on.
	Derived json.RawMessage `json:"derived,omitempty"`
	// Hidden names, in an Outcome, what policy removed from the result.
	Hidden []string `json:"hidden,omitempty"`
	// Defaults names the arguments that took the principal's default.
	Defaults []string `json:"defaults,omitempty"`
	// Masked names the arguments that are hidden, wholly or in part. "*" means
	// that more is, such as the whole of a proposal that could not be read.
	Masked []string `json:"masked,omitempty"`
	// Policies are the ids of those that decided the call.
	Policies []string `json:"policies,omitempty"`
	// Needs are the approvals and budgets that policy holds the call to, in words.
	Needs []string `json:"needs,omitempty"`
	// Obligations are the entries of @obligations that are left to the
	// application, as in "notify:owner".
	Obligations []string `json:"obligations,omitempty"`
	// Directory is the hash of the policy directory that decided.
	Directory string `json:"directory,omitzero"`
	// Ungoverned marks a call of a tool that policy is not asked about.
	Ungoverned bool `json:"ungoverned,omitzero"`
	// Nested marks a call made by a tool, and Proposal one that was decided for
	// something else to run, and so has no Outcome.
	Nested   bool `json:"nested,omitzero"`
	Proposal bool `json:"proposal,omitzero"`

	// Ancestors are all the groups that the principal was in, nearest first.
	Ancestors []string `json:"ancestors,omitempty"`
	// Given is what the application said of the principal and the call.
	Given Given `json:"given,omitzero"`
	Facts Facts `json:"facts,omitzero"`

	// Duration is how long the tool ran, and Size the bytes in its result.
	Duration time.Duration `json:"duration_ns,omitzero"`
	Size     int           `json:"size,omitzero"`

	// Request is the id of the request for approval that the record is about.
	Request string `json:"request,omitzero"`
	// Charges are what a call took from budgets.
	Charges []Charge `json:"charges,omitempty"`
	// Grant is the bound or membership that was added or revoked, as JSON.
	Grant json.RawMessage `json:"grant,omitempty"`
	// Candidate is how a Disagreement's other directory decides the call.
	Candidate *Verdict `json:"candidate,omitzero"`
}

// A Rejection is a value that a bound turned down.
type Rejection struct {
	Name   string          `json:"name"`
	Rule   string          `json:"rule"`
	Reason string          `json:"reason,omitzero"`
	Policy string          `json:"policy,omitzero"`
	Value  json.RawMessage `json:"value,omitempty"`
}

// Given is what a decision took from the application and not from the policy
// directory, which a replay would otherwise lack.
type Given struct {
	// Parents are the principal's groups that the directory does not account for.
	Parents []string `json:"parents,omitempty"`
	// Memberships are the like for those groups, and the run-time memberships of
	// the other entities that the decision looked at.
	Memberships []Membership `json:"memberships,omitempty"`
	// Attributes and Tags are the principal's, and App is context.app, in Cedar's JSON.
	Attributes json.RawMessage `json:"attributes,omitempty"`
	Tags       json.RawMessage `json:"tags,omitempty"`
	App        json.RawMessage `json:"app,omitempty"`
	// Sourced are the types of entity that have a source, and Entities what those
	// said of the entities that the decision looked at.
	Sourced  []string `json:"sourced,omitempty"`
	Entities []Entity `json:"entities,omitempty"`
	// Derivations are what the application derived, before and after any narrowing.
	Derivations []Derivation `json:"derivations,omitempty"`
	// Unfiltered is set if the action has rules on results, and this result did not pass through them.
	Unfiltered bool `json:"unfiltered,omitzero"`
	// Bounds are the ids of those that came from a source or the store.
	Bounds []string `json:"bounds,omitempty"`
}

// A Derivation is the derived values that some arguments gave.
type Derivation struct {
	Arguments json.RawMessage `json:"arguments"`
	Values    json.RawMessage `json:"values"`
}

// A Done is an action that had succeeded on a resource.
type Done struct {
	Action   string `json:"action"`
	Resource string `json:"resource"`
	// Since is set if that was after the call was proposed.
	Since bool `json:"since,omitzero"`
}

// An Entity is a source's answer, as far as policy read it.
type Entity struct {
	UID string `json:"uid"`
	// Missing is set if there was no such entity.
	Missing bool     `json:"missing,omitzero"`
	Parents []string `json:"parents,omitempty"`
	// Attributes and Tags are in Cedar's JSON.
	Attributes json.RawMessage `json:"attributes,omitempty"`
	Tags       json.RawMessage `json:"tags,omitempty"`
	// Unread names the attributes that are left out, because no policy of the
	// action read them or because they would show a masked value.
	Unread []string `json:"unread,omitempty"`
}

// A Membership says that an entity was directly in a group.
type Membership struct {
	Member string `json:"member"`
	In     string `json:"in"`
}

// Facts are what was known of the conversation. The zero Facts is the least
// trusted case. What the user wrote is never recorded.
type Facts struct {
	// Tracked is set if the call came from a conversation that is followed.
	Tracked bool `json:"tracked,omitzero"`
	// Trusted is set if nothing untrusted had been read.
	Trusted bool `json:"trusted,omitzero"`
	// Completed are the actions that had succeeded when the call was proposed,
	// and Since those that succeeded between then and its decision.
	Completed []string `json:"completed,omitempty"`
	Since     []string `json:"since,omitempty"`
	// Done is kept only if policy read it, and if it is short and shows no masked value.
	Done []Done `json:"done,omitempty"`
	// FromUser names the proposed arguments whose values the user wrote.
	FromUser []string `json:"from_user,omitempty"`
	// Traced is set if some policy read origins. Only then are Strayed and Origins kept.
	Traced  bool     `json:"traced,omitzero"`
	Strayed bool     `json:"strayed,omitzero"`
	Origins []Origin `json:"origins,omitempty"`
}

// An Origin says where a proposed value came from, as authz.ValueOrigin does,
// but not what the value is.
type Origin struct {
	Argument string `json:"argument"`
	Within   string `json:"within,omitzero"`
	Kind     string `json:"kind"`
	Origin   string `json:"origin"`
	ReadIn   string `json:"read_in,omitzero"`
}

// A Charge is an amount taken from a budget.
type Charge struct {
	Budget string `json:"budget"`
	// By is whose share of the budget it is.
	By string `json:"by,omitzero"`
	// Amount is a decimal number, unless it is masked.
	Amount string `json:"amount"`
}

// A Verdict is how one policy directory decides a call, before any approval is
// sought or budget charged.
type Verdict struct {
	// Result is [Allowed] or a refusal's name.
	Result    string          `json:"result"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Needs     []string        `json:"needs,omitempty"`
	Policies  []string        `json:"policies,omitempty"`
	Directory string          `json:"directory,omitzero"`
}
