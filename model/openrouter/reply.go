package openrouter

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

// maxEvent is the SDK's limit on a line of the stream.
const maxEvent = 32 << 20

type chunk struct {
	Model   string
	Error   json.RawMessage
	Choices []struct {
		Index        int
		Delta        *delta
		Message      *delta // from a server that does not stream
		FinishReason string `json:"finish_reason"`
		NativeReason string `json:"native_finish_reason"`
		Error        json.RawMessage
	}
	Usage *usage
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	// With the account's own key to a provider, Cost is only OpenRouter's fee,
	// and the provider bills Upstream. Without one, Cost includes Upstream.
	Cost    *float64
	OwnKey  bool `json:"is_byok"`
	Details struct {
		Upstream *float64 `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

// cost returns what is known of the cost, and whether that is all of it.
func (u *usage) cost() (dollars float64, whole bool) {
	switch upstream := u.Details.Upstream; {
	case u.Cost == nil || *u.Cost < 0:
		return 0, false
	case !u.OwnKey:
		return *u.Cost, true
	case upstream == nil || *upstream < 0:
		return *u.Cost, false
	default:
		return *u.Cost + *upstream, true
	}
}

type delta struct {
	Content          text
	Refusal          string
	Reasoning        string
	ReasoningContent string            `json:"reasoning_content"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details"`
	ToolCalls        []callPiece       `json:"tool_calls"`
}

// text is content, which comes as a string or as a list of parts.
type text string

func (t *text) UnmarshalJSON(raw []byte) error {
	if raw[0] != '[' {
		return json.Unmarshal(raw, (*string)(t))
	}
	var parts []struct{ Text string }
	err := json.Unmarshal(raw, &parts)
	var b strings.Builder
	for _, p := range parts {
		b.WriteString(p.Text)
	}
	*t = text(b.String())
	return err
}

// A reply is put together from the chunks of one response.
type reply struct {
	piece     func(model.Delta)
	text      strings.Builder
	reasoning reasoning
	calls     calls
	finish    string
	// reopened reports that more of the reply has come since its finish reason.
	reopened  bool
	truncated bool
	model     string
	usage     model.Usage
	priced    bool
	ownKey    bool
	// failed reports that the server itself ended the reply with an error.
	failed bool
}

// read succeeds only if the reply came whole.
func (r *reply) read(body io.Reader) error {
	in := bufio.NewReader(body)
	first, err := in.ReadByte()
	for err == nil && strings.IndexByte(" \t\r\n\xef\xbb\xbf", first) >= 0 {
		first, err = in.ReadByte()
	}
	if err != nil {
		return r.ended(err)
	}
	_ = in.UnreadByte() // cannot fail after a read
	if first == '{' {
		whole, err := io.ReadAll(in)
		if err == nil {
			err = r.add(whole)
		}
		return cmp.Or(err, r.ended(nil))
	}
	// The blank line ends a last event that lacks its own.
	source := io.MultiReader(in, strings.NewReader("\n\n"))
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(source)})
	for events.Next() {
		data := bytes.TrimSpace(events.Event().Data)
		if string(data) == "[DONE]" {
			r.reopened = false
			return r.ended(nil)
		}
		if events.Event().Type == "error" && wire.ParseObject(data).Get("error") == nil {
			return wire.Failure(0, string(data))
		}
		if len(data) == 0 {
			continue
		}
		if r.finish != "" && !json.Valid(data) {
			break // cut off in the usage
		}
		if err := r.add(data); err != nil {
			return err
		}
	}
	if errors.Is(events.Err(), bufio.ErrTooLong) {
		return wire.TooLarge(maxEvent)
	}
	return r.ended(events.Err())
}

// ended judges the end of the body. After the finish reason, only usage is lost.
func (r *reply) ended(err error) error {
	switch {
	case r.finish != "" && !r.reopened:
		return nil
	case err != nil && !errors.Is(err, io.EOF):
		return err
	}
	return wire.Broken("the stream ended before the reply did")
}

func (r *reply) add(data []byte) error {
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		return wire.Broken("a piece of the reply cannot be read: " + err.Error())
	}
	r.model = cmp.Or(c.Model, r.model)
	if u := c.Usage; u != nil { // a running total, not an increment
		r.usage.InputTokens = max(r.usage.InputTokens, u.PromptTokens)
		r.usage.OutputTokens = max(r.usage.OutputTokens, u.CompletionTokens)
		cost, whole := u.cost()
		r.usage.Cost, r.ownKey = max(r.usage.Cost, cost), r.ownKey || u.OwnKey
		if whole {
			r.usage.CostUnknown, r.priced = false, true
		}
	}
	r.failed = len(c.Choices) > 0 && c.Choices[0].FinishReason == "error"
	if present(c.Error) {
		return wire.Failure(0, string(c.Error))
	}
	for _, choice := range c.Choices {
		if choice.Index != 0 {
			continue
		}
		if present(choice.Error) {
			return wire.Failure(0, string(choice.Error))
		}
		if d := cmp.Or(choice.Delta, choice.Message); d != nil {
			r.addDelta(d)
		}
		r.finish, r.reopened = cmp.Or(choice.FinishReason, r.finish), r.reopened && choice.FinishReason == ""
		reason := "the reply ended with the reason " + cmp.Or(choice.NativeReason, choice.FinishReason)
		switch choice.FinishReason {
		case "length":
			r.truncated = true
		case "content_filter":
			return &model.Error{Class: model.ErrContentFilter, Reason: reason}
		case "error":
			return wire.Broken(reason)
		}
	}
	return nil
}

func (r *reply) addDelta(d *delta) {
	shown := model.Delta{Text: string(d.Content) + d.Refusal, Reasoning: r.reasoning.add(d)}
	r.text.WriteString(shown.Text)
	r.calls.add(d.ToolCalls)
	r.reopened = r.reopened || r.finish != "" && (shown.Text != "" || len(d.ToolCalls) > 0)
	if shown != (model.Delta{}) || len(d.ToolCalls) > 0 || len(d.ReasoningDetails) > 0 {
		r.usage.CostUnknown = !r.priced // billed even if the stream breaks here
		r.piece(shown)
	}
}

func (r *reply) response(req *model.Request, name string) model.Response {
	msg := wire.Reply(req, r.text.String(), r.calls.whole(), r.truncated)
	msg.Reasoning = r.reasoning.whole(name)
	r.usage.CostUnknown = !r.priced
	return model.Response{Message: msg, Usage: r.usage, Truncated: r.truncated, Model: r.model}
}

func present(raw json.RawMessage) bool {
	return len(raw) > 0 && string(raw) != "null" && string(raw) != `""`
}
