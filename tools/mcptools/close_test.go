package mcptools_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/bridle/bridle/internal/test/mcptest"
	"github.com/bridle/bridle/tools"
	"github.com/bridle/bridle/tools/mcptools"
)

// inSession opens a session with a new handler, with no socket. send posts in it until ctx ends.
func inSession(t *testing.T, a *app) (handler *mcptools.Handler, send func(ctx context.Context, body string) string) {
	handler, err := mcptools.NewHandler(a.Set, func(_ context.Context, token string) (string, error) { return token, nil }, nil)
	if err != nil {
		t.Fatal(err)
	}
	var session string
	serve := func(ctx context.Context, body string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body))
		r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"*/*"}, "Authorization": {"Bearer ann"}, "Mcp-Session-Id": {session}}
		handler.ServeHTTP(w, r)
		return w
	}
	session = serve(t.Context(), initialize).Header().Get("Mcp-Session-Id")
	return handler, func(ctx context.Context, body string) string { return serve(ctx, body).Body.String() }
}

func TestClosingAHandlerEndsASubscriptionInASession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler, send := inSession(t, newApp(t, anyone))
		go send(t.Context(), `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true}}}`)
		synctest.Wait()
		closed := make(chan bool)
		go func() { handler.Close(); close(closed) }()
		mcptest.Receive(t, closed)
	})
}

func TestAHandlerThatIsClosingStartsNoCallWhoseAnswerItWouldLose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, finish := make(chan bool, 2), make(chan bool)
		handler, send := inSession(t, newApp(t, anyone, tools.New("pay", func(context.Context, string, struct{}) (string, error) {
			started <- true
			<-finish
			return "paid", nil
		}, nil)))
		first, second := make(chan string, 1), make(chan string, 1)
		go func() {
			first <- send(t.Context(), `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay"}}`)
		}()
		synctest.Wait()
		go handler.Close()
		synctest.Wait()
		go func() {
			second <- send(t.Context(), `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"pay"}}`)
		}()
		synctest.Wait()
		if close(finish); len(started) != 1 {
			t.Errorf("%d calls were started", len(started))
		}
		mcptest.Contains(t, <-first, "paid")
		mcptest.Contains(t, <-second, "is stopping")
	})
}
