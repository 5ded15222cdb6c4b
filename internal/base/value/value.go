// Package value holds JSON as an ordered tree with exact numbers: the one form
// of a call's arguments that policy, approver, audit and tool all see.
package value

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Kind is a JSON type, or the lack of a value.
type Kind uint8

// The kinds of value.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// String returns the kind's name in JSON Schema.
func (k Kind) String() string {
	return [...]string{"nothing", "null", "boolean", "number", "string", "array", "object"}[k]
}

// A Value is a JSON value. The zero Value is absent.
// Values share their slices, so one that has been handed on is never changed.
type Value struct {
	Kind Kind
	// Decimal marks a number that Cedar sees as a decimal even when it is
	// whole, because its schema says "number".
	Decimal bool
	// Text is a string's content, a number's literal, "true" or "false".
	Text string
	// Items are an array's elements or an object's values.
	Items []Value
	// Names are an object's keys, parallel to Items.
	Names []string
}

// Str returns s as a Value.
func Str(s string) Value { return Value{Kind: String, Text: s} }

// Get returns an object's member, or the absent Value.
func (v Value) Get(name string) Value {
	if i := slices.Index(v.Names, name); i >= 0 {
		return v.Items[i]
	}
	return Value{}
}

// Blank reports whether v gives nothing to check: absent, null or an empty list.
func (v Value) Blank() bool {
	return v.Kind <= Null || v.Kind == Array && len(v.Items) == 0
}

// Equal reports whether v and w are the same JSON, whatever the order of keys
// and the spelling of numbers.
func (v Value) Equal(w Value) bool {
	if v.Kind != w.Kind || len(v.Items) != len(w.Items) {
		return false
	}
	switch v.Kind {
	case Number:
		return CompareNumbers(v.Text, w.Text) == 0
	case Array, Object:
		return string(v.AppendCanonical(nil)) == string(w.AppendCanonical(nil))
	default:
		return v.Text == w.Text
	}
}

// String returns v as compact JSON.
func (v Value) String() string {
	if v.Kind == Number || v.Kind == Bool {
		return v.Text
	}
	var buf [64]byte
	return string(v.Append(buf[:0]))
}

// Append appends v as compact JSON, with keys and numbers as they were written.
func (v Value) Append(b []byte) []byte { return v.append(b, false) }

// AppendCanonical appends the form of v that is hashed: compact, keys sorted by
// their UTF-8 bytes, and numbers as [CanonicalNumber] spells them.
func (v Value) AppendCanonical(b []byte) []byte { return v.append(b, true) }

func (v *Value) append(b []byte, canonical bool) []byte {
	switch v.Kind {
	case Absent, Null:
		return append(b, "null"...)
	case String:
		return AppendString(b, v.Text)
	case Array:
		b = append(b, '[')
		for i := range v.Items {
			b = v.Items[i].append(comma(b, i), canonical)
		}
		return append(b, ']')
	case Object:
		order := make([]int, 0, 8)
		for i := range v.Names {
			order = append(order, i)
		}
		if canonical {
			slices.SortFunc(order, func(a, b int) int { return strings.Compare(v.Names[a], v.Names[b]) })
		}
		b = append(b, '{')
		for n, i := range order {
			b = append(AppendString(comma(b, n), v.Names[i]), ':')
			b = v.Items[i].append(b, canonical)
		}
		return append(b, '}')
	default:
		if canonical && v.Kind == Number {
			return append(b, CanonicalNumber(v.Text)...)
		}
		return append(b, v.Text...)
	}
}

func comma(b []byte, i int) []byte {
	if i > 0 {
		return append(b, ',')
	}
	return b
}

// AppendString appends s as a JSON string. Invalid UTF-8 becomes U+FFFD.
func AppendString(b []byte, s string) []byte {
	b, rest := AppendASCII(append(b, '"'), s)
	if rest == "" {
		return append(b, '"')
	}
	// Quoted apart, or every caller's buffer would have to live on the heap.
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(rest)+16), rest) // the only error is the replacement just described
	return append(b, quoted[1:]...)
}

// AppendASCII appends s as it stands inside a JSON string, for as long as it is
// printable ASCII. It returns the rest.
func AppendASCII(b []byte, s string) (_ []byte, rest string) {
	for {
		n := plainPrefix(s)
		if b = append(b, s[:n]...); n == len(s) || s[n] != '"' && s[n] != '\\' {
			return b, s[n:]
		}
		b, s = append(b, '\\', s[n]), s[n+1:]
	}
}

// Changed returns the sorted names of the members in which two objects differ.
func Changed(a, b Value) []string {
	unseen := make(map[string]Value, len(a.Names))
	for i, name := range a.Names {
		unseen[name] = a.Items[i]
	}
	names := []string{}
	for i, name := range b.Names {
		if !unseen[name].Equal(b.Items[i]) {
			names = append(names, name)
		}
		delete(unseen, name)
	}
	for name := range unseen {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// plainPrefix counts the bytes at the start of s that are printable ASCII, and
// need no escape in a JSON string.
func plainPrefix(s string) int {
	const ones = 0x0101010101010101
	n := 0
	for ; n+8 <= len(s); n += 8 {
		// The first byte that is not plain gets its top bit set, in one of these four.
		x := binary.LittleEndian.Uint64([]byte(s[n : n+8]))
		if marks := ((x - ' '*ones) | (x + ones) | ((x ^ '"'*ones) - ones) | ((x ^ '\\'*ones) - ones)) & (0x80 * ones); marks != 0 {
			return n + bits.TrailingZeros64(marks)/8
		}
	}
	for n < len(s) && plain[s[n]] {
		n++
	}
	return n
}

var plain = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()
