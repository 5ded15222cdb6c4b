package authz_test

import (
	"testing"
	"testing/fstest"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
)

func TestAnApprovalIsForTheAttributesThatABudgetOrACeilingNames(t *testing.T) {
	const held = `@id("held") @approval("authorize") forbid (principal, action == Action::"pay", resource is Account);`
	const ceiling = `@constraints("{\"resource.owed\": {\"maximum\": 50000}}")`
	for name, policy := range map[string]string{
		"a budget's sum":        `@budget("{\"sum\": \"resource.owed\", \"max\": 50000, \"per\": \"1h\"}")` + tillPermit + tillAdmins,
		"a budget's subject":    `@budget("{\"by\": \"resource.bank.iban\", \"max\": 5, \"per\": \"1h\"}")` + tillPermit + tillAdmins,
		"the call's ceiling":    ceiling + tillPermit + tillAdmins,
		"an approver's ceiling": tillPermit + ceiling + tillAdmins,
		"one through a set":     `@constraints("{\"resource.banks[].iban\": {\"deny\": [\"XX\"]}}")` + tillPermit + tillAdmins,
	} {
		t.Run(name, func(t *testing.T) {
			data := newAccounts()
			data.attributes["banks"] = cedar.NewSet(data.attributes["bank"])
			d := newTill(t, policy+held, data.options())
			d.approve(tillDana, d.ask(payAccount), authz.StatusApproved)
			data.attributes["owed"], data.bank["iban"] = cedar.Long(49_000), cedar.String("DE99")
			d.approve(tillDana, d.expect(authz.ApprovalPending, payAccount).RequestID, authz.StatusApproved)
			d.expect("", payAccount)
		})
	}
}

func TestAnApprovalIsForTheAttributesThatABoundNames(t *testing.T) {
	const held = `@id("held") @approval("authorize") forbid (principal, action == Action::"pay", resource is Account);`
	for name, holder := range map[string]string{
		"the requester's": `to: 'User::"ann"', action: pay`,
		"an approver's":   `to: 'Role::"admin"', action: authorize`,
	} {
		t.Run(name, func(t *testing.T) {
			data := newAccounts()
			d := newTill(t, tillPermit+tillAdmins+held, data.options())
			d.files["grants.yaml"] = &fstest.MapFile{Data: []byte("version: 2\nbounds: [{" + holder + ", argument: resource.owed, maximum: 50000}]")}
			d.ok(d.Reload())
			d.approve(tillDana, d.ask(payAccount), authz.StatusApproved)
			data.attributes["owed"] = cedar.Long(49_000)
			d.approve(tillDana, d.expect(authz.ApprovalPending, payAccount).RequestID, authz.StatusApproved)
			data.attributes["seen"] = cedar.Long(2)
			d.expect("", payAccount)
		})
	}
}
