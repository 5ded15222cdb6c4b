package authz

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// A Refusal names the reason why a call did not run.
// Each is an error, for [errors.Is].
type Refusal string

// The refusals.
const (
	// NoContext: nobody is signed in, or the dispatch has ended.
	NoContext Refusal = "NoContext"
	// UnknownTool: the name is no tool's.
	UnknownTool Refusal = "UnknownTool"
	// ValidationFailed: the arguments do not fit the tool's schema.
	ValidationFailed Refusal = "ValidationFailed"
	// AuthzDenied: policy does not permit the call, or its resource does not exist.
	AuthzDenied Refusal = "AuthzDenied"
	// DefaultUnavailable: an argument has no usable value, and no default.
	DefaultUnavailable Refusal = "DefaultUnavailable"
	// NoValidArguments: every proposed argument broke a bound.
	NoValidArguments Refusal = "NoValidArguments"
	// SignatureDefaultRejected: the tool's own default breaks a bound.
	SignatureDefaultRejected Refusal = "SignatureDefaultRejected"
	// ArgumentRejected: an argument broke a bound, and may not be replaced.
	ArgumentRejected Refusal = "ArgumentRejected"
	// BudgetExceeded: the call would pass a budget, or [ApprovalOptions.MaxPending].
	BudgetExceeded Refusal = "BudgetExceeded"
	// ApprovalPending: the call waits for a person.
	ApprovalPending Refusal = "ApprovalPending"
	// ApprovalDenied: a person said no.
	ApprovalDenied Refusal = "ApprovalDenied"
	// OutcomeUnknown: the call may already have run, so it is not run again.
	OutcomeUnknown Refusal = "OutcomeUnknown"
	// Unavailable: a source, the store or the audit sink failed.
	Unavailable Refusal = "Unavailable"
	// Suspended: an operator has stopped the principal, the tool or its action.
	Suspended Refusal = "Suspended"
	// Cancelled: the context ended before the call ran.
	Cancelled Refusal = "Cancelled"
)

func (r Refusal) Error() string { return string(r) }

// A Decision is what became of a proposed call.
type Decision struct {
	// Refusal is empty if the call is allowed.
	Refusal Refusal
	// Detail explains a refusal, and is safe to show to the model.
	Detail string

	Key       string
	Principal cedar.EntityUID
	Tool      string
	Action    string
	Resource  cedar.EntityUID
	// Args are the final arguments, as the tool's body receives them.
	// They are nil if the call was refused before they were final.
	Args json.RawMessage

	// Derived are the derived values that the call was decided on, if its tool has any.
	Derived json.RawMessage `json:",omitempty"`

	// Origins say where the values came from, if any policy reads origins.
	Origins []ValueOrigin `json:",omitempty"`

	// Rejected lists the values that broke a bound, in the schema's order.
	Rejected []Rejection
	// Defaults are the principal's defaults that were used.
	Defaults []Default
	// Narrowed names the arguments that were proposed, and then replaced.
	Narrowed []string
	// Allowed comes with a refusal over arguments. It is a JSON object that
	// says, for each bounded argument, what may be passed.
	Allowed json.RawMessage
	// Policies are the ids of the permits that allowed the call or of the
	// policies that denied it. There are none if nothing permits it.
	Policies []string
	// RequestID is the approval request that the call waits for, was denied
	// by, or spent.
	RequestID string

	// Filtered is set, before the tool runs, if a rule on results may apply. Nothing
	// that the tool says may then be shown, not even an error, but for Shown.
	Filtered bool `json:",omitzero"`
	// Hidden names what policy then removed from the result, with "*" for all of it
	// and "orders[]" for a list whose rows were judged. If there is any, Shown is the rest.
	Hidden []string        `json:",omitempty"`
	Shown  json.RawMessage `json:",omitempty"`
	// Receipt is set if the call is for something else to run and report. It holds
	// what was spent, for [Guard.Conclude].
	Receipt json.RawMessage `json:",omitempty"`
	// Seen is what the call adds to [Facts.Seen]: once it is allowed, what it writes
	// and whether it strays, and once it has ended, what its result vouches for too.
	Seen *Seen `json:",omitempty"`

	// Steps tell how the decision was reached. Only [Guard.Decide] fills them.
	Steps []Step

	cause error
	// permit is room for Policies, since most calls match one.
	permit [1]string
	// secrets are shared with the calls nested in this one, if there is a sink.
	secrets *mask.Secrets
	// decoded are Args as policy saw them, lent to package tools while the body runs.
	decoded `json:"-"` //nolint:unused // value.Lend and value.Borrow use its promoted method
}

type decoded = value.Loan //nolint:unused // it keeps the embedded field unexported

// A Rejection is a value that broke a bound.
type Rejection struct {
	Name string `json:"name"`
	// Rule is allow-set, deny-set, pattern, minimum, maximum, under or not-comparable.
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
	// Policy is the id of the bound, or of the permit that holds the ceiling.
	Policy string          `json:"policy"`
	Value  json.RawMessage `json:"value,omitempty"`
}

// A Default is a value that the principal's grants supplied.
type Default struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// A Step is one stage of a decision, for people to read.
type Step struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	// Policies matched at this step, and Bounds were applied at it.
	Policies []string `json:"policies,omitempty"`
	Bounds   []string `json:"bounds,omitempty"`
}

// Err returns nil if the call is allowed, and otherwise a [*RefusedError].
func (d *Decision) Err() error {
	if d.Refusal == "" {
		return nil
	}
	return &RefusedError{d}
}

// Digest identifies the final call, whatever its key: it is the SHA-256, in
// hex, of the principal, tool, action, resource and canonical arguments.
func (d *Decision) Digest() string {
	whole := value.Value{Kind: value.Array, Items: []value.Value{
		value.Str(cedarx.Spell(d.Principal)), value.Str(d.Tool), value.Str(d.Action), value.Str(cedarx.Spell(d.Resource)), call.Reparse(d.Args),
	}}
	text := whole.AppendCanonical(make([]byte, 0, 512))
	sum := sha256.Sum256(text)
	return string(hex.AppendEncode(text[:0], sum[:]))
}

// A RefusedError is a refusal as an error. It wraps the [Refusal] and, after an
// outage or a cancellation, the cause.
type RefusedError struct{ Decision *Decision }

func (e *RefusedError) Error() string {
	s := string(e.Decision.Refusal) + ": " + e.Decision.Detail
	if e.Decision.cause != nil {
		s += " (" + e.Decision.cause.Error() + ")"
	}
	return s
}

// Unwrap returns the refusal's name, and its cause if it has one.
func (e *RefusedError) Unwrap() []error {
	if e.Decision.cause == nil {
		return []error{e.Decision.Refusal}
	}
	return []error{e.Decision.Refusal, e.Decision.cause}
}
