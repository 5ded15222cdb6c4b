// Package mask hides a call's secrets from the audit log. A record takes what a
// model, a tool or a source wrote only from here.
package mask

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

const (
	// More stands in [Shown.Masked] for what is not one argument.
	More = "*"
	// MaxText limits the texts that a model or a tool could make of any length.
	MaxText = 1 << 20
)

// Clear is what a decision has that may hold a secret, besides its arguments.
type Clear struct {
	Tool     string
	Final    json.RawMessage
	Resource cedar.EntityUID
	// Attributes are the principal's, which the resource's id may name.
	Attributes cedar.Record

	Refusal, Detail string
	Cause           error
	// Limited names the arguments that a budget may add up.
	Limited map[string]bool
	// Nested is set if the refusal may travel out in another tool's error.
	Nested bool

	Given     audit.Given
	Ancestors []string
	Done      []audit.Done
}

// Shown is what a record may say of that.
type Shown struct {
	Tool, Proposed, Resource, Detail string
	Arguments                        json.RawMessage
	Rejections                       []audit.Rejection
	Given                            audit.Given
	Masked                           []string
	Derived                          json.RawMessage
	Done                             []audit.Done
}

// A Masker hides one call's masked values, and those of the calls around it.
type Masker struct {
	*Plan
	key     []byte
	secrets *Secrets
	// idle is set if there is nothing to hide.
	idle bool

	text     string
	proposal value.Value
	args     *args.Args

	// scrub is nil while the secrets are gathered.
	scrub *scrubber
	// hidden names the arguments that have been changed.
	hidden []string
}

// Gather adds a call's masked values to secrets, and makes a zero Masker hide them all.
func (m *Masker) Gather(p *Plan, key []byte, secrets *Secrets, in *args.Proposal, a *args.Args, made []audit.Derivation) {
	m.Plan, m.key, m.secrets, m.idle, m.text, m.args = p, key, secrets, !p.Hides() && secrets.none(), in.Text, a
	switch {
	case m.idle:
		return
	case strings.TrimSpace(in.Text) == "":
		m.proposal.Kind = value.Object
	case len(in.Text) <= max(in.MaxBytes, args.DefaultMaxBytes):
		m.proposal, _ = value.Parse(in.Text, cmp.Or(in.MaxDepth, value.DefaultDepth)) // absent if it cannot be read
	}
	m.arguments(m.proposal)
	m.arguments(a.Extra)
	m.values()
	m.rejections()
	m.derivations(made)
}

// Show returns what the decision's record may say.
func (m *Masker) Show(c *Clear) Shown {
	if m.idle {
		rejections := call.Map(m.args.Rejected, func(r call.Rejection) audit.Rejection { return audit.Rejection(r) })
		s := Shown{c.Tool, m.text, m.resourceText(c.Resource), c.detail(), slices.Clone(c.Final), rejections, c.Given, nil, nil, c.Done}
		if m.args.Derived.Kind != value.Absent {
			s.Derived = m.args.Derived.Append(nil)
		}
		return s.clipped()
	}
	m.gatherAttributes(c)
	m.scrub, m.hidden = m.secrets.scrubber(), nil
	s := Shown{Tool: c.Tool, Proposed: m.arguments(m.proposal).String(), Resource: m.resourceText(c.Resource), Rejections: m.rejections()}
	if m.proposal.Kind != value.Object {
		// Nobody can tell which part of broken JSON is the secret.
		s.Proposed, m.hidden = Redacted, append(m.hidden, More)
	}
	values, extra, detail := m.values(), m.arguments(m.args.Extra), c.detail()
	if c.Final != nil {
		s.Arguments = m.tool.AppendArguments(nil, values, extra)
	}
	if !c.Resource.IsZero() && c.Resource != m.tool.Resource.UID {
		uid, _ := m.tool.Resource.Fill(values, m.forResource(c.Attributes))
		s.Resource = uid.String()
		detail = strings.ReplaceAll(detail, fmt.Sprintf("%.300s", c.Resource), s.Resource)
	}
	for i := range s.Rejections {
		// A reason lists the values that are allowed or denied, which are as secret.
		x := &s.Rejections[i]
		if x.Reason != "" && (slices.Contains(m.hidden, x.Name) || m.masks(x.Name) || m.scrub.text(x.Reason, shortSecret) != x.Reason) {
			detail, x.Reason = strings.ReplaceAll(detail, x.Reason, "breaks a bound"), ""
		}
	}
	// These refusals may quote any part of a value, or sums of such values.
	if s.Detail = Redacted; c.Refusal != call.ValidationFailed &&
		(c.Refusal != call.BudgetExceeded || !slices.ContainsFunc(m.hidden, func(name string) bool { return c.Limited[name] }) && !m.masksAny(c.Limited)) {
		s.Detail = m.scrub.text(detail, 1)
	}
	if c.Nested && !strings.HasPrefix(s.Detail, c.Detail) {
		m.secrets.add(value.Str(c.Detail), nil)
	}
	s.Given, s.Derived = m.given(&c.Given, c.Ancestors), m.derivedValues(m.args.Derived)
	if !slices.ContainsFunc(c.Done, func(d audit.Done) bool { return m.scrub.text(d.Resource, 1) != d.Resource }) {
		s.Done = c.Done
	}
	s.Masked = slices.Compact(slices.Sorted(slices.Values(m.hidden)))
	return s.clipped()
}

