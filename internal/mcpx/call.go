package mcpx

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/frame"
	"github.com/bridle/bridle/internal/ident"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// A Relay joins a client's call to the upstream's, through the Set. Progress
// and cancellation pass along it, and the answer comes back whole.
type Relay struct {
	// Progress is nil if the client asked for none.
	Progress func(*mcp.ProgressNotificationParams)

	// mu is for a body that ran out of time, and was left behind.
	mu      sync.Mutex
	result  json.RawMessage
	refused *jsonrpc.Error
}

type relayKey struct{}

// In returns a context for the call that r relays.
func (r *Relay) In(ctx context.Context) context.Context { return context.WithValue(ctx, relayKey{}, r) }

// Answer returns the upstream's result or its error, or neither if it gave none.
func (r *Relay) Answer() (json.RawMessage, *jsonrpc.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result, r.refused
}

func (r *Relay) keep(result json.RawMessage, refused *jsonrpc.Error) {
	if r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.result, r.refused = result, refused
	}
}

var errChanged = errors.New("the server has changed or removed this tool")

// body returns the function that runs one of the server's tools.
func (m *Mirror[D]) body(c candidate) func(context.Context, D, json.RawMessage) (tools.Output, error) {
	return func(ctx context.Context, deps D, args json.RawMessage) (tools.Output, error) {
		credentials, err := m.credentials(ctx, deps)
		if err != nil {
			return tools.Output{}, fmt.Errorf("%w: %w", tools.Errorf("There are no credentials for its server, so %w.", tools.ErrNoEffect), err)
		}
		x := &exchange{method: methodCall}
		relay, _ := ctx.Value(relayKey{}).(*Relay)
		if relay != nil {
			var cancel context.CancelFunc
			ctx, cancel = frame.From(ctx).Interruptible(ctx)
			defer cancel()
			if relay.Progress != nil {
				defer x.relayProgress(relay.Progress)()
			}
		}

		result, secrets, err := m.send(ctx, c, credentials, x, args)
		refused, answered := errors.AsType[*jsonrpc.Error](err)
		switch {
		case err == nil:
			return read(result, secrets, relay)
		case answered:
			if relay.keep(nil, refused); !x.delivered.Load() {
				return tools.Output{}, tools.Errorf("Its server did not take the call, so %w: %s", tools.ErrNoEffect, refused.Message)
			}
			return tools.Output{}, tools.Errorf("Its server said: %s", refused.Message)
		case errors.Is(err, errChanged):
			return tools.Output{}, tools.Errorf("Its server has changed or removed it, so %w.", tools.ErrNoEffect)
		case ctx.Err() != nil:
			err = ctx.Err()
		}
		told := tools.Errorf("Its server gave no answer.")
		if !x.delivered.Load() {
			told = tools.Errorf("Its server did not take the call, so %w.", tools.ErrNoEffect)
		} else if !c.plan.Options.ReadOnly {
			err = fmt.Errorf("%w (%w)", err, authz.OutcomeUnknown)
		}
		return tools.Output{}, fmt.Errorf("%w: %w", told, m.Upstream.named(err))
	}
}

func (m *Mirror[D]) credentials(ctx context.Context, deps D) (Credentials, error) {
	if m.Credentials == nil {
		return Credentials{}, nil
	}
	c, err := m.Credentials(ctx, deps)
	if err == nil && c.Blank() {
		err = errors.New("the caller's are empty, and the source's own are never used in their place")
	}
	return c, err
}

