package mcpx

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A tap adds a session's headers to its HTTP requests, and shows each exchange
// the answer as it passes. The SDK's HTTP connection cannot be wrapped as a
// child is, for it takes part of its state through an unexported method.
type tap struct {
	next   http.RoundTripper
	header http.Header
}

func httpTransport(e *Endpoint) mcp.Transport {
	client := *cmp.Or(e.HTTPClient, &http.Client{})
	client.Transport = &tap{cmp.Or(client.Transport, http.DefaultTransport), e.Header}
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if first := via[0].URL; len(via) > 5 || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
			return errors.New("the server redirects elsewhere, and credentials are not sent on: give the final URL")
		}
		return nil
	}
	return &mcp.StreamableClientTransport{Endpoint: e.URL, HTTPClient: &client, MaxEventSize: maxMessage}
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
	req = req.Clone(ctx)
	maps.Copy(req.Header, t.header)
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if first {
		x.delivered.Store(!turnedAway(resp.StatusCode))
	}
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	resp.Body = &tapped{ReadCloser: resp.Body, x: x, events: kind == "text/event-stream"}
	if class := resp.StatusCode / 100; first && (class > 3 || class == 2 && kind != "text/event-stream" && kind != "application/json") {
		// Shown this, the SDK would end the session, and everybody's calls with it.
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body) // which shows x any error that it holds
		return nil, fmt.Errorf("the answer is %d %s, of the type %.40q", resp.StatusCode, http.StatusText(resp.StatusCode), kind)
	}
	return resp, nil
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

// tapped is a response's body: one message, or a stream of events.
type tapped struct {
	io.ReadCloser
	x      *exchange
	events bool
	// unread is the body so far or, in a stream, the line so far; data is the event so far.
	unread, data []byte
}

func (t *tapped) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if t.events && t.x == nil {
		return n, err // the SDK bounds each event
	}
	rest := p[:n]
	for t.events {
		text, after, whole := bytes.Cut(rest, []byte("\n"))
		if !whole {
			break
		}
		t.line(append(t.unread, text...))
		t.unread, rest = t.unread[:0], after
	}
	if t.unread = append(t.unread, rest...); len(t.unread)+len(t.data) > maxMessage {
		return 0, errTooLarge
	}
	if errors.Is(err, io.EOF) && t.x != nil {
		if t.events {
			t.line(t.unread)
		} else {
			t.data = t.unread
		}
		t.unread = nil
		t.line(nil)
	}
	return n, err
}

// line takes one line of a stream. An empty one ends an event.
func (t *tapped) line(text []byte) {
	if text = bytes.TrimSuffix(text, []byte("\r")); len(text) > 0 {
		if data, ok := bytes.CutPrefix(text, []byte("data:")); ok {
			t.data = append(append(t.data, data...), '\n')
		}
		return
	}
	if len(t.data) == 0 {
		return
	}
	message, err := jsonrpc.DecodeMessage(t.data)
	if t.data = nil; err != nil {
		return
	}
	if r, ok := message.(*jsonrpc.Response); ok {
		t.x.response.Store(r)
	} else if p := progressIn(message); p != nil {
		t.x.report(p)
	}
}
