package kv

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// One of these starts every value that the engine stores. JSON follows it.
const (
	v1 = "v1 "
	v2 = "v2 "
)

// unencoded starts the value of an entry that could not be made, and the cause follows it.
const unencoded = "unencoded: "

// Encode returns the entry that holds v. If v does not marshal, a transaction that writes the entry fails.
func Encode(key string, v any, expires time.Time) Entry { return encode(v1, key, v, expires) }

// EncodeV2 is [Encode] for a value that holds something which version 1 lacks.
// A reader of version 1 would drop that member unseen, but refuses this entry.
func EncodeV2(key string, v any, expires time.Time) Entry { return encode(v2, key, v, expires) }

func encode(format, key string, v any, expires time.Time) Entry {
	var text strings.Builder
	text.WriteString(format)
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // which would respell a request's arguments
	if err := encoder.Encode(v); err != nil {
		return Entry{Key: key, Value: unencoded + err.Error()}
	}
	return Entry{Key: key, Value: strings.TrimSpace(text.String()), Expires: expires}
}

// Fetch returns what is stored under key, or nil.
func Fetch[T any](ctx context.Context, r Reader, key string) (*T, error) {
	text, err := r.Get(ctx, key)
	if err != nil || text == "" {
		return nil, err
	}
	return Decode[T](Entry{Key: key, Value: text})
}

// Decode returns what an entry holds.
func Decode[T any](e Entry) (*T, error) {
	text, ok := strings.CutPrefix(e.Value, v1)
	if !ok {
		text, ok = strings.CutPrefix(e.Value, v2)
	}
	if !ok {
		return nil, fmt.Errorf("the store's entry %s is damaged, or in a newer format than %s: upgrade Bridle", e.Key, strings.TrimSpace(v2))
	}
	v := new(T)
	if err := json.Unmarshal([]byte(text), v); err != nil {
		return nil, fmt.Errorf("the store's entry %s is damaged: %w", e.Key, err)
	}
	return v, nil
}

// Each calls visit with each value whose key is prefix followed by something in [from, "~").
func Each[T any](ctx context.Context, r Reader, prefix, from string, visit func(*T) error) error {
	const page = 500
	for from = prefix + from; ; {
		found, err := r.Scan(ctx, from, prefix+"~", page)
		if err != nil {
			return err
		}
		for _, e := range found {
			v, err := Decode[T](e)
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

// Sortable spells n so that keys sort as numbers do.
func Sortable(n int64) string { return fmt.Sprintf("%016x", max(n, 0)) }

// Digest hashes a list of strings, so that no two lists give the same input.
func Digest(parts ...string) string {
	b := make([]byte, 0, 256)
	for _, part := range parts {
		b = append(binary.AppendUvarint(b, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(b)
	return string(hex.AppendEncode(b[:0], sum[:]))
}
