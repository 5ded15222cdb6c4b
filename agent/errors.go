package agent

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/bridle/bridle/authz"
)

// The errors of [Limits], for [errors.Is].
var (
	ErrTurnLimit    = errors.New("agent: too many turns")
	ErrCallLimit    = errors.New("agent: too many tool calls")
	ErrRefusalLimit = errors.New("agent: too many refusals")
	ErrRepeatLimit  = errors.New("agent: a call is being repeated")
	ErrNoAnswer     = errors.New("agent: the model gave no usable answer")
	ErrTokenLimit   = errors.New("agent: too many tokens")
	ErrCostLimit    = errors.New("agent: too much cost")
	ErrDepthLimit   = errors.New("agent: too many levels of sub-agents")
)

// ErrNotOwner is the error of a run on another principal's conversation, and of
// one whose deps come to belong to another principal.
var ErrNotOwner = errors.New("agent: the conversation belongs to another principal")

// ErrTruncated comes with an answer that the model's token cap cut short.
var ErrTruncated = errors.New("agent: the answer was cut off at the model's token cap")

// A WaitingError is a pause: calls wait for a person's approval. Save the
// conversation, and run it again once they are decided.
type WaitingError struct{ Calls []WaitingCall }

// A WaitingCall is a call that has not run, and the request that would let it.
type WaitingCall struct {
	Tool string `json:"tool"`
	// Args are the final arguments, which are what is being approved.
	Args      json.RawMessage `json:"args"`
	RequestID string          `json:"request_id"`
}

func (e *WaitingError) Error() string {
	calls := make([]string, len(e.Calls))
	for i, c := range e.Calls {
		calls[i] = c.Tool + " (request " + c.RequestID + ")"
	}
	return "agent: waiting for approval of " + strings.Join(calls, ", ")
}

// Unwrap returns [authz.ApprovalPending].
func (e *WaitingError) Unwrap() error { return authz.ApprovalPending }
