package model

import "time"

// Retry says how a provider deals with failures that may pass: a rate limit,
// a server's error, a stream that breaks or stalls. A zero field has its default.
type Retry struct {
	// Attempts is the most times that a request is sent. The default is 3.
	Attempts int
	// Delay is the wait before the second attempt, and doubles after it.
	// A provider's Retry-After, if longer, wins. The default is half a second.
	Delay time.Duration
	// IdleTimeout is the longest wait for the next piece of a reply, the first
	// included. The default is five minutes, as models can think in silence.
	IdleTimeout time.Duration
}
