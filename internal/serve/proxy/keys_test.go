package proxy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/bridle/bridle/internal/test/mcptest"
)

func TestAKeyThatIsPartOfAValueIsMasked(t *testing.T) {
	const key = "sk-from-the-environment"
	url := mcptest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ ID json.RawMessage }
		if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc": "2.0", "id": %s, "error": {"code": -32603, "message": "bad key %s"}}`, asked.ID, key)
	})).URL
	t.Setenv("KEY", key)
	t.Setenv("URL", url)
	upstreams := []string{`{url: "${URL}", headers: {Cookie: "session=${KEY};"}}`, `{url: "${URL}/key-${KEY}"}`}
	if runtime.GOOS != "windows" {
		upstreams = append(upstreams, `{command: [sh, -c, 'echo "bad password $(echo $DB | cut -d: -f2)" >&2'], env: {DB: "ann:${KEY}:orders"}}`)
	}
	for _, upstream := range upstreams {
		_, err := open(t, configFile(t, head(upstream)), nil)
		if text := fmt.Sprint(err); strings.Contains(text, key) || !strings.Contains(text, "[masked]") {
			t.Errorf("%s gives %s", upstream, text)
		}
	}
}
