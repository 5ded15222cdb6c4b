package authz

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/cedar-policy/cedar-go/types"
)

// storedFormat starts every value that the engine stores. JSON follows it.
const storedFormat = "v1 "

// stored returns the entry that holds v, which is a type that always marshals.
func stored(key string, v any, expires time.Time) StoreEntry {
	var text strings.Builder
	text.WriteString(storedFormat)
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // which would respell a request's arguments
	_ = encoder.Encode(v)
	return StoreEntry{Key: key, Value: strings.TrimSpace(text.String()), Expires: expires}
}

// fetch returns what is stored under key, or nil.
func fetch[T any](ctx context.Context, r StoreReader, key string) (*T, error) {
	text, err := r.Get(ctx, key)
	if err != nil || text == "" {
		return nil, err
	}
	return unstore[T](StoreEntry{Key: key, Value: text})
}

func unstore[T any](e StoreEntry) (*T, error) {
	text, ok := strings.CutPrefix(e.Value, storedFormat)
	if !ok {
		return nil, fmt.Errorf("the store's entry %s is damaged, or in a newer format than %s: upgrade Bridle", e.Key, strings.TrimSpace(storedFormat))
	}
	v := new(T)
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return nil, fmt.Errorf("the store's entry %s is damaged: %w", e.Key, err)
	}
	return v, nil
}

// scanAll calls visit with each value whose key is prefix followed by something in [from, "~").
func scanAll[T any](ctx context.Context, r StoreReader, prefix, from string, visit func(*T) error) error {
	const page = 500
	for from = prefix + from; ; {
		found, err := r.Scan(ctx, from, prefix+"~", page)
		if err != nil {
			return err
		}
		for _, e := range found {
			v, err := unstore[T](e)
			if err == nil {
				err = visit(v)
			}
			if err != nil {
				return err
			}
		}
		if len(found) < page {
			return nil
		}
		from = found[page-1].Key + " "
	}
}

// sortable spells n so that keys sort as numbers do.
func sortable(n int64) string { return fmt.Sprintf("%016x", max(n, 0)) }

// digestOf hashes a list of strings, so that no two lists give the same input.
func digestOf(parts ...string) string {
	var b []byte
	for _, part := range parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

// A storedValue is a Cedar value with its type spelled out. In Cedar's own JSON,
// a record with a key such as "__entity" would come back as something else.
type storedValue struct {
	Record map[cedar.String]storedValue `json:"record,omitzero"`
	Set    []storedValue                `json:"set,omitzero"`
	Scalar json.RawMessage              `json:"scalar,omitzero"`
}

func storeValue(v cedar.Value) (s storedValue) {
	switch v := v.(type) {
	case cedar.Record:
		s.Record = make(map[cedar.String]storedValue, v.Len())
		for name, member := range v.All() {
			s.Record[name] = storeValue(member)
		}
	case cedar.Set:
		s.Set = make([]storedValue, 0, v.Len())
		for element := range v.All() {
			s.Set = append(s.Set, storeValue(element))
		}
	default:
		s.Scalar, _ = json.Marshal(v) // a scalar always marshals
	}
	return s
}

func (s storedValue) cedar() (v cedar.Value, err error) {
	switch {
	case s.Record != nil:
		members := make(cedar.RecordMap, len(s.Record))
		for name, member := range s.Record {
			if members[name], err = member.cedar(); err != nil {
				return nil, err
			}
		}
		return cedar.NewRecord(members), nil
	case s.Set != nil:
		elements := make([]cedar.Value, len(s.Set))
		for i, element := range s.Set {
			if elements[i], err = element.cedar(); err != nil {
				return nil, err
			}
		}
		return cedar.NewSet(elements...), nil
	}
	err = types.UnmarshalJSON(s.Scalar, &v)
	return v, err
}

// A storedRecord is a Cedar record that survives JSON exactly.
type storedRecord struct{ cedar.Record }

func (r storedRecord) MarshalJSON() ([]byte, error) { return json.Marshal(storeValue(r.Record).Record) }

func (r *storedRecord) UnmarshalJSON(text []byte) error {
	s := storedValue{Record: map[cedar.String]storedValue{}}
	if err := json.Unmarshal(text, &s.Record); err != nil {
		return err
	}
	v, err := s.cedar()
	r.Record, _ = v.(cedar.Record)
	return err
}
