package host

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/run/runs"
	"github.com/bridle/bridle/tools"
)

// An Outcome is how a call that was allowed has ended.
type Outcome struct {
	Scope
	Key     string `json:"key"`
	Outcome string `json:"outcome"`
	// Result is any JSON. After a failure it is words for the model, if there are any.
	Result json.RawMessage `json:"result"`
}

// Told is what may be known of a call that has ended, or has been refused.
type Told struct {
	Outcome string `json:"outcome,omitempty"`
	// Error and Detail are those of Tell, if that is a refusal or a failure.
	Error  string `json:"error,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Tell is the object to give to the model.
	Tell json.RawMessage `json:"tell,omitempty"`
	// Result is the tool's own, less what policy hides, which Hidden names.
	Result json.RawMessage `json:"result,omitempty"`
	Hidden []string        `json:"hidden,omitempty"`
}

// maxKeptResult limits the result that is kept to be given again. Tell is always kept.
const maxKeptResult = 1 << 20

// allowed is what a call's outcome is judged by. None of it is taken from the
// report, so that a user who is described otherwise there gets no more of the result.
type allowed struct {
	Principal *Principal `json:"principal"`
	Toolset   string     `json:"toolset,omitempty"`
	Args      string     `json:"args"`
	Found
	Decision *authz.Decision `json:"decision"`
}

// save leaves HTML unescaped, since escapes would respell arguments and results.
func save(v any) (json.RawMessage, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(b.Bytes()), err
}

var errFailed = errors.New("the host reports that the tool failed")

// ending returns the outcome as a tool's body would have.
func (o *Outcome) ending() (out tools.Output, failure, err error) {
	words := value.Value{Kind: value.Null}
	if o.Outcome != "ok" && o.Result != nil {
		words = parse(o.Result)
	}
	switch failure = errFailed; {
	case o.Outcome == "ok":
		return tools.Output{JSON: o.Result}, nil, nil
	case o.Outcome != "error" && o.Outcome != "no_effect":
		return out, nil, malformed(`"outcome" must be ok, error or no_effect`)
	case words.Kind == value.String:
		failure = tools.Errorf("%s", words.Text)
	case words.Kind != value.Null:
		return out, nil, malformed(`the "result" of a failure must be words for the model, or be left out`)
	}
	if o.Outcome == "no_effect" {
		failure = errors.Join(failure, tools.ErrNoEffect)
	}
	return out, failure, nil
}

// Report takes the outcome of one of p's calls. To report the same of a write
// again changes nothing, and gives the first answer.
func (s *Service) Report(ctx context.Context, p authz.Principal, in *Outcome) (*Told, error) {
	id, err := in.id(p, in.Key)
	if err != nil {
		return nil, err
	}
	out, failure, err := in.ending()
	if err != nil {
		return nil, err
	}
	kept, err := s.runs.Find(ctx, id, in.Key)
	switch {
	case err != nil:
		return nil, err
	case kept == nil:
		return nil, ErrNoCall
	case kept.Outcome != "":
		return in.again(kept)
	}

	// All that can fail comes before the outcome is taken, so that it can be sent again.
	var was allowed
	if err := json.Unmarshal(kept.Allowed, &was); err != nil {
		return nil, err
	}
	set, err := s.tools(ctx, p.Host, was.Toolset)
	if err != nil {
		return nil, err
	}
	// Once it is taken, an outcome is seen through, even if its host has gone.
	ctx = context.WithoutCancel(ctx)
	run, kept, err := s.runs.Take(ctx, id, in.Key, kept.Sent, in.Outcome)
	if err != nil {
		return nil, err
	} else if kept.Outcome != "" {
		return in.again(kept)
	}
	c := tools.Call{Name: was.Decision.Tool, Args: was.Args, Key: was.Decision.Key, Facts: run.FactsAt(kept.Then), Mode: tools.Spend}
	if c.Entities, err = was.sources(tooLate); err != nil {
		return nil, err
	}
	user := was.Principal.Of(p.Host)
	user.Labels = p.Labels
	r := set.Report(ctx, user, c, was.Decision, out, failure)

	told := &Told{Outcome: in.Outcome, Tell: json.RawMessage(r.Text), Result: r.Output.JSON, Hidden: r.Decision.Hidden}
	if r.Err != nil {
		tell := parse(told.Tell)
		told.Error, told.Detail = tell.Get("error").Text, tell.Get("detail").Text
	}
	var answer json.RawMessage
	if again := *told; kept.Write != nil {
		if len(again.Result) > maxKeptResult {
			again.Result = nil
		}
		if answer, err = save(again); err != nil {
			return nil, err
		}
	}
	return told, s.runs.Close(ctx, id, in.Key, kept, in.Outcome, answer, runs.Learned{Untrusted: r.Untrusted, Completed: r.Completed, Done: r.Done, Seen: r.Seen})
}

// again answers an outcome for a write that has had one.
func (o *Outcome) again(kept *runs.Call) (*Told, error) {
	if kept.Outcome != o.Outcome || kept.Answer == nil {
		return nil, ErrOutcomeTaken
	}
	told := new(Told)
	return told, json.Unmarshal(kept.Answer, told)
}
