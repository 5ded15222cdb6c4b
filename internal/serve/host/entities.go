package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
)

// A Principal is a user as a host describes them.
type Principal struct {
	ID         UID    `json:"id"`
	Parents    []UID  `json:"parents,omitempty"`
	Attributes Record `json:"attributes,omitzero"`
	App        Record `json:"app,omitzero"`
}

// Of returns the principal that a host speaks for.
func (p *Principal) Of(host string) authz.Principal {
	return authz.Principal{UID: cedar.EntityUID(p.ID), Parents: uids(p.Parents), Attributes: p.Attributes.value, App: p.App.value, Host: host}
}

// An Entity is one of the application's, in the form of entities.json.
type Entity struct {
	UID     UID    `json:"uid"`
	Attrs   Record `json:"attrs,omitzero"`
	Parents []UID  `json:"parents,omitempty"`
	Tags    Record `json:"tags,omitzero"`
}

// Found is what a host says of its entities.
type Found struct {
	// EntityTypes are those that the host can look up. It has found Entities, and not Absent.
	EntityTypes []cedar.EntityType `json:"entity_types,omitempty"`
	Entities    []Entity           `json:"entities,omitempty"`
	Absent      []UID              `json:"absent,omitempty"`
}

type sources = map[cedar.EntityType]authz.EntitySource

// sources answer as the host has. For an entity that it could look up and has not, they ask otherwise.
func (f *Found) sources(otherwise authz.EntitySource) (sources, error) {
	if len(f.Entities)+len(f.EntityTypes) == 0 {
		return nil, nil
	}
	entities, absent, byType := make(cedar.EntityMap, len(f.Entities)), cedar.NewEntityUIDSet(uids(f.Absent)...), sources{}
	find := authz.EntitySource(func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
		entity, found := entities[uid]
		return entity, found, nil
	})
	for _, e := range f.Entities {
		uid := cedar.EntityUID(e.UID)
		if _, repeated := entities[uid]; repeated || uid.IsZero() {
			return nil, malformed(`each of "entities" needs a "uid" of its own`)
		}
		entities[uid] = cedar.Entity{UID: uid, Attributes: e.Attrs.value, Parents: cedar.NewEntityUIDSet(uids(e.Parents)...), Tags: e.Tags.value}
		byType[uid.Type] = find
	}
	for _, kind := range f.EntityTypes {
		byType[kind] = func(ctx context.Context, p authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
			if _, found := entities[uid]; found || absent.Contains(uid) {
				return find(ctx, p, uid)
			}
			return otherwise(ctx, p, uid)
		}
	}
	return byType, nil
}

// tooLate fails for an entity that the host can no longer be asked for. If that
// were taken to be absent, a forbid that reads it might not apply.
func tooLate(context.Context, authz.Principal, cedar.EntityUID) (cedar.Entity, bool, error) {
	return cedar.Entity{}, false, errors.New("policy reads one that the host has not supplied")
}

// A UID is read as Cedar writes it, User::"alice", or as {"type": "User", "id": "alice"}.
// It is written in the second way, which a client needs no parser for.
type UID cedar.EntityUID

func uids(list []UID) (converted []cedar.EntityUID) {
	for _, uid := range list {
		converted = append(converted, cedar.EntityUID(uid))
	}
	return converted
}

// MarshalJSON implements [json.Marshaler].
func (u UID) MarshalJSON() ([]byte, error) {
	text := value.AppendString([]byte(`{"type":`), string(u.Type))
	return append(value.AppendString(append(text, `,"id":`...), string(u.ID)), '}'), nil
}

// UnmarshalJSON implements [json.Unmarshaler].
func (u *UID) UnmarshalJSON(text []byte) error {
	v, err := value.Parse(string(text), 3)
	if err != nil {
		return err
	}
	uid, err := readUID(v)
	*u = UID(uid)
	return err
}

func readUID(v value.Value) (uid cedar.EntityUID, err error) {
	if len(v.Names) == 1 && v.Names[0] == "__entity" {
		v = v.Items[0]
	}
	switch name, id := v.Get("type"), v.Get("id"); {
	case v.Kind == value.String:
		err = uid.UnmarshalCedar([]byte(v.Text))
	case len(v.Names) == 2 && name.Kind == value.String && id.Kind == value.String:
		uid.ID = cedar.String(id.Text)
		uid.Type, err = types.NewEntityType(name.Text)
	default:
		err = errors.New(`an entity has just "type" and "id"`)
	}
	return uid, err
}

// A Record is a JSON object as policy reads it. Values are as in arguments, except
// that "__entity" and "__extn" mean what they do in entities.json.
type Record struct {
	text  json.RawMessage
	value cedar.Record
}

// IsZero reports whether there is no object.
func (r Record) IsZero() bool { return r.text == nil }

// MarshalJSON implements [json.Marshaler].
func (r Record) MarshalJSON() ([]byte, error) { return r.text, nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Record) UnmarshalJSON(text []byte) error {
	v, err := value.Parse(string(text), value.DefaultDepth)
	if err != nil || v.Kind == value.Null {
		return err
	}
	c, err := toCedar(v)
	record, ok := c.(cedar.Record)
	if err == nil && !ok {
		err = errors.New("it must be an object")
	}
	*r = Record{slices.Clone(text), record}
	return err
}

func special(v value.Value) bool {
	return slices.Contains(v.Names, "__entity") || slices.Contains(v.Names, "__extn") || slices.ContainsFunc(v.Items, special)
}

// toCedar refuses a malformed entity or extension value, which would quietly match no forbid.
func toCedar(v value.Value) (c cedar.Value, err error) {
	switch {
	case !special(v):
		return v.Cedar()
	case slices.Contains(v.Names, "__entity"):
		return readUID(v)
	case slices.Contains(v.Names, "__extn"):
		err = types.UnmarshalJSON(v.Append(nil), &c)
		if _, plain := c.(cedar.Record); err == nil && plain {
			err = fmt.Errorf("%.80s is no extension value", v)
		}
		return c, err
	}
	var items []cedar.Value
	members := cedar.RecordMap{}
	for i, item := range v.Items {
		switch c, err := toCedar(item); {
		case err != nil:
			return nil, err
		case c == nil:
		case v.Kind == value.Array:
			items = append(items, c)
		default:
			members[cedar.String(v.Names[i])] = c
		}
	}
	if v.Kind == value.Array {
		return cedar.NewSet(items...), nil
	}
	return cedar.NewRecord(members), nil
}
