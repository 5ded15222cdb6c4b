package authz_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
)

// TestCedarIntegrationCases runs the hand-written cases of
// cedar-policy/cedar-integration-tests through the index and the gate. Their
// context stands where an application's own goes, in context.app.
func TestCedarIntegrationCases(t *testing.T) {
	root := os.Getenv("BRIDLE_TEST_CEDAR")
	if root == "" {
		t.Skip("BRIDLE_TEST_CEDAR does not name a checkout of cedar-integration-tests")
	}
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	files, _ := filepath.Glob(filepath.Join(root, "tests", "*", "*.json"))
	requests := 0
	for _, file := range files {
		var suite struct {
			Policies, Entities, Schema string
			Requests                   []struct {
				Description, Decision       string
				Principal, Action, Resource cedar.EntityUID
				Context                     cedar.Record
				Reason                      []string
			}
		}
		if err := json.Unmarshal(read(file), &suite); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		engine, err := authz.Load(fstest.MapFS{
			"p.cedar":       {Data: []byte(strings.ReplaceAll(string(read(filepath.Join(root, suite.Policies))), "context.", "context.app."))},
			"s.cedarschema": {Data: read(filepath.Join(root, suite.Schema))},
			"entities.json": {Data: read(filepath.Join(root, suite.Entities))},
		}, nil)
		if err != nil {
			t.Errorf("%s: %v", file, err)
			continue
		}
		for _, r := range suite.Requests {
			requests++
			guard, err := engine.Declare([]authz.Action{{Tool: "tool", ID: string(r.Action.ID), Resource: r.Resource.String()}})
			if err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			p := authz.Principal{UID: r.Principal, App: r.Context}
			d := guard.Decide(t.Context(), authz.Request{Principal: p, Tool: "tool"})
			if allowed := d.Refusal == ""; allowed != (r.Decision == "allow") || len(d.Policies) != len(r.Reason) {
				t.Errorf("%s: %s: want %s by %v, got %+v", file, r.Description, r.Decision, r.Reason, d.Steps)
			}
			// With no arguments to be unknown, the manifest is exact.
			if offers, err := guard.Manifest(t.Context(), p, authz.Facts{}); err != nil || (len(offers) == 1) != (r.Decision == "allow") {
				t.Errorf("%s: %s: the manifest is %v, %v", file, r.Description, offers, err)
			}
		}
	}
	if t.Logf("%d requests in %d files", requests, len(files)); requests == 0 {
		t.Error("no case was found")
	}
}
