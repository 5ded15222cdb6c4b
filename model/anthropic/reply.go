package anthropic

import (
	"bufio"
	"cmp"
	"errors"
	"net/http"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/packages/ssestream"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/internal/wire"
)

// maxEvent is the SDK's limit on a line of the stream.
const maxEvent = 32 << 20

// A reply is put together from the events of one response. The SDK's own
// accumulator would replace arguments that are cut off, and hide the fault.
type reply struct {
	piece   func(model.Delta)
	content wire.Content
	// order holds the blocks as they began, and blocks finds them by index.
	order     []*block
	blocks    map[int64]*block
	id, model string
	stop      sdk.StopReason
	refusal   string
	usage     tokens
	// begun is set by the first event, and counted by the last count of the output.
	begun, counted bool
}

// A block is a piece of thinking, a call or a stretch of text.
type block struct {
	kind string
	// call has the arguments that came with the start of the block, if any did.
	call     model.Call
	redacted string
	// body is the thinking, or the arguments that came in pieces.
	body, signature strings.Builder
	afterBytes      int
}

// read succeeds only if the reply came whole.
func (r *reply) read(events *ssestream.Stream[sdk.MessageStreamEventUnion]) error {
	for events.Next() {
		event := events.Current()
		if event.Type == "message_stop" {
			break // rather than wait for the connection to close
		}
		if err := r.add(&event); err != nil {
			return err
		}
	}
	switch {
	case r.stop == sdk.StopReasonRefusal:
		return &model.Error{Class: model.ErrContentFilter, Reason: cmp.Or(r.refusal, "the reply ended with the reason refusal")}
	case r.stop != "":
		return nil
	}
	return failure(events.Err())
}

// failure classes the error with which a stream ended early, which may be nil.
func failure(err error) error {
	if e, ok := errors.AsType[*sdk.Error](err); ok {
		status, detail := e.StatusCode, []byte(e.RawJSON())
		if status < http.StatusBadRequest {
			status = 0
		}
		if inner := wire.ParseObject(detail).Get("error"); inner != nil {
			detail = inner
		}
		return wire.Failure(status, string(detail))
	}
	if errors.Is(err, bufio.ErrTooLong) {
		return wire.TooLarge(maxEvent)
	}
	return cmp.Or[error](err, wire.Broken("the stream ended before the reply did"))
}

func (r *reply) add(e *sdk.MessageStreamEventUnion) error {
	r.begun = true
	switch e.Type {
	case "message_start":
		u := &e.Message.Usage
		r.id, r.model = e.Message.ID, e.Message.Model
		r.count(tokens{u.InputTokens, u.OutputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens})
	case "content_block_start":
		start := &e.ContentBlock
		b := &block{kind: start.Type, redacted: start.Data, afterBytes: len(r.content.Text())}
		if b.call = (model.Call{ID: start.ID, Name: start.Name}); len(wire.ParseObject([]byte(start.JSON.Input.Raw()))) > 0 {
			b.call.Args = start.JSON.Input.Raw()
		}
		r.order, r.blocks[e.Index] = append(r.order, b), b
		r.extend(b, &sdk.MessageStreamEventUnionDelta{Text: start.Text, Thinking: start.Thinking, Signature: start.Signature})
	case "content_block_delta":
		b := r.blocks[e.Index]
		if b == nil {
			return wire.Broken("a piece of the reply belongs to no block")
		}
		r.extend(b, &e.Delta)
	case "message_delta":
		u := &e.Usage
		r.stop, r.refusal = cmp.Or(e.Delta.StopReason, r.stop), e.Delta.StopDetails.Explanation
		r.counted = r.stop != "" && u.JSON.OutputTokens.Valid()
		r.count(tokens{u.InputTokens, u.OutputTokens, u.CacheReadInputTokens, u.CacheCreationInputTokens})
	}
	return nil
}

// count takes running totals, of which an event may leave some out.
func (r *reply) count(t tokens) {
	u := &r.usage
	*u = tokens{max(u.input, t.input), max(u.output, t.output), max(u.cacheRead, t.cacheRead), max(u.cacheWrite, t.cacheWrite)}
}

func (r *reply) extend(b *block, d *sdk.MessageStreamEventUnionDelta) {
	// A reply that goes on after its stop reason needs another to be whole.
	if r.counted = false; r.stop != sdk.StopReasonRefusal {
		r.stop = ""
	}
	b.body.WriteString(d.Thinking + d.PartialJSON)
	b.signature.WriteString(d.Signature)
	shown := r.content.Add(d.Text)
	shown.Reasoning = d.Thinking + shown.Reasoning
	r.piece(shown)
}

func (r *reply) response(req *model.Request, name string, afresh bool) model.Response {
	r.piece(r.content.End())
	var (
		calls    []model.Call
		thinking strings.Builder
	)
	k := kept{Afresh: afresh}
	for _, b := range r.order {
		t := thought{AfterBytes: b.afterBytes, AfterCalls: len(calls)}
		switch b.kind {
		case "tool_use":
			b.call.Args = cmp.Or(b.body.String(), b.call.Args)
			calls = append(calls, b.call)
		case "thinking":
			t.Thinking, t.Signature = b.body.String(), b.signature.String()
			thinking.WriteString(t.Thinking)
		case "redacted_thinking":
			t.Redacted = b.redacted
		}
		// Thinking that was cut off has no signature, and would be refused.
		if t.Signature != "" || t.Redacted != "" {
			k.Thoughts = append(k.Thoughts, t)
		}
	}
	truncated := r.stop == sdk.StopReasonMaxTokens || r.stop == sdk.StopReasonModelContextWindowExceeded
	reasoning := model.Reasoning{Provider: name, Text: thinking.String() + r.content.Thinking(), Details: k.details()}
	return model.Response{Message: wire.Reply(req, r.content.Text(), calls, reasoning, truncated), Truncated: truncated, Model: r.model, ID: r.id}
}
