package approval

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
)

// maxSpelled is how many characters of one value a summary holds.
const maxSpelled = 200

// A Summary is a tool's sentence about one call, for each of its readers.
type Summary struct {
	Voter string `json:"voter"`
	// Requester lacks the derived values, and Outsider whatever records mask.
	// Each is empty if it is the same as Voter.
	Requester string `json:"requester,omitempty"`
	Outsider  string `json:"outsider,omitempty"`
}

// For returns the sentence for one who may vote, or else for the requester.
func (s Summary) For(voter bool) string {
	if voter {
		return s.Voter
	}
	return cmp.Or(s.Requester, s.Voter)
}

// ForOutsiders returns the sentence for whatever is outside the application, such as a chat channel.
func (s Summary) ForOutsiders() string { return cmp.Or(s.Outsider, s.Voter) }

// summarize fills a tool's summary from a call's final arguments and derived values.
func summarize(dir *policy.Directory, t *tool.Tool, a *args.Args) Summary {
	if t.Summary == nil {
		return Summary{}
	}
	final := t.AppendArguments(nil, a.Values, a.Extra)
	var made []audit.Derivation
	if a.Derived.Kind != value.Absent {
		made = []audit.Derivation{{Arguments: final, Values: a.Derived.Append(nil)}}
	}
	var masker mask.Masker
	masker.Gather(mask.For(dir, t), nil, new(mask.Secrets), &args.Proposal{}, a, made)
	recorded := masker.Show(&mask.Clear{Final: final})
	arguments, maskedArguments, maskedDerived := call.Reparse(final), call.Reparse(recorded.Arguments), call.Reparse(recorded.Derived)

	var voter, requester, outsider strings.Builder
	for _, phrase := range t.Summary {
		text, own, public := phrase.Text, phrase.Text, phrase.Text
		if phrase.Path != nil {
			from, masked := arguments, maskedArguments
			if phrase.Derived {
				from, masked = a.Derived, maskedDerived
			}
			values, _ := phrase.Path.Values(from)
			text = spell(values)
			if own, public = text, text; phrase.Derived {
				own = "[hidden]"
			}
			// Not even the part that a partial mask leaves is for outsiders.
			if left, _ := phrase.Path.Values(masked); !slices.EqualFunc(values, left, value.Value.Equal) {
				public = mask.Redacted
			}
		}
		voter.WriteString(text)
		requester.WriteString(own)
		outsider.WriteString(public)
	}
	differing := func(b *strings.Builder) string {
		if b.String() == voter.String() {
			return ""
		}
		return b.String()
	}
	return Summary{voter.String(), differing(&requester), differing(&outsider)}
}

// spell writes values as they would stand in a sentence, on one line.
func spell(values []value.Value) string {
	if len(values) == 1 && values[0].Kind == value.Array {
		values = values[0].Items
	}
	var texts []string
	for _, v := range values {
		if v.Kind == value.String {
			texts = append(texts, v.Text)
		} else if v.Kind > value.Null {
			texts = append(texts, v.String())
		}
	}
	text := cmp.Or(strings.Join(strings.Fields(strings.Join(texts, ", ")), " "), "(none)")
	if runes := []rune(text); len(runes) > maxSpelled {
		return string(runes[:maxSpelled]) + "…"
	}
	return text
}
