package authz

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/policy"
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

func (m Membership) check() error {
	if !nameable(m.Member) || !nameable(m.In) {
		return errors.New(`it needs a member and a group, such as User::"bob" and Role::"support"`)
	}
	return cmp.Or(policy.CheckGrantee(m.Member), policy.CheckGrantee(m.In))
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
	if b.ID == "" || !nameable(b.To) || len(b.Actions) == 0 || len(b.Arguments) == 0 || slices.Contains(b.Actions, "") {
		return nil, fmt.Errorf("bound %q needs an id, a holder such as User::\"bob\", an action and an argument", b.ID)
	}
	object, err := value.Parse(string(bytes.TrimSpace(b.Rules)), value.DefaultDepth)
	if err != nil {
		return nil, fmt.Errorf("bound %q: %w", b.ID, err)
	}
	rules, mistakes := bound.Parse(object)
	var errs []error
	if err := policy.CheckGrantee(b.To); err != nil {
		errs = append(errs, fmt.Errorf("bound %q: %w", b.ID, err))
	}
	for _, name := range slices.Concat(b.Actions, b.Arguments) {
		if slip := policy.NameSlip(name); slip != "" {
			errs = append(errs, fmt.Errorf("bound %q has %s", b.ID, slip))
		}
	}
	for _, m := range mistakes {
		errs = append(errs, fmt.Errorf("bound %q %s", b.ID, m.Message))
	}
	return &bound.Bound{ID: b.ID, To: b.To, Actions: b.Actions, Arguments: b.Arguments, Rules: rules}, errors.Join(errs...)
}

// nameable reports whether a policy could name uid.
func nameable(uid cedar.EntityUID) bool {
	_, err := cedar.NewEntityType(string(uid.Type))
	return err == nil && uid.ID != "" && utf8.ValidString(string(uid.ID))
}
