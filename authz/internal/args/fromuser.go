package args

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
)

// What may stand between a value and the white space around it.
const (
	quotes  = "\"'`“”‘’«»„‚‹›"
	closers = quotes + ".,;:!?)]}…。、！？"
)

const (
	// maxOverlap is how many times over one search may read a message.
	maxOverlap = 16
	// maxSearched is how many bytes of messages may be searched for the phrases of one list.
	maxSearched = 256 << 20
)

// FromUser names the arguments that are defaults, or that the user wrote.
func (a *Args) FromUser(t *tool.Tool, facts *call.Facts) (names []string) {
	for i := range t.Schema.Properties {
		if arg := &t.Schema.Properties[i]; a.Sources[i] > Proposed || a.Sources[i] == Proposed && (written(a.Values[i], facts.UserMessages) || slices.Contains(a.recordedFromUser, arg.Name)) {
			names = append(names, arg.Name)
		}
	}
	return names
}

// WrittenByUser names the proposed arguments that the user wrote, even if they were then replaced.
func (a *Args) WrittenByUser(t *tool.Tool, facts *call.Facts) (names []string) {
	for i, source := range a.Sources {
		name, v := t.Schema.Properties[i].Name, a.Values[i]
		if source != Proposed {
			at := slices.IndexFunc(a.Rejected, func(x call.Rejection) bool { return x.Name == name })
			if at < 0 {
				continue
			}
			v = call.Reparse(a.Rejected[at].Value)
		}
		if written(v, facts.UserMessages) {
			names = append(names, name)
		}
	}
	return names
}

// written reports whether v, or every element of it, stands in one of messages.
func written(v value.Value, messages []string) bool {
	switch v.Kind {
	case value.Array:
		l := listSearch{messages: messages}
		return l.written(v)
	case value.Number:
		return slices.ContainsFunc(messages, func(m string) bool { return hasNumber(m, v.Text) })
	case value.String:
		return v.Text != "" && strings.TrimSpace(v.Text) == v.Text &&
			slices.ContainsFunc(messages, func(m string) bool { return HasWords(m, v.Text) }) && strings.Trim(v.Text, closers) != ""
	default:
		return false
	}
}

// A listSearch looks for many values. After the first few it indexes the
// messages, so that a long list does not read them once for each element.
type listSearch struct {
	messages []string
	searches int
	// size is that of the messages, and searched how much of them has been read for what is not in the index.
	size, searched int
	// words and numbers are known to stand in the messages.
	words, numbers map[string]bool
}

func (l *listSearch) written(v value.Value) bool {
	if v.Kind == value.Array {
		return len(v.Items) > 0 && !slices.ContainsFunc(v.Items, func(item value.Value) bool { return !l.written(item) })
	}
	const few = 16
	if l.searches++; l.searches <= few {
		return written(v, l.messages)
	}
	if l.words == nil {
		l.index()
	}
	if v.Kind == value.Number {
		return l.numbers[value.CanonicalNumber(v.Text)]
	}
	if v.Kind == value.String && !l.words[v.Text] {
		l.searched += l.size
		l.words[v.Text] = l.searched <= maxSearched && written(v, l.messages)
	}
	return v.Kind == value.String && l.words[v.Text]
}

func (l *listSearch) index() {
	l.words, l.numbers = map[string]bool{}, map[string]bool{}
	for _, m := range l.messages {
		l.size += len(m)
		for word := range strings.FieldsSeq(m) {
			word = bare(word)
			l.words[word] = word != ""
			if value.IsNumber(word) {
				l.numbers[value.CanonicalNumber(word)] = true
			}
		}
	}
}

func bare(word string) string { return strings.TrimRight(strings.TrimLeft(word, quotes), closers) }

// hasNumber compares by value: 50 is in "pay 50.00" and not in "12.50".
func hasNumber(message, number string) bool {
	for word := range WordsWithDigits(message) {
		if word = bare(word); value.IsNumber(word) && value.CompareNumbers(word, number) == 0 {
			return true
		}
	}
	return false
}

// WordsWithDigits yields the words of a message that could be numbers.
func WordsWithDigits(message string) iter.Seq[string] {
	return WordsAround(message, func(rest string) int {
		for i := range len(rest) {
			if rest[i]-'0' <= 9 {
				return i
			}
		}
		return -1
	})
}

// WordsAround yields the words of a message in which find, which returns an index or -1, finds something.
func WordsAround(message string, find func(rest string) int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := message; rest != ""; {
			at := find(rest)
			if at < 0 {
				return
			}
			start := len(strings.TrimRightFunc(rest[:at], inWord))
			after := strings.TrimLeftFunc(rest[at:], inWord)
			if !yield(rest[start : len(rest)-len(after)]) {
				return
			}
			rest = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
	}
}

func inWord(r rune) bool { return !unicode.IsSpace(r) }

// HasWords reports whether text is one or more whole words of message. It gives up
// on a text that repeats itself so much that its near misses cover the message many times.
func HasWords(message, text string) bool {
	for from, compared := 0, 0; compared <= maxOverlap*len(message); compared += len(text) {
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
	return false
}
