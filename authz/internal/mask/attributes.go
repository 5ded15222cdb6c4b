package mask

import (
	"encoding/json"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/internal/base/value"
)

// masksAttribute reports whether a mask names an attribute, of whichever entity.
func (p *Plan) masksAttribute(name string) bool {
	return slices.ContainsFunc(p.attributes, func(m maskedPath) bool { return slices.Contains(m.Path, name) })
}

// masksResourceAttribute reports whether the resource's id holds a masked attribute of the principal.
func (p *Plan) masksResourceAttribute() bool { return p.tool.Resource.NamesAttribute(p.masksAttribute) }

// gatherAttributes adds to the secrets the masked attributes that a decision has.
func (m *Masker) gatherAttributes(c *Clear) {
	if len(m.attributes) == 0 {
		return
	}
	own, _ := c.Attributes.MarshalJSON() // every Cedar value has a JSON form
	records := []json.RawMessage{own}
	for _, e := range c.Given.Entities {
		records = append(records, e.Attributes)
	}
	for _, text := range records {
		record := call.Reparse(text)
		for _, p := range m.attributes {
			for i, step := range p.Path { // a path may go through an entity, and on in its attributes
				if step != value.Each {
					p.Path[i:].Replace(record, func(part value.Value, _ bool) value.Value { m.addAttribute(part); return part })
				}
			}
		}
	}
}

// addAttribute adds the values in a Cedar value's JSON, and none of the words of that form.
func (m *Masker) addAttribute(v value.Value) {
	if entity := v.Get("__entity"); entity.Kind == value.Object {
		v = entity.Get("id")
	} else if extension := v.Get("__extn"); extension.Kind == value.Object {
		v = extension.Get("arg")
	}
	if v.Kind == value.String || v.Kind == value.Number {
		m.secrets.add(v, nil)
	}
	for _, item := range v.Items {
		m.addAttribute(item)
	}
}

// forResource returns the principal's attributes as the resource's id may show them.
func (m *Masker) forResource(attributes cedar.Record) cedar.Record {
	if !m.masksResourceAttribute() {
		return attributes
	}
	shown := cedar.RecordMap{}
	for name, v := range attributes.All() {
		if shown[name] = v; m.masksAttribute(string(name)) {
			shown[name], m.hidden = cedar.String(Redacted), append(m.hidden, More)
		}
	}
	return cedar.NewRecord(shown)
}
