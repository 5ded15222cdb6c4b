package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/internal/base/value"
)

// Room holds the arguments of a call that has few.
type Room struct {
	names       [4]string
	given, args [4]value.Value
}

// Arguments decodes a call's arguments into one value for each of s.Properties,
// absent where none was proposed. It neither fills in nor requires a top-level
// argument, because a principal's default may yet supply it. The values go in
// room, if they fit.
func (s *Schema) Arguments(text string, depth int, room *Room) ([]value.Value, error) {
	if room == nil {
		room = new(Room)
	}
	var given value.Value
	given.Names, given.Items = room.names[:0], room.given[:0]
	switch err := parseArguments(&given, text, depth); {
	case err != nil:
		return nil, err
	case s.unenforceable != "":
		return nil, wholeError(s.unchecked().wanted)
	case s.never:
		return nil, wholeError("are refused by the tool's schema, whatever they are")
	}
	var c converter
	args := slices.Grow(room.args[:0], len(s.Properties))[:len(s.Properties)]
	clear(args)
	for i, name := range given.Names {
		at := s.Index(name)
		if at < 0 {
			return nil, s.unknown(name).in(name, true)
		}
		args[at] = given.Items[i]
		if f := c.member(s, at, name, &args[at], depth-1); f != nil {
			return nil, f
		}
	}
	return args, nil
}

// OpenArguments is Arguments for a tool that validates for itself. Only the
// properties marked in read are converted, and only to their types; the other
// properties stay as written, and names that s lacks come back as the object extra.
// A nested default of what is read is filled in, so that policy sees it.
func (s *Schema) OpenArguments(text string, depth int, read []bool) (args []value.Value, extra value.Value, err error) {
	var given value.Value
	if err := parseArguments(&given, text, depth); err != nil {
		return nil, extra, err
	}
	if f := s.checkCase(given.Names); f != nil {
		return nil, extra, f
	}
	c := converter{open: true, lax: true}
	args, extra = make([]value.Value, len(s.Properties)), object()
	for i, name := range given.Names {
		switch at := s.Index(name); {
		case at < 0:
			add(&extra, name, given.Items[i])
		case at >= len(read) || !read[at]:
			args[at] = given.Items[i]
		default:
			args[at] = given.Items[i]
			if f := c.member(s, at, name, &args[at], depth-1); f != nil {
				return nil, value.Value{}, f
			}
		}
	}
	return args, extra, nil
}

// parseArguments reads the object, which may be blank, null or inside a string.
func parseArguments(v *value.Value, text string, depth int) error {
	err := parseOrNull(v, text, depth)
	if err == nil && v.Kind == value.String {
		if err = parseOrNull(v, v.Text, depth); err != nil && !errors.Is(err, value.ErrTooDeep) {
			return wholeError("must be a JSON object, not a string that holds broken JSON or a repeated name")
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("the arguments cannot be read: %w", unquoted(err))
	case v.Kind != value.Object && v.Kind != value.Null:
		return wholeError("must be a JSON object")
	}
	return nil
}

func parseOrNull(v *value.Value, text string, depth int) error {
	if strings.TrimSpace(text) == "" {
		v.Kind = value.Null
		return nil
	}
	return value.ParseInto(v, text, depth)
}

func wholeError(wanted string) error { return errors.New("the arguments " + wanted) }
