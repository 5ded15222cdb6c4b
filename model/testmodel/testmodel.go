// Package testmodel provides models for tests and demos. They need no key and
// no network, and are safe for concurrent runs.
//
//	m := testmodel.Script(
//		testmodel.Call("search_orders", `{"limit": 500}`),
//		testmodel.Say("Here are your orders."),
//	)
//
// [Auto] calls every tool that it is shown, so keep it out of production.
package testmodel

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/bridle/bridle/model"
)

// Say returns a turn that answers with text.
func Say(text string) model.Message {
	return model.Message{Role: model.RoleAssistant, Parts: []model.Part{{Text: text}}}
}

// Call returns a turn that proposes one call. The arguments are passed on as
// written, so they may be broken on purpose.
func Call(name, args string) model.Message {
	return model.Message{Role: model.RoleAssistant, Calls: []model.Call{{Name: name, Args: args}}}
}

// Together returns one turn with the text and the calls of all the turns.
func Together(turns ...model.Message) model.Message {
	all := model.Message{Role: model.RoleAssistant}
	for _, t := range turns {
		all.Parts = append(all.Parts, t.Parts...)
		all.Calls = append(all.Calls, t.Calls...)
		if t.Reasoning != nil {
			all.Reasoning = t.Reasoning
		}
	}
	return all
}

// Script returns a model that plays the turns in order, and fails past the
// last. It keeps no state: a request that holds n assistant messages gets turn
// n, counted from 0. A call with no id is given one.
//
// A reply that an agent discards, such as an empty one, or trims away is not
// counted. Use [Func] to test those.
func Script(turns ...model.Message) model.Model {
	turns = slices.Clone(turns)
	n := 0
	for i := range turns {
		turns[i].Calls = slices.Clone(turns[i].Calls)
		for j := range turns[i].Calls {
			if call := &turns[i].Calls[j]; call.ID == "" {
				call.ID = callID(n)
			}
			n++
		}
	}
	return &fake{name: "test/script", next: func(_ context.Context, req *model.Request) (model.Message, error) {
		turn := 0
		for i := range req.Messages {
			if req.Messages[i].Role == model.RoleAssistant {
				turn++
			}
		}
		if turn >= len(turns) {
			return model.Message{}, fmt.Errorf("testmodel: turn %d was asked for, but the script has %d: add a turn", turn+1, len(turns))
		}
		return turns[turn], nil
	}}
}

// Func returns a model whose replies come from next, which must be safe for
// concurrent use if runs overlap. Call ids are left as next gives them.
func Func(next func(ctx context.Context, req *model.Request) (model.Message, error)) model.Model {
	return &fake{name: "test/func", next: next}
}

// callID has nine alphanumerics, the form that every provider accepts.
func callID(n int) string { return fmt.Sprintf("call%05d", n+1) }

type fake struct {
	name string
	next func(context.Context, *model.Request) (model.Message, error)
}

func (f *fake) Name() string { return f.name }

func (f *fake) Generate(ctx context.Context, req *model.Request, stream func(model.Delta)) (model.Response, error) {
	if err := ctx.Err(); err != nil {
		return model.Response{}, err
	}
	msg, err := f.next(ctx, req)
	if err != nil {
		return model.Response{}, err
	}
	// The caller owns the reply, and a script's turn is shared between runs.
	msg.Role, msg.Parts, msg.Calls = model.RoleAssistant, slices.Clone(msg.Parts), slices.Clone(msg.Calls)
	for i := range msg.Calls {
		if args := strings.TrimSpace(msg.Calls[i].Args); args == "" || args == "null" {
			msg.Calls[i].Args = "{}"
		}
	}
	if stream != nil {
		if msg.Reasoning != nil && msg.Reasoning.Text != "" {
			stream(model.Delta{Reasoning: msg.Reasoning.Text})
		}
		for word := range strings.SplitAfterSeq(msg.Text(), " ") {
			if word != "" {
				stream(model.Delta{Text: word})
			}
			if err := ctx.Err(); err != nil {
				return model.Response{}, err
			}
		}
	}
	return model.Response{Message: msg, Usage: usage(req, &msg), Model: f.name}, nil
}

// usage reckons four bytes to a token.
func usage(req *model.Request, reply *model.Message) model.Usage {
	in := len(req.Instructions)
	for i := range req.Messages {
		in += size(&req.Messages[i])
	}
	for _, t := range req.Tools {
		in += len(t.Name) + len(t.Description) + len(t.Parameters)
	}
	return model.Usage{InputTokens: in/4 + 1, OutputTokens: size(reply)/4 + 1}
}

func size(m *model.Message) (n int) {
	for _, p := range m.Parts {
		n += len(p.Text)
	}
	for _, c := range m.Calls {
		n += len(c.Name) + len(c.Args)
	}
	return n
}
