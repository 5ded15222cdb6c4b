package value

import (
	"slices"
	"strings"
)

// ParseFlat reads the commonest arguments without a decoder: one object whose
// names and strings are plain ASCII, and whose other values are booleans or
// unsigned integers. It appends them to names and items, as far as names has room.
//
// For any other text, valid or not, it returns false, and [Parse] must judge.
// What it does return is what Parse would.
func ParseFlat(text string, names []string, items []Value) (Value, bool) {
	rest, more := cutMark(text, '{')
	if after, empty := cutMark(rest, '}'); more && empty {
		return Value{Kind: Object}, after == ""
	}
	for more {
		name, after := cutScalar(rest)
		after, paired := cutMark(after, ':')
		item, after := cutScalar(after)
		if name.Kind != String || !paired || item.Kind == Absent || len(names) == cap(names) || slices.Contains(names, name.Text) {
			break
		}
		names, items = append(names, name.Text), append(items, item)
		if after, closed := cutMark(after, '}'); closed {
			return Value{Kind: Object, Names: names, Items: items}, after == ""
		}
		rest, more = cutMark(after, ',')
	}
	return Value{}, false
}

// cutMark removes mark, and the spaces around it, from the start of s.
func cutMark(s string, mark byte) (rest string, found bool) {
	if s = strings.TrimLeft(s, " "); s == "" || s[0] != mark {
		return s, false
	}
	return strings.TrimLeft(s[1:], " "), true
}

// cutScalar removes a value from the start of s. It is absent if it is not plain.
func cutScalar(s string) (v Value, rest string) {
	if strings.HasPrefix(s, `"`) {
		if end := 1 + plainPrefix(s[1:]); strings.HasPrefix(s[end:], `"`) {
			return Str(s[1:end]), s[end+1:]
		}
		return Value{}, s
	}
	end := strings.IndexAny(s, " ,}")
	switch word := s[:max(end, 0)]; {
	case word == "true", word == "false":
		return Value{Kind: Bool, Text: word}, s[end:]
	case digits(word) && IsNumber(word):
		return Value{Kind: Number, Text: word}, s[end:]
	}
	return Value{}, s
}

// plainPrefix counts the bytes at the start of s that are printable ASCII, and
// need no escape in a JSON string.
func plainPrefix(s string) int {
	for i := range len(s) {
		if !plain[s[i]] {
			return i
		}
	}
	return len(s)
}

var plain = func() (table [256]bool) {
	for c := ' '; c <= '~'; c++ {
		table[c] = c != '"' && c != '\\'
	}
	return table
}()
