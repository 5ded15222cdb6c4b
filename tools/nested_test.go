package tools_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

// invoking makes a tool that calls others in turn, and returns the last result.
func invoking(name string, opts tools.Options, others ...string) tool {
	return doing(name, opts, func(ctx context.Context) (out string, err error) {
		for i := 0; err == nil && i < len(others); i++ {
			out, err = tools.Invoke[string](ctx, others[i], nil)
		}
		return out, err
	})
}

func whoAmI(ctx context.Context) (string, error) {
	p, err := tools.Principal(ctx)
	return p.UID.String() + " " + tools.Key(ctx), err
}

func TestAnInternalToolIsOnlyForOtherTools(t *testing.T) {
	s := world{policies: permitAll}.set(t, invoking("outer", tools.Options{}, "inner"), doing("inner", tools.Options{Internal: true}, whoAmI))
	if r := s.Call(t.Context(), ann, tools.Call{Name: "outer", Key: "k"}); r.Text != `{"result":"User::\"ann\" k.inner.1"}` || !slices.Equal(r.Completed, []string{"inner", "outer"}) {
		t.Errorf("got %s, completing %v", r.Text, r.Completed)
	}
	internal, unknown := call(t, s, "inner", ""), call(t, s, "other", "")
	if shown(t, s, ann, authz.Facts{}) != "outer" || strings.ReplaceAll(internal.Text, "inner", "other") != unknown.Text || !strings.Contains(unknown.Text, "are: outer.") {
		t.Errorf("an internal tool gives %s, and an unknown one %s", internal.Text, unknown.Text)
	}
}

func TestANestedRefusalTravelsOut(t *testing.T) {
	for _, annotations := range []string{"", `@id("ask") @approval("self")`} {
		s := world{policies: permitAll + annotations + ` forbid (principal, action == Action::"inner", resource);`}.
			set(t, invoking("outer", tools.Options{}, "middle"), invoking("middle", tools.Options{}, "inner"), doing("inner", tools.Options{}, whoAmI))
		r := call(t, s, "outer", "")
		if !errors.Is(r.Err, authz.AuthzDenied) || !strings.Contains(r.Text, `"action":"inner"`) || !strings.Contains(r.Text, "outer made, which may already") {
			t.Errorf("got %s", r.Text)
		}
	}
}

func TestNestedCallsSeeWhatTheDispatchHasRead(t *testing.T) {
	s := world{policies: permitAll + `forbid (principal, action == Action::"send", resource) when { context.run.untrusted };`}.set(t,
		doing("fetch", tools.Options{Untrusted: true}, whoAmI), doing("send", tools.Options{}, whoAmI),
		doing("failing", tools.Options{Untrusted: true}, func(context.Context) (int, error) { return 0, errors.New("no") }),
		invoking("send_first", tools.Options{}, "send", "fetch"), invoking("fetch_first", tools.Options{}, "fetch", "send"),
		invoking("itself_untrusted", tools.Options{Untrusted: true}, "send"), invoking("nested_failure", tools.Options{}, "failing"))
	for name, served := range map[string]bool{"send_first": true, "fetch_first": false, "itself_untrusted": false, "nested_failure": false} {
		r := s.Call(t.Context(), ann, tools.Call{Name: name, Facts: authz.Facts{Known: true, Trusted: true}})
		if (r.Err == nil) != served || !r.Untrusted {
			t.Errorf("%s: untrusted %t, %s", name, r.Untrusted, r.Text)
		}
	}
}

func TestThePrincipalEndsWithTheDispatch(t *testing.T) {
	var kept context.Context
	s := world{policies: permitAll}.set(t, doing("inner", tools.Options{}, whoAmI), doing("t", tools.Options{}, func(ctx context.Context) (int, error) {
		kept = ctx
		return 0, nil
	}))
	call(t, s, "t", "")
	for _, ctx := range []context.Context{kept, context.WithoutCancel(kept), t.Context()} {
		_, invoked := tools.Invoke[string](ctx, "inner", nil)
		if _, asked := tools.Principal(ctx); !errors.Is(invoked, authz.NoContext) || !errors.Is(asked, authz.NoContext) {
			t.Errorf("Invoke gives %v, and Principal %v", invoked, asked)
		}
	}
	if kept.Err() == nil {
		t.Error("the body's context has not ended")
	}
}

func TestEndlessNestingIsStopped(t *testing.T) {
	if r := call(t, world{policies: permitAll}.set(t, invoking("t", tools.Options{}, "t")), "t", ""); !strings.Contains(r.Text, "nested deeper") {
		t.Errorf("got %s", r.Text)
	}
}

func TestOnlyTheFailingToolCanSayThatNothingWasDone(t *testing.T) {
	s := world{policies: permitAll + `@id("once") @budget("{\"max\": 1, \"per\": \"1h\"}") forbid (principal, action == Action::"outer", resource);`}.set(t,
		invoking("outer", tools.Options{}, "inner"), doing("inner", tools.Options{}, func(context.Context) (string, error) { return "", tools.ErrNoEffect }))
	if first, second := call(t, s, "outer", ""), call(t, s, "outer", ""); first.Err == nil || outcome(second) != "BudgetExceeded" {
		t.Errorf("got %s, then %s", first.Text, second.Text)
	}
}

func TestANestedKeyHoldsNoNameButATools(t *testing.T) {
	s := world{policies: permitAll}.set(t, invoking("outer", tools.Options{}, "s3cr3t"))
	refused, ok := errors.AsType[*authz.RefusedError](s.Call(t.Context(), ann, tools.Call{Name: "outer", Key: "k"}).Err)
	if !ok || refused.Decision.Key != "k.unknown.1" {
		t.Errorf("got %+v", refused)
	}
}
