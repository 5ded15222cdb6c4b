package mcptools_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/internal/serve/mcpwire"
	"github.com/bridle/bridle/internal/test/mcptest"
	"github.com/bridle/bridle/tools/mcptools"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// through reaches a server by way of f, with no socket.
func through(f transport) source {
	return source{URL: "http://scripted.invalid", HTTPClient: &http.Client{Transport: f}}
}

func TestAHandshakeThatIsAnsweredWithAPageSaysSo(t *testing.T) {
	for _, redirects := range []bool{false, true} {
		s := through(func(r *http.Request) (*http.Response, error) {
			if redirects && r.URL.Path != "/login" {
				return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"/login"}}, Body: http.NoBody}, nil
			}
			return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/html"}}, Body: http.NoBody}, nil
		})
		_, err := mcptools.Import(t.Context(), newApp(t, anyone).Set, s)
		mcptest.Contains(t, fmt.Sprint(err), `200 OK, of the type "text/html"`)
	}
}

func TestAServerThatAnswersDiscoveryWithAPageGetsTheOlderHandshake(t *testing.T) {
	a := newApp(t, anyone)
	a.imports(scripted(&mcptest.Scripted{Tools: []string{tool("t", "")}, On: mcptest.Script{
		"server/discover": func(w http.ResponseWriter, _ *http.Request, _ mcptest.Request) {
			w.Header().Set("Content-Type", "text/plain")
		},
	}}))
}

// endless is a stream of comments, which ends only well past the limit on an answer.
type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	if e.read > mcpwire.MaxMessage+8<<20 {
		return 0, io.EOF
	}
	n := copy(p, ":"+strings.Repeat(" ", min(len(p), 1<<20))+"\n")
	p[n-1], e.read = '\n', e.read+n
	return n, nil
}

func TestAnErrorThatCallsItselfAStreamIsHeldToTheLimit(t *testing.T) {
	server, body := &mcptest.Scripted{Tools: []string{tool("t", "")}}, new(endless)
	newApp(t, anyone).imports(through(func(r *http.Request) (*http.Response, error) {
		if r.Header.Get("Mcp-Method") != "server/discover" {
			return server.RoundTrip(r)
		}
		return &http.Response{StatusCode: http.StatusBadRequest, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(body)}, nil
	}))
	if body.read > mcpwire.MaxMessage+8<<20 {
		t.Errorf("all %d bytes were read", body.read)
	}
}

func TestAStreamThatNeverStartsDoesNotHoldUpConnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, a := &mcptest.Scripted{Tools: []string{tool("t", "")}}, newApp(t, anyone)
		s := through(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet {
				select {
				case <-r.Context().Done():
					return nil, r.Context().Err()
				case <-time.After(time.Hour):
				}
			}
			return server.RoundTrip(r)
		})
		start := time.Now()
		imported, err := mcptools.Import(t.Context(), a.Set, s)
		if err == nil {
			imported.Close()
		}
		if mcptest.Contains(t, fmt.Sprint(err), "did not answer within 30s"); time.Since(start) != 30*time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}
