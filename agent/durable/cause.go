package durable

import (
	"errors"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// ErrWorkersLost is the cause of a run whose worker or job was lost [Config.Attempts] times in a row.
var ErrWorkersLost = errors.New("durable: the run kept losing its worker or its job")

var (
	errDeps    = errors.New("durable: the deps cannot be rebuilt")
	errTimeout = errors.New("durable: a request to the model, or the start of a run, outlasted Config.Timeout")
	errLoad    = errors.New("durable: the stored conversation cannot be loaded")
)

// A cause is what is stored of an error. Its words are Bridle's or a provider's,
// and never the application's.
type cause struct {
	// Code is one of classes, and Refusal an [authz.Refusal]. Either may be empty.
	Code    string `json:"code,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	Text    string `json:"text"`
}

// classes are the errors that outlive storage. Their codes never change.
var classes = []struct {
	code string
	err  error
}{
	{"turns", agent.ErrTurnLimit}, {"calls", agent.ErrCallLimit}, {"refusals", agent.ErrRefusalLimit}, {"repeats", agent.ErrRepeatLimit},
	{"no-answer", agent.ErrNoAnswer}, {"tokens", agent.ErrTokenLimit}, {"cost", agent.ErrCostLimit}, {"depth", agent.ErrDepthLimit},
	{"owner", agent.ErrNotOwner}, {"truncated", agent.ErrTruncated},
	{"authentication", model.ErrAuthentication}, {"credit", model.ErrCredit}, {"rate", model.ErrRate}, {"context", model.ErrContextTooLong},
	{"filter", model.ErrContentFilter}, {"transient", model.ErrTransient}, {"rejected", model.ErrRejected},
	{"lost", ErrWorkersLost}, {"deps", errDeps}, {"timeout", errTimeout}, {"load", errLoad},
}

func causeOf(err error) *cause {
	const logged = "; the worker's log has the rest"
	c := &cause{Text: "durable: the run failed" + logged}
	if refusal, ok := errors.AsType[authz.Refusal](err); ok {
		c.Refusal, c.Text = string(refusal), "durable: the run ended with "+string(refusal)+logged
	}
	for _, class := range classes {
		if errors.Is(err, class.err) {
			c.Code, c.Text = class.code, class.err.Error()
			break
		}
	}
	if failed, ok := errors.AsType[*tools.FailedError](err); ok {
		c.Text = "durable: tool " + failed.Tool + " failed" + logged
	} else if provider, ok := errors.AsType[*model.Error](err); ok {
		c.Text = provider.Error()
	}
	return c
}

func (c *cause) Error() string { return c.Text }

func (c *cause) Is(target error) bool {
	for _, class := range classes {
		if class.code == c.Code && class.err == target {
			return true
		}
	}
	return c.Refusal != "" && target == error(authz.Refusal(c.Refusal))
}

// transient reports whether another attempt may get past err.
func transient(err error) bool {
	return model.Retryable(err) || errors.Is(err, authz.Unavailable) || errors.Is(err, errTimeout) || errors.Is(err, errLoad) ||
		errors.Is(err, errDeps) && !errors.Is(err, authz.NoContext)
}
