package model_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

// failing streams a word, then fails.
type failing struct{ err error }

func (failing) Name() string { return "test/failing" }

func (f failing) Generate(_ context.Context, _ *model.Request, stream func(model.Delta)) (model.Response, error) {
	if stream != nil {
		stream(model.Delta{Text: "void"})
	}
	return model.Response{Usage: model.Usage{Cost: 1}}, f.err
}

func ExampleFallback() {
	var first model.Model = failing{model.ErrCredit}
	second := testmodel.Script(testmodel.Say("Hello."))

	m := model.Fallback(first, second)
	resp, err := m.Generate(context.Background(), &model.Request{}, nil)
	fmt.Println(resp.Message.Text(), err)
	// Output: Hello. <nil>
}

func TestFallbackVoidsTheTextAndKeepsTheCostOfAFailure(t *testing.T) {
	var got []model.Delta
	m := model.Fallback(failing{model.ErrRate}, testmodel.Script(), testmodel.Script(testmodel.Say("Hello.")))
	resp, err := m.Generate(t.Context(), &model.Request{}, func(d model.Delta) { got = append(got, d) })
	if !slices.Equal(got, []model.Delta{{Text: "void"}, {Reset: true}, {Text: "Hello."}}) || resp.Usage.Cost != 1 || m.Name() != "test/failing" {
		t.Errorf("%s streamed %v, and gave %+v, %v", m.Name(), got, resp, err)
	}
}

func TestFallbackStopsAtAFilterOrACancellation(t *testing.T) {
	for _, stop := range []error{model.ErrContentFilter, context.Canceled} {
		m := model.Fallback(failing{model.ErrRate}, failing{stop}, testmodel.Auto())
		if _, err := m.Generate(t.Context(), &model.Request{}, nil); !errors.Is(err, stop) || model.Retryable(err) {
			t.Errorf("got %v, want %v", err, stop)
		}
	}
}

func TestFallbackReportsEveryFailure(t *testing.T) {
	_, err := model.Fallback(failing{model.ErrRate}, failing{model.ErrCredit}).Generate(t.Context(), &model.Request{}, nil)
	if !errors.Is(err, model.ErrRate) || !errors.Is(err, model.ErrCredit) {
		t.Errorf("got %v", err)
	}
	if _, err := model.Fallback(testmodel.Auto(), nil).Generate(t.Context(), &model.Request{}, nil); err == nil {
		t.Error("a nil model went unnoticed")
	}
}
