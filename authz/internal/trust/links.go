package trust

import (
	"html"
	"iter"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/bridle/bridle/internal/lang/schema"
)

const (
	dotted  = `[\pL\pM\pN_-]+(?:\.[\pL\pM\pN_-]+)+`
	address = `[\pL\pN_][\pL\pM\pN._%+'-]*@` + dotted
	// openers and closers may stand around a value in a sentence.
	openers = "\"'`“‘«„‹([{<*"
	closers = "\"'`”’»›)]}>*.,;:!?…。、！？"
)

var (
	// A mention takes in all that follows its host, so that nothing can be added to a link unseen.
	// A browser needs no slashes after a web scheme, and no scheme before two slashes.
	mention      = regexp.MustCompile(`(?:[A-Za-z][A-Za-z0-9+]*:[/\\]{2}|(?i:https?:)|\B[/\\]{2})\S+|(?:` + address + `|` + dotted + `)(?:[/\\:?#]\S*)?`)
	anyAddress   = regexp.MustCompile(address)
	wholeAddress = regexp.MustCompile(`^` + address + `$`)
	wholeDotted  = regexp.MustCompile(`^` + dotted + `$`)
	// domainEnd is what 3.14 and e.g lack.
	domainEnd = regexp.MustCompile(`\.\pL[^.]`)
	// reference matches a character as HTML and Markdown may spell it, and not the &copy=1 of a query.
	reference = regexp.MustCompile(`&#[xX]?[[:xdigit:]]+;?|&\w+;`)
)

// documentEndings are those of files' names. None is a top-level domain, as md, mov and zip are.
var documentEndings = strings.Fields("csv doc docx gif htm html ics jpeg jpg json log odp ods odt pdf png ppt pptx rtf svg tsv txt xls xlsx xml yaml yml")

func mayMention(text string) bool {
	has := func(c byte) bool { return strings.IndexByte(text, c) >= 0 }
	return has('.') || has(':') || has('&') || has('\\') || strings.Contains(text, "//")
}

// mentions yields the links and the mail addresses that a person sees in a text, each with its kind.
func mentions(text string) iter.Seq2[string, string] {
	return func(yield func(kind, found string) bool) { scan(text, false, yield) }
}

// suspects yields those too that only a program would find. They count against a text, and vouch for nothing.
func suspects(text string) iter.Seq2[string, string] {
	return func(yield func(kind, found string) bool) { scan(text, true, yield) }
}

func scan(text string, hidden bool, yield func(kind, found string) bool) {
	if !mayMention(text) {
		return
	}
	for word := range strings.FieldsSeq(text) {
		forms := append(make([]string, 0, 4), visible(word))
		if hidden {
			forms = append(forms, word)
		}
		if hidden && strings.Contains(word, "&") {
			decoded := reference.ReplaceAllStringFunc(word, html.UnescapeString)
			forms = append(forms, decoded, visible(decoded))
		}
		for i, form := range forms {
			if !mayMention(form) || slices.Contains(forms[:i], form) {
				continue
			}
			for _, found := range mention.FindAllString(form, -1) {
				found = trimmed(found)
				if kind := kindOf(found); kind != "" && !yield(kind, found) {
					return
				}
			}
		}
	}
}

func visible(word string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, word)
}

// trimmed returns a mention without the punctuation after it, but for the brackets that it opens itself.
func trimmed(found string) string {
	end := len(strings.TrimRight(found, closers))
	for open := strings.Count(found[:end], "(") - strings.Count(found[:end], ")"); open > 0 && strings.HasPrefix(found[end:], ")"); open-- {
		end++
	}
	return found[:end]
}

// addressesIn returns the mail addresses inside a link, as in mailto:ann@corp.example?cc=bob@corp.example.
func addressesIn(kind, found string) []string {
	if kind != schema.Link || !strings.Contains(found, "@") {
		return nil
	}
	return anyAddress.FindAllString(found, -1)
}

// kindOf says what a mention is, or "" if it only looks like one.
func kindOf(found string) string {
	if wholeAddress.MatchString(found) {
		return schema.Person
	}
	host := found
	if end := strings.IndexAny(found, `/\:?#`); end >= 0 {
		host = found[:end]
	}
	ending := lower(host[strings.LastIndexByte(host, '.')+1:])
	_, notIP := netip.ParseAddr(host)
	switch {
	case notIP == nil, !wholeDotted.MatchString(host), host != found && strings.ContainsFunc(found, unicode.IsLetter):
		return schema.Link
	case !domainEnd.MatchString(host), slices.Contains(documentEndings, ending) && !strings.HasPrefix(lower(host), "www."):
		return ""
	}
	return schema.Link
}

// canonical returns the form in which values are compared: an address in lower
// case, and a link without its web scheme or a last slash, and with its host in lower case.
func canonical(kind, text string) string {
	if strings.Contains(text, "@") && wholeAddress.MatchString(text) {
		return lower(text)
	}
	if kind != schema.Link {
		return text
	}
	if scheme, rest, ok := strings.Cut(text, "://"); ok && (lower(scheme) == "https" || lower(scheme) == "http") {
		text = rest
	}
	end := strings.IndexAny(text+"/", "/?#")
	return lower(text[:end]) + strings.TrimSuffix(text[end:], "/")
}

// lower changes only ASCII, since Unicode's rules make some different names equal.
func lower(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