// send makes the call. It tries again, on a new session, only if the server
// certainly did not take it.
func (m *Mirror[D]) send(ctx context.Context, c candidate, credentials Credentials, x *exchange, args json.RawMessage) (result json.RawMessage, secrets *secrets, err error) {
	params := &mcp.CallToolParams{Name: c.Name, Arguments: args}
	if x.progress != nil {
		params.SetProgressToken(x.token)
	}
	for range 2 {
		connected := false
		err = m.Upstream.use(ctx, credentials, func(ctx context.Context, s *session) error {
			connected, secrets = true, s.secrets
			l, err := m.Upstream.listOn(ctx, s)
			if err != nil {
				return err
			}
			// A server may show each caller another schema, unless the tool is pinned.
			if now := l.byName[c.Name]; (m.Credentials == nil || c.plan.Pin != "") && (now == nil || now.Pin != c.Pin) {
				return errChanged
			}
			_, err = s.CallTool(x.in(ctx), params)
			result, err = s.answer(x, err)
			if err != nil && ctx.Err() == nil && (x.response.Load() == nil || !x.delivered.Load()) {
				m.Upstream.drop(s) // it is broken, or the server has forgotten it
			}
			return err
		})
		if err == nil || !connected || x.delivered.Load() || ctx.Err() != nil || errors.Is(err, errChanged) {
			break
		}
		x.response.Store(nil)
	}
	return result, secrets, err
}

// relayProgress passes x's progress to report. The function that it returns
// passes on what is left, and stops.
func (x *exchange) relayProgress(report func(*mcp.ProgressNotificationParams)) func() {
	x.token, x.progress = ident.New(), make(chan *mcp.ProgressNotificationParams, 256)
	var running sync.WaitGroup
	running.Go(func() {
		for p := <-x.progress; p != nil; p = <-x.progress {
			report(p)
		}
	})
	return func() { x.progress <- nil; running.Wait() }
}

// A block is one item of a result's content.
type block struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Data     string `json:"data"`
	MIMEType string `json:"mimeType"`
	URI      string `json:"uri"`
	Resource *block `json:"resource"`
}

// read makes a tool's output, or its failure, of the server's result.
func read(result json.RawMessage, secrets *secrets, relay *Relay) (tools.Output, error) {
	var r struct {
		Content    json.RawMessage `json:"content"`
		Structured json.RawMessage `json:"structuredContent"`
		IsError    bool            `json:"isError"`
		ResultType string          `json:"resultType"`
	}
	if err := decode(result, &r); err != nil || result[0] != '{' {
		return tools.Output{}, tools.Errorf("Its server's answer is not a tool's result (%w).", authz.OutcomeUnknown)
	}
	if r.ResultType != "" && r.ResultType != "complete" {
		return tools.Output{}, tools.Errorf("Its server asked for more input, which cannot be given here.")
	}
	if r.IsError {
		result = secrets.within(result)
	}
	if relay.keep(result, nil); relay != nil && !r.IsError {
		return tools.Output{JSON: result}, nil
	}

	var out tools.Output
	var blocks []block
	if len(r.Content) > 0 && decode(r.Content, &blocks) != nil {
		return out, tools.Errorf("The content of its server's answer cannot be read (%w).", authz.OutcomeUnknown)
	}
	for _, b := range blocks {
		out.Parts = append(out.Parts, b.part())
	}
	if string(r.Structured) != "null" {
		out.JSON = r.Structured
	}
	if r.IsError {
		text := strings.TrimSpace(model.Message{Parts: out.Parts}.Text())
		if text == "" {
			text = string(out.JSON)
		}
		return tools.Output{}, tools.Errorf("%s", secrets.Replace(text))
	}
	return out, nil
}

func (b block) part() model.Part {
	switch b.Type {
	case "text":
		return model.Part{Text: b.Text}
	case "image":
		if data, err := base64.StdEncoding.DecodeString(b.Data); err == nil && len(data) > 0 {
			return model.Part{Image: &model.Image{MediaType: b.MIMEType, Data: data}}
		}
	case "resource_link":
		return model.Part{Text: "[a link to " + b.URI + "]"}
	case "resource":
		if b.Resource != nil && b.Resource.Text != "" {
			return model.Part{Text: b.Resource.Text}
		}
	}
	return model.Part{Text: fmt.Sprintf("[content of the type %.40q, which cannot be shown]", b.Type)}
}
