package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/internal/serve/mcpwire"
)

// A tap adds a session's headers to its HTTP requests, and shows each exchange
// the answer as it passes. The SDK's HTTP connection cannot be wrapped as a
// child is, for it takes part of its state through an unexported method.
type tap struct {
	next   http.RoundTripper
	header http.Header
	inbox  *inbox
}

func httpTransport(e *Endpoint, in *inbox) mcp.Transport {
	client := *cmp.Or(e.HTTPClient, &http.Client{})
	client.Transport = &tap{cmp.Or(client.Transport, http.DefaultTransport), e.Header, in}
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > 5 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
			return errors.New("the server redirects elsewhere, and credentials are not sent on: give the final URL")
		}
		return nil
	}
	return &mcp.StreamableClientTransport{Endpoint: e.URL, HTTPClient: &client, MaxEventSize: mcpwire.MaxMessage}
}

func (t *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	x := exchangeOf(ctx)
	if method := req.Header.Get("Mcp-Method"); x != nil && method != "" && method != x.method {
		x = nil // a request that the SDK makes on the way
	}
	// Only the first request carries the call. The others resume or cancel it.
	first := x != nil && req.Method == http.MethodPost && !x.delivered.Load()
	if _, traced := t.next.(*http.Transport); first && traced {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.delivered.Store(true) }})
	} else if first {
		x.delivered.Store(true)
	}
	stream := req.Header.Get("Accept") == "text/event-stream"
	// The SDK waits for the stream of announcements as it connects, with no limit and no way to cancel.
	announcements := stream && x == nil && req.Header.Get("Last-Event-ID") == ""
	if announcements {
		ctx = t.inbox.open
	}
	req = req.Clone(ctx)
	maps.Copy(req.Header, t.header)
	// asks is set if the answer must be a message. A redirect may have made a GET of the request.
	asks := req.Method == http.MethodGet && !stream
	switch sent := messageIn(req).(type) {
	case *jsonrpc.Response:
		return t.answer(req)
	case *jsonrpc.Request:
		if asks = sent.IsCall(); asks && first {
			id := sent.ID
			x.id.Store(&id)
		}
	}
	resp, err := t.next.RoundTrip(req)
	if err != nil && announcements && ctx.Err() != nil {
		// After an error it would try again. This says that there is no such stream.
		return &http.Response{StatusCode: http.StatusMethodNotAllowed, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	} else if err != nil {
		return nil, err
	}
	if first {
		x.delivered.Store(!turnedAway(resp.StatusCode))
	}
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	class := resp.StatusCode / 100
	mistyped := class == 2 && kind != "text/event-stream" && kind != "application/json"
	if first && class > 3 || (first || asks) && mistyped {
		// Shown this, the SDK would end the session, and everybody's calls with it, and might not say why.
		defer resp.Body.Close()
		if first {
			x.failed(resp)
		}
		return nil, fmt.Errorf("the answer is %d %s, of the type %.40q", resp.StatusCode, http.StatusText(resp.StatusCode), kind)
	}
	// The SDK reads an error's body whole, whatever its type, so the limit is on all of it.
	resp.Body = &tapped{ReadCloser: resp.Body, x: x, inbox: t.inbox, events: class == 2 && kind == "text/event-stream"}
	return resp, nil
}

// messageIn returns the message that req carries, or nil.
func messageIn(req *http.Request) jsonrpc.Message {
	if req.GetBody == nil {
		return nil
	}
	body, err := req.GetBody()
	if err != nil {
		return nil
	}
	text, _ := io.ReadAll(body) // it is in memory
	message, _ := jsonrpc.DecodeMessage(text)
	return message
}

// answer sends an answer, for which the SDK itself would wait without end.
func (t *tap) answer(req *http.Request) (*http.Response, error) {
	defer t.inbox.answered()
	ctx, cancel := context.WithTimeout(t.inbox.open, stuckAfter)
	defer cancel()
	resp, err := t.next.RoundTrip(req.WithContext(ctx))
	if err == nil {
		resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, err
}

// failed notes what an HTTP error says of x.
func (x *exchange) failed(resp *http.Response) {
	var body struct {
		ID    any `json:"id"`
		Error *struct {
			Code    int64           `json:"code"`
			Message string          `json:"message"`
			Data    json.RawMessage `json:"data"`
		} `json:"error"`
	}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, mcpwire.MaxMessage)) // one that is cut short is no JSON
	status := resp.StatusCode
	if decode(text, &body) == nil && body.Error != nil {
		// A server that names no request has not taken one up, as when it has forgotten
		// the session. With the other two codes, SDKs report whatever they catch.
		refused := (*jsonrpc.Error)(body.Error)
		if status == http.StatusBadRequest && (refused.Code == jsonrpc.CodeInvalidRequest ||
			body.ID == nil && !hasCode(refused, jsonrpc.CodeParseError, jsonrpc.CodeInternalError)) {
			x.delivered.Store(false)
		}
		// A gateway that gave up cannot say what the server did, in whatever form it answers.
		gateway := status > http.StatusNotImplemented || status == http.StatusRequestTimeout
		if !gateway && (body.ID != nil || !x.delivered.Load()) {
			x.response.Store(&jsonrpc.Response{Error: refused})
		}
	} else if message, _ := jsonrpc.DecodeMessage(text); status/100 == 2 {
		x.accept(message) // only its type is wrong
	}
}

// turnedAway reports whether a status says that the request was not acted on.
func turnedAway(status int) bool {
	switch status {
	case http.StatusTemporaryRedirect, http.StatusPermanentRedirect, http.StatusUnauthorized, http.StatusForbidden,
		http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge, http.StatusTooManyRequests:
		return true
	}
	return false
}
