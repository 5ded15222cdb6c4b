package trust

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

// HasStrayed gives context.run.strayed, for a conversation that has seen s.
func (s *Seen) HasStrayed(known, trusted bool) bool {
	return !known || s != nil && s.Strayed || !trusted && (s == nil || s.Lost)
}

// Allowed returns what a call adds to s by being allowed. traced is nil if the call is not tracked.
func (s *Seen) Allowed(t *tool.Tool, facts *call.Facts, traced *Traced) *Seen {
	switch {
	case !facts.Known, traced == nil && (s == nil || s.Lost):
		return nil
	case traced == nil:
		return gap
	}
	added := &Seen{marks: marks{
		Salt: cmp.Or(cmp.Or(s, gap).Salt, facts.Run), Strayed: t.Private && !facts.Trusted, Lost: s == nil && !facts.Trusted,
		// Otherwise planted text could order a search that brings up any value it likes.
		Vouching: facts.Trusted || traced.anchors && !traced.free,
	}}
	if added.Salt == "" {
		added.Salt = ident.New()
	}
	if !t.ReadOnly {
		texts := slices.AppendSeq(make([]string, 0, 8), maps.Keys(traced.written))
		slices.Sort(texts)
		for _, text := range texts {
			added.write(added.hash(text), traced.written[text])
		}
	}
	return added
}

// A Result is what the model is shown of a call that succeeded.
type Result struct {
	Tool *tool.Tool
	JSON string
	// Untrusted is set if the tool, or a call inside it, read outsiders' text.
	Untrusted bool
	// Attributes are the principal's.
	Attributes cedar.Record
}

// maxDepth is how deeply a result may nest, and still vouch for anything.
const maxDepth = 512

// Ended returns s, which is what a call added by being allowed, with what its result vouches for.
func (s *Seen) Ended(r Result) *Seen {
	if s == nil || s.Lost || !s.Vouching && !r.Tool.Creates {
		return s
	}
	shape := r.Tool.Result()
	if shape == nil || len(shape.Labelling.Kinds)+len(shape.Labelling.Writers) == 0 {
		return s
	}
	v, err := value.Parse(r.JSON, maxDepth)
	if err != nil { // the tool gave plain text
		if shape.Elements != nil || shape.Properties != nil { // or JSON that cannot be read, whose parts have labels of their own
			return s
		}
		v = value.Str(r.JSON)
	}
	l := learner{r, s.copy()}
	l.value(shape, v, field{})
	return l.seen
}

type learner struct {
	Result
	seen *Seen
}

// A field is where a value stands in a result, with the labels that it has from there.
type field struct {
	kind, writer string
	// record is the nearest object that names the field.
	record value.Value
	// hops counts the alternatives that have led here, since they can go round in a circle.
	hops int
}

func (l *learner) value(s *schema.Schema, v value.Value, f field) {
	if s == nil || s.Mislabelled || misfits(s, &v) || f.hops > maxDepth {
		return
	}
	f.kind, f.writer = cmp.Or(s.Labels.Kind, f.kind), cmp.Or(s.Labels.Writer, f.writer)
	if conditions := s.Labels.TrustedIf; conditions != nil && l.match(conditions, f.record) {
		f.writer = schema.System
	} else if conditions != nil && (f.writer == "" || f.writer == schema.System) {
		f.writer = schema.Outsider
	}
	switch alternatives := s.Alternatives(&v); {
	case len(alternatives) == 1 && !hasOwnParts(s, &v):
		f.hops++
		l.value(alternatives[0], v, f)
	case alternatives != nil: // which labels apply is not known
	case v.Kind == value.String && v.Text != "", v.Kind == value.Number:
		l.scalar(textOf(v), f)
	default:
		for i, item := range v.Items {
			inner := f
			if v.Kind == value.Object && s.Index(v.Names[i]) >= 0 {
				inner.record = v
			} else if v.Kind == value.Object && s.Keys().Labels.Kind != "" {
				l.value(s.Keys(), value.Str(v.Names[i]), f)
			}
			l.value(s.Part(v, i), item, inner)
		}
	}
}

func (l *learner) match(conditions map[string]string, record value.Value) bool {
	for name, want := range conditions {
		if attribute := schema.PrincipalAttribute(want); attribute != "" {
			if want = tool.AttributeText(l.Attributes, cedar.String(attribute)); want == "" {
				return false
			}
		}
		if got := record.Get(name); got.Kind <= value.Null || got.Kind >= value.Array || canonical("", got.Text) != canonical("", want) {
			return false
		}
	}
	return true
}

func (l *learner) scalar(text string, f field) {
	origin := Trusted
	switch {
	case f.writer == schema.Outsider, f.writer == "" && l.Untrusted:
		origin = Listed
	case f.writer == schema.Member:
		origin = Member
	}
	vouch := func(kind, text string, origin Origin) {
		l.seen.vouch(l.seen.hash(canonical(kind, text)), reading{kind, origin, l.Tool.Tool})
	}
	switch isProse := f.kind == "" || f.kind == schema.Text; {
	case !l.seen.Vouching: // so it vouches only for the thing that it has created
		if origin == Trusted && !isProse && !slices.Contains(schema.BuiltInKinds, f.kind) {
			vouch(f.kind, text, origin)
		}
	case !isProse:
		vouch(f.kind, text, origin)
	case origin > Listed && f.kind+f.writer != "":
		for kind, found := range mentions(text) {
			if kind == schema.Link {
				vouch(kind, found, Member)
			}
		}
	}
}
