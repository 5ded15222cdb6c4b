package model

import (
	"context"
	"errors"
	"slices"
)

// Fallback returns a model that asks each of the models in order until one
// replies, and has the name of the first. A reader of the stream gets a
// [Delta.Reset] before a later model starts afresh.
//
// It stops at a cancellation, and at [ErrContentFilter], so as not to shop for
// a laxer filter. If every model fails, the error holds all their errors.
func Fallback(first Model, rest ...Model) Model {
	return append(fallback{first}, rest...)
}

type fallback []Model

func (f fallback) Name() string {
	if f[0] == nil {
		return "fallback"
	}
	return f[0].Name()
}

func (f fallback) Generate(ctx context.Context, req *Request, stream func(Delta)) (Response, error) {
	if slices.Contains(f, nil) {
		return Response{}, errors.New("model: Fallback was given a nil model")
	}
	var (
		errs  []error
		spent Usage
		shown bool
		relay func(Delta)
	)
	if stream != nil {
		relay = func(d Delta) {
			shown = !d.Reset
			stream(d)
		}
	}
	for _, m := range f {
		if shown {
			relay(Delta{Reset: true})
		}
		resp, err := m.Generate(ctx, req, relay)
		spent = spent.Add(resp.Usage)
		switch {
		case err == nil:
			resp.Usage = spent
			return resp, nil
		case ctx.Err() != nil:
			return Response{Usage: spent}, ctx.Err()
		case errors.Is(err, ErrContentFilter), errors.Is(err, context.Canceled):
			// Alone, or an earlier model's outage would make it look retryable.
			return Response{Usage: spent}, err
		}
		errs = append(errs, err)
	}
	return Response{Usage: spent}, errors.Join(errs...)
}
