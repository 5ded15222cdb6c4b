package frame

import (
	"context"

	"github.com/bridle/bridle/authz"
)

// A Host is the run that a dispatch belongs to. It keeps the writes of unknown
// outcome, so that a call nested in a guest dispatch repeats none of them.
type Host interface {
	// Doubts returns their keys, by digest.
	Doubts(guest *Frame) map[string]string
	// Adopt adds to them.
	Adopt(guest *Frame, unknown map[string]string)
	// NoteWrite has a write share the guest's fate, if that comes to be unknown.
	NoteWrite(guest *Frame, d *authz.Decision)
}

// HostKey is the context's key for the innermost [Host].
type HostKey struct{}

// A Hosted is the journal of a call that a tool's own code makes in a run.
type Hosted struct {
	Host
	Guest *Frame
}

// Starting implements [authz.Journal]. It saves nothing, since the tool may be
// in a transaction, and is not to be stopped half way.
func (h Hosted) Starting(_ context.Context, d *authz.Decision) error {
	h.NoteWrite(h.Guest, d)
	return nil
}

// Unsettled implements [authz.Journal].
func (h Hosted) Unsettled() map[string]string { return h.Doubts(h.Guest) }
