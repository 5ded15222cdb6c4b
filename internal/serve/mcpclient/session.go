package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/internal/serve/mcpwire"
)

const (
	connectWithin = 30 * time.Second
	// maxTools also bounds the pages of a list.
	maxTools = 2000
	// lastWithSessions is the last version of the protocol that has a handshake.
	lastWithSessions = "2025-11-25"
)

// A session is one connection to a server, under one set of credentials.
type session struct {
	*mcp.ClientSession
	secrets *secrets
	inbox   inbox

	// ready is closed once the session is connected, or err is set.
	ready chan struct{}
	err   error

	// listing lets one caller at a time fetch the list. It is stale once epoch moves on.
	listing chan struct{}
	epoch   atomic.Int64
	list    atomic.Pointer[toolList]

	// The upstream's lock guards these.
	key   fingerprint
	users int
	used  time.Time
}

type toolList struct {
	epoch  int64
	tools  []*Definition
	byName map[string]*Definition
}

// connect opens the session.
func (s *session) connect(ctx context.Context, e *Endpoint, log *slog.Logger) error {
	client := mcp.NewClient(mcpwire.Implementation("bridle"), &mcp.ClientOptions{
		// With roots on offer, some servers would give up the folders that they were started with.
		Capabilities:   &mcp.ClientCapabilities{},
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
		// This makes the SDK subscribe. It is the inbox that hears of a change.
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {},
	})
	client.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if method == mcpwire.MethodListen {
				// While a server refuses or ends the subscription, its tools are only polled.
				for again := (backoff{first: time.Second, limit: relistEvery}); again.wait(ctx); {
					result, err = next(ctx, method, req)
				}
			}
			uncache(result)
			return result, err
		}
	})
	attempt := func(t mcp.Transport, version string) error {
		ctx, cancel := context.WithTimeoutCause(ctx, connectWithin, fmt.Errorf("it did not answer within %v", connectWithin))
		defer cancel()
		inTime := context.AfterFunc(ctx, func() {
			if e.URL != "" {
				s.inbox.close(nil) // the tap then gives up a stream that has not started
			}
		})
		connected, err := client.Connect(ctx, t, &mcp.ClientSessionOptions{ProtocolVersion: version})
		if !inTime() || ctx.Err() != nil {
			if err == nil {
				connected.Close()
			}
			return context.Cause(ctx)
		}
		s.ClientSession = connected
		return err
	}
	if e.URL != "" {
		return attempt(httpTransport(e, &s.inbox), "")
	}
	// Some older servers stop, or fall silent, at the request that opens a newer protocol.
	for version := ""; ; version = lastWithSessions {
		c, err := startChild(e, s.secrets, log, &s.inbox)
		if err != nil {
			return err
		}
		if err = attempt(c, version); err == nil {
			return nil
		}
		c.Close()
		if errors.Is(err, mcp.ErrConnectionClosed) || errors.Is(err, io.EOF) {
			err = errors.New("it stopped before it answered")
		}
		if version != "" || ctx.Err() != nil {
			return fmt.Errorf("%w%s", err, c.ending())
		}
	}
}

// uncache keeps the SDK, and any client that a result is passed to, from reusing it.
func uncache(result mcp.Result) {
	switch r := result.(type) {
	case *mcp.ListToolsResult:
		r.Cacheable = mcpwire.Private
	case *mcp.ListPromptsResult:
		r.Cacheable = mcpwire.Private
	case *mcp.ListResourcesResult:
		r.Cacheable = mcpwire.Private
	case *mcp.ListResourceTemplatesResult:
		r.Cacheable = mcpwire.Private
	case *mcp.ReadResourceResult:
		r.Cacheable = mcpwire.Private
	}
}

// answer returns what the server sent for x: its result, or its error as a
// [*jsonrpc.Error]. If it sent neither, err is what the SDK said.
func (s *session) answer(x *exchange, err error) (json.RawMessage, error) {
	r := x.response.Load()
	if r == nil {
		if err == nil {
			return nil, errors.New("its answer cannot be read")
		}
		return nil, s.mask(err)
	}
	if refused, ok := errors.AsType[*jsonrpc.Error](r.Error); ok {
		if hasCode(refused, mcp.CodeHeaderMismatch, mcp.CodeMissingRequiredClientCapabilities, mcp.CodeUnsupportedProtocolVersion) {
			x.delivered.Store(false)
		}
		return nil, s.maskWire(refused)
	}
	return r.Result, nil
}

// mask drops err's chain too, where a URL is kept whole.
func (s *session) mask(err error) error { return errors.New(s.secrets.line(err.Error())) }

func (s *session) maskWire(e *jsonrpc.Error) *jsonrpc.Error {
	return &jsonrpc.Error{Code: e.Code, Message: s.secrets.Replace(e.Message), Data: s.secrets.within(e.Data)}
}

// tools returns the server's tools, fetching them if they may have changed.
func (s *session) tools(ctx context.Context) (*toolList, error) {
	if l := s.list.Load(); l != nil && l.epoch == s.epoch.Load() {
		return l, nil
	}
	select {
	case s.listing <- struct{}{}:
		defer func() { <-s.listing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l := &toolList{epoch: s.epoch.Load(), byName: map[string]*Definition{}}
	if old := s.list.Load(); old != nil && old.epoch == l.epoch {
		return old, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectWithin)
	defer cancel()
	for cursor, pages, size := "", 1, 0; ; pages++ {
		x := &exchange{method: mcpwire.MethodList}
		_, err := s.ListTools(x.in(ctx), &mcp.ListToolsParams{Cursor: cursor})
		result, err := s.answer(x, err)
		// Some servers have tools and do not say so, which is why each is asked.
		if has := s.InitializeResult().Capabilities; (has == nil || has.Tools == nil) && pages == 1 &&
			hasCode(err, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidRequest, jsonrpc.CodeInvalidParams) {
			result, err = json.RawMessage("{}"), nil
		}
		if err != nil {
			return nil, fmt.Errorf("its tools cannot be listed: %w", s.mask(err))
		}
		var page struct {
			Tools      []json.RawMessage `json:"tools"`
			NextCursor string            `json:"nextCursor"`
		}
		if err := decode(result, &page); err != nil {
			return nil, fmt.Errorf("its list of tools cannot be read: %w", s.mask(err))
		}
		if size += len(result); max(pages, len(l.tools)+len(page.Tools)) > maxTools || size > mcpwire.MaxMessage {
			return nil, fmt.Errorf("its list of tools passes the limit of %d tools or pages, or of %d MiB", maxTools, mcpwire.MaxMessage>>20)
		}
		for _, text := range page.Tools {
			if err := ctx.Err(); err != nil {
				return nil, fmt.Errorf("its tools cannot be listed: %w", err)
			}
			l.add(parseDefinition(text))
		}
		if cursor = page.NextCursor; cursor == "" {
			s.list.Store(l)
			return l, nil
		}
	}
}

func (l *toolList) add(d *Definition) {
	if first := l.byName[d.Name]; first == nil {
		l.tools, l.byName[d.Name] = append(l.tools, d), d
	} else if first.Pin != d.Pin {
		first.Err, first.Pin = errors.New("the server lists two different tools by this name"), ""
	}
}
