// Package tool checks a tool's declaration, and puts it in the form that decisions use.
package tool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
	"github.com/bridle/bridle/internal/lang/schema"
)

// Action is the twin of authz.Action.
type Action struct {
	Tool, Description, Summary, ID, Resource string
	Refs                                     map[string]string

	ReadOnly, Idempotent, Destructive, Untrusted, Private, Creates, Internal, Ungoverned, Open, Confirm bool

	Parameters, Derived, Result json.RawMessage
}

// A Tool is a checked Action.
type Tool struct {
	Action
	// Index is the tool's place in its list.
	Index int
	// Schema is that of the arguments. Derived is nil if there are no derived values,
	// and Result returns nil if the result has no schema that can be read.
	Schema, Derived *schema.Schema
	Result          func() *schema.Schema
	Resource        Template
	Refs            []Ref
	Summary         []Phrase
	// Identifies marks the arguments that name the resource or another entity.
	Identifies []bool

	// keys are the arguments' names as JSON, each with its colon.
	keys []string
}

// A Ref is an argument that holds entity ids.
type Ref struct {
	Arg int
	Template
}

// Repeatable reports whether running a call twice is as good as running it once.
func (t *Tool) Repeatable() bool { return t.ReadOnly || t.Idempotent }

// MustExist reports whether a call is denied if its resource does not exist.
func (t *Tool) MustExist() bool { return !t.Resource.Fixed() && !t.Creates }

// Compile returns the actions that are sound, and what is wrong with the rest.
func Compile(actions []Action) (tools []*Tool, problems []policy.Problem) {
	seen := make(map[string]bool, len(actions))
	for _, a := range actions {
		t, mistakes := compile(a)
		if seen[a.Tool] {
			mistakes = append(mistakes, "another tool has the same name")
		}
		seen[a.Tool] = true
		for _, m := range mistakes {
			problems = append(problems, policy.Problem{Message: fmt.Sprintf("tool %q: %s", a.Tool, m)})
		}
		if mistakes == nil {
			t.Index = len(tools)
			tools = append(tools, t)
		}
	}
	return tools, problems
}

// toolName is what every provider accepts.
var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func compile(a Action) (t *Tool, mistakes []string) {
	mistake := func(format string, args ...any) { mistakes = append(mistakes, fmt.Sprintf(format, args...)) }
	if !toolName.MatchString(a.Tool) {
		mistake("a name is 1 to 64 letters, digits, _ and -")
	}
	if a.ReadOnly && a.Destructive {
		mistake("it cannot be both read-only and destructive")
	}
	a.ID = cmp.Or(a.ID, a.Tool)
	if new(cedar.EntityUID).UnmarshalCedar([]byte(a.ID)) == nil {
		mistake(`its action is an id such as orders.search, without Action::"…"`)
	} else if policy.NameSlip(a.ID) != "" && a.ID != a.Tool {
		mistake("no policy or bound could name its action, %.80q: leave out commas, semicolons, stars and spaces around it", a.ID)
	}
	a.Resource = cmp.Or(a.Resource, cedar.NewEntityUID("Resource", cedar.String(a.Tool)).String())

	s, err := schema.Compile(a.Parameters)
	if err != nil {
		mistake("%v", err)
		return nil, mistakes
	}
	if err := s.Strict(); err != nil && !a.Open {
		mistake("%v", err)
	}
	if s.Type != "object" && s.Type != "" {
		mistake("its arguments must be an object (in Go, a struct), not %s", s.Type)
	}
	t = &Tool{Action: a, Schema: s, Identifies: make([]bool, len(s.Properties))}

	for _, p := range s.Properties {
		t.keys = append(t.keys, string(value.AppendString(nil, p.Name))+":")
	}
	t.Result = sync.OnceValue(func() *schema.Schema {
		if s, err := schema.Compile(a.Result); len(a.Result) > 0 && err == nil {
			return s
		}
		return nil
	})
	if len(a.Derived) > 0 {
		if t.Derived, err = schema.Compile(a.Derived); err != nil {
			mistake("its derived values: %v", err)
		} else if t.Derived.Type != "object" && t.Derived.Type != "" {
			mistake("its derived values must be an object (in Go, a struct), not %s", t.Derived.Type)
		}
	}
	if t.Summary, err = t.parseSummary(a.Summary); err != nil {
		mistake("its summary: %v", err)
	}
	if t.Resource, err = parseTemplate(a.Resource, s, -1); err != nil {
		mistake("resource %s: %v", a.Resource, err)
	}
	t.Resource.markArguments(t.Identifies)
	for _, name := range slices.Sorted(maps.Keys(a.Refs)) {
		r := Ref{Arg: s.Index(name)}
		if r.Arg < 0 {
			mistake("ref %q is no argument%s", name, suggest.Hint(name, argumentNames(s)))
		} else if r.Template, err = parseTemplate(a.Refs[name], s, r.Arg); err != nil {
			mistake("ref %q, %s: %v", name, a.Refs[name], err)
		}
		r.markArguments(t.Identifies)
		t.Refs = append(t.Refs, r)
	}
	return t, mistakes
}

// Describe returns what the checks of a load need to know.
func (t *Tool) Describe() policy.Tool {
	refs := make(map[string]cedar.EntityType, len(t.Refs))
	for _, r := range t.Refs {
		refs[t.Schema.Properties[r.Arg].Name] = r.UID.Type
	}
	resource := t.Resource.UID
	if !t.Resource.Fixed() {
		resource.ID = ""
	}
	return policy.Tool{Name: t.Tool, Action: t.ID, Args: t.Schema, Derived: t.Derived, Result: t.Result(), Resource: resource, Refs: refs, Open: t.Open}
}

func argumentNames(s *schema.Schema) []string {
	names := make([]string, len(s.Properties))
	for i, p := range s.Properties {
		names[i] = p.Name
	}
	return names
}

// WithZeros returns an argument's value v as the tool's body will hold it.
func (t *Tool) WithZeros(i int, v value.Value) value.Value {
	arg := &t.Schema.Properties[i]
	if v.Kind == value.Absent {
		return arg.Zero
	}
	return arg.Schema.WithZeros(v)
}

// AppendArguments appends an object of the arguments that have a value, and of extra's members.
func (t *Tool) AppendArguments(b []byte, values []value.Value, extra value.Value) []byte {
	b = append(b, '{')
	comma := func() []byte {
		if b[len(b)-1] == '{' {
			return b
		}
		return append(b, ',')
	}
	for i := range values {
		if values[i].Kind != value.Absent {
			b = values[i].Append(append(comma(), t.keys[i]...))
		}
	}
	for i, name := range extra.Names {
		b = extra.Items[i].Append(append(value.AppendString(comma(), name), ':'))
	}
	return append(b, '}')
}
