// Package mcpserver offers a tools.Set to MCP clients, on stdio and over HTTP.
package mcpserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/serve/mcpwire"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// pollEvery bounds how late a client hears of a change that nothing signals: a
// membership that expires, or a grant that another process stores.
const pollEvery = 2 * time.Second

// A Server offers a Set to clients.
type Server[D any] struct {
	Set                *tools.Set[D]
	Name, Instructions string
	Logger             *slog.Logger

	// Describe, if set, replaces how a tool is listed. An absent value leaves it out.
	Describe func(model.Tool) value.Value
	// Call, if set, replaces how a call is made and answered.
	Call func(context.Context, D, *mcp.CallToolRequest) (mcp.Result, error)
	// Facts, if set, gives those that a caller's tools are listed under.
	Facts func(context.Context, D) (authz.Facts, error)
	// Others, if set, answers the methods that Capabilities adds. For any other it returns nil, nil.
	Others       func(context.Context, D, mcp.Request) (mcp.Result, error)
	Capabilities mcp.ServerCapabilities
}

func (s *Server[D]) log() *slog.Logger { return cmp.Or(s.Logger, slog.Default()) }

func (s *Server[D]) manifest(ctx context.Context, deps D) (_ []model.Tool, err error) {
	var facts authz.Facts
	if s.Facts != nil {
		if facts, err = s.Facts(ctx, deps); err != nil {
			return nil, err
		}
	}
	return s.Set.Manifest(ctx, deps, facts)
}

// A front is the server as one client sees it. Each has an SDK server of its
// own, so that nothing listed or announced for one caller reaches another.
type front[D any] struct {
	*Server[D]
	sdk *mcp.Server
	// deps are those of the client's latest request.
	deps atomic.Pointer[D]
	used atomic.Int64
	// hold, if set, admits a client that stays to hear of changes, until release.
	hold func(*front[D], *mcp.ServerSession) (release func(), err error)
	// closing ends when the front's handler is closed. On stdio it never does.
	closing context.Context

	mu   sync.Mutex
	seen [sha256.Size]byte
}

func (s *Server[D]) front(deps D) *front[D] {
	capabilities := s.Capabilities
	capabilities.Tools = &mcp.ToolCapabilities{ListChanged: true}
	f := &front[D]{Server: s, closing: context.Background(), sdk: mcp.NewServer(mcpwire.Implementation(cmp.Or(s.Name, "bridle")), &mcp.ServerOptions{
		Instructions: s.Instructions, Capabilities: &capabilities,
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { *c = mcpwire.Private },
	})}
	f.deps.Store(&deps)
	f.sdk.AddReceivingMiddleware(f.receive)
	return f
}

func (f *front[D]) receive(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		f.used.Store(time.Now().UnixNano())
		deps := f.deps.Load()
		if extra := req.GetExtra(); extra != nil && extra.TokenInfo != nil {
			deps = extra.TokenInfo.Extra[depsKey].(*D)
			f.deps.Store(deps)
		}
		session := req.GetSession().(*mcp.ServerSession)
		switch method {
		case mcpwire.MethodList:
			return f.list(ctx, *deps, req.(*mcp.ListToolsRequest).ProtocolVersion())
		case mcpwire.MethodCall:
			if f.closing.Err() != nil && session.ID() != "" { // the session is about to end, and the answer would be lost
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The server is stopping, so the call was not made."}
			}
			call := req.(*mcp.CallToolRequest)
			if f.Call != nil {
				return f.Call(ctx, *deps, call)
			}
			return ResultOf(f.Set.Call(ctx, *deps, tools.Call{Name: call.Params.Name, Args: string(call.Params.Arguments)})), nil
		case "initialize":
			result, err := next(ctx, method, req)
			if err != nil {
				return nil, handshakeError(session, req.GetParams().(*mcp.InitializeParams), err)
			}
			stop, err := f.watch(context.WithoutCancel(ctx), session)
			if err != nil {
				go session.Close() // it waits for this answer
				return nil, err
			}
			go func() { _ = session.Wait(); stop() }()
			return result, nil
		case mcpwire.MethodListen:
			stop, err := f.watch(ctx, session)
			if err != nil {
				return nil, err
			}
			defer stop()
			// In a session this is among the requests whose answers a closing handler waits for.
			var cancel context.CancelFunc
			ctx, cancel = context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(f.closing, cancel)()
		}
		if f.Others != nil {
			if result, err := f.Others(ctx, *deps, req); result != nil || err != nil {
				return result, err
			}
		}
		return next(ctx, method, req)
	}
}

