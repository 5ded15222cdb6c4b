package agent

import (
	"fmt"
	"slices"

	"github.com/bridle/bridle/model"
)

// Trim drops the oldest messages for good, until about tokens are left. A call
// and its result go together. The latest request, the latest turn, the calls of
// a run that has no answer yet and the facts that policy reads always stay.
// To send less and lose nothing, set [Limits.HistoryTokens] instead.
func (c *Conversation) Trim(tokens int) {
	pinned := c.pinned()
	if from := c.window(tokens, pinned); from > 0 {
		c.s.History, c.s.Notes = slices.Clone(keep(c.s.History, pinned, from)), slices.Clone(keep(c.s.Notes, pinned, from))
		c.ids = nil
		c.s.Changes++
	}
}

// recent returns the messages that fit in tokens, or all of them if that is zero.
// It fails if the run's own calls do not fit.
func (c *Conversation) recent(tokens int) ([]model.Message, error) {
	if tokens == 0 {
		return c.s.History, nil
	}
	pinned := c.pinned()
	if size := c.size(pinned); size > tokens && c.s.History[len(c.s.History)-1].Role == model.RoleTool {
		return nil, fmt.Errorf("%w: the request, with the calls made for it and their results, takes about %d, and only %d may be sent (Limits.HistoryTokens)",
			ErrTokenLimit, size, tokens)
	}
	// What is left out grows in steps, so that most requests start as the last one did.
	if step, over := max(tokens/3, 1), total(c.s.History)-tokens; over > 0 {
		tokens -= (step - over%step) % step
	}
	return keep(c.s.History, pinned, c.window(tokens, pinned)), nil
}

// keep returns list[from:], after those of pinned that are not among them.
func keep[T any](list []T, pinned []int, from int) []T {
	var before []T
	for _, i := range pinned {
		if i < from {
			before = append(before, list[i])
		}
	}
	if before == nil {
		return list[from:]
	}
	return append(before, list[from:]...)
}

// requests finds the latest message in the user's role, and the latest that they
// wrote themselves. If they wrote none, both are the former. A notice is a request
// only after an answer: otherwise it is part of the one that has none yet.
func (c *Conversation) requests() (own, latest int) {
	latest = -1
	for i, m := range slices.Backward(c.s.History) {
		if m.Role == model.RoleUser && (c.s.Notes[i].Inserted != aNotice || i == 0 || c.answerAt(i-1) != nil) {
			if latest = max(latest, i); !c.s.Notes[i].Untrusted {
				return i, latest
			}
		}
	}
	return latest, latest
}

// pinned returns the positions of the messages that are never dropped, in order.
// The user's own request is one, so that a mail is not left to stand for it. Each
// request comes with its answer or, until it has one, with all its calls: a model
// that saw the request alone would make them again.
func (c *Conversation) pinned() (pinned []int) {
	own, latest := c.requests()
	if own < latest {
		pinned = append([]int{own}, c.response(own+1, latest)...)
	}
	if latest >= 0 {
		pinned = append(pinned, latest)
	}
	for i := latest + 1; i < len(c.s.History) && c.s.Ended == running; i++ {
		pinned = append(pinned, i)
	}
	return pinned
}

// response returns the positions of the first answer in History[from:to] or, if
// there is none, of all the calls and results there.
func (c *Conversation) response(from, to int) (calls []int) {
	for i := from; i < to; i++ {
		if answer := c.answerAt(i); answer != nil {
			return answer
		}
		if c.s.History[i].Role != model.RoleUser {
			calls = append(calls, i)
		}
	}
	return calls
}

// answerAt returns the positions of the answer that ends with the i'th message, or nil.
func (c *Conversation) answerAt(i int) []int {
	switch m := &c.s.History[i]; {
	case m.Role == model.RoleAssistant && len(m.Calls) == 0:
		return []int{i}
	case m.Tool == answerTool && c.s.Notes[i].Outcome == served && len(c.s.History[i-1].Calls) == 1:
		return []int{i - 1, i}
	}
	return nil
}

// window finds the first of the newest messages that fit with the pinned ones.
// What is kept starts with a user's message, as providers want.
func (c *Conversation) window(tokens int, pinned []int) (from int) {
	history := c.s.History
	_, latest := c.requests()
	from, tokens = len(history), max(tokens, 0)-c.size(pinned)
	for i, m := range slices.Backward(history) {
		if _, counted := slices.BinarySearch(pinned, i); !counted {
			tokens -= estimate(m)
		}
		if tokens < 0 && from < len(history) {
			break
		}
		if m.Role == model.RoleUser || m.Role == model.RoleAssistant && i > latest {
			from = i
		}
	}
	return from
}

func (c *Conversation) size(positions []int) (tokens int) {
	for _, i := range positions {
		tokens += estimate(c.s.History[i])
	}
	return tokens
}

func total(messages []model.Message) (tokens int) {
	for _, m := range messages {
		tokens += estimate(m)
	}
	return tokens
}

const bytesPerToken = 3

// estimate guesses a message's tokens without a tokenizer, erring high for text. An
// image is a thousand tokens, and a document a thousand more than one to 60 bytes.
func estimate(m model.Message) int {
	bytes := 12
	for _, p := range m.Parts {
		if bytes += len(p.Text); p.Image != nil {
			bytes += 3000
		} else if p.Document != nil {
			bytes += 3000 + len(p.Document.Data)/20
		}
	}
	for _, call := range m.Calls {
		bytes += 12 + len(call.Name) + len(call.Args)
	}
	if m.Reasoning != nil {
		bytes += max(len(m.Reasoning.Text), len(m.Reasoning.Details))
	}
	return bytes / bytesPerToken
}
