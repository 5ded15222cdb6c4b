package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cedar-policy/cedar-go"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
	"github.com/bridle/bridle/model"
)

// formatVersion is the newest version. [state.version] says what version 2 added.
const formatVersion = 2

// state is all that is saved of a conversation.
type state struct {
	Identity  string `json:"id"`
	Changes   int    `json:"revision"`
	Claimed   bool   `json:"claimed"`
	Principal uid    `json:"owner,omitzero"`

	// Notes are parallel to History.
	History []model.Message `json:"messages"`
	Notes   []note          `json:"notes"`

	// The facts. Said is the user's own words, which outlive trimming.
	Untrusted bool         `json:"untrusted"`
	Completed []string     `json:"completed"`
	Done      []authz.Done `json:"done,omitempty"`
	Seen      *authz.Seen  `json:"seen,omitzero"`
	Said      []string     `json:"user_messages"`

	// Open is parallel to the calls of the last message, while any lacks a result.
	Open []openCall `json:"open_calls,omitempty"`
	Then moment     `json:"proposed_under"`
	// Unknown holds the keys of writes whose outcome is unknown, by digest.
	Unknown map[string]string `json:"unknown_outcomes,omitempty"`
	// Invoked holds what was written with tools.Invoke inside the calls that may be
	// repeated: by the key of the model's call, and then by the write's own.
	Invoked map[string]map[string]*frame.Write `json:"invoked_writes,omitempty"`
	// Stop is an outcome that matched StopOn, and that no run has yet ended with.
	Stop *stop `json:"stop,omitzero"`
	// Aside lists the calls that wait for approval while the conversation goes on.
	Aside []asideCall `json:"set_aside,omitempty"`
	// Dropped lists the cancelled calls that a run has yet to record, and whose
	// requests it has yet to withdraw.
	Dropped []dropped `json:"dropped_calls,omitempty"`

	Ended  ending `json:"ended,omitempty"`
	Answer string `json:"answer,omitempty"`
	// Tally counts since the user's last message, and Earlier before it.
	Tally   tally       `json:"counters"`
	Earlier model.Usage `json:"earlier_usage"`
}

// version returns the oldest version that can hold the state, so that older
// programs go on reading what they can.
func (s *state) version() int {
	used := s.Earlier.Add(s.Tally.Usage)
	if len(s.Done)+len(s.Invoked)+len(s.Aside) > 0 || s.Stop != nil || s.Seen != nil || used.CacheReadTokens != 0 || used.CacheWriteTokens != 0 {
		return 2
	}
	for i, m := range s.History[:min(len(s.History), len(s.Notes))] {
		if needsVersion2(m.Parts, s.Notes[i]) {
			return 2
		}
	}
	if slices.ContainsFunc(s.Open, func(open openCall) bool { return needsVersion2(open.Parts, open.Note) }) {
		return 2
	}
	return 1
}

func needsVersion2(parts []model.Part, n note) bool {
	return n.Inserted != "" || n.RequestID != "" || slices.ContainsFunc(parts, func(p model.Part) bool { return p.Document != nil })
}

type uid struct {
	Type cedar.EntityType `json:"type"`
	ID   cedar.String     `json:"id"`
}

// A moment is how the facts stood when a turn's calls were proposed.
type moment struct {
	Trusted bool `json:"trusted"`
	// Completed and Done are lengths of the state's.
	Completed int `json:"completed"`
	Done      int `json:"done,omitzero"`
}

type ending string

const (
	running    ending = ""
	withAnswer ending = "answered"
	cutOff     ending = "truncated"
)

type openCall struct {
	Key       string       `json:"key"`
	State     callState    `json:"state"`
	RequestID string       `json:"request_id,omitempty"`
	Digest    string       `json:"digest,omitempty"`
	Parts     []model.Part `json:"result,omitempty"`
	Note      note         `json:"note,omitzero"`
	// Inside holds the keys of the writes that were begun inside this call, by digest.
	Inside map[string]string `json:"writes_inside,omitempty"`

	// running is the decision of a write that this run began. It stands in for
	// Digest, which is costly, and needed only if the write is saved unfinished.
	running *authz.Decision
}

func (o *openCall) digest() string {
	if o.running != nil {
		return o.running.Digest()
	}
	return o.Digest
}

type dropped struct {
	// Key is empty if the call has its record already.
	Key       string `json:"key,omitempty"`
	Tool      string `json:"tool,omitempty"`
	Args      string `json:"args,omitempty"`
	RequestID string `json:"request_id,omitempty"`
}

type callState string

const (
	queued   callState = "queued"
	waiting  callState = "waiting"
	started  callState = "started"
	answered callState = "answered"
)

type saved struct {
	Version int `json:"version"`
	state
}

// A saver gives a Conversation that is marshalled by value its MarshalJSON too.
// Without that it would be saved, silently, as {}.
type saver struct{ s state }

