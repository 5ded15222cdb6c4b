package mcpserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/httpx"
	"github.com/bridle/bridle/internal/serve/mcpwire"
	"github.com/bridle/bridle/model"
)

const (
	depsKey = "deps"
	// A principal's least recently used session makes way for one past maxEach.
	maxEach, maxAll = 256, 16384
	sessionIdleFor  = 12 * time.Hour
)

// HandlerOptions are explained in package mcptools.
type HandlerOptions struct {
	Hosts               []string
	MaxBodyBytes        int64
	ResourceMetadataURL string
}

// A Handler serves streamable HTTP, with sessions and without.
type Handler[D any] struct {
	server *Server[D]
	verify func(context.Context, string) (D, error)
	opts   HandlerOptions

	withSessions, without http.Handler
	// answering counts the requests in sessions. To close one would lose its answers.
	answering sync.WaitGroup

	// closing ends when Close is called.
	closing context.Context
	close   context.CancelFunc

	mu    sync.Mutex
	count int
	held  map[string][]*held[D]
}

// held is a client that stays to hear of changes.
type held[D any] struct {
	front   *front[D]
	session *mcp.ServerSession
}

type verifiedKey struct{}

// Handler returns a handler that takes each request's deps from its bearer token.
func (s *Server[D]) Handler(verify func(context.Context, string) (D, error), opts HandlerOptions) *Handler[D] {
	h := &Handler[D]{server: s, verify: verify, opts: opts, held: map[string][]*held[D]{}}
	h.closing, h.close = context.WithCancel(context.Background())
	// The SDK binds a session to the token's user, which only its own middleware can set.
	bind := auth.RequireBearerToken(func(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
		return ctx.Value(verifiedKey{}).(*auth.TokenInfo), nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	serve := func(stateless bool) http.Handler {
		return bind(mcp.NewStreamableHTTPHandler(h.front, &mcp.StreamableHTTPOptions{
			Stateless: stateless, SessionTimeout: sessionIdleFor, MaxRequestBodyBytes: opts.MaxBodyBytes,
			PropagateRequestCancellation: true,
			DisableLocalhostProtection:   true, // httpx.Foreign does that, and knows of Hosts
		}))
	}
	h.withSessions, h.without = serve(false), serve(true)
	return h
}

func (h *Handler[D]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if why := httpx.Foreign(r, h.opts.Hosts); why != "" {
		http.Error(w, why, http.StatusForbidden)
		return
	}
	info, err := h.identify(r)
	switch {
	case errors.Is(err, authz.Unavailable):
		http.Error(w, "The token cannot be checked just now.", http.StatusServiceUnavailable)
		return
	case err != nil:
		challenge := "Bearer"
		if h.opts.ResourceMetadataURL != "" {
			challenge += fmt.Sprintf(" resource_metadata=%q", h.opts.ResourceMetadataURL)
		}
		w.Header().Set("WWW-Authenticate", challenge)
		http.Error(w, "A valid bearer token is needed.", http.StatusUnauthorized)
		return
	}
	w, r = stallable{w, h.closing}, r.WithContext(context.WithValue(r.Context(), verifiedKey{}, info))
	if r.Header.Get("Mcp-Protocol-Version") >= mcpwire.Sessionless {
		h.without.ServeHTTP(w, r)
		return
	}
	h.mu.Lock()
	if r.Method == http.MethodPost && h.closing.Err() == nil {
		h.answering.Add(1)
		defer h.answering.Done()
	}
	h.mu.Unlock()
	h.withSessions.ServeHTTP(w, r)
}

func (h *Handler[D]) identify(r *http.Request) (*auth.TokenInfo, error) {
	secret := httpx.Bearer(r.Header)
	if secret == "" {
		return nil, authz.NoContext
	}
	var p authz.Principal
	deps, err := h.verify(r.Context(), secret)
	if err == nil {
		p, err = h.server.Set.Identify(r.Context(), deps)
	}
	if errors.Is(err, authz.Unavailable) {
		h.server.log().ErrorContext(r.Context(), "a token could not be checked", "error", strings.ReplaceAll(err.Error(), secret, "[masked]"))
	}
	if err != nil || p.UID.ID == "" {
		return nil, cmp.Or(err, error(authz.NoContext))
	}
	return &auth.TokenInfo{UserID: p.UID.String(), Extra: map[string]any{depsKey: &deps}}, nil
}

func (h *Handler[D]) front(r *http.Request) *mcp.Server {
	info := auth.TokenInfoFromContext(r.Context())
	f := h.server.front(*info.Extra[depsKey].(*D))
	f.closing = h.closing
	f.hold = func(f *front[D], session *mcp.ServerSession) (func(), error) {
		return h.hold(info.UserID, &held[D]{f, session})
	}
	f.expectHeaders(r)
	return f.sdk
}

func (h *Handler[D]) hold(user string, client *held[D]) (release func(), err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if own := h.held[user]; len(own) >= maxEach {
		oldest := slices.MinFunc(own, func(a, b *held[D]) int { return cmp.Compare(a.front.used.Load(), b.front.used.Load()) })
		h.forget(user, oldest)
		go oldest.session.Close()
	}
	if h.closing.Err() != nil || h.count >= maxAll {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The server takes no more sessions just now."}
	}
	h.held[user], h.count = append(h.held[user], client), h.count+1
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.forget(user, client)
	}, nil
}

func (h *Handler[D]) forget(user string, client *held[D]) {
	if i := slices.Index(h.held[user], client); i >= 0 {
		if h.held[user], h.count = slices.Delete(h.held[user], i, i+1), h.count-1; len(h.held[user]) == 0 {
			delete(h.held, user)
		}
	}
}

// Close ends every session and stream, once its calls are answered, and admits no more.
// A client that has stopped reading is cut off.
func (h *Handler[D]) Close() {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.answering.Wait()

	var closing sync.WaitGroup
	h.mu.Lock()
	for _, own := range h.held {
		for _, client := range own {
			closing.Go(func() { client.session.Close() })
		}
	}
	h.mu.Unlock()
	closing.Wait()
}

// expectHeaders has the SDK refuse r if it is a call whose headers and arguments disagree.
func (f *front[D]) expectHeaders(r *http.Request) {
	if r.Header.Get("Mcp-Method") != mcpwire.MethodCall || r.Header.Get("Mcp-Protocol-Version") < mcpwire.Sessionless {
		return
	}
	name := r.Header.Get("Mcp-Name")
	if encoded, ok := strings.CutPrefix(name, "=?base64?"); ok && strings.HasSuffix(encoded, "?=") {
		decoded, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?=")) // the SDK refuses a bad one
		name = string(decoded)
	}
	actions, own := f.Set.Actions(), mcpwire.DistinctName(name)
	i := slices.IndexFunc(actions, func(a authz.Action) bool { return a.Tool == own })
	if i < 0 || !bytes.Contains(actions[i].Parameters, []byte(mcpwire.HeaderKeyword)) {
		return
	}
	declared := actions[i].Parameters
	if manifest, err := f.manifest(r.Context(), *f.deps.Load()); err == nil {
		if i = slices.IndexFunc(manifest, func(t model.Tool) bool { return t.Name == own }); i < 0 {
			return // policy refuses the call, and the schema is not the caller's to learn
		}
		if mcpwire.Register(f.sdk, name, manifest[i].Parameters) == nil {
			return
		}
	}
	// A schema that is listed as it was declared may keep the rules, and break them once its references are written out.
	_ = mcpwire.Register(f.sdk, name, declared) // a tool that breaks the rules is not listed, and promises no header
}
