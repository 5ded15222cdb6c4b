package trust

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/schema"
)

const (
	// Every stands for every kind, and for the name of what the schema does not declare.
	Every = "*"
	// maxListed limits the values that are listed. Past it, one is listed only for a new pair of kind and origin.
	maxListed = 100
	// shortID is the length below which a value with a digit in it could be in any prompt by chance.
	shortID = 6
	// amount is the kind whose values are never ids.
	amount = "amount"
)

// A Traced is what is known of the values in one call.
type Traced struct {
	Values []call.ValueOrigin
	// written holds the origin of each value that the call could plant, in its canonical form.
	written map[string]Origin
	// anchors is set if some value was not the attacker's to choose, and free if some value was.
	anchors, free bool
}

// A Tracer finds the origins of a call's values.
type Tracer struct {
	Facts *call.Facts
	Seen  *Seen
	// Recorded stands in, if Replaying, for the origins of the proposed values.
	Recorded  []call.ValueOrigin
	Replaying bool
}

// Trace returns the origins of the arguments as they stand.
func (t Tracer) Trace(of *tool.Tool, a *args.Args) *Traced {
	w := walk{Tracer: t, Traced: new(Traced), said: said{messages: t.Facts.UserMessages}, writes: !of.ReadOnly}
	for i := range of.Schema.Properties {
		arg := &of.Schema.Properties[i]
		w.argument, w.isDefault = arg.Name, a.Sources[i] > args.Proposed
		if t.Replaying && !w.isDefault {
			w.Values = append(w.Values, slices.DeleteFunc(slices.Clone(t.Recorded), func(v call.ValueOrigin) bool { return v.Argument != arg.Name })...)
		} else {
			w.value(a.Values[i], "", shape{Schema: arg.Schema})
		}
	}
	w.argument, w.isDefault = Every, false
	for _, v := range a.Extra.Items {
		w.undeclared(v, "")
	}
	return w.Traced
}

type walk struct {
	Tracer
	*Traced
	said   said
	writes bool

	argument  string
	isDefault bool
}

// value visits v and its parts, which have its kind unless they have their own.
// It has several shapes where the schema has alternatives, and none where that does not declare it.
func (w *walk) value(v value.Value, within string, shapes ...shape) {
	if v.Kind <= value.Null && len(shapes) > 0 && !shapes[0].Mislabelled {
		return
	}
	switch shapes = resolve(make([]shape, 0, 2), shapes, &v); {
	case len(shapes) == 0:
		w.undeclared(v, within)
	case v.Kind >= value.Array:
		for i := range v.Items {
			w.part(v, i, within, shapes)
		}
	case v.Kind != value.String || v.Text != "":
		for _, s := range shapes {
			if s.kind != "" || v.Kind != value.Bool && !s.Enumerated() {
				w.scalar(textOf(v), s.kind, within, s.Type)
			}
		}
	}
}

func (w *walk) part(whole value.Value, i int, within string, shapes []shape) {
	inner := make([]shape, 0, 2)
	switch {
	case whole.Kind == value.Array:
		within += fmt.Sprintf("[%d]", i)
	case slices.ContainsFunc(shapes, func(s shape) bool { return s.Index(whole.Names[i]) >= 0 }):
		within += "." + whole.Names[i]
	default: // the model chose the name, so it is a value too
		for _, s := range shapes {
			inner = append(inner, shape{s.Keys(), s.kind})
		}
		w.value(value.Str(whole.Names[i]), within+"{}", inner...)
		within, inner = within+"."+Every, inner[:0]
	}
	for _, s := range shapes {
		if part := s.Part(whole, i); part != nil {
			inner = append(inner, shape{part, s.kind})
		}
	}
	w.value(whole.Items[i], within, inner...)
}

func (w *walk) undeclared(v value.Value, within string) {
	if v.Kind == value.Absent {
		return
	}
	w.free = true
	w.list(call.ValueOrigin{Within: within, Kind: Every}, Other)
	w.plant(v)
}

// plant notes all that is in v as the attacker's.
func (w *walk) plant(v value.Value) {
	for _, name := range v.Names {
		w.plant(value.Str(name))
	}
	for _, item := range v.Items {
		w.plant(item)
	}
	if text := textOf(v); text != "" {
		w.note(canonical("", text), Other)
		for kind, found := range suspects(text) {
			w.noteAs(kind, found, canonical(kind, found), Other)
		}
	}
}

func textOf(v value.Value) string {
	if v.Kind == value.Number {
		return value.CanonicalNumber(v.Text)
	}
	return v.Text
}

// idName matches the path of a value that is named as an id, such as file_id or items[2].IDs[0].
var idName = regexp.MustCompile(`(?i)ids?(\[\d+\])*$`)

// isID reports whether a value is short, has a digit, and is not known to be a quantity.
func (w *walk) isID(text, kind, within, jsonType string) bool {
	if len(text) >= shortID*utf8.UTFMax || utf8.RuneCountInString(text) >= shortID || !strings.ContainsFunc(text, unicode.IsDigit) {
		return false
	}
	quantity := kind == amount || jsonType == "number" || jsonType == "integer" && w.said.hasQuantity(text)
	return !quantity || idName.MatchString(w.argument+within)
}

