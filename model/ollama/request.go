package ollama

import (
	"encoding/json"
	"math"
	"strings"

	"github.com/ollama/ollama/api"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

func (c *client) encode(req *model.Request) (*api.ChatRequest, error) {
	req, err := wire.Prepare(req)
	if err != nil {
		return nil, err
	}
	chat := &api.ChatRequest{
		Model: c.name, Stream: new(true), Options: map[string]any{"num_ctx": c.numCtx},
		// Either would make room by forgetting the start of the conversation.
		Truncate: new(false), Shift: new(false),
	}
	if t := req.Settings.Temperature; t != nil {
		if math.IsNaN(*t) || math.IsInf(*t, 0) {
			return nil, wire.Rejected("the temperature is not a finite number")
		}
		chat.Options["temperature"] = *t
	}
	if n := req.Settings.MaxTokens; n != 0 {
		chat.Options["num_predict"] = n
	}
	if effort := req.Settings.Reasoning; effort == model.EffortNone {
		chat.Think = &api.ThinkValue{Value: false}
	} else if effort != "" {
		chat.Think = &api.ThinkValue{Value: string(effort)}
	}
	for _, t := range req.Tools {
		root := property(t.Parameters)
		chat.Tools = append(chat.Tools, api.Tool{Type: "function", Function: api.ToolFunction{
			Name: t.Name, Description: t.Description,
			Parameters: api.ToolFunctionParameters{Type: "object", Required: root.Required, Properties: root.Properties},
		}})
	}
	if strings.TrimSpace(req.Instructions) != "" {
		chat.Messages = append(chat.Messages, api.Message{Role: "system", Content: req.Instructions})
	}
	for _, m := range req.Messages {
		chat.Messages = append(chat.Messages, c.message(m))
	}
	return chat, nil
}

func (c *client) message(m model.Message) api.Message {
	out := api.Message{Role: string(m.Role), Content: m.Text(), ToolName: m.Tool, ToolCallID: m.CallID}
	for _, p := range m.Parts {
		if p.Image != nil {
			out.Images = append(out.Images, p.Image.Data)
		}
	}
	if m.Reasoning != nil && m.Reasoning.Provider == c.Name() {
		out.Thinking = m.Reasoning.Text
	}
	for i, call := range m.Calls {
		f := api.ToolCallFunction{Index: i, Name: call.Name}
		if json.Unmarshal([]byte(call.Args), &f.Arguments) != nil {
			f.Arguments = api.ToolCallFunctionArguments{} // such as 1e999, which the daemon would refuse
		}
		out.ToolCalls = append(out.ToolCalls, api.ToolCall{ID: call.ID, Function: f})
	}
	return out
}

// dropped lists the keywords that the daemon drops, and how to say them.
var dropped = [...]struct{ keyword, words string }{
	{"minimum", "at least"}, {"exclusiveMinimum", "more than"}, {"maximum", "at most"}, {"exclusiveMaximum", "less than"},
	{"multipleOf", "a multiple of"}, {"minLength", "shortest length"}, {"maxLength", "longest length"},
	{"minItems", "fewest items"}, {"maxItems", "most items"}, {"uniqueItems", "unique items:"},
	{"pattern", "must match"}, {"format", "format"}, {"default", "default"},
}

// property converts a plain schema, and restates in its description what the
// daemon would drop.
func property(raw json.RawMessage) api.ToolProperty {
	s := wire.ParseObject(raw)
	p := api.ToolProperty{Description: s.Text("description")}
	if kind := s.Text("type"); kind != "" {
		p.Type = api.PropertyType{kind}
	}
	_ = json.Unmarshal(s.Get("required"), &p.Required) // may be absent
	for _, value := range s.List("enum") {
		p.Enum = append(p.Enum, value)
	}
	if value := s.Get("const"); value != nil {
		p.Enum = []any{value}
	}
	for _, choice := range s.List("anyOf") {
		p.AnyOf = append(p.AnyOf, property(choice))
	}
	if items := s.Get("items"); items != nil {
		p.Items = property(items)
	}
	if properties := s.Get("properties"); properties != nil {
		p.Properties = api.NewToolPropertiesMap()
		for _, m := range wire.ParseObject(properties) {
			p.Properties.Set(m.Name, property(m.Value))
		}
	}
	var limits []string
	for _, d := range dropped {
		value := string(s.Get(d.keyword))
		if d.keyword == "pattern" {
			value = s.Text(d.keyword)
		}
		// A manifest has already put a principal's bounds in sentences.
		if limit := d.words + " " + value; value != "" && !strings.Contains(strings.ToLower(p.Description)+" ", strings.ToLower(limit)+". ") {
			limits = append(limits, limit)
		}
	}
	if values := s.Get("additionalProperties"); wire.ParseObject(values) != nil {
		limits = append(limits, "any keys, with values like "+string(values))
	}
	if limits != nil {
		p.Description = strings.TrimSpace(p.Description + " (" + strings.Join(limits, ", ") + ")")
	}
	return p
}
