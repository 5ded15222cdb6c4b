package schema

import (
	"encoding/base64"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bridle/bridle/internal/base/value"
)

// CheckWhole checks the final arguments, parallel to s.Properties, against the
// keywords of the root that span several of them, such as oneOf or
// dependentRequired. It costs next to nothing where there are none.
func (s *Schema) CheckWhole(args []value.Value) error {
	if s.enum == nil && s.rest == nil && s.branches == nil && s.members.least == 0 && s.members.most >= len(args) {
		return nil
	}
	final := object()
	for i, v := range args {
		if v.Kind != value.Absent {
			add(&final, s.Properties[i].Name, v)
		}
	}
	f := s.check(&final)
	if f == nil && s.branches != nil {
		_, f = (&converter{exact: true, open: true}).choose(s, final, value.DefaultDepth)
	}
	switch {
	case f == nil:
		return nil
	case len(f.path) == 0:
		return wholeError(f.wanted)
	}
	return f
}

// check tests a converted value against the keywords that concern it as a whole.
func (s *Schema) check(v *value.Value) (f *fault) {
	if s.enum != nil && !slices.ContainsFunc(s.enum, v.Equal) {
		return faultf("must be one of %s", shorten(list(s.enum...).String(), 400))
	}
	switch v.Kind {
	case value.Number:
		f = s.checkNumber(v.Text)
	case value.String:
		f = s.checkString(v.Text)
	case value.Array:
		if f = s.count.check(len(v.Items), "item"); f == nil && s.unique && hasRepeats(v.Items) {
			f = &fault{wanted: "must not repeat an item"}
		}
	case value.Object:
		f = s.members.check(len(v.Items), "member")
	}
	if f != nil || s.rest == nil {
		return f
	}
	return s.checkRest(*v)
}

func (s *Schema) unchecked() *fault {
	return faultf("cannot be checked against the tool's schema: %s", s.unenforceable)
}

func (s *Schema) checkNumber(text string) *fault {
	for _, l := range s.limits {
		if l.far && len(text) < len("9223372036854775807") {
			continue
		}
		if order := value.CompareNumbers(text, l.text) * l.sign; order < 0 || order == 0 && l.exclusive {
			return faultf("must be %s %s", l.words(), l.text)
		}
	}
	if s.multipleOf != "" {
		n, _ := new(big.Rat).SetString(text)
		step, _ := new(big.Rat).SetString(s.multipleOf)
		if step.Sign() <= 0 || !n.Quo(n, step).IsInt() {
			return faultf("must be a multiple of %s", s.multipleOf)
		}
	}
	return nil
}

func (l numberLimit) words() string {
	switch {
	case l.sign > 0 && l.exclusive:
		return "above"
	case l.sign > 0:
		return "at least"
	case l.exclusive:
		return "below"
	}
	return "at most"
}

func (s *Schema) checkString(text string) *fault {
	if s.length.least > 0 || s.length.most < len(text) {
		if f := s.length.check(utf8.RuneCountInString(text), "character"); f != nil {
			return f
		}
	}
	switch {
	case s.pattern != nil && !s.pattern.MatchString(text):
		return faultf("must match %s", shorten(s.doc.Get("pattern").Text, 200))
	case s.dateTime && !isDateTime(text):
		return &fault{wanted: "must be an RFC 3339 date and time, such as 2006-01-02T15:04:05Z"}
	case s.holds != "bytes":
		return nil
	}
	// One spelling for each value, or a rule that denies it could be dodged.
	data, err := base64.StdEncoding.Strict().DecodeString(text)
	if err != nil || strings.ContainsAny(text, "\r\n") {
		return &fault{wanted: "must be base64, with padding"}
	}
	if s.byteLength >= 0 && len(data) != s.byteLength {
		return faultf("must be the base64 of %d bytes", s.byteLength)
	}
	return nil
}

func (s span) check(n int, unit string) *fault {
	words, limit := "at least", s.least
	if n > s.most {
		words, limit = "at most", s.most
	} else if n >= s.least {
		return nil
	}
	if limit != 1 {
		unit += "s"
	}
	return faultf("must have %s %d %s", words, limit, unit)
}

// dateTimeShape refuses what time.Parse lets by or would cut short.
var dateTimeShape = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)

func isDateTime(text string) bool {
	if !dateTimeShape.MatchString(text) {
		return false
	}
	_, err := time.Parse(time.RFC3339, text)
	return err == nil
}

// fitsFloat reports whether a float of that size reads back as the canonical
// number text.
func fitsFloat(text string, bits int) bool {
	var buf [32]byte
	f, err := strconv.ParseFloat(text, bits)
	return err == nil && string(strconv.AppendFloat(buf[:0], f, 'f', -1, bits)) == text
}

func hasRepeats(items []value.Value) bool {
	seen := make(map[string]bool, len(items))
	for _, item := range items {
		seen[string(item.AppendCanonical(nil))] = true
	}
	return len(seen) < len(items)
}

// fold gives the same text for names that some reader takes for one. Going
// through upper case joins the Kelvin sign, the long s and the dotless i too.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// checkCase refuses an undeclared name that a reader who ignores case would
// take for a declared one, or for another in the same object.
func (s *Schema) checkCase(names []string) *fault {
	var seen map[string]bool
	for _, name := range names {
		if s.Index(name) >= 0 {
			continue
		}
		key := fold(name)
		if declared, ok := s.folded[key]; ok {
			return faultf("differs only by case from %s", quote(declared)).in(name, true)
		}
		if seen[key] {
			return faultf("differs only by case from another name").in(name, true)
		}
		if seen == nil {
			seen = map[string]bool{}
		}
		seen[key] = true
	}
	return nil
}
