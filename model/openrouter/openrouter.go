// Package openrouter reaches models through OpenRouter, or through any other
// server that speaks OpenAI's chat completions.
//
//	m, err := openrouter.New("openrouter/auto", &openrouter.Options{Key: key})
//
// It reads no environment variable; package tiers does that.
package openrouter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

const defaultURL = "https://openrouter.ai/api/v1"

// Options configure a model.
type Options struct {
	// Key is the API key. OpenRouter needs one; a server at another URL may not.
	Key string
	// URL is the address under which chat/completions lies. The default is OpenRouter's.
	URL string
	// Plain leaves OpenRouter's additions to OpenAI's format out of requests,
	// for a server that refuses fields that it does not know.
	Plain bool
	// Routing chooses among the providers that serve the model.
	Routing Routing
	Retry   model.Retry
	// HTTPClient sends the requests, if set. Redirects are never followed.
	HTTPClient *http.Client
}

// Routing tells OpenRouter which providers may serve a request. Whatever it
// says, a request with tools goes only to those that support all its parameters.
type Routing struct {
	// Order lists the providers to try first, Only those that may be used, and
	// Ignore those that may not.
	Order, Only, Ignore []string
	// Sort is "price", "throughput" or "latency".
	Sort string
	// NoFallbacks fails a request rather than go beyond the first choice or Order.
	NoFallbacks bool
	// NoDataCollection rules out providers that may store or train on requests.
	NoDataCollection bool
	// ZeroDataRetention admits only endpoints that keep nothing.
	ZeroDataRetention bool
}

// New returns the model that the server knows by name. It opens no connection.
func New(name string, opts *Options) (model.Model, error) {
	if opts == nil {
		opts = &Options{}
	}
	key, keyErr := wire.ParseKey(opts.Key, opts.URL == "")
	base, urlErr := wire.ParseURL(cmp.Or(opts.URL, defaultURL))
	sender, retryErr := wire.NewSender("openrouter/"+strings.TrimPrefix(name, "openrouter/"), key, opts.Retry)
	routing, routingErr := opts.Routing.encode(opts.Plain)
	errs := []error{keyErr, urlErr, retryErr, routingErr}
	if strings.TrimSpace(name) == "" {
		errs = append(errs, errors.New(`the model has no name: give one such as "openrouter/auto"`))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("openrouter: %w", err)
	}
	// Not openai.NewClient, which would send OPENAI_API_KEY and more to this URL.
	options := []option.RequestOption{
		option.WithBaseURL(base.String() + "/"),
		option.WithHTTPClient(wire.Client(opts.HTTPClient)),
		option.WithMaxRetries(0),
		option.WithHeader("Accept", "text/event-stream"),
	}
	if key != "" {
		options = append(options, option.WithAPIKey(key))
	}
	return &client{name: name, plain: opts.Plain, routing: routing, sender: sender, service: openai.NewChatCompletionService(options...)}, nil
}

type client struct {
	name    string
	plain   bool
	routing provider
	sender  *wire.Sender
	service openai.ChatCompletionService
	// completionTokens is set once the server is known to want that name for MaxTokens.
	completionTokens atomic.Bool
}

func (c *client) Name() string { return c.sender.Name }

func (c *client) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	return c.sender.MindAttachments(req, func(req *model.Request) (model.Response, error) {
		known := c.completionTokens.Load()
		var spent model.Usage
		send := func(req *model.Request, completionTokens bool) (model.Response, error) {
			resp, err := c.send(ctx, req, completionTokens, stream)
			spent = spent.Add(resp.Usage)
			resp.Usage = spent
			return resp, err
		}
		resp, err := send(req, known)
		if !known && errors.Is(err, model.ErrRejected) && wantsCompletionTokens.MatchString(err.Error()) {
			c.completionTokens.Store(true)
			resp, err = send(req, true)
		}
		if wire.StaleThinking(err) {
			return send(withoutThinking(req), c.completionTokens.Load())
		}
		return resp, err
	})
}

// wantsCompletionTokens matches a refusal of max_tokens that names its successor.
// That is not sent unasked, since a server that ignored it would set no cap.
var wantsCompletionTokens = regexp.MustCompile(`(?i)\bmax_tokens\W* is (not supported|unsupported|deprecated).*\bmax_completion_tokens\b`)

func (c *client) send(ctx context.Context, req *model.Request, completionTokens bool, stream func(model.Delta)) (model.Response, error) {
	body, err := c.encode(req, completionTokens)
	if err != nil {
		return model.Response{}, c.sender.Explain(err)
	}
	// OpenRouter does not bill a reply that it ends with an error, but a provider
	// may bill the account's own key. Only a later, whole reply shows which it was.
	costUnknown := false
	resp, err := c.sender.Send(ctx, stream, func(ctx context.Context, piece func(model.Delta)) (model.Response, error) {
		// The SDK's own types lose reasoning and quote exact numbers, and its
		// accumulator fuses calls, so both bodies are ours.
		var resp *http.Response
		_, err := c.service.New(ctx, openai.ChatCompletionNewParams{},
			option.WithRequestBody("application/json", body), option.WithResponseBodyInto(&resp))
		if e, ok := errors.AsType[*model.Error](err); ok && wire.BadCall(e) {
			return model.Response{Message: model.Message{Role: model.RoleAssistant}, BadCall: true, Usage: model.Usage{CostUnknown: true}}, nil
		}
		if err != nil {
			return model.Response{}, advise(err)
		}
		defer resp.Body.Close()
		r := reply{piece: piece}
		if err := r.read(resp.Body); err != nil {
			if e, ok := errors.AsType[*model.Error](err); ok {
				wire.NoteWait(e, resp.Header)
			}
			if r.priced && (r.finish == "" || r.reopened) { // that was only the cost so far
				r.usage.CostUnknown = true
			}
			if r.failed && r.usage.CostUnknown && !r.ownKey && !c.plain {
				costUnknown, r.usage.CostUnknown = true, false
			}
			return model.Response{Usage: r.usage}, err
		}
		costUnknown = costUnknown && r.ownKey
		return r.response(req, c.Name()), nil
	})
	resp.Usage.CostUnknown = resp.Usage.CostUnknown || costUnknown
	return resp, err
}

// advise adds the mend to a failure that our own require_parameters brings about.
func advise(err error) error {
	if e, ok := errors.AsType[*model.Error](err); ok && e.Status == http.StatusNotFound && strings.Contains(e.Reason, "requested parameters") {
		e.Reason += " (a request with tools needs a provider that takes every setting: leave Settings.Temperature and Settings.Reasoning unset, or choose another model)"
	}
	return err
}
