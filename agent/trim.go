package agent

import (
	"slices"

	"github.com/bridle/bridle/model"
)

// Trim drops the oldest messages for good, until about tokens are left. A call
// and its result go together. The latest request, the latest turn and the facts
// that policy reads always stay. To send less and lose nothing, set
// [Limits.HistoryTokens] instead.
func (c *Conversation) Trim(tokens int) {
	request, from := window(c.s.History, tokens)
	if from > 0 {
		c.s.History, c.s.Notes = slices.Clone(keep(c.s.History, request, from)), slices.Clone(keep(c.s.Notes, request, from))
		c.ids = nil
		c.s.Changes++
	}
}

// recent returns the messages that fit in tokens, or all of them if that is zero.
func recent(history []model.Message, tokens int) []model.Message {
	if tokens == 0 {
		return history
	}
	request, from := window(history, tokens)
	return keep(history, request, from)
}

// keep returns list[from:], after list[request] if that is not among them.
func keep[T any](list []T, request, from int) []T {
	if from <= request {
		return list[from:]
	}
	return append([]T{list[request]}, list[from:]...)
}

// window finds the user's latest message, and the first of the newest messages
// that fit with it. What is kept starts with a user's message, as providers want.
func window(history []model.Message, tokens int) (request, from int) {
	if len(history) == 0 {
		return 0, 0
	}
	request = len(history) - 1
	for history[request].Role != model.RoleUser {
		request--
	}
	from, tokens = len(history), tokens-estimate(history[request])
	for i := len(history) - 1; i >= 0; i-- {
		if i != request {
			tokens -= estimate(history[i])
		}
		if tokens < 0 && from < len(history) {
			break
		}
		if role := history[i].Role; role == model.RoleUser || role == model.RoleAssistant && i > request {
			from = i
		}
	}
	return request, from
}

// estimate guesses a message's tokens without a tokenizer, erring high: three
// bytes to a token, and a thousand tokens to an image.
func estimate(m model.Message) int {
	bytes := 12
	for _, p := range m.Parts {
		if bytes += len(p.Text); p.Image != nil {
			bytes += 3000
		}
	}
	for _, call := range m.Calls {
		bytes += 12 + len(call.Name) + len(call.Args)
	}
	if m.Reasoning != nil {
		bytes += max(len(m.Reasoning.Text), len(m.Reasoning.Details))
	}
	return bytes / 3
}
