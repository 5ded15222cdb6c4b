package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/textfile"
	"github.com/bridle/bridle/internal/base/yamlfile"
	"github.com/bridle/bridle/internal/serve/mcpclient"
)

const configLimit = 4 << 20

// A Config is a proxy.yaml that has been read. Its paths are ready to open.
type Config struct {
	Upstreams []*Upstream
	// Principal is who calls on stdio. Over HTTP, each token says.
	Principal authz.Principal

	Policies, Store, Audit, AuditKey, MaskKey string

	path                 string
	timeout, startWithin time.Duration
	// keepsRuns is facts: principal.
	keepsRuns bool
}

var (
	// version2Keys are those that version 1 lacks, at the top and in a tool.
	version2Keys = []string{"summary", "upstreams", "facts", "start_within", "sessions", "max_sessions", "trust_labels", "untrusted", "private", "arguments", "result"}
	configKeys   = slices.Concat([]string{
		"version", "upstream", "upstreams", "principal", "policies", "store", "audit", "audit_key", "mask_key", "facts", "start_within",
	}, upstreamKeys)
)

// reader reads one file. Paths in it are relative to dir.
type reader struct {
	*yamlfile.File
	top yamlfile.Mapping
	dir string
}

func open(path string) (*reader, error) {
	text, err := textfile.ReadPath(path, configLimit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no file %s ('bridle proxy --init' starts one)", path)
	} else if err != nil {
		return nil, err
	}
	r := &reader{File: yamlfile.Parse(text), dir: filepath.Dir(path)}
	if err := r.Err(path); err != nil {
		return nil, err
	}
	if r.OtherVersion("1", "2") {
		return nil, r.Err(path)
	}
	r.top = r.Root().Mapping(configKeys...)
	r.checkVersion(r.top)
	return r, nil
}

// checkVersion refuses the keys of m that are newer than the file says that it is.
func (r *reader) checkVersion(m yamlfile.Mapping) {
	for _, key := range version2Keys {
		if m.Get(key).Present() && r.top.Get("version").Text() == "1" {
			m.Get(key).Problemf("%s needs version: 2", key)
		}
	}
}

// Read reads the file at path, and reports every mistake with its line.
// It needs a principal if it is for stdio.
func Read(path string, stdio bool) (*Config, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	top := r.top
	c := &Config{
		path: path, Upstreams: r.upstreams(stdio), Principal: authz.Principal{UID: top.Get("principal").UID()},
		Policies: r.path(top.Need("policies")), Store: r.store(top.Get("store")), Audit: r.path(top.Get("audit")), AuditKey: r.path(top.Get("audit_key")),
		MaskKey: r.path(top.Get("mask_key")),
		timeout: duration(top, "timeout"), startWithin: cmp.Or(duration(top, "start_within"), defaultStartWithin),
		keepsRuns: oneOf(top.Get("facts"), "none", "principal") == "principal",
	}
	if c.keepsRuns && !top.Get("store").Present() {
		top.Get("facts").Problemf("facts: principal needs a store, or a restart would make every run trusted again")
	}
	if stdio && !top.Get("principal").Present() && !top.HasUnknown() {
		top.Get("principal").Problemf(`principal is missing: on stdio it says who the client acts for, as in User::"erin"`)
	}
	if c.AuditKey != "" && c.Audit == "" {
		top.Get("audit_key").Problemf("audit_key needs audit, the log to sign")
	}
	if info, err := os.Stat(c.Policies); c.Policies != "" && (err != nil || !info.IsDir()) {
		top.Get("policies").Problemf("policies: there is no directory %s", c.Policies)
	}
	if err := r.Err(path); err != nil {
		return nil, err
	}
	return c, nil
}

