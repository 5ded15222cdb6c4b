package authz

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/args"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/derive"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/settle"
	"github.com/bridle/bridle/authz/internal/tool"
	"github.com/bridle/bridle/authz/internal/trust"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/lang/cedarx"
)

// A proposed call is what the stages are given, with room for them to work in.
// Nothing in it outlives the dispatch.
type proposed struct {
	findings
	// The rest is written before it is read, and so is not cleared between calls.
	room    args.Room
	context gate.Context
	masker  mask.Masker
	record  audit.Record
}

type findings struct {
	req     Request
	mode    mode
	facts   call.Facts
	args    args.Proposal
	world   world.World
	deriver derive.Deriver
	// trace is nil unless the call is only being decided.
	trace *call.Trace

	// tracking is set if origins are traced. origins are then those of the arguments
	// as they stand, and firstOrigins of the arguments as they were proposed.
	tracking              bool
	origins, firstOrigins *trust.Traced
	// recorded stands in for the conversation while a record is replayed.
	replaying bool
	recorded  []call.ValueOrigin

	ruling  ruling
	receipt settle.Receipt
}

// A ruling is what the stages have found, as far as the call has got.
type ruling struct {
	// tool is nil if there is none that the call may reach, and view if policy was not asked.
	tool *tool.Tool
	view *view
	plan *plan.Plan

	args    args.Args
	verdict gate.Verdict
	final   json.RawMessage
}

// blanks holds unused calls: made anew, they would be a third of a run's garbage.
var blanks = sync.Pool{New: func() any { return new(proposed) }}

func (g *Guard) begin(ctx context.Context, req *Request, m mode) *proposed {
	c := blanks.Get().(*proposed)
	c.take(req)
	g.engine.setUp(ctx, &c.world, &req.Principal)
	if g.engine.opts.Audit != nil {
		c.world.Now() // a record has the time at which its call came
	}
	if c.mode = m; m == deciding {
		c.trace = new(call.Trace)
	}
	if len(req.Entities) > 0 {
		c.world.Sources = c.world.Sources.With(twinSources(req.Entities))
	}
	return c
}

func (c *proposed) input(a *args.Args) gate.Input {
	return gate.Input{Args: a, Facts: &c.facts, Origins: c.origins, Filters: c.req.Filters}
}

func (c *proposed) take(req *Request) {
	c.req = *req
	req.Facts.fill(&c.facts)
	c.deriver.Func = req.Derive
	c.args.Text, c.args.MaxBytes, c.args.MaxDepth, c.args.Exact = req.Args, req.MaxBytes, req.MaxDepth, req.Exact
}

// end returns the decision with its steps, and is the last use of c.
func (c *proposed) end(d *Decision) *Decision {
	if c.trace != nil {
		if d.Refusal != "" {
			c.trace.Note(call.Step{Name: "refuse", Summary: string(d.Refusal) + ": " + d.Detail})
		}
		d.Steps = call.Map(*c.trace, func(s call.Step) Step { return Step(s) })
	}
	c.release()
	return d
}

func (c *proposed) release() {
	seen := c.world.Seen
	if c.findings = (findings{}); len(seen) <= 8 { // a small map is worth keeping
		clear(seen)
		c.world.Seen = seen
	}
	blanks.Put(c)
}

// maxName limits a tool's name and a key, which reach records and logs as they are given.
const maxName = 256

// maxKey leaves a nested call room to extend the key of the call that it is in.
func maxKey(req *Request) int {
	if req.Parent != nil {
		return 16 * maxName
	}
	return maxName
}

func checkKeyLength(req *Request) *call.Refusal {
	if limit := maxKey(req); len(req.Key) > limit {
		return &call.Refusal{Name: call.ValidationFailed, Detail: fmt.Sprintf("The call's key takes %d bytes, and the limit is %d, so nothing was done.", len(req.Key), limit)}
	}
	return nil
}

// identify finds the tool and the principal, and what governs the pair under b,
// or under the state in force if b is nil.
func (g *Guard) identify(c *proposed, r *ruling, b *binding) *call.Refusal {
	if t := g.byName[c.req.Tool]; t != nil && (!t.Internal || c.req.Internal) {
		r.tool, r.verdict.Resource = t, t.Resource.UID
	}
	err := c.world.Ctx.Err()
	switch {
	case err != nil:
	case b == nil && g.closed():
		err = errWithdrawn
	case r.tool != nil && r.tool.Ungoverned && !r.tool.Confirm && c.req.Approval == "":
		r.plan = plan.Empty(r.tool)
	case c.req.Principal.anonymous():
		return &call.Refusal{Name: string(NoContext), Detail: "Nobody is signed in, so nothing was done."}
	case r.tool == nil:
		return g.unknownTool(c.world.Ctx, &c.req)
	default:
		if r.view, err = g.enter(&c.world, b); err == nil {
			r.plan, err = r.view.plan(&c.world, r.tool)
		}
		if err == nil && r.plan.Reads.Any(cedarx.KeyDone) {
			c.req.Facts.addDone(&c.facts)
		}
		if err == nil && c.trace != nil {
			groups := strings.Join(call.Map(world.Groups(c.world.Subject.Lineage), cedar.EntityUID.String), ", ")
			c.trace.Note(call.Step{Name: "identify", Summary: c.req.Principal.UID.String() + " is in " + cmp.Or(groups, "no group")})
		}
	}
	c.tracking = g.engine.tracks(c)
	return call.Failed(err)
}

func (g *Guard) unknownTool(ctx context.Context, req *Request) *call.Refusal {
	offers, err := g.Manifest(ctx, req.Principal, req.Facts)
	if err != nil {
		return call.Failed(err)
	}
	names := strings.Join(call.Map(offers, func(o Offer) string { return o.Name }), ", ")
	return &call.Refusal{Name: string(UnknownTool), Detail: fmt.Sprintf("There is no tool named %.80q. The tools are: %s.", req.Tool, cmp.Or(names, "none"))}
}
