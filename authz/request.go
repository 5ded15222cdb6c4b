package authz

import "context"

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
	// UserMessages are the user's own words, which context.from_user is judged by.
	UserMessages []string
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
	// Size is the length of the result, in bytes.
	Size int
}
