package openrouter

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

// maxEvent is the SDK's limit on a line of the stream.
const maxEvent = 32 << 20

// A reply is put together from the chunks of one response.
type reply struct {
	piece     func(model.Delta)
	content   wire.Content
	refusal   strings.Builder
	extra     json.RawMessage
	reasoning reasoning
	calls     calls
	finish    string
	// reopened reports that more of the reply has come since its finish reason.
	reopened  bool
	truncated bool
	badCall   bool
	id, model string
	usage     model.Usage
	priced    bool
	ownKey    bool
	// failed reports that the server itself ended the reply with an error.
	failed bool
	// filtered is set once a filter has stopped the reply, whose usage is still to come.
	filtered *model.Error
}

// read succeeds only if the reply came whole.
func (r *reply) read(body io.Reader) error {
	err := r.readChunks(body)
	if r.filtered == nil {
		return err
	}
	if r.refusal.Len() > 0 {
		r.filtered.Reason += ": " + r.refusal.String()
	}
	return r.filtered
}

func (r *reply) readChunks(body io.Reader) error {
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
		return cmp.Or(err, r.done())
	}
	// The blank line ends a last event that lacks its own.
	source := io.MultiReader(in, strings.NewReader("\n\n"))
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(source)})
	for events.Next() {
		data := bytes.TrimSpace(events.Event().Data)
		if string(data) == "[DONE]" {
			return r.done()
		}
		if events.Event().Type == "error" && wire.ParseObject(data).Get("error") == nil {
			return r.fail(data)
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

// done judges a reply that the server says is over. Some give no finish reason.
// Text will do without one, but a call may lack its end, or its fellows.
func (r *reply) done() error {
	if r.finish != "" || len(r.calls.all) == 0 && r.content.Text() != "" {
		return nil
	}
	return r.ended(nil)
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
	if r.id == "" {
		_ = json.Unmarshal(c.ID, &r.id) // an odd id is no reason to lose the reply
	}
	r.failed = len(c.Choices) > 0 && c.Choices[0].FinishReason == "error"
	var first choice
	if i := slices.IndexFunc(c.Choices, func(c choice) bool { return c.Index == 0 }); i >= 0 {
		first = c.Choices[i]
	}
	if present(c.Error) {
		first.Error = c.Error
	}
	err := r.addChoice(&first)
	if u := c.Usage; u != nil { // a running total, not an increment
		r.usage.InputTokens = max(r.usage.InputTokens, u.PromptTokens)
		r.usage.OutputTokens = max(r.usage.OutputTokens, u.CompletionTokens)
		r.usage.CacheReadTokens = max(r.usage.CacheReadTokens, u.Prompt.Cached)
		r.usage.CacheWriteTokens = max(r.usage.CacheWriteTokens, u.Prompt.Written)
		cost, whole := u.cost()
		r.usage.Cost, r.ownKey = max(r.usage.Cost, cost), r.ownKey || u.OwnKey
		if whole {
			r.usage.CostUnknown, r.priced = false, true
		}
	}
	return err
}

// badCallReason matches Gemini's reasons for a call that it could not read, or to a tool that was not offered.
var badCallReason = regexp.MustCompile(`(?i)malformed_function_call|unexpected_tool_call`)

func (r *reply) addChoice(c *choice) error {
	if d := cmp.Or(c.Delta, c.Message); d != nil {
		r.addDelta(d)
	}
	r.finish, r.reopened = cmp.Or(c.FinishReason, r.finish), r.reopened && c.FinishReason == ""
	reason := "the reply ended with the reason " + cmp.Or(c.NativeReason, c.FinishReason)
	switch {
	case badCallReason.MatchString(c.FinishReason + c.NativeReason):
		r.badCall = true
	case present(c.Error):
		return r.fail(c.Error)
	case c.FinishReason == "length":
		r.truncated = true
	case c.FinishReason == "content_filter":
		r.filtered = cmp.Or(r.filtered, &model.Error{Class: model.ErrContentFilter, Reason: reason})
	case c.FinishReason == "error" && !r.badCall && !r.truncated: // the chunk with the usage repeats the reason
		return wire.Broken(reason)
	}
	return nil
}

// fail takes an error from the stream. It returns nil for one that only says
// how the reply ended, after which the usage is still to be read.
func (r *reply) fail(detail []byte) error {
	switch failure := wire.Failure(0, string(detail)); {
	case wire.HasCode(detail, "max_tokens_exceeded"):
		r.truncated = true
	case wire.BadCall(failure), wire.HasCode(detail, "tool_use_failed"):
		r.badCall = true
	case errors.Is(failure, model.ErrContentFilter):
		r.filtered = failure
	default:
		return failure
	}
	r.finish, r.reopened = "error", false
	return nil
}

func (r *reply) addDelta(d *delta) {
	text, thought := d.Content.text+d.Refusal, r.reasoning.add(d)
	shown := r.content.Add(text)
	shown.Reasoning = thought + shown.Reasoning
	r.refusal.WriteString(d.Refusal)
	r.calls.add(d.ToolCalls)
	if present(d.Extra) {
		r.extra = d.Extra
	}
	r.reopened = r.reopened || r.finish != "" && (text != "" || len(d.ToolCalls) > 0)
	if text != "" || thought != "" || len(d.ToolCalls) > 0 || len(d.ReasoningDetails) > 0 {
		r.usage.CostUnknown, r.priced = true, false // billed even if the stream breaks here
		r.piece(shown)
	}
}

func (r *reply) response(req *model.Request, name string) model.Response {
	r.piece(r.content.End())
	k := r.reasoning.whole()
	k.Tagged, k.Extra = r.content.Tagged(), r.extra
	var calls []model.Call
	if !r.badCall {
		calls, k.CallExtras = r.calls.whole()
	}
	reasoning := model.Reasoning{Provider: name, Text: r.reasoning.text.String() + r.content.Thinking(), Details: k.details()}
	r.usage.CostUnknown = !r.priced
	return model.Response{
		Message: wire.Reply(req, r.content.Text(), calls, reasoning, r.truncated),
		Usage:   r.usage, Truncated: r.truncated, BadCall: r.badCall, Model: r.model, ID: r.id,
	}
}

func present(raw json.RawMessage) bool {
	return len(raw) > 0 && string(raw) != "null" && string(raw) != `""`
}