// handshakeError names the version that a session already speaks, if it has no handshake. A client
// that gave up on discovery while a slow upstream started then goes back to that version.
func handshakeError(session *mcp.ServerSession, asked *mcp.InitializeParams, err error) error {
	agreed := session.InitializeParams()
	if asked == nil || agreed == nil || agreed.ProtocolVersion < mcpwire.Sessionless {
		return err
	}
	data, _ := json.Marshal(mcp.UnsupportedProtocolVersionData{Supported: []string{agreed.ProtocolVersion}, Requested: asked.ProtocolVersion}) // it holds only text
	return &jsonrpc.Error{Code: mcp.CodeUnsupportedProtocolVersion, Message: "This connection already speaks " + agreed.ProtocolVersion + ".", Data: data}
}

func (f *front[D]) list(ctx context.Context, deps D, version string) (mcp.Result, error) {
	listed, err := f.listing(ctx, deps)
	if err != nil {
		f.log().ErrorContext(ctx, "the tools could not be listed for an MCP client", "error", err)
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The tools cannot be listed just now."}
	}
	if version < mcpwire.Sessionless {
		for i, tool := range listed.Items {
			listed.Items[i] = forSessions(tool)
		}
	}
	return &listResult{Cacheable: mcpwire.Private, Tools: listed.Append(nil), ResultType: "complete"}, nil
}

type listResult struct {
	mcp.ResultBase
	mcp.Cacheable
	ResultType string          `json:"resultType"`
	Tools      json.RawMessage `json:"tools"`
}

