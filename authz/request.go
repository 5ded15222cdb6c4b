package authz

import (
	"context"
	"encoding/json"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
)

// A Request is a proposed call.
type Request struct {
	Principal Principal
	Tool      string
	// Args is the JSON that was proposed, which need not be valid.
	Args  string
	Facts Facts
	// Key identifies the call across attempts. If empty, one is made.
	// One of more than 256 bytes is [ValidationFailed].
	Key string
	// Parent, if set, is the decision of the call that this one is made inside.
	// Such a call never waits for approval. Audit records name the parent, and
	// mask in each of the two calls what the other masks.
	Parent *Decision
	// Internal lets the call reach internal tools. It is for a tool's own code,
	// and never for what a model proposes.
	Internal bool
	// Approval is the id of the one approval request that the call may spend.
	// If it is set, the call runs only by spending it.
	Approval string
	// Exact refuses the call as [ArgumentRejected] unless Args are the final arguments.
	Exact bool
	// Journal, if set, keeps the call from being repeated after a crash.
	Journal Journal

	// Derive gives the derived values of a tool that has any, as a JSON object, for
	// its completed arguments. An error that has a method ForModel() string is told
	// to the model, and any other makes the call [Unavailable].
	Derive func(ctx context.Context, args json.RawMessage) (json.RawMessage, error)
	// Entities answer for this call alone. What they do not find is asked of [Options.Entities].
	Entities map[cedar.EntityType]EntitySource
	// Filters promises that the result will be given in [Outcome.Result], and that
	// no more of it will be shown than the decision then allows. Without it, a rule
	// on results that could apply denies the call.
	Filters bool

	// MaxBytes and MaxDepth limit Args. The defaults are 1 MiB and 64 levels.
	MaxBytes, MaxDepth int
}

// Facts are what is known of the conversation in which a call was proposed.
// The zero Facts are the least trusted: no conversation is known.
type Facts struct {
	// Known reports that there is a conversation. Without one,
	// context.run.completed is absent, and a policy that reads it fails closed.
	Known bool
	// Run is the conversation's id, for audit records.
	Run string
	// Trusted reports that no untrusted text had been read.
	// It is the opposite of context.run.untrusted.
	Trusted bool
	// Completed are the actions that had succeeded when the call was proposed,
	// and CompletedSince those that have since. The call must be allowed both
	// with and without the latter.
	Completed, CompletedSince []string
	// Done and DoneSince are the like, with their resources. Unless they account
	// for every completed action, context.run.done is absent.
	Done, DoneSince []Done
	// UserMessages are the user's own words, which context.from_user is judged by.
	UserMessages []string
	// Seen is what context.origin and context.run.strayed are judged by.
	Seen *Seen
}

// A Done is a call that succeeded.
type Done struct {
	Action   string          `json:"action"`
	Resource cedar.EntityUID `json:"resource"`
}

// fill gives twin the facts as the stages take them.
func (f *Facts) fill(twin *call.Facts) {
	twin.Known, twin.Run, twin.Trusted, twin.Strayed = f.Known, f.Run, f.Trusted, f.Seen.inner().HasStrayed(f.Known, f.Trusted)
	twin.Completed, twin.CompletedSince, twin.UserMessages = f.Completed, f.CompletedSince, f.UserMessages
}

// addDone completes a twin. Few policies read it, and so few calls pay for the copy.
func (f *Facts) addDone(twin *call.Facts) {
	convert := func(d Done) call.Done { return call.Done(d) }
	twin.Done, twin.DoneSince = call.Map(f.Done, convert), call.Map(f.DoneSince, convert)
}

// A Journal remembers the writes whose outcome nobody knows. An agent keeps
// one in each conversation.
type Journal interface {
	// Starting is called just before a call that is not read-only runs.
	// Its error stops the call.
	Starting(ctx context.Context, d *Decision) error
	// Unsettled returns the keys of the calls that started and gave no result,
	// by [Decision.Digest].
	Unsettled() map[string]string
}

// An Outcome is how a call's body ended.
type Outcome struct {
	Err error
	// NoEffect reports that the body failed without doing anything, so that
	// what it reserved of any budget is given back.
	NoEffect bool
	// Denied reports that the body itself refused. The decision then reads
	// like any other that is [AuthzDenied].
	Denied bool
	// Untrusted reports that the body, or a call inside it, read untrusted text.
	Untrusted bool
	// Size is the length of the result, in bytes.
	Size int
	// Result is the result as JSON, or "" if it has no such form. It is read only
	// if the decision is Filtered, or has a Seen.
	Result string
}
