package tools

import (
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// A codec takes a typed function's arguments out of JSON, or puts its result in.
type codec[T any] struct {
	flat             *schema.Flat
	reading, writing json.Options
}

func codecOf[T any]() *codec[T] {
	numbers := schema.Numbers[T]()
	// Results follow encoding/json's familiar rules, without its escaping for HTML.
	return &codec[T]{schema.FlatOf(reflect.TypeFor[T]()), numbers, json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), numbers)}
}

// read returns the arguments. values, if there are any, are the same as T's schema decoded them.
func (c *codec[T]) read(text []byte, values []value.Value) (in T, err error) {
	if c.flat.Fill(reflect.ValueOf(&in).Elem(), values) {
		return in, nil
	}
	fresh := new(T) // so that only this way allocates
	err = schema.Unmarshal(text, fresh, c.reading)
	return *fresh, err
}

func (c *codec[T]) write(out *T) ([]byte, error) {
	if text := c.flat.Marshal(reflect.ValueOf(out).Elem()); text != nil {
		return text, nil
	}
	return json.Marshal(new(*out), c.writing)
}
