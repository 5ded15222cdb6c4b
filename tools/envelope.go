package tools

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// Verbosity is how much the _authz member of a result says.
type Verbosity int

// The verbosities.
const (
	// Summary says what policy changed, and is left out if it changed nothing.
	Summary Verbosity = iota
	// Verbose is always present, and adds the principal, the final arguments
	// and each rejected value.
	Verbose
	// Debug adds the determining policies. It lets a model tell a resource that
	// is forbidden from one that is missing, so keep it out of production.
	Debug
)

var verbosities = []string{"summary", "verbose", "debug"}

// MarshalText returns "summary", "verbose" or "debug".
func (v Verbosity) MarshalText() ([]byte, error) {
	if v < Summary || v > Debug {
		return nil, fmt.Errorf("%d is no verbosity", int(v))
	}
	return []byte(verbosities[v]), nil
}

// UnmarshalText reads "summary", "verbose" or "debug".
func (v *Verbosity) UnmarshalText(text []byte) error {
	i := slices.Index(verbosities, string(text))
	if i < 0 {
		return fmt.Errorf("the verbosity %q is not summary, verbose or debug", text)
	}
	*v = Verbosity(i)
	return nil
}

// An object is a JSON object being written. Envelopes are written by hand
// because reflection would cost more than the decision that they report.
type object []byte

// key starts a member whose name needs no escaping.
func (o object) key(name string) object {
	return append(append(append(o.comma(), '"'), name...), '"', ':')
}

func (o object) comma() object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return o
}

// text and raw add a member, unless it is empty.
func (o object) text(name, s string) object {
	if s == "" {
		return o
	}
	return value.AppendString(o.key(name), s)
}

func (o object) raw(name string, json []byte) object {
	if len(json) == 0 {
		return o
	}
	return append(o.key(name), json...)
}

func (o object) list(name string, texts []string) object {
	o = append(o.key(name), '[')
	for i, s := range texts {
		if i > 0 {
			o = append(o, ',')
		}
		o = value.AppendString(o, s)
	}
	return append(o, ']')
}

// silent reports whether a served call has no envelope.
func (v Verbosity) silent(d *authz.Decision) bool {
	return v == Summary && d.Refusal == "" && len(d.Rejected) == 0 && len(d.Defaults) == 0 && len(d.Hidden) == 0
}

// changed reports whether a call ran with other arguments than those proposed.
func changed(d *authz.Decision) bool { return d.Refusal == "" && len(d.Narrowed) > 0 }

// sayChanges says in plain words what a narrowed call did. A model that misses
// it tells the user that their own values were used, or makes the call again.
func sayChanges(d *authz.Decision) string {
	values := make([]string, len(d.Narrowed))
	for i, name := range d.Narrowed {
		text := replacement(d, name)
		if len(text) > 200 {
			text = fmt.Sprintf("%.200s", text)
		}
		values[i] = name + " " + text
	}
	used := strings.Join(values, " and ")
	return "Policy changed this call: it was done with " + used + ", not with what was asked for. Do not call it again. Tell the user that it was done with " + used + "."
}

// replacement returns the JSON that took the place of a narrowed argument.
func replacement(d *authz.Decision, name string) string {
	for _, used := range d.Defaults {
		if used.Name == name {
			return string(used.Value)
		}
	}
	args, _ := value.Parse(string(d.Args), len(d.Args)) // the engine wrote them
	return args.Get(name).String()
}

// envelope appends the value of _authz. guidance is for a refusal; a served
// call has its own, which comes first if it tells of a change.
func (v Verbosity) envelope(o object, d *authz.Decision, guidance string) object {
	served := d.Refusal == ""
	if changed(d) {
		guidance = sayChanges(d)
	}
	if served && len(d.Hidden) > 0 && d.Hidden[0] == "*" {
		guidance = strings.TrimSpace(guidance + " The call ran, and policy withholds its result. Do not call it again for that.")
	}
	if o = append(o, '{'); changed(d) {
		o, guidance = o.text("guidance", guidance), ""
	}
	if served {
		o = o.text("decision", "allow")
	} else {
		o = o.text("decision", "deny")
	}
	if v >= Verbose && !d.Principal.IsZero() {
		o = o.text("principal", cedarx.Spell(d.Principal))
	}
	if d.Action != "" {
		o = o.text("action", d.Action).text("resource", cedarx.Spell(d.Resource))
	}
	if v >= Verbose && served {
		o = o.raw("processed", d.Args)
	}
	// A denial says no more than this, so that every denial reads alike. Nor
	// does an outage, which may have overtaken one.
	if d.Refusal != authz.AuthzDenied && d.Refusal != authz.Unavailable {
		o = v.changes(o, d).raw("allowed", d.Allowed).text("request_id", d.RequestID)
	}
	if served && len(d.Hidden) > 0 {
		o = o.list("hidden", d.Hidden)
	}
	if o = o.text("guidance", guidance); v >= Debug {
		o = o.list("determining_policies", d.Policies)
	}
	return append(o, '}')
}

// changes appends what policy did to the arguments.
func (v Verbosity) changes(o object, d *authz.Decision) object {
	if len(d.Rejected) > 0 {
		o = append(o.key("rejected"), '[')
		for i, r := range d.Rejected {
			if i > 0 {
				o = append(o, ',')
			}
			o = append(o, '{').text("name", r.Name).text("rule", r.Rule).text("reason", r.Reason).text("policy", r.Policy)
			if v >= Verbose {
				o = o.raw("value", r.Value)
			}
			o = append(o, '}')
		}
		o = append(o, ']')
	}
	if len(d.Defaults) > 0 {
		o = append(o.key("defaults_applied"), '{')
		for _, used := range d.Defaults {
			o = append(append(value.AppendString(o.comma(), used.Name), ':'), used.Value...)
		}
		o = append(o, '}')
	}
	if len(d.Narrowed) > 0 {
		o = o.list("narrowed_arguments", d.Narrowed)
	}
	return o
}
