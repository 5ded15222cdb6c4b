// Package anthropic reaches Claude through Anthropic's Messages API, or through
// any other server that speaks it.
//
//	m, err := anthropic.New("claude-sonnet-5-5", &anthropic.Options{Key: key})
//
// Prompts are cached unless [model.Settings.Cache] says otherwise. It looks for
// no key or address in the environment; package tiers does that.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

const defaultURL = "https://api.anthropic.com"

// Options configure a model.
type Options struct {
	// Key is the API key. Anthropic needs one; a server at another URL may not.
	Key string
	// URL is the address under which v1/messages lies. The default is Anthropic's.
	URL string
	// Prices give a reply its cost, which the API does not report. Without
	// them the cost is unknown.
	Prices Prices
	Retry  model.Retry
	// HTTPClient sends the requests, if set. Redirects are never followed.
	HTTPClient *http.Client
	// SDK holds options of Anthropic's SDK, which are applied after the fields
	// above. Those of its packages bedrock and vertex reach these clouds, and
	// need no Key.
	SDK []option.RequestOption
}

// New returns the model that the server knows by name. It opens no connection.
func New(name string, opts *Options) (model.Model, error) {
	if opts == nil {
		opts = &Options{}
	}
	key, keyErr := wire.ParseKey(opts.Key, opts.URL == "" && len(opts.SDK) == 0)
	base, urlErr := wire.ParseURL(cmp.Or(opts.URL, defaultURL))
	sender, retryErr := wire.NewSender("anthropic/"+name, key, opts.Retry)
	errs := []error{keyErr, urlErr, retryErr, opts.Prices.check()}
	if strings.TrimSpace(name) == "" {
		errs = append(errs, errors.New(`the model has no name: give one such as "claude-sonnet-5-5"`))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("anthropic: %w", err)
	}
	// Not sdk.NewClient, which would send ANTHROPIC_API_KEY or a stored login to this URL.
	options := []option.RequestOption{
		option.WithBaseURL(strings.TrimSuffix(base.String(), "/v1") + "/"),
		option.WithHTTPClient(wire.Client(opts.HTTPClient)),
		option.WithoutOpenTelemetry(), // package agentotel has a span for each request
	}
	if key != "" {
		options = append(options, option.WithAPIKey(key))
	}
	options = append(append(options, opts.SDK...), option.WithMaxRetries(0))
	return &client{name: name, prices: opts.Prices, sender: sender, service: sdk.NewMessageService(options...)}, nil
}

type client struct {
	name    string
	prices  Prices
	sender  *wire.Sender
	service sdk.MessageService
}

func (c *client) Name() string { return c.sender.Name }

func (c *client) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	return c.sender.MindAttachments(req, func(req *model.Request) (model.Response, error) {
		resp, err := c.send(ctx, req, false, stream)
		if wire.StaleThinking(err) {
			spent := resp.Usage
			resp, err = c.send(ctx, req, true, stream)
			resp.Usage = resp.Usage.Add(spent)
		}
		return resp, err
	})
}

// send asks once, with retries. If afresh is set, all earlier thinking is left out.
func (c *client) send(ctx context.Context, req *model.Request, afresh bool, stream func(model.Delta)) (model.Response, error) {
	params, err := c.encode(req, afresh)
	if err != nil {
		return model.Response{}, c.sender.Explain(err)
	}
	return c.sender.Send(ctx, stream, func(ctx context.Context, piece func(model.Delta)) (model.Response, error) {
		events := c.service.NewStreaming(ctx, params)
		defer events.Close()
		r := reply{piece: piece, blocks: map[int64]*block{}}
		var resp model.Response
		err := r.read(events)
		if e, ok := errors.AsType[*model.Error](err); ok && wire.BadCall(e) {
			resp, err = model.Response{Message: model.Message{Role: model.RoleAssistant}, BadCall: true}, nil
		} else if err == nil {
			resp = r.response(req, c.Name(), afresh)
		}
		resp.Usage = c.prices.charge(r.usage)
		// A reply is billed for what was never counted too, as when it broke off.
		if (r.begun || err == nil) && (!r.counted || resp.Usage.InputTokens <= 0) {
			resp.Usage.CostUnknown = true
		}
		return resp, err
	})
}
