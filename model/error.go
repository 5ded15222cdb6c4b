package model

import (
	"errors"
	"strconv"
	"time"
)

// The classes of a provider's failure, for [errors.Is].
var (
	ErrAuthentication = errors.New("authentication failed")
	ErrCredit         = errors.New("out of credit")
	ErrRate           = errors.New("rate limited")
	ErrContextTooLong = errors.New("context too long")
	ErrContentFilter  = errors.New("stopped by a content filter")
	ErrTransient      = errors.New("temporary failure")
	ErrRejected       = errors.New("request rejected")
)

// An Error is a provider's failure. It never holds a key.
type Error struct {
	// Class is one of the package's Err values.
	Class error
	// Model is the [Model.Name] of the model that failed.
	Model string
	// Status is the HTTP status or the code in the body, if there was one.
	Status int
	// Reason is the cause, in the provider's own words where it gave any.
	Reason string
	// RetryAfter is how long the provider asked to be left alone.
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	s := e.Model
	if e.Class != nil {
		s += ": " + e.Class.Error()
	}
	if e.Status != 0 {
		s += " (" + strconv.Itoa(e.Status) + ")"
	}
	return s + ": " + e.Reason
}

// Unwrap returns the class.
func (e *Error) Unwrap() error { return e.Class }

// Retryable reports whether the same request may succeed later.
func Retryable(err error) bool {
	return errors.Is(err, ErrRate) || errors.Is(err, ErrTransient)
}