// endpoint reads how to reach a server from m, the keys of n. before is how many problems there were without those.
func (r *reader) endpoint(n yamlfile.Node, m yamlfile.Mapping, before int) mcpclient.Endpoint {
	e := mcpclient.Endpoint{URL: expand(m.Get("url")), Dir: r.dir, Credentials: mcpclient.Credentials{Env: map[string]string{}, Header: http.Header{}}}
	e.Keys = keysInURL(m.Get("url"), e.URL)
	command := m.Get("command")
	for _, word := range command.OneOrList() {
		e.Command = append(e.Command, expand(word))
		e.Keys = append(e.Keys, keysIn(word)...)
	}
	if len(e.Command) == 1 && !command.IsList() && strings.Contains(e.Command[0], " ") {
		command.Problemf("command is not run by a shell: list the program and each argument, as in [npx, some-server, /srv]")
	}
	for name, v := range m.Get("env").Mapping().All() {
		text, keys := credential(name, v)
		e.Env[name], e.Keys = text, append(e.Keys, keys...)
	}
	for name, v := range m.Get("headers").Mapping().All() {
		text, keys := credential(name, v)
		e.Keys = append(e.Keys, keys...)
		if e.Header.Get(name) != "" {
			v.Problemf("the header %.80q is given twice, since case does not count", name)
		}
		e.Header.Set(name, text)
	}
	if err := e.Check(); err != nil && n.Present() && len(r.Problems()) == before {
		n.Problemf("upstream: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return e
}

// credential reads a header or a variable, and the keys in it. One that is miswritten
// may have its key in the name, so the name is not quoted.
func credential(name string, n yamlfile.Node) (text string, keys []string) {
	if n.IsNull() || strings.ContainsAny(name, " =:") {
		n.Problemf("write each header or variable as NAME: VALUE, with a space after the colon")
		return "", nil
	}
	if text = expand(n); text == "" {
		return "", nil
	}
	return text, keysIn(n)
}

// oneOf reads one of words. The first stands for a value that is absent or wrong.
func oneOf(n yamlfile.Node, words ...string) string {
	text := n.Text()
	if slices.Contains(words, text) {
		return text
	}
	if last := len(words) - 1; text != "" {
		n.Problemf("%.80q must be %s or %s%s", text, strings.Join(words[:last], ", "), words[last], suggest.Hint(text, words))
	}
	return words[0]
}

func duration(m yamlfile.Mapping, key string) time.Duration {
	n := m.Get(key)
	text := n.Text()
	d, err := time.ParseDuration(text)
	if text != "" && (err != nil || d <= 0) {
		n.Problemf("%s must be a time with its unit, such as 90s or 10m", key)
	}
	return d
}

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}?`)

// expand reads text, and puts the environment's value for each ${NAME}. $${ stands for ${.
func expand(n yamlfile.Node) string {
	return variable.ReplaceAllStringFunc(n.Text(), func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name, closed := strings.CutSuffix(match[2:], "}")
		if !closed || !variableName.MatchString(name) {
			n.Problemf("${ must start a variable, as in ${API_KEY}; for the signs themselves, write $${")
		} else if os.Getenv(name) == "" {
			n.Problemf("the environment variable %s is not set, or is empty", name)
		}
		return os.Getenv(name)
	})
}

// keysIn returns the values of the variables in a text. Those that name
// a file or a folder are no keys, and masking them would garble the upstream's errors.
func keysIn(n yamlfile.Node) (keys []string) {
	for _, match := range variable.FindAllString(n.Text(), -1) {
		v := os.Getenv(strings.Trim(match, "${}"))
		if _, err := os.Stat(v); err != nil {
			keys = append(keys, v)
		}
	}
	return keys
}

// keysInURL is keysIn without what gives the host, by which errors name the server.
func keysInURL(n yamlfile.Node, expanded string) []string {
	u, err := url.Parse(expanded)
	if expanded == "" || err != nil {
		return nil
	}
	return slices.DeleteFunc(keysIn(n), func(key string) bool { return strings.Contains(key, u.Hostname()) || strings.Contains(u.Host, key) })
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (r *reader) path(n yamlfile.Node) string { return r.resolve(n, expand(n)) }

func (r *reader) resolve(n yamlfile.Node, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		n.Problemf("~ is a shell's word: write ${HOME}")
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.dir, path)
}

func (r *reader) store(n yamlfile.Node) string {
	dsn := expand(n)
	if strings.Contains(dsn, "://") || strings.Contains(dsn, "=") || strings.HasPrefix(dsn, ":") || strings.HasPrefix(dsn, "file:") {
		return dsn // no path: sqlstore.Open takes it or says why not
	}
	return r.resolve(n, dsn)
}

// ReadUpstreams reads only the upstreams of the file at path.
func ReadUpstreams(path string) ([]*Upstream, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	return r.upstreams(true), r.Err(path)
}

// ReadStore reads only the store and the audit log of the file at path, which must keep runs.
// An operator then need not have the upstreams' keys.
func ReadStore(path string) (*Config, error) {
	r, err := open(path)
	if err != nil {
		return nil, err
	}
	if facts := r.top.Get("facts"); oneOf(facts, "none", "principal") != "principal" {
		facts.Problemf("the proxy keeps no runs, since the config does not say facts: principal")
	}
	c := &Config{Store: r.store(r.top.Need("store")), Audit: r.path(r.top.Get("audit")), AuditKey: r.path(r.top.Get("audit_key"))}
	return c, r.Err(path)
}
