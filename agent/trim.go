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
	requests, from := c.window(tokens)
	if from > 0 {
		c.s.History, c.s.Notes = slices.Clone(keep(c.s.History, requests, from)), slices.Clone(keep(c.s.Notes, requests, from))
		c.ids = nil
		c.s.Changes++
	}
}

// recent returns the messages that fit in tokens, or all of them if that is zero.
func (c *Conversation) recent(tokens int) []model.Message {
	if tokens == 0 {
		return c.s.History
	}
	requests, from := c.window(tokens)
	return keep(c.s.History, requests, from)
}

// keep returns list[from:], after those of requests that are not among them.
func keep[T any](list []T, requests []int, from int) []T {
	var before []T
	for _, i := range requests {
		if i < from {
			before = append(before, list[i])
		}
	}
	if before == nil {
		return list[from:]
	}
	return append(before, list[from:]...)
}

// requests finds the latest message in the user's role and, if they did not write
// that, their own latest too: a mail must not be left to stand for what they asked.
func (c *Conversation) requests() (found []int) {
	for i, m := range slices.Backward(c.s.History) {
		switch {
		case m.Role != model.RoleUser:
		case !c.s.Notes[i].Untrusted:
			return slices.Insert(found, 0, i)
		case found == nil:
			found = []int{i}
		}
	}
	return found
}

// window finds the requests, and the first of the newest messages that fit with
// them. What is kept starts with a user's message, as providers want.
func (c *Conversation) window(tokens int) (requests []int, from int) {
	history := c.s.History
	requests, from = c.requests(), len(history)
	for _, i := range requests {
		tokens -= estimate(history[i])
	}
	for i, m := range slices.Backward(history) {
		if !slices.Contains(requests, i) {
			tokens -= estimate(m)
		}
		if tokens < 0 && from < len(history) {
			break
		}
		if m.Role == model.RoleUser || m.Role == model.RoleAssistant && i > slices.Max(requests) {
			from = i
		}
	}
	return requests, from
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