func (w *walk) scalar(text, kind, within, jsonType string) {
	if kind == "" && !w.writes && w.Facts.Trusted && !mayMention(text) {
		return // policy is not shown its origin, and nothing else turns on that
	}
	whole := canonical(kind, text)
	isID := w.isID(whole, kind, within, jsonType)
	mayBeSaid := !isID || kind == schema.Text || kind == "" && !idName.MatchString(w.argument+within)
	origin, readIn := w.origin(whole, kind, isID, mayBeSaid)
	if w.noteAs(kind, text, whole, origin); kind != "" {
		w.list(call.ValueOrigin{Within: within, Value: text, Kind: kind, ReadIn: readIn}, origin)
	}
	for inner, found := range suspects(text) {
		name := canonical(inner, found)
		if inner == kind && name == whole {
			continue
		}
		mentioned, readIn := w.origin(name, inner, false, true)
		if kind == "" || kind == schema.Text && inner == schema.Link {
			w.list(call.ValueOrigin{Within: within, Value: found, Kind: inner, ReadIn: readIn}, mentioned)
		} else {
			mentioned = max(mentioned, origin) // as in Ann <ann@corp.example>
		}
		if w.noteAs(inner, found, name, mentioned); kind == "" && found == text {
			origin = max(origin, mentioned)
		}
		if kind == "" && mentioned == Other {
			for _, address := range addressesIn(inner, found) {
				addressed, readIn := w.origin(lower(address), schema.Person, false, true)
				w.list(call.ValueOrigin{Within: within, Value: address, Kind: schema.Person, ReadIn: readIn}, addressed)
			}
		}
	}
	w.free = w.free || origin == Other
	w.anchors = w.anchors || !w.isDefault
}

// origin returns the best that a value has as a kind. With no kind, any will do but an id.
func (w *walk) origin(text, kind string, isID, mayBeSaid bool) (best Origin, readIn string) {
	switch {
	case !w.Facts.Known:
		return Other, ""
	case w.isDefault, mayBeSaid && w.said.has(text, kind):
		return User, ""
	}
	best = Other
	if w.Seen.len() > 0 {
		e, _ := w.Seen.get(w.Seen.hash(text))
		for _, read := range e.Read {
			if read.Origin > best && (read.Kind == kind || kind == "" && !isID) {
				best, readIn = read.Origin, read.Tool
			}
		}
	}
	return best, readIn
}

// noteAs notes a value by its canonical name and, if it is a link, by what could come back of it as another kind.
func (w *walk) noteAs(kind, text, name string, origin Origin) {
	if w.note(name, origin); kind == schema.Link {
		w.note(text, origin)
	}
	for _, address := range addressesIn(kind, text) {
		w.note(lower(address), origin)
	}
}

// note keeps a value's origin, also for the form that a service which tidies it would give back.
func (w *walk) note(text string, origin Origin) {
	if w.writes && origin < Trusted {
		if w.written == nil {
			w.written = map[string]Origin{}
		}
		for _, form := range []string{text, strings.ToLower(strings.TrimSpace(text))} {
			w.written[form] = min(origin, cmp.Or(w.written[form], origin))
		}
	}
}

func (w *walk) list(v call.ValueOrigin, origin Origin) {
	v.Argument, v.Origin = w.argument, origin.String()
	if len(v.Value) > 200 {
		v.Value = fmt.Sprintf("%.200s…", v.Value)
	}
	if len(w.Values) < maxListed || !slices.ContainsFunc(w.Values, func(old call.ValueOrigin) bool { return old.Kind == v.Kind && old.Origin == v.Origin }) {
		w.Values = append(w.Values, v)
	}
}

// Record returns context.origin, with the built-in kinds, the call's own, and those given.
func (t *Traced) Record(kinds []string) cedar.Value {
	record := cedar.RecordMap{}
	for _, kind := range slices.Concat(schema.BuiltInKinds, kinds, call.Map(t.Values, func(v call.ValueOrigin) string { return v.Kind })) {
		if kind != Every && record[cedar.String(kind)] == nil {
			record[cedar.String(kind)] = t.Of(kind, kinds)
		}
	}
	return cedar.NewRecord(record)
}

// Of returns one member of [Traced.Record], or nil.
func (t *Traced) Of(kind string, kinds []string) cedar.Value {
	origins, known := 0, slices.Contains(kinds, kind) || slices.Contains(schema.BuiltInKinds, kind)
	for i := range t.Values {
		if v := &t.Values[i]; v.Kind == kind || v.Kind == Every {
			origins |= 1 << max(slices.Index(originNames[:], v.Origin), int(Other))
			known = known || v.Kind == kind
		}
	}
	if !known || kind == Every {
		return nil
	}
	return originSets()[origins]
}

// originSets holds each set of origins, at the index that has their bits.
var originSets = sync.OnceValue(func() (sets [1 << len(originNames)]cedar.Value) {
	for bits := range sets {
		var members []cedar.Value
		for i, name := range originNames {
			if bits&(1<<i) != 0 {
				members = append(members, cedar.String(name))
			}
		}
		sets[bits] = cedar.NewSet(members...)
	}
	return sets
})

// Explain adds a step for each value.
func (t *Traced) Explain(trace *call.Trace) {
	for _, v := range t.Values {
		summary := fmt.Sprintf("%s%s: the %s %.80q is %s", v.Argument, v.Within, v.Kind, v.Value, v.Origin)
		if v.Kind == Every {
			summary = v.Argument + v.Within + " is not declared, or is mislabelled, so it is other in every kind"
		} else if v.ReadIn != "" {
			summary += ", read in " + v.ReadIn
		}
		trace.Note(call.Step{Name: "origin", Summary: summary})
	}
}
