package testmodel

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// matching returns a string of a length within the limits that the pattern
// matches. It reports false if it finds none.
func matching(pattern string, shortest, longest, nth int) (string, bool) {
	re, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return "", false
	}
	for _, wanted := range []int{max(shortest, 1), shortest} {
		// The first pass measures the shortest match; the second makes up the rest.
		w := matchWriter{nth: nth}
		w.write(re)
		w = matchWriter{nth: nth, spare: wanted - utf8.RuneCountInString(w.String())}
		w.write(re)
		if n := utf8.RuneCountInString(w.String()); n >= shortest && n <= longest {
			return w.String(), true
		}
	}
	return "", false
}

type matchWriter struct {
	strings.Builder
	nth   int
	spare int // how many more characters optional parts should add
}

func (w *matchWriter) write(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		w.WriteString(string(re.Rune))
	case syntax.OpCharClass:
		w.pick(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		w.pick([]rune{'a', 'z'})
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range re.Sub {
			w.write(sub)
		}
	case syntax.OpAlternate:
		w.write(re.Sub[w.nth%len(re.Sub)])
	case syntax.OpStar:
		w.repeat(re.Sub[0], 0, -1)
	case syntax.OpPlus:
		w.repeat(re.Sub[0], 1, -1)
	case syntax.OpQuest:
		w.repeat(re.Sub[0], 0, 1)
	case syntax.OpRepeat:
		w.repeat(re.Sub[0], re.Min, re.Max)
	default: // anchors and boundaries take up no text
	}
}

func (w *matchWriter) repeat(re *syntax.Regexp, least, most int) {
	for range least {
		w.write(re)
	}
	for n := least; w.spare > 0 && n != most; n++ {
		start, spare := w.Len(), w.spare
		w.spare = 0
		w.write(re)
		w.spare = spare - utf8.RuneCountInString(w.String()[start:])
		if w.Len() == start {
			return
		}
	}
}

// pick writes a character from pairs of range ends, a readable one if it can.
func (w *matchWriter) pick(ranges []rune) {
	var readable []rune
	for _, r := range "abcdefghijklmnopqrstuvwxyz1234567890ABCDEFGHIJKLMNOPQRSTUVWXYZ_-." {
		for pair := range slices.Chunk(ranges, 2) {
			if pair[0] <= r && r <= pair[1] {
				readable = append(readable, r)
			}
		}
	}
	if len(readable) > 0 {
		w.WriteRune(readable[w.nth%len(readable)])
	} else if len(ranges) > 0 {
		w.WriteRune(ranges[0])
	}
}
