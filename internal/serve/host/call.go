package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/ident"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/run/runs"
	"github.com/bridle/bridle/tools"
)

// A Call is one that a model or a person has proposed.
type Call struct {
	Scope
	Supplied
	Toolset string `json:"toolset"`
	Key     string `json:"key"`
	Tool    string `json:"tool"`
	// Args are an object, or a string that holds whatever the model wrote.
	Args json.RawMessage `json:"args"`
	Mode string          `json:"mode"`
	// RequestID is the one approval request that the call may spend.
	RequestID string `json:"request_id"`
}

var modes = map[string]tools.Mode{"decide": tools.Decide, "propose": tools.Propose, "run": tools.Spend}

func (c *Call) arguments() json.RawMessage {
	if len(c.Args) > 0 && c.Args[0] == '"' {
		return json.RawMessage(parse(c.Args).Text)
	}
	return c.Args
}

// digest is the same for the same call, however its arguments are spelled.
func (c *Call) digest() string {
	args := c.arguments()
	if v := parse(args); v.Kind != value.Absent {
		args = v.AppendCanonical(nil)
	}
	return kv.Digest(c.Tool, cmp.Or(string(args), "{}"))
}

// An Answer is what became of a call.
type Answer struct {
	Decision string `json:"decision"`
	Key      string `json:"key"`
	// Args are the final arguments or, with DerivedNeeded, those to derive for.
	Args json.RawMessage `json:"args,omitempty"`
	// Entities come with EntitiesNeeded.
	Entities  []UID           `json:"entities,omitempty"`
	Derived   json.RawMessage `json:"derived,omitempty"`
	RequestID string          `json:"request_id,omitempty"`

	Requester      string `json:"requester,omitempty"`
	Action         string `json:"action,omitempty"`
	Resource       string `json:"resource,omitempty"`
	Digest         string `json:"digest,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
	Told
}

// An attempt is one request for a call.
type attempt struct {
	*Call
	runs      *runs.Runs
	principal authz.Principal
	id        runs.ID
	set       *Set
	action    authz.Action
	deriver   deriver
	// write is set for a tool that is not read-only, and sent is the call's digest.
	write bool
	sent  string
}

// Call decides a call for p. In mode run, one that is allowed has spent what it needs.
func (s *Service) Call(ctx context.Context, p authz.Principal, in *Call) (*Answer, error) {
	x, c, err := s.begin(ctx, p, in)
	if err != nil {
		return nil, err
	}
	var run runs.Run
	if x.write && c.Mode == tools.Spend {
		if run, err = s.runs.Hold(ctx, x.id); err == nil {
			defer s.runs.Release(context.WithoutCancel(ctx), &run)
		}
	} else {
		run, err = s.runs.Load(ctx, x.id)
	}
	if err != nil {
		return nil, err
	}
	earlier, err := s.runs.Find(ctx, x.id, x.Key)
	if err != nil {
		return nil, err
	}
	if a, err := x.settled(ctx, c, run, earlier); a != nil || err != nil {
		return a, err
	}
	then := run.Now()
	if earlier != nil && earlier.Write != nil {
		then = run.Again(earlier)
		if c.Journal, err = x.journal(earlier, c.Key); err != nil {
			return nil, err
		}
	}
	if c.Facts = run.FactsAt(then); !x.mayHaveRun(earlier) {
		if a := x.lacking(ctx, c); a != nil {
			return a, nil
		}
	}
	r := x.set.Call(ctx, p, c)
	if r.Err != nil || c.Mode != tools.Spend {
		return x.answer(&r), nil
	}
	return x.open(ctx, &run, then, c, &r)
}

// begin checks a request, and returns the call that it stands for, less its facts.
func (s *Service) begin(ctx context.Context, p authz.Principal, in *Call) (x *attempt, c tools.Call, err error) {
	mode, ok := modes[in.Mode]
	if !ok || in.Tool == "" {
		return nil, c, malformed(`a call needs "tool", and "mode": decide, propose or run`)
	}
	if in.Key == "" {
		in.Key = ident.New()
	}
	x = &attempt{Call: in, runs: s.runs, principal: p, sent: in.digest()}
	if x.id, err = in.id(p, in.Key); err != nil {
		return nil, c, err
	}
	if x.set, err = s.tools(ctx, p.Host, in.Toolset); err != nil {
		return nil, c, err
	}
	x.action, ok = x.set.Action(in.Tool)
	x.write = ok && !x.action.ReadOnly && !x.action.Internal

	// What an agent proposes is spent by an executor, which reports no result.
	isHost := p.Host != ""
	c = tools.Call{Name: in.Tool, Args: string(in.arguments()), Key: x.id.Qualify(in.Key), Mode: mode, Approval: in.RequestID, Reported: isHost}
	if x.deriver = (deriver{call: in, action: x.action}); isHost && x.action.Derived != nil {
		c.Derive = x.deriver.derive
	}
	c.Entities, err = in.sources(tooLate)
	return x, c, err
}

// settled returns the answer that a call's key or its run gives, whatever policy says, or nil.
func (x *attempt) settled(ctx context.Context, c tools.Call, run runs.Run, earlier *runs.Call) (*Answer, error) {
	switch {
	case earlier != nil && earlier.Sent != x.sent:
		return x.bar(ctx, c, keyReused, keyReusedDetail), nil
	case earlier != nil && earlier.Answer != nil:
		a := &Answer{Decision: "done", Key: x.Key}
		return a, json.Unmarshal(earlier.Answer, &a.Told)
	case x.mayHaveRun(earlier) && x.Mode == "run":
		// The engine refuses it by its journal, so that it is audited.
	case x.mayHaveRun(earlier):
		return x.outcomeUnknown(ctx), nil
	case x.write && run.Lapsed():
		return x.bar(ctx, c, "RunLapsed", "This conversation was idle for too long to know what it has done, so nothing was done. Tell the user to start a new one."), nil
	case x.write && earlier == nil && run.Full():
		return x.bar(ctx, c, "RunFull", "This conversation has made as many changes as one may, so nothing was done. Tell the user to start a new one."), nil
	}
	return nil, nil
}

const (
	keyReused       = "KeyReused"
	keyReusedDetail = "This call's key is that of an earlier call with another tool or other arguments, so nothing was done."
)

// A barrier is a journal by which the engine refuses a call, and so audits it.
type barrier struct {
	started
	name, detail string
}

func (b barrier) Bars() (name, detail string) { return b.name, b.detail }

func (x *attempt) bar(ctx context.Context, c tools.Call, name, detail string) *Answer {
	c.Journal = barrier{name: name, detail: detail}
	r := x.set.Call(ctx, x.principal, c)
	return x.answer(&r)
}

func (x *attempt) outcomeUnknown(ctx context.Context) *Answer {
	return x.refuse(ctx, authz.OutcomeUnknown, "This call was started before, and may have taken effect. It was not run again. Check what happened, or tell the user.")
}

// mayHaveRun reports whether a call with no answer is a write that must not be repeated.
func (x *attempt) mayHaveRun(earlier *runs.Call) bool {
	return earlier != nil && earlier.Write != nil && (earlier.Outcome != "" || !x.action.Idempotent)
}

// A started is the journal of a write that was allowed before: its key, by its digest.
type started map[string]string

func (s started) Unsettled() map[string]string { return s }

func (started) Starting(context.Context, *authz.Decision) error { return nil }

// journal lets a write go on only if it may be repeated, and policy still makes the same
// call of it. Any refusal is then OutcomeUnknown, since "nothing was done" may be untrue.
func (x *attempt) journal(earlier *runs.Call, key string) (authz.Journal, error) {
	if x.mayHaveRun(earlier) {
		return started{"": key}, nil
	}
	var was allowed
	if err := json.Unmarshal(earlier.Allowed, &was); err != nil {
		return nil, err
	}
	return started{was.Decision.Digest(): key}, nil
}

// open keeps an allowed call for its outcome. If it cannot, the host must not act.
func (x *attempt) open(ctx context.Context, run *runs.Run, then runs.Moment, c tools.Call, r *tools.Result) (*Answer, error) {
	ctx, d := context.WithoutCancel(ctx), r.Decision
	kept := runs.Call{Sent: x.sent, Then: then}
	if x.write {
		kept.Write = &authz.Done{Action: d.Action, Resource: d.Resource}
	}
	var err error
	if kept.Allowed, err = save(allowed{x.Principal, x.Toolset, c.Args, x.Found, d}); err == nil {
		err = x.runs.Open(ctx, run, x.Key, kept, runs.Learned{Untrusted: x.action.Untrusted, Seen: r.Seen})
	}
	if err == nil {
		return x.answer(r), nil
	}
	x.set.Report(ctx, x.principal, c, d, tools.Output{}, tools.Errorf("The call could not be kept (%w).", tools.ErrNoEffect))
	switch {
	case errors.Is(err, runs.ErrKeyUsed):
		return x.refuse(ctx, keyReused, keyReusedDetail), nil
	case errors.Is(err, runs.ErrEnded):
		return x.outcomeUnknown(ctx), nil
	}
	return nil, err
}

// refuse words a refusal that is not policy's as policy's are worded.
func (x *attempt) refuse(ctx context.Context, name authz.Refusal, detail string) *Answer {
	r := x.set.Report(ctx, x.principal, tools.Call{}, &authz.Decision{Refusal: name, Detail: detail}, tools.Output{}, nil)
	return x.answer(&r)
}

func (x *attempt) answer(r *tools.Result) *Answer {
	d := r.Decision
	a := &Answer{Decision: "allow", Key: x.Key, RequestID: d.RequestID}
	switch d.Refusal {
	case "":
		a.Derived, a.IdempotencyKey = d.Derived, d.Key
	case authz.ApprovalPending:
		a.Decision, a.Tell = "pending", json.RawMessage(r.Text)
	default:
		a.Decision, a.Error, a.Detail, a.Tell = "deny", string(d.Refusal), d.Detail, json.RawMessage(r.Text)
		if d.Refusal == authz.AuthzDenied || d.Refusal == authz.Unavailable {
			a.RequestID = "" // every denial reads alike
		}
		return a
	}
	a.Args, a.Requester, a.Action, a.Resource, a.Digest = d.Args, d.Principal.String(), d.Action, d.Resource.String(), d.Digest()
	return a
}
