package model_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/bridle/bridle/internal/test/wiremock"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/ollama"
	"github.com/bridle/bridle/model/tiers"
)

const (
	claudeStarts  = `{"type":"message_start","message":{"usage":{"input_tokens":1000,"output_tokens":1}}}`
	claudeSays    = `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":"Hello."}}`
	claudeCounts  = `{"type":"message_delta","delta":{},"usage":{"output_tokens":5}}`
	claudeStops   = `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":100}}`
	routerSays    = `{"choices":[{"delta":{"content":"Hello."}}]}`
	routerCounts  = `{"choices":[{"delta":{"content":"Hello."}}],"usage":{"prompt_tokens":1000,"cost":0.001}}`
	routerStops   = `{"choices":[{"finish_reason":"stop"}]}`
	routerCharges = `{"usage":{"prompt_tokens":1000,"completion_tokens":100,"cost":0.01}}`
)

func TestACostThatMayBeTooLowIsUnknown(t *testing.T) {
	claude := func(events ...string) wiremock.Reply { return wiremock.Reply{Body: wiremock.Named(events...)} }
	router := func(events ...string) wiremock.Reply { return wiremock.Reply{Body: wiremock.Events(events...)} }
	claudeWhole, routerWhole := claude(claudeStarts, claudeSays, claudeStops), router(routerSays, routerStops, routerCharges)
	refused := func(message string) wiremock.Reply {
		return wiremock.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"` + message + `"}}`}
	}
	stale := refused("Invalid signature in thinking block")
	for tier, cases := range map[tiers.Tier]map[string][]wiremock.Reply{
		tiers.Anthropic: {
			"":                            {claudeWhole},
			"no count of the input":       {claude(claudeSays, claudeStops)},
			"counts of zero":              {claude(claudeSays, `{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":0}}`)},
			"broken after a count":        {claude(claudeStarts, claudeSays, claudeCounts), claudeWhole},
			"a call that was not read":    {{Status: http.StatusInternalServerError, Body: `{"error":{"message":"error parsing tool call"}}`}},
			"broken, then stale thinking": {claude(claudeStarts, claudeSays), stale, claudeWhole},
		},
		tiers.OpenRouter: {
			"":                            {router(routerCounts, routerStops, routerCharges)},
			"broken after a count":        {router(routerCounts), routerWhole},
			"text after the last count":   {router(routerCounts, routerSays, routerStops)},
			"broken, then stale thinking": {router(routerSays), stale, routerWhole},
			"broken, then another cap":    {router(routerSays), refused("max_tokens is not supported: use max_completion_tokens"), routerWhole},
		},
	} {
		for fault, replies := range cases {
			resp, err := wiremock.Raw(t, tier, replies...).Model().Generate(t.Context(), hello(), nil)
			if err != nil || resp.Usage.CostUnknown != (fault != "") {
				t.Errorf("%s, %q: got %+v, %v", tier, fault, resp.Usage, err)
			}
		}
	}
}

func TestABrokenReplyOfAnOllamaCloudModelHasAnUnknownCost(t *testing.T) {
	server := wiremock.Raw(t, tiers.Ollama, wiremock.Reply{Body: wiremock.Lines(`{"message":{"content":"Hello."}}`)})
	m, err := ollama.New("large:cloud", &ollama.Options{URL: server.URL, Retry: model.Retry{Attempts: 1}})
	if err != nil {
		t.Fatal(err)
	}
	if resp, err := m.Generate(t.Context(), hello(), nil); err == nil || !resp.Usage.CostUnknown {
		t.Errorf("got %+v, %v", resp.Usage, err)
	}
}

func TestACallThatClaudeBeginsAfterItsStopReasonIsBroken(t *testing.T) {
	const call = `{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"toolu_1","name":"pay","input":{}}}`
	server := wiremock.Raw(t, tiers.Anthropic, wiremock.Reply{Body: wiremock.Named(claudeStarts, claudeSays, claudeStops, call)})
	if resp, err := server.Model().Generate(t.Context(), hello(), nil); !errors.Is(err, model.ErrTransient) || !resp.Usage.CostUnknown {
		t.Errorf("got %+v, %v", resp, err)
	}
}
