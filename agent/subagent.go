package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// AsTool makes the agent a tool of another. The sub-agent runs as the same
// principal, within its parent's limits, and with its parent's facts: its prompt
// is not the user's, and what it reads marks the parent's conversation. Its
// calls never wait for approval. The default time limit is ten minutes.
func (a *Agent[D]) AsTool(name string, opts *tools.Options) tools.Tool[D] {
	var o tools.Options
	if opts != nil {
		o = *opts
	}
	o.Timeout = cmp.Or(o.Timeout, 10*time.Minute)
	return tools.New(name, a.delegate, &o)
}

type task struct {
	Prompt string `json:"prompt" jsonschema:"the whole task, since the agent sees nothing else"`
}

type report struct {
	Answer string `json:"answer"`
}

func (a *Agent[D]) delegate(ctx context.Context, deps D, t task) (report, error) {
	conv := Ask(t.Prompt)
	if a.config.Tools != nil {
		p, _ := tools.Principal(ctx) // an ungoverned tool may run for nobody
		conv.s.Claimed, conv.s.Principal = true, uid(p.UID)
	}
	answer, err := a.Run(ctx, deps, conv)
	if errors.Is(err, ErrNotOwner) {
		return report{}, errors.Join(authz.AuthzDenied, err)
	}
	return report{answer}, err
}
