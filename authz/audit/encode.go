package audit

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/bridle/bridle/internal/base/safetext"
	"github.com/bridle/bridle/internal/base/value"
)

const (
	// version is the newest format. It is written as one digit.
	version = 2
	// opening starts every record and every head, and the version follows it.
	opening = `{"v":`
)

// format returns the oldest version that can hold r, so that a log is readable
// by an older program for as long as it has nothing new in it.
func (r *Record) format() byte {
	if len(r.Given.Entities)+len(r.Derived)+len(r.Hidden)+len(r.Given.Derivations)+len(r.Facts.Done)+len(r.Facts.Origins) > 0 ||
		r.Given.Unfiltered || r.Facts.Traced || r.Facts.Strayed {
		return '2'
	}
	return '1'
}

func checkVersion(v int) error {
	switch {
	case v > version:
		return fmt.Errorf("it is in format %d, and this Bridle reads up to %d: upgrade Bridle", v, version)
	case v < 1:
		return errors.New(`it has no version ("v"), so it is not from an audit log`)
	}
	return nil
}

// MarshalJSON returns the record as one line, with its format's version as "v".
func (r *Record) MarshalJSON() ([]byte, error) {
	e := encoder{buf: append([]byte(opening), r.format())}
	e.number("seq", int64(r.Seq))
	e.record(r)
	return append(e.buf, '}'), e.err
}

// UnmarshalJSON reads a record, and refuses one of a newer format.
func (r *Record) UnmarshalJSON(data []byte) error {
	type fields Record
	var stored struct {
		Version int `json:"v"`
		fields
	}
	err := json.Unmarshal(data, &stored, jsonv1.FormatDurationAsNano(true))
	if err == nil || stored.Version > version {
		err = checkVersion(stored.Version)
	}
	*r = Record(stored.fields)
	return err
}

// An encoder writes what the struct tags describe, by hand: reflection would
// cost more than the rest of a write together.
type encoder struct {
	buf []byte
	err error
}

// record appends r's members, each after a comma.
func (e *encoder) record(r *Record) {
	if r.Kind == "" || r.Time.IsZero() {
		e.err = errors.New("a record needs a Kind and a Time")
	}
	e.required("kind", string(r.Kind))
	e.buf = append(r.Time.UTC().AppendFormat(append(e.buf, `,"time":"`...), time.RFC3339Nano), '"')
	e.text("key", r.Key)
	e.text("parent", r.Parent)
	e.text("run", r.Run)
	e.text("principal", r.Principal)
	e.labels(r.Labels)
	e.text("tool", r.Tool)
	e.text("action", r.Action)
	e.text("resource", r.Resource)
	e.text("result", r.Result)
	e.text("detail", r.Detail)
	e.text("proposed", r.Proposed)
	e.raw("arguments", r.Arguments)
	e.objects("rejections", len(r.Rejections), func(i int) {
		x := &r.Rejections[i]
		e.required("name", x.Name)
		e.required("rule", x.Rule)
		e.text("reason", x.Reason)
		e.text("policy", x.Policy)
		e.raw("value", x.Value)
	})
	e.raw("derived", r.Derived)
	e.list("hidden", r.Hidden)
	e.list("defaults", r.Defaults)
	e.list("masked", r.Masked)
	e.list("policies", r.Policies)
	e.list("needs", r.Needs)
	e.list("obligations", r.Obligations)
	e.text("directory", r.Directory)
	e.flag("ungoverned", r.Ungoverned)
	e.flag("nested", r.Nested)
	e.flag("proposal", r.Proposal)
	e.list("ancestors", r.Ancestors)
	e.object("given", func() {
		e.list("parents", r.Given.Parents)
		e.objects("memberships", len(r.Given.Memberships), func(i int) {
			e.required("member", r.Given.Memberships[i].Member)
			e.required("in", r.Given.Memberships[i].In)
		})
		e.raw("attributes", r.Given.Attributes)
		e.raw("tags", r.Given.Tags)
		e.raw("app", r.Given.App)
		e.list("sourced", r.Given.Sourced)
		e.objects("entities", len(r.Given.Entities), func(i int) {
			x := &r.Given.Entities[i]
			e.required("uid", x.UID)
			e.flag("missing", x.Missing)
			e.list("parents", x.Parents)
			e.raw("attributes", x.Attributes)
			e.raw("tags", x.Tags)
			e.list("unread", x.Unread)
		})
		e.objects("derivations", len(r.Given.Derivations), func(i int) {
			e.raw("arguments", r.Given.Derivations[i].Arguments)
			e.raw("values", r.Given.Derivations[i].Values)
		})
		e.flag("unfiltered", r.Given.Unfiltered)
		e.list("bounds", r.Given.Bounds)
	})
	e.object("facts", func() {
		e.flag("tracked", r.Facts.Tracked)
		e.flag("trusted", r.Facts.Trusted)
		e.list("completed", r.Facts.Completed)
		e.list("since", r.Facts.Since)
		e.objects("done", len(r.Facts.Done), func(i int) {
			e.required("action", r.Facts.Done[i].Action)
			e.required("resource", r.Facts.Done[i].Resource)
			e.flag("since", r.Facts.Done[i].Since)
		})
		e.list("from_user", r.Facts.FromUser)
		e.flag("traced", r.Facts.Traced)
		e.flag("strayed", r.Facts.Strayed)
		e.objects("origins", len(r.Facts.Origins), func(i int) {
			x := &r.Facts.Origins[i]
			e.required("argument", x.Argument)
			e.text("within", x.Within)
			e.required("kind", x.Kind)
			e.required("origin", x.Origin)
			e.text("read_in", x.ReadIn)
		})
	})
	e.number("duration_ns", int64(r.Duration))
	e.number("size", int64(r.Size))
	e.text("request", r.Request)
	e.objects("charges", len(r.Charges), func(i int) {
		e.required("budget", r.Charges[i].Budget)
		e.text("by", r.Charges[i].By)
		e.required("amount", r.Charges[i].Amount)
	})
	e.raw("grant", r.Grant)
	if c := r.Candidate; c != nil {
		e.object("candidate", func() {
			e.required("result", c.Result)
			e.raw("arguments", c.Arguments)
			e.list("needs", c.Needs)
			e.list("policies", c.Policies)
			e.text("directory", c.Directory)
		})
	}
}

