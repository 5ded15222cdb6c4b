package authz_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
)

func TestAMaskedAttributeIsNowhereInTheRecords(t *testing.T) {
	const secret, parameters = "s3cr3t-4111", `{"type": "object", "properties": {"memo": {"type": "string"}}}`
	text := cedar.String(secret)
	for name, c := range map[string]struct {
		mask, resource string
		own, resources cedar.Value
	}{
		"the principal's":      {"principal.tax", `Doc::"d"`, text, cedar.True},
		"in the resource's id": {"principal.tax", `Doc::"{principal.tax}"`, text, cedar.True},
		"the resource's":       {"resource.tax", `Doc::"d"`, cedar.String("other"), text},
		"in a record":          {"resource.tax.id", `Doc::"d"`, cedar.String("other"), cedar.NewRecord(cedar.RecordMap{"id": text})},
		"an entity":            {"resource.tax", `Doc::"d"`, cedar.String("other"), cedar.NewEntityUID("User", text)},
	} {
		t.Run(name, func(t *testing.T) {
			policy := `@id("p") @obligations("redact:` + c.mask + `") permit (principal, action, resource) when { resource has tax };`
			a := newAudited(t, auditedDirectory(policy, ""), authz.Options{}, authz.Action{Tool: "file", Resource: c.resource, Parameters: json.RawMessage(parameters)})
			req := annCalls("file", `{"memo":"the user's id is `+secret+`"}`)
			req.Principal = req.Principal.With("tax", c.own)
			req.Entities = map[cedar.EntityType]authz.EntitySource{"Doc": func(_ context.Context, _ authz.Principal, uid cedar.EntityUID) (cedar.Entity, bool, error) {
				return cedar.Entity{UID: uid, Attributes: cedar.NewRecord(cedar.RecordMap{"tax": c.resources})}, true, nil
			}}
			records := a.call(req, errors.New("the user's id "+secret+" is unknown"))
			if got := records[len(records)-1].Detail; got != "the user's id [redacted] is unknown" {
				t.Errorf("the outcome is %q", got)
			}
			a.wantNone(secret)
		})
	}
}

func TestAMaskedPathLeadsIntoAnArgumentThatAnOpenToolDoesNotDeclare(t *testing.T) {
	a := newAudited(t, auditedDirectory(`@id("p") @obligations("redact:lines[].note") permit (principal, action, resource);`, ""), authz.Options{},
		authz.Action{Tool: "order", Open: true, Parameters: json.RawMessage(`{"type": "object"}`)})
	if r := a.call(annCalls("order", `{"lines":[{"note":"s3cr3t","count":2}]}`), nil)[0]; string(r.Arguments) != `{"lines":[{"note":"[redacted]","count":2}]}` {
		t.Errorf("the arguments are %s", r.Arguments)
	}
	a.wantNone("s3cr3t")
}

func TestARejectionsReasonListsNoMaskedValue(t *testing.T) {
	for argument, args := range map[string]string{"card": `{"card":"[redacted]"}`, "memo": `{"card":"s3cr3t","memo":"m"}`} {
		a := newMasking(t, "", `{id: b, to: 'User::"ann"', action: pay, argument: `+argument+`, allow: [s3cr3t]}`)
		a.call(annCalls("pay", args), nil)
		a.wantNone("s3cr3t")
	}
}