// listing returns the caller's manifest as MCP lists it, and announces it if it has changed.
func (f *front[D]) listing(ctx context.Context, deps D) (value.Value, error) {
	manifest, err := f.manifest(ctx, deps)
	if errors.Is(err, authz.NoContext) {
		manifest, err = nil, nil
	}
	if err != nil {
		return value.Value{}, err
	}
	describe := f.Describe
	if describe == nil {
		describe = f.withHints(f.Set.Actions())
	}
	listed := value.Value{Kind: value.Array}
	for _, t := range manifest {
		if v := describe(t); v.Kind != value.Absent {
			listed.Items = append(listed.Items, v)
		}
	}
	sum := sha256.Sum256(listed.Append(nil))

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seen != sum && f.seen != [sha256.Size]byte{} {
		// Adding a tool is the SDK's one way to tell clients of every version.
		// This one is never listed or called, since receive answers those methods.
		f.sdk.AddTool(&mcp.Tool{Name: "changed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	}
	f.seen = sum
	return listed, nil
}

// withHints lists a tool with what its declaration says of its effects.
func (s *Server[D]) withHints(actions []authz.Action) func(model.Tool) value.Value {
	byName := make(map[string]*authz.Action, len(actions))
	for i := range actions {
		byName[actions[i].Tool] = &actions[i]
	}
	return func(t model.Tool) value.Value {
		a := byName[t.Name]
		input, err := mcpwire.ParseSchema(t.Parameters)
		if a == nil || err != nil {
			return value.Value{} // swapped out since the manifest was made, which is announced
		}
		if err := mcpwire.CheckHeaders(t.Parameters); err != nil {
			s.log().Warn("a tool is not listed for MCP clients", "tool", t.Name, "reason", err)
			return value.Value{}
		}
		destructive := a.Destructive || a.Confirm && !a.ReadOnly
		if destructive {
			input = mcpwire.With(input, "x-destructive", mcpwire.Bool(true))
		}
		hints := value.Value{
			Kind: value.Object, Names: []string{"readOnlyHint", "destructiveHint", "idempotentHint"},
			Items: []value.Value{mcpwire.Bool(a.ReadOnly), mcpwire.Bool(destructive), mcpwire.Bool(a.Idempotent || a.ReadOnly)},
		}
		if !destructive && !a.ReadOnly {
			hints = mcpwire.With(hints, "destructiveHint", value.Value{}) // false would promise that it only adds
		}
		return value.Value{
			Kind: value.Object, Names: []string{"name", "description", "inputSchema", "annotations"},
			Items: []value.Value{value.Str(t.Name), value.Str(t.Description), input, hints},
		}
	}
}

// watch announces changes to the client's tools until ctx ends or stop is called.
func (f *front[D]) watch(ctx context.Context, session *mcp.ServerSession) (stop func(), err error) {
	release := func() {}
	if f.hold != nil {
		if release, err = f.hold(f, session); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	changed := f.Set.Engine().Changed()
	var last []model.Tool
	look := func(signalled bool) {
		// A Set returns the same slice for as long as the manifest is the same.
		now, err := f.manifest(ctx, *f.deps.Load())
		if signalled || err != nil || len(now) == 0 || len(last) == 0 || &now[0] != &last[0] {
			if _, err := f.listing(ctx, *f.deps.Load()); err != nil {
				now = nil // an outage is no change, so look again
			}
		}
		last = now
	}
	look(true)
	go func() {
		ticker := time.NewTicker(pollEvery)
		defer ticker.Stop()
		for {
			select {
			case <-changed:
				changed = f.Set.Engine().Changed()
				look(true)
			case <-ticker.C:
				look(false)
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() { cancel(); release() }, nil
}

// ResultOf answers a call with the object that a model is told, as text and as
// structured content, and with the tool's images and documents.
func ResultOf(r tools.Result) *mcp.CallToolResult {
	result := &mcp.CallToolResult{
		Content: []mcp.Content{&mcp.TextContent{Text: r.Text}}, StructuredContent: json.RawMessage(r.Text), IsError: r.Err != nil,
	}
	for _, p := range r.Output.Parts {
		switch {
		case r.Err != nil:
		case p.Image != nil:
			result.Content = append(result.Content, &mcp.ImageContent{MIMEType: p.Image.MediaType, Data: p.Image.Data})
		case p.Document != nil:
			uri := "attachment:///" + url.PathEscape(p.Document.Name)
			result.Content = append(result.Content, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri, MIMEType: mcpwire.PDF, Blob: p.Document.Data}})
		}
	}
	return result
}

// forSessions returns a tool as the protocols with sessions can list it: in
// them an output schema describes an object, and so does each property's schema.
func forSessions(tool value.Value) value.Value {
	anything := value.Value{Kind: value.Object}
	if tool.Get("outputSchema").Get("type").Text != "object" {
		tool = mcpwire.With(tool, "outputSchema", value.Value{})
	}
	for _, name := range []string{"inputSchema", "outputSchema"} {
		properties := tool.Get(name).Get("properties")
		if properties.Kind != value.Object {
			continue
		}
		properties.Items = slices.Clone(properties.Items)
		for i, p := range properties.Items {
			if p.Equal(mcpwire.Bool(true)) {
				properties.Items[i] = anything
			} else if p.Kind == value.Bool {
				properties.Items[i] = mcpwire.With(anything, "not", anything)
			}
		}
		tool = mcpwire.With(tool, name, mcpwire.With(tool.Get(name), "properties", properties))
	}
	return tool
}
