package authz

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/policy"
	"github.com/bridle/bridle/internal/schema"
	"github.com/bridle/bridle/internal/suggest"
)

const actionType cedar.EntityType = "Action"

// An Action declares a tool to policy. Package tools makes these from its
// Options, where each field is explained, and tools.json is a list of them.
type Action struct {
	Tool        string `json:"name"`
	Description string `json:"description,omitempty"`
	// ID is the id of the Cedar action. The default is the tool's name.
	ID       string            `json:"action,omitempty"`
	Resource string            `json:"resource,omitempty"`
	Refs     map[string]string `json:"refs,omitempty"`

	ReadOnly    bool `json:"read_only,omitzero"`
	Idempotent  bool `json:"idempotent,omitzero"`
	Destructive bool `json:"destructive,omitzero"`
	Untrusted   bool `json:"untrusted,omitzero"`
	Creates     bool `json:"creates,omitzero"`
	Internal    bool `json:"internal,omitzero"`
	Ungoverned  bool `json:"ungoverned,omitzero"`
	Open        bool `json:"open,omitzero"`
	// Confirm makes each call wait for the user's own confirmation.
	Confirm bool `json:"confirm,omitzero"`

	// Parameters is the JSON Schema of the arguments.
	Parameters json.RawMessage `json:"parameters"`
}

// A tool is a checked Action.
type tool struct {
	Action
	index    int
	action   cedar.EntityUID
	schema   *schema.Schema
	resource template
	refs     []ref
	// identifies marks the arguments that name the resource or another entity.
	identifies []bool
	masks      atomic.Pointer[maskPlan]
}

// A ref is an argument that holds entity ids.
type ref struct {
	arg int
	template
}

// repeatable reports whether running a call twice is as good as running it once.
func (t *tool) repeatable() bool { return t.ReadOnly || t.Idempotent }

// compileTools returns the actions that are sound, and what is wrong with the rest.
func compileTools(actions []Action) (tools []*tool, problems []Problem) {
	seen := make(map[string]bool, len(actions))
	for _, a := range actions {
		t, mistakes := compileTool(a)
		if seen[a.Tool] {
			mistakes = append(mistakes, "another tool has the same name")
		}
		seen[a.Tool] = true
		for _, m := range mistakes {
			problems = append(problems, Problem{Message: fmt.Sprintf("tool %q: %s", a.Tool, m)})
		}
		if mistakes == nil {
			t.index = len(tools)
			tools = append(tools, t)
		}
	}
	return tools, problems
}

// toolName is what every provider accepts.
var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func compileTool(a Action) (t *tool, mistakes []string) {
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
	t = &tool{Action: a, action: actionUID(a.ID), schema: s, identifies: make([]bool, len(s.Properties))}

	if t.resource, err = parseTemplate(a.Resource, s, -1); err != nil {
		mistake("resource %s: %v", a.Resource, err)
	}
	t.resource.markArguments(t.identifies)
	for _, name := range slices.Sorted(maps.Keys(a.Refs)) {
		r := ref{arg: s.Index(name)}
		if r.arg < 0 {
			mistake("ref %q is no argument%s", name, suggest.Hint(name, argumentNames(s)))
		} else if r.template, err = parseTemplate(a.Refs[name], s, r.arg); err != nil {
			mistake("ref %q, %s: %v", name, a.Refs[name], err)
		}
		r.markArguments(t.identifies)
		t.refs = append(t.refs, r)
	}
	return t, mistakes
}

func (t *tool) describe() policy.Tool {
	refs := make(map[string]cedar.EntityType, len(t.refs))
	for _, r := range t.refs {
		refs[t.schema.Properties[r.arg].Name] = r.uid.Type
	}
	resource := t.resource.uid
	if t.resource.slots != nil {
		resource.ID = ""
	}
	return policy.Tool{Name: t.Tool, Action: t.ID, Args: t.schema, Resource: resource, Refs: refs, Open: t.Open}
}

func actionUID(id string) cedar.EntityUID { return cedar.NewEntityUID(actionType, cedar.String(id)) }

func argumentNames(s *schema.Schema) []string {
	names := make([]string, len(s.Properties))
	for i, p := range s.Properties {
		names[i] = p.Name
	}
	return names
}
