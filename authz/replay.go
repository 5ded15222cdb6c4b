package authz

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/grant"
	"github.com/bridle/bridle/authz/internal/mask"
	"github.com/bridle/bridle/authz/internal/plan"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A Replayed is a recorded call, decided again.
type Replayed struct {
	// Before is the recorded verdict, and After that of the directory in force.
	Before audit.Verdict `json:"before"`
	After  audit.Verdict `json:"after,omitzero"`
	// Changed reports that they differ in result, final arguments or needs.
	Changed bool `json:"changed"`
	// Unjudged says why the record is not enough to tell. After is then zero.
	Unjudged string `json:"unjudged,omitempty"`
}

// Replay decides a recorded call again under the directory in force, with the
// time, the facts and what the application said of the principal as they were.
// Nothing runs, is spent or is recorded. Sources that this engine has are asked
// as they are today, and the record answers for the others.
func (g *Guard) Replay(ctx context.Context, r *audit.Record) Replayed {
	out := Replayed{Before: recordedVerdict(r)}
	after, err := g.replay(ctx, r, out.Before)
	if err != nil {
		out.Unjudged = err.Error()
		return out
	}
	out.After, out.Changed = after, !sameVerdict(out.Before, after)
	return out
}

// recordedVerdict is what policy said. A call that reached its final arguments
// had passed, whatever approvers, budgets and outages then made of it.
func recordedVerdict(r *audit.Record) audit.Verdict {
	v := audit.Verdict{Result: r.Result, Arguments: r.Arguments, Needs: r.Needs, Policies: r.Policies, Directory: r.Directory}
	if len(r.Arguments) > 0 {
		v.Result = audit.Allowed
	}
	return v
}

// undecided reports whether a call ended for a reason that is not policy's.
func undecided(v audit.Verdict) bool {
	return slices.Contains([]Refusal{Unavailable, Suspended, Cancelled, OutcomeUnknown, "KeyReused", "RunLapsed", "RunFull"}, Refusal(v.Result))
}

func sameVerdict(a, b audit.Verdict) bool {
	return a.Result == b.Result && slices.Equal(a.Needs, b.Needs) && call.Reparse(a.Arguments).Equal(call.Reparse(b.Arguments))
}

func (g *Guard) replay(ctx context.Context, r *audit.Record, before audit.Verdict) (none audit.Verdict, err error) {
	switch {
	case r.Kind != audit.Decision:
		return none, errors.New("it is not the record of a decision")
	case undecided(before):
		return none, fmt.Errorf("it was %s before policy had decided", r.Result)
	case g.byName[r.Tool] == nil && Refusal(r.Result) == UnknownTool:
		return before, nil
	case g.byName[r.Tool] == nil && r.Action != "":
		return none, errors.New("its tool is not declared here")
	}
	c, err := recollect(r)
	if err != nil {
		return none, err
	}
	current, err := g.engine.current(ctx)
	if err != nil {
		return none, err
	}
	w := &c.world
	w.Ctx, w.State, w.Sources.Entities, w.Sources.Grants = ctx, current, g.engine.sources.Entities, g.engine.sources.Grants
	var ruled ruling
	no := g.identify(c, &ruled, &binding{state: current})
	if no == nil {
		if err := judgeable(r, w, ruled.plan); err != nil {
			return none, err
		}
		// The record stands in for each source that this engine lacks.
		sources, recorded := maps.Clone(w.Sources.Entities), recordedSource(r.Given.Entities, ruled.plan.Attributes)
		for _, name := range r.Given.Sourced {
			if sources[cedar.EntityType(name)] == nil {
				sources[cedar.EntityType(name)] = recorded
			}
		}
		w.Sources.Entities, w.Seen = sources, nil
		no = rule(c, &ruled)
	}
	if no != nil && no.Cause != nil {
		return none, no.Cause
	}
	if ruled.view == nil {
		current = nil // policy was not asked
	}
	return verdictOf(&ruled, no, current), nil
}

// verdictOf returns what policy has said of a call under a state, which may be nil.
func verdictOf(r *ruling, no *call.Refusal, s *world.State) audit.Verdict {
	record := audit.Record{Arguments: r.final, Needs: r.terms(), Policies: r.policies(no)}
	if no != nil {
		record.Result = no.Name
	}
	if s != nil {
		record.Directory = s.Dir.Hash
	}
	return recordedVerdict(&record)
}

