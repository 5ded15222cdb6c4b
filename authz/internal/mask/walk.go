package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/schema"
)

// arguments masks an object of arguments.
func (m *Masker) arguments(object value.Value) value.Value {
	if object.Kind != value.Object {
		return object
	}
	out := value.Value{Kind: value.Object, Names: m.names(m.tool.Schema, object), Items: make([]value.Value, len(object.Items))}
	for i, name := range object.Names {
		out.Items[i] = m.argument(name, object.Items[i])
	}
	if !slices.Equal(out.Names, object.Names) {
		m.hidden = append(m.hidden, More)
	}
	return out
}

func (m *Masker) argument(name string, v value.Value) value.Value {
	root := m.tool.Schema
	s, how := m.member(root, name)
	if root.Index(name) < 0 && !m.tool.Open {
		how = redact // it may be a masked argument under a wrong name
	}
	out := m.along(m.nested, value.Value{Kind: value.Object, Names: []string{name}, Items: []value.Value{v}}).Get(name)
	out = m.walk(s, out, max(how, m.of(root), m.obliged[strings.ToLower(name)]))
	if m.scrub != nil && !out.Equal(v) {
		if root.Index(name) < 0 {
			name = More
		}
		m.hidden = append(m.hidden, name)
	}
	return out
}

// along returns v with what some paths lead to hidden. Two masks on one value redact it.
func (m *Masker) along(paths []maskedPath, v value.Value) value.Value {
	for i, p := range paths {
		how := p.how
		if slices.ContainsFunc(paths[:i], func(q maskedPath) bool { return q.how != how && slices.Equal(q.Path, p.Path) }) {
			how = redact
		} else if slices.ContainsFunc(paths[:i], func(q maskedPath) bool { return slices.Equal(q.Path, p.Path) }) {
			continue
		}
		v = p.Replace(v, func(part value.Value, fits bool) value.Value {
			switch {
			case part.Kind <= value.Null:
				return part
			case !fits:
				return m.hide(part, redact)
			}
			return m.hide(part, how)
		})
	}
	return v
}

// derivedValues masks a call's derived values.
func (m *Masker) derivedValues(v value.Value) json.RawMessage {
	if v.Kind == value.Absent {
		return nil
	}
	out := m.walk(m.tool.Derived, m.along(m.derived, v), unmasked)
	if m.scrub != nil && !out.Equal(v) {
		m.hidden = append(m.hidden, More)
	}
	return out.Append(nil)
}

func (m *Masker) derivations(all []audit.Derivation) []audit.Derivation {
	return call.Map(all, func(d audit.Derivation) audit.Derivation {
		return audit.Derivation{Arguments: m.arguments(call.Reparse(d.Arguments)).Append(nil), Values: m.derivedValues(call.Reparse(d.Values))}
	})
}

// member returns the schema of an object's member. One that has none, in an
// object that has something to hide, is hidden too.
func (m *Masker) member(s *schema.Schema, name string) (*schema.Schema, mask) {
	if !m.within[s] {
		return nil, unmasked
	}
	if i := s.Index(name); i >= 0 {
		return s.Properties[i].Schema, unmasked
	}
	if s.Type == "object" && s.Elements != nil && len(s.Properties) == 0 {
		return s.Elements, unmasked
	}
	return nil, redact
}

// walk returns v with its masks applied. s is its schema, or nil.
func (m *Masker) walk(s *schema.Schema, v value.Value, how mask) value.Value {
	if v.Kind <= value.Null {
		return v
	}
	if m.within[s] {
		how = max(how, m.of(s))
		// A value of another shape, such as JSON in a string, hides its parts from the schema.
		if s.Mask == "" && v.Kind != value.Object && (v.Kind != value.Array || s.Type != "array" || s.Elements == nil) {
			how = redact
		}
	}
	switch {
	case how != unmasked:
		return m.hide(v, how)
	case len(v.Items) == 0 && m.scrub != nil:
		return m.scrub.leaf(v)
	}
	out := v
	out.Names, out.Items = m.names(s, v), slices.Clone(v.Items)
	for i, item := range v.Items {
		var part *schema.Schema
		if v.Kind == value.Object {
			part, how = m.member(s, v.Names[i])
		} else if m.within[s] {
			part = s.Elements
		}
		out.Items[i] = m.walk(part, item, how)
	}
	return out
}

func (m *Masker) names(s *schema.Schema, object value.Value) []string {
	if m.scrub == nil {
		return object.Names
	}
	return m.scrub.names(object.Names, func(name string) bool { return s != nil && s.Index(name) >= 0 })
}

// hide returns what records show in place of v.
func (m *Masker) hide(v value.Value, how mask) value.Value {
	if m.scrub == nil {
		m.secrets.add(v, m.fields)
		return v
	}
	text := v.Text
	if v.Kind != value.String {
		text = string(v.AppendCanonical(nil))
	}
	const shown = 4
	switch runes := []rune(text); {
	case how == keyed && len(m.key) >= minMaskKey:
		mac := hmac.New(sha256.New, m.key)
		mac.Write([]byte(text))
		return value.Str("hmac:" + hex.EncodeToString(mac.Sum(nil)[:16]))
	case how == partial && len(v.Items) == 0 && len(runes) >= 2*shown:
		return value.Str("****" + string(runes[len(runes)-shown:]))
	}
	return value.Str(Redacted)
}

// entities leaves out each entity, and each attribute, that would show a secret.
func (m *Masker) entities(all []audit.Entity) (kept []audit.Entity) {
	for _, e := range all {
		if names := e.UID + strings.Join(e.Parents, ""); m.scrub.text(names, 1) != names {
			continue
		}
		if tags := call.Reparse(e.Tags); !m.walk(nil, tags, unmasked).Equal(tags) {
			e.Tags, e.Unread = nil, append(e.Unread, cedarx.Tags)
		}
		attributes, shown := call.Reparse(e.Attributes), value.Value{Kind: value.Object}
		for i, name := range attributes.Names {
			if v := attributes.Items[i]; !m.masksAttribute(name) && m.walk(nil, v, unmasked).Equal(v) {
				shown.Names, shown.Items = append(shown.Names, name), append(shown.Items, v)
			} else {
				e.Unread = append(e.Unread, name)
			}
		}
		if e.Attributes = nil; shown.Names != nil {
			e.Attributes = shown.Append(nil)
		}
		if names := strings.Join(e.Unread, " "); m.scrub.text(names, shortSecret) == names {
			kept = append(kept, e)
		}
	}
	return kept
}
