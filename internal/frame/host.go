package frame

import (
	"context"
	"errors"

	"github.com/bridle/bridle/authz"
)

// A Host is the run that a dispatch belongs to. It keeps the writes of unknown
// outcome, so that a call nested in a guest dispatch repeats none of them.
type Host interface {
	// Doubts returns their keys, by digest.
	Doubts(guest *Frame) map[string]string
	// BeginWrite notes a write that will be in doubt if the guest is given up on
	// before EndWrite, which says whether it is in doubt by itself.
	BeginWrite(guest *Frame, d *authz.Decision)
	EndWrite(guest *Frame, d *authz.Decision, unknown bool)
}

// HostKey is the context's key for the innermost [Host].
type HostKey struct{}

// A Hosted is the journal of one call that a tool's own code makes in a run.
type Hosted struct {
	Host  Host
	Guest *Frame

	started *authz.Decision
}

// Starting implements [authz.Journal]. It saves nothing, since the tool may be
// in a transaction, and is not to be stopped half way.
func (h *Hosted) Starting(_ context.Context, d *authz.Decision) error {
	h.started = d
	h.Host.BeginWrite(h.Guest, d)
	return nil
}

// Unsettled implements [authz.Journal].
func (h *Hosted) Unsettled() map[string]string { return h.Host.Doubts(h.Guest) }

// End takes the call's error.
func (h *Hosted) End(err error) {
	if h.started != nil {
		h.Host.EndWrite(h.Guest, h.started, errors.Is(err, authz.OutcomeUnknown))
	}
}