// recollect makes the call that a record describes, in a world that has only what the record says.
func recollect(r *audit.Record) (*proposed, error) {
	req := Request{
		Tool: r.Tool, Args: r.Proposed, Key: r.Key, Internal: r.Nested && Refusal(r.Result) != UnknownTool,
		Facts: Facts{Known: r.Facts.Tracked, Trusted: r.Facts.Trusted, Completed: r.Facts.Completed, CompletedSince: r.Facts.Since},
	}
	// Whether a result would have passed through policy is known only where there were rules on it.
	req.Filters = !r.Given.Unfiltered
	if r.Given.Derivations != nil || r.Arguments == nil {
		req.Derive = func(_ context.Context, arguments json.RawMessage) (json.RawMessage, error) {
			for _, made := range r.Given.Derivations {
				if call.Reparse(made.Arguments).Equal(call.Reparse(arguments)) {
					return made.Values, nil
				}
			}
			return nil, errors.New("the record does not hold them for these arguments")
		}
	}
	if r.Nested {
		req.Parent = &Decision{Key: r.Parent}
	}
	if Refusal(r.Result) != ValidationFailed { // it was within whatever the limits were
		req.MaxBytes, req.MaxDepth = len(r.Proposed), len(r.Proposed)
	}
	p := &req.Principal
	var err error
	parse := func(text string) (uid cedar.EntityUID) {
		err = cmp.Or(err, uid.UnmarshalCedar([]byte(text)))
		return uid
	}
	if p.Parents = call.Map(r.Given.Parents, parse); r.Principal != "" {
		p.UID = parse(r.Principal)
	}
	memberships := call.Map(r.Given.Memberships, func(m audit.Membership) grant.Membership {
		return grant.Membership{Member: parse(m.Member), In: parse(m.In)}
	})
	for _, d := range r.Facts.Done {
		list := &req.Facts.Done
		if d.Since {
			list = &req.Facts.DoneSince
		}
		*list = append(*list, Done{d.Action, parse(d.Resource)})
	}
	if cmp.Or(err, readRecord(r.Given.Attributes, &p.Attributes), readRecord(r.Given.App, &p.App)) != nil {
		return nil, errors.New("its principal cannot be read")
	}

	c := new(proposed)
	c.take(&req)
	recollectOrigins(c, &r.Facts)
	c.world = world.World{Principal: call.Principal(*p), At: r.Time, Sources: world.Sources{Memberships: grant.NewIndex(nil, memberships).Memberships}}
	if c.args.FromUser = r.Facts.FromUser; len(r.Masked) > 0 {
		final, proposal, rest := call.Reparse(r.Arguments), call.Reparse([]byte(r.Proposed)), value.Value{Kind: value.Object}
		c.args.Masked = value.Value{Names: r.Masked, Items: call.Map(r.Masked, func(name string) value.Value {
			if v := final.Get(name); v.Kind != value.Absent {
				return v
			}
			return proposal.Get(name)
		})}
		for i, name := range proposal.Names {
			if !slices.Contains(r.Masked, name) {
				rest.Names, rest.Items = append(rest.Names, name), append(rest.Items, proposal.Items[i])
			}
		}
		c.args.Text = rest.String()
	}
	return c, nil
}

// judgeable says what the decision would need that the record lacks.
func judgeable(r *audit.Record, w *world.World, p *plan.Plan) error {
	switch {
	case w.Subject != nil && r.Directory == "":
		return errors.New("policy was not asked about it then, so its principal's groups were not recorded")
	case slices.Contains(r.Masked, mask.More), len(r.Masked) > 0 && Refusal(r.Result) == ValidationFailed:
		return errors.New("the call is masked, or was too long to record")
	case p.Reads.Any(cedarx.KeyDone) && r.Facts.Done == nil && len(r.Facts.Completed)+len(r.Facts.Since) > 0:
		return errors.New("the record does not hold what had been done to which resource")
	case !r.Facts.Traced && r.Facts.Tracked && slices.ContainsFunc(p.Policies, func(rule *policy.Policy) bool {
		return rule.Reads.Any(cedarx.KeyOrigin) || rule.Reads.Any(cedarx.KeyStrayed) && !r.Facts.Trusted
	}):
		return errors.New("no policy read origins then, so the record does not hold them")
	case len(r.Given.Tags) > 0 && w.Sources.Entities[w.Principal.UID.Type] == nil:
		return errors.New("its principal has tags from a source")
	}
	for _, name := range r.Masked {
		narrowed := slices.Contains(r.Defaults, name) || slices.ContainsFunc(r.Rejections, func(x audit.Rejection) bool { return x.Name == name })
		if i := p.Tool.Schema.Index(name); i < 0 || narrowed || p.Limits(i) {
			return fmt.Errorf("it depends on %s, which is masked", name)
		}
	}
	missing := slices.Clone(r.Given.Bounds)
	for _, b := range slices.Concat(p.Bounds...) {
		missing = slices.DeleteFunc(missing, func(id string) bool { return id == b.ID })
	}
	if len(missing) > 0 {
		return fmt.Errorf("it was under bounds that were granted at run time: %s", strings.Join(missing, ", "))
	}
	return nil
}