// MarshalJSON saves the conversation.
func (c saver) MarshalJSON() ([]byte, error) {
	c.s.Open = slices.Clone(c.s.Open)
	for i := range c.s.Open {
		c.s.Open[i].Digest = c.s.Open[i].digest()
	}
	return json.Marshal(saved{c.s.version(), c.s}, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
}

// storable returns a model's reply as a message that can be saved.
func storable(m model.Message) model.Message {
	m.Role, m.CallID, m.Tool = model.RoleAssistant, "", ""
	if r := m.Reasoning; r != nil && r.Details != nil && !embeddable(jsontext.Value(r.Details)) {
		m.Reasoning = &model.Reasoning{Provider: r.Provider, Text: r.Text}
	}
	return m
}

// maxDetailsDepth leaves a provider's JSON well within the 10,000 levels that a whole save may have.
const maxDetailsDepth = 1000

// embeddable reports whether text is one JSON value that can be saved inside a conversation.
func embeddable(text jsontext.Value) bool {
	for d := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowInvalidUTF8(true)); d.StackDepth() <= maxDetailsDepth; {
		if _, err := d.ReadToken(); err != nil {
			_, values := d.StackIndex(0)
			return errors.Is(err, io.EOF) && values == 1
		}
	}
	return false
}

// UnmarshalJSON loads a saved conversation. After an error, c is as it was.
func (c *Conversation) UnmarshalJSON(data []byte) error {
	var s saved
	var marks struct {
		Version   int   `json:"version"`
		Claimed   *bool `json:"claimed"`
		Untrusted *bool `json:"untrusted"`
	}
	err := json.Unmarshal(data, &marks)
	switch {
	case err != nil:
	case c.busy.Load():
		err = errors.New("the one that it would replace is being run")
	case marks.Version < 1 || marks.Version > formatVersion:
		err = fmt.Errorf("it has version %d, and this program reads versions 1 to %d", marks.Version, formatVersion)
	case marks.Claimed == nil || marks.Untrusted == nil:
		err = errors.New(`it lacks "claimed" or "untrusted"`) // false would be the wider reading
	default:
		if err = json.Unmarshal(data, &s, json.RejectUnknownMembers(true)); err == nil {
			err = s.check()
		}
	}
	if err != nil {
		return fmt.Errorf("agent: the conversation cannot be loaded: %w", err)
	}
	c.s, c.ids, c.isDone, c.next = s.state, nil, nil, 0
	if c.advance(); c.stored.store == nil {
		c.stored = copyOf{}
	} else {
		c.stored.revision = -1 // it replaces what [Store.Update] loaded
	}
	return nil
}

// check refuses a state that the loop could not have left.
func (s *saved) check() error {
	t := s.Tally
	switch {
	case s.Version < s.version():
		return fmt.Errorf("it has version %d, but holds members of version %d", s.Version, s.version())
	case s.Stop != nil && (s.Stop.Outcome == "" || s.Ended != running):
		return errors.New("its stop is incomplete, or follows its answer")
	case len(s.Notes) != len(s.History):
		return errors.New("its notes do not match its messages")
	case len(s.History) > 0 && (s.Identity == "" || s.History[0].Role != model.RoleUser):
		return errors.New("it needs an id, and a user's message first")
	case !s.Claimed && s.Principal != uid{}:
		return errors.New("it has an owner, but is not claimed")
	case s.Then.Completed < 0 || s.Then.Completed > len(s.Completed) || s.Then.Done < 0 || s.Then.Done > len(s.Done):
		return errors.New("its facts do not agree")
	case min(t.Turns, t.Calls, t.Refusals, t.Reasks, t.Usage.InputTokens, t.Usage.OutputTokens) < 0 || t.Usage.Cost < 0:
		return errors.New("a counter is negative")
	case max(t.Turns, t.Calls, t.Refusals, t.Usage.InputTokens, t.Usage.OutputTokens) > math.MaxInt/4 || max(t.Usage.Cost, math.Abs(s.Earlier.Cost)) > math.MaxInt64:
		return errors.New("a counter is too large")
	case s.Ended != running && s.Ended != withAnswer && s.Ended != cutOff:
		return fmt.Errorf("it ended in the unknown way %q", s.Ended)
	}
	for i, a := range s.Aside {
		if a.Key == "" || a.RequestID == "" || min(a.Then.Completed, a.Then.Done) < 0 || a.Then.Completed > len(s.Completed) {
			return fmt.Errorf("call %d of those set aside is incomplete", i+1)
		}
	}
	first := slices.IndexFunc(s.Open, func(open openCall) bool { return open.State != answered })
	for i, open := range s.Open {
		known := open.State == queued || open.State == waiting && open.RequestID != "" || open.State == answered && len(open.Parts) > 0 ||
			open.State == started && open.Digest != "" && i == first
		if !known || open.Key == "" {
			return fmt.Errorf("open call %d is incomplete", i+1)
		}
	}
	return s.checkOrder()
}

// checkOrder checks that every call is answered in order, or is open.
func (s *state) checkOrder() error {
	var due []model.Call
	for i, m := range s.History {
		switch {
		case m.Role == model.RoleTool && len(due) > 0 && m.CallID == due[0].ID && m.CallID != "" && len(m.Calls) == 0:
			due = due[1:]
		case len(due) == 0 && (m.Role == model.RoleAssistant || m.Role == model.RoleUser && len(m.Calls) == 0):
			due = m.Calls
		default:
			return fmt.Errorf("message %d is out of place", i+1)
		}
	}
	if len(due) != len(s.Open) || len(due) > 0 && s.History[len(s.History)-1].Role != model.RoleAssistant {
		return errors.New("a call has no result")
	}
	return nil
}
