package trust

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// maxSearches limits how often one call reads all the messages. Past it, a value of several words is not looked for.
const maxSearches = 256

// fewSearches is how many words are looked for before the messages are indexed.
const fewSearches = 16

const (
	months    = "jan feb mar apr may jun jul aug sep oct nov dec "
	monthName = `(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`
	dayNumber = `(\d{1,2})(?:st|nd|rd|th)?`
)

var (
	spokenDate = regexp.MustCompile(`(?i)\b(?:` + monthName + `\.? ` + dayNumber + `|` + dayNumber + ` (?:of )?` + monthName + `)\b(?:,? (\d{4})\b)?`)
	isoDate    = regexp.MustCompile(`^\d{4}(-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::00)?Z?)?$`)
	thousands  = regexp.MustCompile(`^-?\d{1,3}(,\d{3})+(\.\d+)?$`)
)

// said is the user's own words, matched by type. The messages are indexed in
// each form only once a value of that form is looked for.
type said struct {
	messages []string
	// These hold canonical forms. A date with no year is held as "-05-01".
	words, numbers, mentioned, dates set
	searches, phrases                int
}

type set map[string]bool

// has reports whether the user wrote a value, which is given in its canonical form.
func (s *said) has(text, kind string) bool {
	switch {
	case text == "", !plainEnds(text) && strings.Trim(text, closers) == "", strings.TrimSpace(text) != text:
		return false
	case value.IsNumber(text) && s.hasNumber(text),
		(kind == schema.Link || mayMention(text)) && s.index(&s.mentioned, addMentions)[text],
		s.hasDate(text), s.hasWord(text):
		return true
	case !strings.ContainsFunc(text, unicode.IsSpace) && bare(text) == text:
		return false
	}
	s.phrases++
	return s.phrases <= maxSearches && slices.ContainsFunc(s.messages, func(m string) bool { return args.HasWords(m, text) })
}

func (s *said) hasNumber(number string) bool {
	_, found := s.index(&s.numbers, addNumbers)[number]
	return found
}

// hasQuantity reports whether the user wrote a number as no id is written, such as $50 or 1,200.
func (s *said) hasQuantity(number string) bool { return s.index(&s.numbers, addNumbers)[number] }

func (s *said) hasWord(text string) bool {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return false
	}
	// For a few values, a search is done sooner than an index is made.
	if s.searches++; s.searches > fewSearches {
		return s.index(&s.words, addWords)[text]
	}
	for _, m := range s.messages {
		for word := range args.WordsAround(m, func(rest string) int { return strings.Index(rest, text) }) {
			if bare(word) == text {
				return true
			}
		}
	}
	return false
}

func (s *said) hasDate(text string) bool {
	if len(text) < len(time.DateOnly) || text[4] != '-' {
		return false
	}
	date := isoDate.FindStringSubmatch(text)
	if date == nil {
		return false
	}
	day, clock, spoken := text[:len(time.DateOnly)], date[2], s.index(&s.dates, addDates)
	return (spoken[day] || spoken[date[1]] || s.hasWord(day)) && (clock == "" || s.hasWord(clock) || s.hasWord(strings.TrimPrefix(clock, "0")))
}

func (s *said) index(forms *set, add func(set, string)) set {
	if *forms == nil {
		*forms = set{}
		for _, m := range s.messages {
			add(*forms, m)
		}
	}
	return *forms
}

func bare(word string) string {
	if plainEnds(word) {
		return word
	}
	return strings.TrimRight(strings.TrimLeft(word, openers), closers)
}

// plainEnds reports whether a word starts and ends with an ASCII letter or digit, as most do.
func plainEnds(word string) bool {
	plain := func(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
	return word != "" && plain(word[0]) && plain(word[len(word)-1])
}

func addWords(to set, message string) {
	for word := range strings.FieldsSeq(message) {
		to[bare(word)] = true
	}
}

// addNumbers marks those that are quantities.
func addNumbers(to set, message string) {
	for word := range args.WordsWithDigits(message) {
		number := strings.TrimFunc(bare(word), func(r rune) bool { return unicode.Is(unicode.Sc, r) || r == '%' })
		if strings.Contains(number, ",") && thousands.MatchString(number) {
			number = strings.ReplaceAll(number, ",", "")
		}
		if value.IsNumber(number) {
			number = value.CanonicalNumber(number)
			to[number] = to[number] || strings.ContainsFunc(bare(word), func(r rune) bool { return !unicode.IsDigit(r) })
		}
	}
}

func addMentions(to set, message string) {
	for kind, found := range mentions(message) {
		to[canonical(kind, found)] = true
	}
}

func addDates(to set, message string) {
	for _, date := range spokenDate.FindAllStringSubmatch(message, -1) {
		month := 1 + strings.Index(months, strings.ToLower(date[1] + date[4])[:3]+" ")/4
		to[fmt.Sprintf("%s-%02d-%02s", date[5], month, date[2]+date[3])] = true
	}
}
