package oidc_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"

	"github.com/bridle/bridle/internal/serve/httpx"
	"github.com/bridle/bridle/internal/serve/oidc"
)

const api = "https://bridle.example.com"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// claims are a token's, which are any JSON.
type claims map[string]any

// An issuer is a provider that signs whatever it is asked to.
type issuer struct {
	t   *testing.T
	url string
	log strings.Builder

	mu   sync.Mutex
	key  *ecdsa.PrivateKey
	down bool
	// idToken is what the token endpoint gives.
	idToken string
}

func newIssuer(t *testing.T) *issuer {
	t.Setenv("BRIDLE_PAGE_SECRET", "the page's secret")
	i := &issuer{t: t}
	i.rotate()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		defer i.mu.Unlock()
		switch {
		case i.down:
			http.Error(w, "down", http.StatusBadGateway)
		case r.Method == http.MethodPost:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token": "unused", "id_token": %q}`, i.idToken)
		default:
			published := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.key.Public(), KeyID: "k", Algorithm: "ES256"}}}
			published.SetIssuer(i.url)
			published.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	i.set(func() { i.url = server.URL })
	return i
}

func (i *issuer) set(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

func (i *issuer) rotate() {
	i.set(func() { i.key = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) })
}

func (i *issuer) sign(c claims) string {
	all := claims{"iss": i.url, "sub": "ann", "aud": api, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, c)
	return oidctest.SignIDToken(i.key, "k", "ES256", string(must(json.Marshal(all))))
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "oidc.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// open reads the fixture of the format, with i as its issuer, as an editor on Windows saves it.
func (i *issuer) open(as func(context.Context, string, *slog.Logger) (*oidc.Provider, error)) *oidc.Provider {
	text := strings.NewReplacer("https://login.example.com", i.url, "\n", "\r\n").Replace(string(must(os.ReadFile("../../../testdata/formats/oidc-v1.yaml"))))
	return must(as(i.t.Context(), write(i.t, "\ufeff"+text), slog.New(slog.NewTextHandler(&i.log, nil))))
}

// verify describes whom p takes a token for.
func (i *issuer) verify(p *oidc.Provider, token string) string {
	c, err := p.Verify(i.t.Context(), token)
	switch {
	case err != nil:
		return "outage"
	case c.May == "":
		return "nobody"
	}
	return fmt.Sprint(c.May, " ", c.Principal.UID, " ", c.Principal.Parents, " ", c.Principal.Attributes, " ", c.Tools, " ", c.Confirm, " ", c.ActsFor)
}

const ann = `propose User::"ann" [] {} [] false []`

func TestATokenMayDoOneThingAsOnePrincipal(t *testing.T) {
	i := newIssuer(t)
	serve, proxy := i.open(oidc.OpenAPI), i.open(oidc.OpenProxy)
	const agent, nobody = "support-agent", "nobody"
	for name, c := range map[string]struct {
		claims       claims
		serve, proxy string
	}{
		"an agent": {claims{"client_id": agent}, ann, nobody},
		"with groups and attributes": {
			claims{"azp": agent, "realm_access": claims{"roles": []string{"a", `b"`}}, "https://example.com/tenant": "acme", "level": 9007199254740993},
			`propose User::"ann" [Role::"a" Role::"b\""] {"level":9007199254740993, "tenant":"acme"} [] false []`, nobody},
		"with one group":             {claims{"cid": agent, "realm_access": claims{"roles": "a"}, "level": nil}, `propose User::"ann" [Role::"a"] {} [] false []`, nobody},
		"a voter":                    {claims{"azp": "approvals-cli", "email": "a@b", "email_verified": true}, `vote User::"a@b" [] {} [] false []`, nobody},
		"an executor":                {claims{"client_id": "payments"}, `spend Service::"ann" [] {} [issue_refund] false []`, nobody},
		"a host":                     {claims{"appid": "chat"}, `host App::"ann" [] {} [] true [User]`, nobody},
		"the page's ID token":        {claims{"aud": "approvals-page", "nonce": "n"}, `vote User::"ann" [] {} [] false []`, nobody},
		"the proxy's":                {claims{"aud": "api://mcp", "client_id": "any"}, nobody, ann},
		"an unverified email":        {claims{"azp": "approvals-cli", "email": "a@b"}, nobody, nobody},
		"an unknown client":          {claims{"client_id": "other"}, nobody, nobody},
		"no client":                  {claims{}, nobody, nobody},
		"two clients":                {claims{"client_id": agent, "azp": "chat"}, nobody, nobody},
		"an agent's, for the page":   {claims{"aud": "approvals-page", "azp": agent, "nonce": "n"}, nobody, nobody},
		"the page's access token":    {claims{"aud": "approvals-page", "azp": "approvals-page"}, nobody, nobody},
		"for the page and the proxy": {claims{"aud": []string{"approvals-page", "api://mcp"}, "azp": "approvals-page", "nonce": "n"}, nobody, nobody},
		"another audience":           {claims{"client_id": agent, "aud": api + "/"}, nobody, nobody},
		"another issuer":             {claims{"client_id": agent, "iss": i.url + "/"}, nobody, nobody},
		"expired":                    {claims{"client_id": agent, "exp": time.Now().Unix() - 1}, nobody, nobody},
		"with no end":                {claims{"client_id": agent, "exp": nil}, nobody, nobody},
		"not yet good":               {claims{"client_id": agent, "nbf": time.Now().Unix() + 900}, nobody, nobody},
		"no subject":                 {claims{"client_id": agent, "sub": ""}, nobody, nobody},
		"a group that is no text":    {claims{"client_id": agent, "realm_access": claims{"roles": []int{1}}}, nobody, nobody},
		"groups inside a text":       {claims{"client_id": agent, "realm_access": `{"roles": ["a"]}`}, nobody, nobody},
		"groups inside a list":       {claims{"client_id": agent, "realm_access": []claims{{"roles": "a"}}}, nobody, nobody},
		"groups inside nothing":      {claims{"client_id": agent, "realm_access": []claims{}}, ann, nobody},
		"an unreadable attribute":    {claims{"client_id": agent, "level": 0.123456}, nobody, nobody},
		"groups that were left out":  {claims{"client_id": agent, "_claim_names": claims{"realm_access": "s"}, "_claim_sources": claims{"s": claims{}}}, nobody, nobody},
		"bound to a key":             {claims{"client_id": agent, "cnf": claims{"jkt": "x"}}, nobody, nobody},
		"a notice of a sign-out":     {claims{"client_id": agent, "events": claims{}}, nobody, nobody},
	} {
		token := i.sign(c.claims)
		if got := i.verify(serve, token); got != c.serve {
			t.Errorf("%s is, to serve, %s", name, got)
		}
		if got := i.verify(proxy, token); got != c.proxy {
			t.Errorf("%s is, to the proxy, %s", name, got)
		}
		if strings.Contains(i.log.String(), token[strings.LastIndex(token, "."):]) {
			t.Errorf("%s is in the log", name)
		}
	}
	body := strings.Split(i.sign(claims{"client_id": agent}), ".")[1]
	for _, token := range []string{"", "bridle_ABC", "..", base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + body + "."} {
		if got := i.verify(serve, token); got != nobody {
			t.Errorf("%q is %s", token, got)
		}
	}
}

func TestKeysAreTrustedOnlyWhileTheProviderVouchesForThem(t *testing.T) {
	i := newIssuer(t)
	i.set(func() { i.down = true })
	p, token := i.open(oidc.OpenAPI), i.sign(claims{"client_id": "support-agent"})
	for _, step := range []struct {
		name string
		do   func()
		want string
	}{
		{"down from the start", func() {}, "outage"},
		{"up", func() { i.set(func() { i.down = false }) }, ann},
		{"down for a short while", func() { i.set(func() { i.down = true }) }, ann},
		{"down for long", p.Age, "outage"},
		{"up, with the key withdrawn", func() { i.set(func() { i.down = false }); i.rotate() }, "nobody"},
	} {
		if step.do(); i.verify(p, token) != step.want {
			t.Fatalf("%s: the token is %s", step.name, i.verify(p, token))
		}
	}
}

func TestMistakesInTheFileAreNamed(t *testing.T) {
	i := newIssuer(t)
	head := "version: 1\nissuer: " + i.url + "\n"
	for text, want := range map[string]string{
		"":                           "oidc.yaml",
		"version: 2":                 "version",
		head:                         "accepts no token",
		head + "algorithms: HS256":   `oidc.yaml:3: the algorithm "HS256"`,
		head + "groups: {type: a b}": "no entity type",
		head + "isuer: x":            "isuer",
		"version: 1\nissuer: http://login.example.com":                                   "https URL",
		"version: 1\nissuer: " + i.url + "/\napi: [{audience: a, may: propose}]":         "calls itself",
		head + "api: [{may: propose}]":                                                   "audience",
		head + "api: [{audience: a, may: vote}]":                                         "needs a client",
		head + "api: [{audience: a, may: admin}]":                                        "may must be",
		head + "api: [{audience: a, may: propose, confirm: true}]":                       "only for a token that may host",
		head + "api: [{audience: a, may: propose}, {audience: a, client: b, may: vote}]": "could fit both",
		head + "api: [{audience: a, may: propose}]\npage: {url: 'https://p', client: a}": "could fit both",
		head + "page: {url: 'https://p', client: a, secret_env: BRIDLE_NOT_SET}":         "is not set",
		head + "page: {url: 'https://p', client: a, scopes: openid groups}":              "write a list",
	} {
		if _, err := oidc.OpenAPI(t.Context(), write(t, text), slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

func TestOnlyTheSignInThatABrowserBeganGivesItASession(t *testing.T) {
	i := newIssuer(t)
	page := i.open(oidc.OpenAPI).Page(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, httpx.Bearer(r.Header)) }))
	send := func(method, target, site string, after *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
		r.Header.Set("Sec-Fetch-Site", site)
		for _, cookie := range after.Result().Cookies() {
			if !cookie.HttpOnly || !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") || len(cookie.String()) > 4096 {
				t.Errorf("the cookie %.200s", cookie)
			}
			r.AddCookie(cookie)
		}
		page.ServeHTTP(w, r)
		return w
	}
	none := httptest.NewRecorder()
	began := send("GET", "/sign-in", "same-origin", none)
	asked := must(url.Parse(began.Header().Get("Location"))).Query()
	back, nonce := "/signed-in?code=c&state="+asked.Get("state"), asked.Get("nonce")
	for name, c := range map[string]struct {
		target  string
		browser *httptest.ResponseRecorder
		claims  claims
		status  int
	}{
		"good":            {back, began, claims{"nonce": nonce}, http.StatusSeeOther},
		"long":            {back, began, claims{"nonce": nonce, "name": strings.Repeat("x", 9000)}, http.StatusSeeOther},
		"too long":        {back, began, claims{"nonce": nonce, "name": strings.Repeat("x", 12000)}, http.StatusForbidden},
		"another nonce":   {back, began, claims{"nonce": "other"}, http.StatusForbidden},
		"refused":         {back + "&error=access_denied", began, claims{"nonce": nonce}, http.StatusForbidden},
		"another state":   {back + "x", began, claims{"nonce": nonce}, http.StatusBadRequest},
		"another browser": {back, none, claims{"nonce": nonce}, http.StatusBadRequest},
		"no state":        {"/signed-in?code=c", none, claims{"nonce": nonce}, http.StatusBadRequest},
	} {
		c.claims["aud"] = "approvals-page"
		idToken := i.sign(c.claims)
		i.set(func() { i.idToken = idToken })
		ended := send("GET", c.target, "cross-site", c.browser)
		session := send("POST", "/v1/me", "same-origin", ended).Body.String()
		if ended.Code != c.status || (session == idToken) != (c.status == http.StatusSeeOther) {
			t.Errorf("%s: %d %s, with the session %.20q", name, ended.Code, ended.Body, session)
		}
		if send("POST", "/v1/me", "same-site", ended).Body.Len() > 0 || send("POST", "/sign-out", "same-site", ended).Code != http.StatusForbidden {
			t.Errorf("%s: another origin can use the session", name)
		}
	}
}
