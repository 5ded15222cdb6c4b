package authz

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bridle/bridle/internal/value"
)

// What may stand between a value and the white space around it.
const (
	quotes  = "\"'`“”‘’«»„‚‹›"
	closers = quotes + ".,;:!?)]}…。、！？"
)

// fromUser names the arguments that are defaults, or that the user wrote.
func (d *dispatch) fromUser() (names []string) {
	messages := d.req.Facts.UserMessages
	for i, arg := range d.tool.schema.Properties {
		switch d.origins[i] {
		case omitted:
		case principalDefault, toolDefault:
			names = append(names, arg.Name)
		case proposed:
			if written(d.args[i], messages) || d.recalled != nil && slices.Contains(d.recalled.fromUser, arg.Name) {
				names = append(names, arg.Name)
			}
		}
	}
	return names
}

// written reports whether v, or every element of it, stands in one of messages.
func written(v value.Value, messages []string) bool {
	switch v.Kind {
	case value.Array:
		return len(v.Items) > 0 && !slices.ContainsFunc(v.Items, func(item value.Value) bool { return !written(item, messages) })
	case value.Number:
		return slices.ContainsFunc(messages, func(m string) bool { return hasNumber(m, v.Text) })
	case value.String:
		return strings.TrimSpace(v.Text) == v.Text && strings.Trim(v.Text, closers) != "" &&
			slices.ContainsFunc(messages, func(m string) bool { return hasWords(m, v.Text) })
	default:
		return false
	}
}

// hasNumber compares by value: 50 is in "pay 50.00" and not in "12.50".
func hasNumber(message, number string) bool {
	for word := range strings.FieldsSeq(message) {
		word = strings.TrimRight(strings.TrimLeft(word, quotes), closers)
		if value.IsNumber(word) && value.CompareNumbers(word, number) == 0 {
			return true
		}
	}
	return false
}

// hasWords reports whether text is one or more whole words of message.
func hasWords(message, text string) bool {
	for from := 0; ; {
		i := strings.Index(message[from:], text)
		if i < 0 {
			return false
		}
		start := from + i
		before, after := strings.TrimRight(message[:start], quotes), strings.TrimLeft(message[start+len(text):], closers)
		previous, _ := utf8.DecodeLastRuneInString(before)
		next, _ := utf8.DecodeRuneInString(after)
		if (before == "" || unicode.IsSpace(previous)) && (after == "" || unicode.IsSpace(next)) {
			return true
		}
		space := strings.IndexFunc(message[start:], unicode.IsSpace)
		if space < 0 {
			return false
		}
		from = start + space
	}
}
