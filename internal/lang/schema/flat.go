package schema

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/internal/base/value"
)

// A Flat is a struct of nothing but strings, integers and booleans, as most
// tools take. For these a JSON library spends longer on setting up than on the
// work, and the arguments have been parsed already. A nil *Flat handles nothing,
// and whatever a Flat does not handle is the library's, errors included.
type Flat struct {
	names  []string
	fields []flatField
}

type flatField struct {
	// key is the quoted name, with its colon.
	key       string
	kind      reflect.Kind
	omittable bool
}

// FlatOf returns nil unless t is flat, and none of its types has a method that could bear on its JSON.
func FlatOf(t reflect.Type) *Flat {
	plain := func(t reflect.Type) bool { return reflect.PointerTo(t).NumMethod() == 0 }
	if t.Kind() != reflect.Struct || !plain(t) {
		return nil
	}
	var d describer
	fields := d.fields(t, "")
	if d.mistakes != nil || len(fields) != t.NumField() {
		return nil
	}
	flat := new(Flat)
	for i, f := range fields {
		kind := f.Type.Kind()
		if kind == reflect.Int64 {
			kind = reflect.Int
		}
		if t.Field(i).Anonymous || !plain(f.Type) || kind != reflect.String && kind != reflect.Int && kind != reflect.Bool ||
			strings.Trim(strings.ToLower(f.name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" || slices.Contains(flat.names, f.name) {
			return nil
		}
		flat.names, flat.fields = append(flat.names, f.name), append(flat.fields, flatField{`"` + f.name + `":`, kind, f.omittable})
	}
	return flat
}

// Fill sets a zero struct from values, which are parallel to its fields, as
// [Unmarshal] would from their JSON. It reports whether it could.
func (f *Flat) Fill(into reflect.Value, values []value.Value) bool {
	if f == nil || len(values) != len(f.fields) {
		return false
	}
	for i := range values {
		switch v, kind := &values[i], f.fields[i].kind; {
		case v.Kind == value.Absent:
		case v.Kind == value.String && kind == reflect.String:
			into.Field(i).SetString(v.Text)
		case v.Kind == value.Bool && kind == reflect.Bool:
			into.Field(i).SetBool(v.Text == "true")
		case v.Kind == value.Number && kind == reflect.Int:
			n, err := strconv.ParseInt(v.Text, 10, strconv.IntSize)
			if err != nil {
				return false
			}
			into.Field(i).SetInt(n)
		default:
			return false
		}
	}
	return true
}

// Marshal returns a struct as encoding/json writes it, but for the escapes for HTML, or nil.
func (f *Flat) Marshal(from reflect.Value) []byte {
	if f == nil {
		return nil
	}
	b := append(make([]byte, 0, 256), '{')
	for i := range f.fields {
		field, v := &f.fields[i], from.Field(i)
		if field.omittable && v.IsZero() {
			continue
		}
		if len(b) > 1 {
			b = append(b, ',')
		}
		switch b = append(b, field.key...); field.kind {
		case reflect.String:
			b = value.AppendString(b, v.String())
		case reflect.Bool:
			b = strconv.AppendBool(b, v.Bool())
		default:
			b = strconv.AppendInt(b, v.Int(), 10)
		}
	}
	const firstOfSeparator = 0xE2 // encoding/json escapes U+2028 and U+2029
	if bytes.IndexByte(b, firstOfSeparator) >= 0 {
		return nil
	}
	text := make([]byte, len(b)+1)
	text[copy(text, b)] = '}'
	return text
}
