package tools

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/run/frame"
)

// Invoke calls a tool from inside another, through every step, as the same
// principal and with the same facts. args is anything that encoding/json writes
// as an object; nil means {}. Return its error, and a refusal reaches the model
// as it is. It never waits for approval.
//
// When an agent repeats an idempotent tool, a write inside it that is not
// idempotent does not run twice: Invoke returns its first result or, if that is
// not known, [authz.OutcomeUnknown].
func Invoke[Out any](ctx context.Context, name string, args any) (out Out, err error) {
	f := frame.From(ctx)
	if f == nil {
		return out, (&authz.Decision{Refusal: authz.NoContext, Tool: name, Detail: "Invoke was called outside a tool."}).Err()
	}
	text, err := json.Marshal(args)
	if err != nil {
		return out, fmt.Errorf("the arguments for %s: %w", name, err)
	}
	c := &Call{Name: name, Args: string(text), Facts: f.Facts()}
	return resultAs[Out](f.Dispatcher.(invoker).invoke(ctx, c))
}

type invoker interface {
	invoke(context.Context, *Call) Result
}

func (b *body[D]) invoke(ctx context.Context, c *Call) Result {
	// A repeat of the outer call repeats these keys, so it is not charged twice. Keys
	// are never masked, so they hold no digest of arguments, and no name but a tool's.
	name, tool := "unknown", b.set.current.Load().byName[c.Name]
	if tool != nil {
		name = c.Name
	}
	c.Key = b.Decision.Key + "." + name + "." + strconv.Itoa(b.Next(name))

	if !b.Live() {
		// It is refused for what it is, which is nobody's, and not as cancelled.
		return b.dispatch(context.WithoutCancel(ctx), authz.Principal{}, c)
	}
	host, inRun := ctx.Value(frame.HostKey{}).(frame.Host)
	if inRun && tool != nil && !tool.action.ReadOnly && !tool.action.Idempotent && b.MayRepeat() {
		return b.invokeOnce(ctx, host, c)
	}
	return b.dispatch(ctx, b.Principal, c)
}

func (b *body[D]) dispatch(ctx context.Context, p authz.Principal, c *Call) (r Result) {
	b.set.dispatch(ctx, b.deps, c, &authz.Request{Principal: p, Internal: true}, &r)
	return r
}

// invokeOnce makes a write unless an earlier attempt at the outer call made it, or may have.
func (b *body[D]) invokeOnce(ctx context.Context, host frame.Host, c *Call) Result {
	args := fmt.Sprintf("%x", sha256.Sum256([]byte(c.Args)))
	switch earlier := host.Reserve(&b.Frame, c.Key); {
	case earlier == nil:
	case earlier.Args == args:
		b.Learn(earlier.Untrusted, earlier.Completed, earlier.Done...)
		return Result{Decision: &authz.Decision{Tool: c.Name, Key: c.Key}, Output: Output{JSON: []byte(earlier.JSON), Parts: earlier.Parts}}
	default:
		c.Journal = unknownKey(c.Key)
		return b.dispatch(ctx, b.Principal, c)
	}
	r := b.dispatch(ctx, b.Principal, c)
	if r.Err == nil {
		host.Remember(&b.Frame, c.Key, &frame.Write{Args: args, JSON: string(r.Output.JSON), Parts: r.Output.Parts, Untrusted: r.Untrusted, Completed: r.Completed, Done: r.Done})
	} else if !errors.Is(r.Err, authz.OutcomeUnknown) {
		host.Remember(&b.Frame, c.Key, nil)
	}
	return r
}

// unknownKey is a journal that holds one key, whose call is then refused and
// recorded as [authz.OutcomeUnknown].
type unknownKey string

func (key unknownKey) Unsettled() map[string]string { return map[string]string{"": string(key)} }

func (unknownKey) Starting(context.Context, *authz.Decision) error { return authz.OutcomeUnknown }
