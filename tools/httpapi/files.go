package httpapi

import (
	"embed"
	"net/http"
)

//go:embed inbox openapi.json
var embedded embed.FS

// A file is served to anybody, as it holds no data. Its type is given here
// because a system's own table can be wrong about scripts.
type file struct{ name, contentType string }

const script = "text/javascript; charset=utf-8"

var files = map[string]file{
	"/{$}":          {"inbox/index.html", "text/html; charset=utf-8"},
	"/inbox.css":    {"inbox/inbox.css", "text/css; charset=utf-8"},
	"/inbox.js":     {"inbox/inbox.js", script},
	"/card.js":      {"inbox/card.js", script},
	"/exact.js":     {"inbox/exact.js", script},
	"/icon.svg":     {"inbox/icon.svg", "image/svg+xml"},
	"/openapi.json": {"openapi.json", "application/json"},
}

func (f file) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", f.contentType)
	http.ServeFileFS(w, r, embedded, f.name)
}
