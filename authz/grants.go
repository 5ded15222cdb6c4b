package authz

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/value"
)

// A GrantSource returns the bounds and memberships that the application keeps
// for a principal and its groups. It is asked at each dispatch, and its error
// makes the call [Unavailable].
type GrantSource func(ctx context.Context, p Principal) (Grants, error)

// Grants are what grants.yaml holds, from another source.
type Grants struct {
	Bounds      []Bound
	Memberships []Membership
}

// A Membership puts Member in a group. One that expires is a delegation.
type Membership struct {
	Member  cedar.EntityUID `json:"member"`
	In      cedar.EntityUID `json:"in"`
	Expires time.Time       `json:"expires,omitzero"`
}

// A Bound limits arguments of actions for everyone who is in To.
type Bound struct {
	ID        string          `json:"id"`
	To        cedar.EntityUID `json:"to"`
	Actions   []string        `json:"actions"`
	Arguments []string        `json:"arguments"`
	// Rules is a JSON object with the keys of a bound in grants.yaml, such as
	// {"maximum": 50, "default": 10}.
	Rules json.RawMessage `json:"rules"`
}

func (b Bound) compile() (*bound.Bound, error) {
	if b.ID == "" || b.To.IsZero() || len(b.Actions) == 0 || len(b.Arguments) == 0 {
		return nil, fmt.Errorf("bound %q needs an id, a holder, an action and an argument", b.ID)
	}
	object, err := value.Parse(string(bytes.TrimSpace(b.Rules)), value.DefaultDepth)
	if err != nil {
		return nil, fmt.Errorf("bound %q: %w", b.ID, err)
	}
	rules, mistakes := bound.Parse(object)
	var errs []error
	for _, m := range mistakes {
		errs = append(errs, fmt.Errorf("bound %q %s", b.ID, m.Message))
	}
	return &bound.Bound{ID: b.ID, To: b.To, Actions: b.Actions, Arguments: b.Arguments, Rules: rules}, errors.Join(errs...)
}
