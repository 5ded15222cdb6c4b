package testmodel

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bridle/bridle/model"
)

// finalAnswer is the tool through which an agent asks for a typed answer.
const finalAnswer = "final_answer"

// Auto returns a model that, for each user message, calls every visible tool
// once, one per turn, and then answers with a summary of the results.
//
// Arguments are made from the tool's schema: the required ones, each with its
// default or first example if it has one, else a value within its limits.
// If a tool named final_answer is offered, the model ends by calling that.
func Auto() model.Model { return &fake{name: "test/auto", next: autoTurn} }

func autoTurn(_ context.Context, req *model.Request) (model.Message, error) {
	start, calls := 0, 0
	for i := range req.Messages {
		if req.Messages[i].Role == model.RoleUser {
			start = i + 1
		}
		calls += len(req.Messages[i].Calls)
	}
	recent := req.Messages[start:]
	next := slices.IndexFunc(req.Tools, func(t model.Tool) bool { return t.Name != finalAnswer && !called(recent, t.Name) })
	if next < 0 {
		next = slices.IndexFunc(req.Tools, func(t model.Tool) bool { return t.Name == finalAnswer })
	}
	if next < 0 {
		return Say(summary(recent)), nil
	}
	tool := req.Tools[next]
	args, err := arguments(tool.Parameters)
	if err != nil {
		return model.Message{}, fmt.Errorf("testmodel: the schema of %s: %w", tool.Name, err)
	}
	return model.Message{Calls: []model.Call{{ID: callID(calls), Name: tool.Name, Args: args}}}, nil
}

func called(messages []model.Message, tool string) bool {
	for i := range messages {
		if slices.ContainsFunc(messages[i].Calls, func(c model.Call) bool { return c.Name == tool }) {
			return true
		}
	}
	return false
}

func summary(messages []model.Message) string {
	var b strings.Builder
	for _, m := range messages {
		if m.Role == model.RoleTool {
			fmt.Fprintf(&b, "\n- %s: %s", m.Tool, describe(m.Text()))
		}
	}
	if b.Len() == 0 {
		return "I was shown no tools, so I called none."
	}
	return "I called each tool that I was shown:" + b.String()
}

// describe puts a tool's result in one short line.
func describe(result string) string {
	const width = 100
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(result), &fields) != nil {
		return clip(result, width)
	}
	if name, ok := fields["error"]; ok {
		return clip(brief(name)+" "+brief(fields["detail"]), width)
	}
	var authz struct {
		Narrowed []string `json:"narrowed_arguments"`
	}
	note := ""
	if json.Unmarshal(fields["_authz"], &authz) == nil && len(authz.Narrowed) > 0 {
		note = " (policy changed " + strings.Join(authz.Narrowed, ", ") + ")"
	}
	delete(fields, "_authz")
	var items []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		items = append(items, name+"="+brief(fields[name]))
	}
	if len(items) == 0 {
		return "done" + note
	}
	return clip(strings.Join(items, ", "), width) + note
}

func brief(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	var list []json.RawMessage
	if json.Unmarshal(raw, &list) == nil && len(raw) > 30 {
		return fmt.Sprintf("[%d items]", len(list))
	}
	return string(raw)
}

func clip(s string, width int) string {
	s = strings.Join(strings.Fields(s), " ")
	for i := range s {
		if width--; width < 0 {
			return s[:i] + "…"
		}
	}
	return s
}