// ShowUnknown is Show for a call of no tool. If other tools hide anything, so
// does it: a misspelt tool is given the same secrets as the right one.
func ShowUnknown(c *Clear, proposed string, secrets *Secrets, othersHide bool) Shown {
	if secrets.none() && !othersHide {
		return Shown{Tool: c.Tool, Proposed: proposed, Detail: c.detail()}.clipped()
	}
	s := secrets.scrubber()
	return Shown{Tool: s.text(c.Tool, shortSecret), Proposed: Redacted, Detail: s.text(c.detail(), shortSecret), Masked: []string{More}}.clipped()
}

func (c *Clear) detail() string {
	if c.Cause == nil {
		return c.Detail
	}
	return fmt.Sprintf("%s (%v)", c.Detail, c.Cause)
}

func (s Shown) clipped() Shown {
	if len(s.Proposed) > MaxText || !utf8.ValidString(s.Proposed) {
		s.Proposed, s.Masked = Clip(s.Proposed, MaxText), append(s.Masked, More)
	}
	s.Detail = Clip(s.Detail, MaxText)
	return s
}

// Clip cuts a text that is longer than limit, and says so.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s… (%d bytes in all)", strings.ToValidUTF8(s[:limit], ""), len(s))
}

func (m *Masker) resourceText(uid cedar.EntityUID) string {
	switch {
	case uid.IsZero():
		return ""
	case m.tool.Resource.Fixed():
		return m.resource
	}
	return cedarx.Spell(uid)
}

// masksAny reports whether a path among names leads to something masked.
func (m *Masker) masksAny(names map[string]bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(names)), func(name string) bool { return m.tool.Schema.Index(name) < 0 && m.masks(name) })
}

func (m *Masker) values() []value.Value {
	values := make([]value.Value, len(m.args.Values))
	for i, v := range m.args.Values {
		values[i] = m.argument(m.tool.Schema.Properties[i].Name, v)
	}
	return values
}

func (m *Masker) rejections() []audit.Rejection {
	return call.Map(m.args.Rejected, func(r call.Rejection) audit.Rejection {
		if r.Value != nil { // a path has none
			r.Value = m.argument(r.Name, call.Reparse(r.Value)).Append(nil)
		}
		return audit.Rejection(r)
	})
}

// given masks what the application said. The principal's own groups are shown anyway.
func (m *Masker) given(g *audit.Given, ancestors []string) audit.Given {
	record := func(text json.RawMessage) json.RawMessage {
		before := call.Reparse(text)
		if after := m.walk(nil, m.along(m.attributes, before), unmasked); !after.Equal(before) {
			text, m.hidden = after.Append(nil), append(m.hidden, More)
		}
		return text
	}
	memberships := slices.DeleteFunc(slices.Clone(g.Memberships), func(x audit.Membership) bool {
		return m.scrub.text(x.Member+x.In, 1) != x.Member+x.In && !slices.Contains(ancestors, x.Member)
	})
	if len(memberships) < len(g.Memberships) {
		m.hidden = append(m.hidden, More)
	}
	return audit.Given{
		Parents: g.Parents, Memberships: memberships, Attributes: record(g.Attributes), Tags: record(g.Tags), App: record(g.App),
		Sourced: g.Sourced, Entities: m.entities(g.Entities), Derivations: m.derivations(g.Derivations), Unfiltered: g.Unfiltered, Bounds: g.Bounds,
	}
}

// Charge returns what a record may say of an amount that a budget took from a subject.
func (m *Masker) Charge(name, subject, amount string) audit.Charge {
	if m.Plan == nil { // the tool has gone, and with it what is known of its masks
		return audit.Charge{Budget: name, By: Redacted, Amount: Redacted}
	}
	s := m.secrets.scrubber()
	c := audit.Charge{Budget: name, By: s.text(subject, shortSecret), Amount: s.text(amount, shortSecret)}
	for _, p := range m.budgeted {
		if p.Budget.Name != name {
			continue
		}
		if p.Budget.Sum != "" && m.masks(p.Budget.Sum) {
			c.Amount = Redacted
		}
		if m.masks(p.Budget.By) || m.HidesResource() && strings.HasPrefix(p.Budget.By, "resource") {
			c.By = Redacted
		}
	}
	return c
}
