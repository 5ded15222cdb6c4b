package mcpserver_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/serve/mcpserver"
	"github.com/bridle/bridle/tools"
)

// The proxy lists a schema as it was written, so this one promises its header once.
// With the reference written out it has the header twice, which the protocol forbids.
func TestAHeaderIsCheckedEvenIfAReferenceRepeatsIt(t *testing.T) {
	const schema = `{"type":"object","properties":{"from":{"type":"string","x-mcp-header":"Region"},"to":{"$ref":"#/properties/from"}}}`
	engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(`permit (principal, action, resource);`)}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	move := tools.NewRaw("move", json.RawMessage(schema), func(context.Context, string, json.RawMessage) (tools.Output, error) {
		return tools.Output{JSON: json.RawMessage(`"moved"`)}, nil
	}, nil)
	set, err := tools.NewSet(engine, func(_ context.Context, name string) (authz.Principal, error) { return authz.User(name), nil }, []tools.Tool[string]{move}, nil)
	if err != nil {
		t.Fatal(err)
	}
	handler := (&mcpserver.Server[string]{Set: set}).Handler(func(_ context.Context, token string) (string, error) { return token, nil }, mcpserver.HandlerOptions{})
	defer handler.Close()
	for region, want := range map[string]string{"north": "moved", "south": "-32020"} {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(
			`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"move","arguments":{"from":"north"},`+
				`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`))
		r.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"*/*"}, "Authorization": {"Bearer ann"},
			"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"tools/call"}, "Mcp-Name": {"move"}, "Mcp-Param-Region": {region},
		}
		if handler.ServeHTTP(w, r); !strings.Contains(w.Body.String(), want) {
			t.Errorf("with the header %s: got %s", region, w.Body)
		}
	}
}
