package httpapi_test

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools/httpapi"
)

func accountsDesk(t *testing.T, policy, entities string) *desk {
	return hostDesk(t, fstest.MapFS{
		"policy.cedar":  {Data: []byte(`permit (principal, action, resource);` + policy)},
		"entities.json": {Data: []byte(entities)},
		"tools.json": {Data: []byte(`{"version": 2, "tools": [{"name": "files", "read_only": true, "resource": "Account::\"{id}\"",
			"summary": "Open {id}", "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}}]}`)},
	}, authz.NewMemoryStore())
}

func TestAnEntityThatTheHostWasNotAskedForIsNoAbsence(t *testing.T) {
	d := accountsDesk(t, `@hide_rows("") forbid (principal, action, resource) when { resource.owner.hasTag(context.row.name) };`, `[]`)
	source := func(_ context.Context, _ authz.Principal, _ cedar.EntityUID) (cedar.Entity, bool, error) {
		return cedar.Entity{
			Attributes: cedar.NewRecord(cedar.RecordMap{"owner": cedar.NewEntityUID("Customer", "c")}),
			Tags:       cedar.NewRecord(cedar.RecordMap{"sealed": cedar.True}),
		}, true, nil
	}
	sources := map[cedar.EntityType]authz.EntitySource{"Account": source, "Customer": source}
	c := chat{d.host("chat").As(alice, &httpapi.SessionOptions{Run: "r", Entities: sources}), t}
	c.want("allow", "k", "files", `{"id":"a"}`)
	if a := must(c.Report(t.Context(), "k", []map[string]string{{"name": "sealed"}}, nil)); strings.Contains(string(a.Tell), "sealed") {
		t.Errorf("the model is told %s", a.Tell)
	}
}

func TestAnAgentIsNotShownWhatOnlyItsUserMayRead(t *testing.T) {
	d := accountsDesk(t, `@id("large") @approval("self") forbid (principal, action, resource) when { resource.balance > 100 };`,
		`[{"uid": {"type": "Account", "id": "a"}, "attrs": {"balance": 987654321}, "parents": []}]`)
	id := must(d.chat("alice-agent", authz.Principal{}, "").Propose(t.Context(), httpapi.KeyedCall{Tool: "files", Args: `{"id":"a"}`})).RequestID
	d.send("alice-votes", "GET /v2/requests/"+id, "").want(200, "987654321")
	for _, route := range [][2]string{{"GET /v2/requests/" + id, ""}, {"POST /v2/requests/" + id + "/wait", "{}"}, {"POST /v2/requests/" + id + "/withdraw", "{}"}} {
		if body := d.send("alice-agent", route[0], route[1]).want(200, "Open a").body; strings.Contains(body, "987654321") {
			t.Errorf("%s tells the agent %s", route[0], body)
		}
	}
}
