// Package daemon finds an Ollama daemon, and a model in it that can call tools.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ollama/ollama/api"

	"github.com/bridle/bridle/model/internal/wire"
)

// CloudHost serves Ollama's paid models.
const CloudHost = "ollama.com"

// InCloud reports whether a daemon hands the model of that name to the cloud.
func InCloud(name string) bool {
	_, tag, _ := strings.Cut(strings.ToLower(strings.TrimSpace(path.Base(name))), ":")
	return tag == "cloud" || strings.HasSuffix(tag, ":cloud") || strings.HasSuffix(tag, "-cloud")
}

// Address reads a daemon's address as people write it: with or without scheme,
// host and port, and perhaps with the path of one of its APIs.
func Address(address string) (*url.URL, error) {
	// As Ollama's own command does, it sheds quotes, and reaches the cloud by TLS.
	if address = strings.Trim(strings.TrimSpace(address), `"'`); address == CloudHost {
		address = "https://" + CloudHost
	}
	if ip := net.ParseIP(address); ip != nil {
		address = net.JoinHostPort(address, "11434")
	}
	bare := !strings.Contains(address, "://")
	if bare {
		if address == "" || address[0] == ':' {
			address = "localhost" + address
		}
		address = "http://" + address
	}
	u, err := wire.ParseURL(address)
	if err != nil {
		return nil, err
	}
	if bare && u.Port() == "" {
		u.Host = net.JoinHostPort(u.Hostname(), "11434")
	}
	if net.ParseIP(u.Hostname()).IsUnspecified() { // where the daemon listens, not where to dial
		u.Host = strings.TrimSuffix("localhost:"+u.Port(), ":")
	}
	for _, suffix := range []string{"/v1", "/api/chat", "/api"} {
		u.Path = strings.TrimSuffix(u.Path, suffix)
	}
	return u, nil
}

// Pick returns the pinned model if it is installed, else the first local one
// that advertises tools, with a note if a pin went unmet.
func Pick(ctx context.Context, base *url.URL, httpClient *http.Client, pin string) (name, note string, err error) {
	client := api.NewClient(base, wire.Client(httpClient))
	list, err := client.List(ctx)
	if err != nil {
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err
		}
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
			return "", "", fmt.Errorf("no daemon answers at %s", base.Host)
		}
		return "", "", fmt.Errorf("no daemon answers at %s (%s)", base.Host, strings.TrimLeft(err.Error(), ": "))
	}
	// The list has no capabilities on older daemons.
	callsTools := func(name string) (bool, error) {
		shown, err := client.Show(ctx, &api.ShowRequest{Model: name})
		if err != nil {
			return false, fmt.Errorf("the daemon cannot describe %s: %w", name, err)
		}
		var can []string
		for _, c := range shown.Capabilities {
			can = append(can, string(c))
		}
		return slices.Contains(can, "tools") && !slices.Contains(can, "embedding"), nil
	}
	if pin != "" {
		if slices.ContainsFunc(list.Models, func(m api.ListModelResponse) bool { return strings.EqualFold(short(m.Name), short(pin)) }) {
			if ok, err := callsTools(pin); !ok {
				return "", "", cmp.Or(err, fmt.Errorf("the pinned model %s cannot call tools", pin))
			}
			return short(pin), "", nil
		}
		note = fmt.Sprintf("the pinned model %s is not installed", pin)
	}
	var failure error
	for _, m := range list.Models {
		if m.RemoteHost != "" || m.RemoteModel != "" || InCloud(m.Name) || strings.Contains(strings.ToLower(m.Name), "embed") {
			continue
		}
		ok, err := callsTools(m.Name)
		if ok {
			return short(m.Name), note, nil
		}
		failure = cmp.Or(failure, err)
	}
	return "", note, cmp.Or(failure, errors.New("no installed model can call tools: try `ollama pull qwen3`"))
}

func short(name string) string { return strings.TrimSuffix(name, ":latest") }
