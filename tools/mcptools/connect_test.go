package mcptools_test

import (
	"fmt"
	"net/http"
	"testing"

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