// appendName starts a member. Each member and item has a comma before it, and the
// first one's then gives way to a bracket.
func appendName(b []byte, name string) []byte {
	return append(append(append(b, ',', '"'), name...), '"', ':')
}

// enclose puts brackets around the members or items that start at first.
func enclose(b []byte, first int, opening, closing byte) []byte {
	b[first] = opening
	return append(b, closing)
}

// appendQuoted appends s as a JSON string in which nothing is hidden from a person who
// looks at the log in a terminal.
func appendQuoted(b []byte, s string) []byte {
	if out, rest := value.AppendASCII(append(b, '"'), s); rest == "" {
		return append(out, '"')
	}
	return append(b, safetext.Line(string(value.AppendString(nil, s)))...)
}

func (e *encoder) required(name, s string) { e.buf = appendQuoted(appendName(e.buf, name), s) }

func (e *encoder) text(name, s string) {
	if s != "" {
		e.required(name, s)
	}
}

func (e *encoder) flag(name string, set bool) {
	if set {
		e.buf = append(appendName(e.buf, name), "true"...)
	}
}

func (e *encoder) number(name string, n int64) {
	if n != 0 {
		e.buf = strconv.AppendInt(appendName(e.buf, name), n, 10)
	}
}

func (e *encoder) list(name string, items []string) {
	if len(items) > 0 {
		e.buf = appendList(appendName(e.buf, name), items)
	}
}

func appendList(b []byte, items []string) []byte {
	first := len(b)
	for _, item := range items {
		b = appendQuoted(append(b, ','), item)
	}
	return enclose(b, first, '[', ']')
}

func (e *encoder) labels(labels map[string]string) {
	if len(labels) == 0 {
		return
	}
	names := make([]string, 0, 8)
	for name := range labels {
		names = append(names, name)
	}
	slices.Sort(names)
	e.object("labels", func() {
		for _, name := range names {
			e.buf = appendQuoted(append(appendQuoted(append(e.buf, ','), name), ':'), labels[name])
		}
	})
}

// raw appends JSON that came from the caller, checked and on one line.
func (e *encoder) raw(name string, text []byte) {
	if len(text) == 0 {
		return
	}
	b := appendName(e.buf, name)
	from := len(b)
	out, err := jsontext.AppendFormat(b, text)
	if err != nil {
		e.err = fmt.Errorf("the record's %s field is not JSON", name) // err would quote it
		return
	}
	if slices.ContainsFunc(out[from:], func(c byte) bool { return c >= utf8.RuneSelf-1 }) {
		out = append(out[:from], safetext.Line(string(out[from:]))...)
	}
	e.buf = out
}

// object appends an object, unless members leaves it empty.
func (e *encoder) object(name string, members func()) {
	before := len(e.buf)
	e.buf = appendName(e.buf, name)
	first := len(e.buf)
	if members(); len(e.buf) == first {
		e.buf = e.buf[:before]
		return
	}
	e.buf = enclose(e.buf, first, '{', '}')
}

func (e *encoder) objects(name string, n int, members func(i int)) {
	if n == 0 {
		return
	}
	e.buf = appendName(e.buf, name)
	list := len(e.buf)
	for i := range n {
		e.buf = append(e.buf, ',')
		first := len(e.buf)
		if members(i); len(e.buf) == first {
			e.buf = append(e.buf, ',') // an empty object has a bracket too
		}
		e.buf = enclose(e.buf, first, '{', '}')
	}
	e.buf = enclose(e.buf, list, '[', ']')
}
