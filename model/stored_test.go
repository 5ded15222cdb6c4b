package model_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/model/tiers"
)

// The messages that each fixture must become, after the user has added "Thanks."
var storedRequests = map[tiers.Tier]string{
	// The first turn's thinking was refused, so the second says that it stays out.
	tiers.Anthropic: `[
		{"role": "user", "content": [
			{"type": "text", "text": "Pay this invoice."},
			{"type": "document", "title": "invoice.pdf", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0xLjcgcGFnZXM="}}]},
		{"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "pay", "input": {"amount": 1}}]},
		{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": [{"type": "text", "text": "{\"amount\":1}"}]}]},
		{"role": "assistant", "content": [
			{"type": "thinking", "thinking": "Two more.", "signature": "signed Two more."},
			{"type": "text", "text": "Grüße."},
			{"type": "redacted_thinking", "data": "sealed"},
			{"type": "text", "text": " Paying."},
			{"type": "tool_use", "id": "toolu_2", "name": "pay", "input": {"amount": 2}},
			{"type": "thinking", "thinking": "", "signature": "signed "},
			{"type": "tool_use", "id": "toolu_3", "name": "pay", "input": {"amount": 3}}]},
		{"role": "user", "content": [
			{"type": "tool_result", "tool_use_id": "toolu_2", "content": [{"type": "text", "text": "{\"amount\":2}"}]},
			{"type": "tool_result", "tool_use_id": "toolu_3", "content": [{"type": "text", "text": "{\"amount\":3}"}]}]},
		{"role": "assistant", "content": [{"type": "thinking", "thinking": "All paid.", "signature": "signed All paid."}, {"type": "text", "text": "Paid."}]},
		{"role": "user", "content": [{"type": "text", "text": "Thanks."}]}]`,
	tiers.OpenRouter: `[
		{"role": "user", "content": "Pay twice."},
		{"role": "assistant", "content": null, "reasoning_details": [{"type": "reasoning.encrypted", "id": "call_1", "data": "sealed"}], "tool_calls": [
			{"id": "call_1", "type": "function", "function": {"name": "pay", "arguments": "{\"amount\":1}"}, "extra_content": {"google": {"thought_signature": "sig-1"}}}]},
		{"role": "tool", "tool_call_id": "call_1", "content": "{\"amount\":1}"},
		{"role": "assistant", "content": null, "reasoning": "One more.", "extra_content": {"google": {"thought_signature": "sig-2"}}, "tool_calls": [
			{"id": "call_2", "type": "function", "function": {"name": "pay", "arguments": "{\"amount\":2}"}}]},
		{"role": "tool", "tool_call_id": "call_2", "content": "{\"amount\":2}"},
		{"role": "assistant", "content": "[THINK]Say so.[/THINK]\n\nPaid.", "reasoning_content": "All paid."},
		{"role": "user", "content": "Thanks."}]`,
}

func TestStoredReasoningOpensAndGoesBackToItsProvider(t *testing.T) {
	onTiers(t, []tiers.Tier{tiers.Anthropic, tiers.OpenRouter}, []turn{done}, func(t *testing.T, tier tiers.Tier, r *rig) {
		var conv agent.Conversation
		saved, err := os.ReadFile("../testdata/formats/conversation-v2-" + string(tier) + ".json")
		if err := errors.Join(err, json.Unmarshal(saved, &conv)); err != nil {
			t.Fatal(err)
		}
		conv.Add("Thanks.")
		var got, want struct{ Messages []any }
		if err := errors.Join(json.Unmarshal([]byte(r.finish(t, "ann", &conv, "")), &got), json.Unmarshal([]byte(storedRequests[tier]), &want.Messages)); err != nil {
			t.Fatal(err)
		}
		noMarks := cmpopts.IgnoreMapEntries(func(name string, _ any) bool { return name == "cache_control" })
		if diff := cmp.Diff(want, got, noMarks); diff != "" {
			t.Errorf("the request differs (-want +got):\n%s", diff)
		}
	})
}
