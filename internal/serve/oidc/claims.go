package oidc

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
)

// A claim is a name, or the names that lead to one inside another. They are not joined
// by dots, since a name is often a URL.
type claim []string

func (c claim) in(claims value.Value) value.Value {
	for _, name := range c {
		claims = claims.Get(name)
	}
	if claims.Kind == value.Null {
		return value.Value{}
	}
	return claims
}

// A token is one whose signature, issuer and time are good.
type token struct {
	audience []string
	claims   value.Value
}

// clientClaims are where providers name the client that a token was issued to.
var clientClaims = []string{"client_id", "azp", "cid", "appid"}

// isFrom reports whether t names client and no other. An ID token need not name it, if it is for nobody else.
func (t token) isFrom(client string) bool {
	named := false
	for _, name := range clientClaims {
		if v := t.claims.Get(name); v.Kind == value.String && v.Text == client {
			named = true
		} else if v.Kind != value.Absent {
			return false
		}
	}
	return named || t.nonce() != "" && slices.Equal(t.audience, []string{client})
}

// nonce is set only in an ID token.
func (t token) nonce() string { return t.claims.Get("nonce").Text }

// ruleFor returns the one rule that t fits.
func (c *config) ruleFor(t token) (*rule, error) {
	var found *rule
	for i, r := range c.rules {
		if !slices.Contains(t.audience, r.audience) || r.client != "" && !t.isFrom(r.client) || r.section == forPage && t.nonce() == "" {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("it fits both line %d and line %d, and a token may do only one thing", found.line, r.line)
		}
		found = &c.rules[i]
	}
	if found == nil {
		return nil, fmt.Errorf("no entry is for its client and its audience, %.200q", t.audience)
	}
	return found, nil
}

// principal returns who t stands for. It fails rather than leave out a group or an
// attribute that it cannot read, since a forbid may rest on that.
func (c *config) principal(t token, from entityClaim) (p authz.Principal, err error) {
	id := from.claim.in(t.claims)
	if id.Kind != value.String || id.Text == "" {
		return p, fmt.Errorf("the claim %q, which names the principal, is missing or is no text", from.claim)
	}
	if verified := t.claims.Get("email_verified"); slices.Equal(from.claim, claim{"email"}) && verified.Text != "true" {
		return p, errors.New("its email names the principal, and email_verified is not true")
	}
	p.UID = cedar.NewEntityUID(from.kind, cedar.String(id.Text))
	if p.Parents, err = c.parents(t); err != nil {
		return authz.Principal{}, err
	}
	attributes := cedar.RecordMap{}
	for name, from := range c.attributes {
		v, err := t.whole(from)
		if err == nil && v.Kind != value.Absent {
			attributes[name], err = v.Cedar()
		}
		if err != nil {
			return authz.Principal{}, fmt.Errorf("the attribute %q: %w", string(name), err)
		}
	}
	p.Attributes = cedar.NewRecord(attributes)
	return p, nil
}

func (c *config) parents(t token) (parents []cedar.EntityUID, err error) {
	if c.groups.kind == "" {
		return nil, nil
	}
	groups, err := t.whole(c.groups.claim)
	if err != nil || groups.Kind == value.Absent {
		return nil, err
	}
	if groups.Kind != value.Array {
		groups.Items = []value.Value{groups}
	}
	for _, group := range groups.Items {
		if group.Kind != value.String {
			return nil, fmt.Errorf("the claim %q, which names the groups, is neither text nor a list of it", c.groups.claim)
		}
		parents = append(parents, cedar.NewEntityUID(c.groups.kind, cedar.String(group.Text)))
	}
	return parents, nil
}

// whole returns a claim, unless the provider says that it was too long to put in the token,
// or what should hold it has another shape.
func (t token) whole(c claim) (value.Value, error) {
	if t.claims.Get("_claim_names").Get(c[0]).Kind != value.Absent || c[0] == "groups" && t.claims.Get("hasgroups").Text == "true" {
		return value.Value{}, fmt.Errorf("the provider left the claim %q out of the token: have it send only what this application needs", c)
	}
	for i := range c {
		if holder := c[:i].in(t.claims); holder.Kind != value.Object && !holder.Blank() {
			return value.Value{}, fmt.Errorf("the claim %q is no object, so %q cannot be read", c[:i], c)
		}
	}
	return c.in(t.claims), nil
}
