// Package ollama reaches models through an Ollama daemon.
//
//	m, err := ollama.New("qwen3", nil)
//
// A conversation that does not fit the context fails with
// [model.ErrContextTooLong]; left to itself, the daemon would drop its start.
package ollama

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/ollama/ollama/api"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/daemon"
	"github.com/bridle/bridle/model/internal/wire"
)

// maxLine is about the client's limit on a line of the stream.
const maxLine = 8 << 20

// Options configure a model.
type Options struct {
	// URL is the daemon's address, as a URL or in any form that OLLAMA_HOST
	// takes. The default is localhost:11434.
	URL string
	// NumCtx is the size of the context in tokens. The default is 16,384, as
	// a few tools and results fill the 4,096 that the daemon gives a small machine.
	// It overrides the daemon's and the model's own setting.
	NumCtx int
	Retry  model.Retry
	// HTTPClient sends the requests, if set. Redirects are never followed.
	HTTPClient *http.Client
}

// New returns the installed model of that name. It opens no connection.
func New(name string, opts *Options) (model.Model, error) {
	if opts == nil {
		opts = &Options{}
	}
	base, urlErr := daemon.Address(opts.URL)
	sender, retryErr := wire.NewSender("ollama/"+name, "", opts.Retry)
	errs := []error{urlErr, retryErr}
	if strings.TrimSpace(name) == "" {
		errs = append(errs, errors.New("the model has no name: give one that `ollama list` shows"))
	}
	if opts.NumCtx < 0 {
		errs = append(errs, errors.New("NumCtx is negative: use 0 for the default"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("ollama: %w", err)
	}
	return &client{
		name: name, numCtx: cmp.Or(opts.NumCtx, 16384), sender: sender, api: api.NewClient(base, wire.Client(opts.HTTPClient)),
		paid: daemon.InCloud(name) || base.Hostname() == daemon.CloudHost,
	}, nil
}

type client struct {
	name   string
	numCtx int
	sender *wire.Sender
	api    *api.Client
	// paid is for a cloud model, whose replies the daemon relays with no mark.
	paid bool
}

func (c *client) Name() string { return c.sender.Name }

func (c *client) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	req, err := wire.WithoutDocuments(req, func(*model.Document) bool { return true }, "Ollama takes no PDF, only its text or images of its pages")
	if err != nil {
		return model.Response{}, c.sender.Explain(err)
	}
	return c.sender.MindAttachments(req, func(req *model.Request) (model.Response, error) { return c.send(ctx, req, stream) })
}

func (c *client) send(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	chat, err := c.encode(req)
	if err != nil {
		return model.Response{}, c.sender.Explain(err)
	}
	return c.sender.Send(ctx, stream, func(ctx context.Context, piece func(model.Delta)) (model.Response, error) {
		var (
			content  wire.Content
			thinking strings.Builder
			calls    []model.Call
			last     api.ChatResponse
			begun    bool
		)
		err := c.api.Chat(ctx, chat, func(r api.ChatResponse) error {
			last, begun = r, true
			shown := content.Add(r.Message.Content)
			shown.Reasoning = r.Message.Thinking + shown.Reasoning
			thinking.WriteString(r.Message.Thinking)
			for _, call := range r.Message.ToolCalls {
				calls = append(calls, model.Call{ID: call.ID, Name: call.Function.Name, Args: arguments(&call.Function.Arguments)})
			}
			if r.Message.Content != "" || r.Message.Thinking != "" || r.Message.ToolCalls != nil {
				piece(shown)
			}
			if r.Done {
				return io.EOF // rather than wait for the connection to close
			}
			return nil
		})
		if !last.Done {
			if err == nil || !wire.BadCall(c.sender.Explain(err)) {
				return model.Response{Usage: model.Usage{CostUnknown: begun && (c.paid || last.RemoteHost != "")}}, c.explain(err)
			}
			calls = nil
		}
		piece(content.End())
		resp := model.Response{
			Usage:     model.Usage{InputTokens: max(0, last.PromptEvalCount), OutputTokens: max(0, last.EvalCount), CostUnknown: c.paid || last.RemoteHost != ""},
			Truncated: last.DoneReason == "length",
			BadCall:   !last.Done,
			Model:     last.Model,
		}
		if cached := last.PromptEvalCachedCount; cached != nil {
			resp.Usage.CacheReadTokens = max(0, *cached)
		}
		reasoning := model.Reasoning{Provider: c.Name(), Text: thinking.String() + content.Thinking()}
		resp.Message = wire.Reply(req, content.Text(), calls, reasoning, resp.Truncated)
		return resp, nil
	})
}

// explain adds the mend to the failures that have one.
func (c *client) explain(err error) error {
	switch {
	case err == nil:
		return wire.Broken("the stream ended before the reply did")
	case errors.Is(err, bufio.ErrTooLong):
		return wire.TooLarge(maxLine)
	case strings.HasPrefix(err.Error(), "{"):
		// The client makes an error of any line that it cannot decode.
		if detail := wire.ParseObject([]byte(err.Error())).Get("error"); detail != nil {
			return wire.Failure(0, string(detail))
		}
		return wire.Broken("a piece of the reply cannot be read")
	}
	e := c.sender.Explain(err)
	switch {
	case errors.Is(e, model.ErrContextTooLong):
		e.Reason += fmt.Sprintf(": trim the conversation, or raise NumCtx from %d if the model takes more", c.numCtx)
	case e.Status == http.StatusNotFound && strings.Contains(e.Reason, "model"):
		e.Reason += ": run `ollama pull " + c.name + "`"
	case e.Status == http.StatusNotFound:
		e.Reason += ": the URL is not that of an Ollama daemon"
	}
	return e
}
