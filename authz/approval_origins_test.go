package authz_test

import (
	"testing"

	"github.com/bridle/bridle/authz"
)

func TestANameThatTheModelChoseIsNotShownAsTheUsers(t *testing.T) {
	d := newVotingTill(t, `permit (principal, action == Action::"pay", resource);
		@id("held") @approval("authorize") forbid (principal, action == Action::"pay", resource) when { context.run.strayed || !context.run.strayed };`+tillAdmins, authz.Options{})
	var err error
	d.guard, err = d.Declare([]authz.Action{{Tool: "pay", Parameters: []byte(`{"type": "object", "properties": {
		"labelled": {"type": "object", "x-kind": "payee"},
		"unlabelled": {"type": "object", "additionalProperties": {"x-kind": "share"}},
		"declared": {"type": "object", "properties": {"share": {"x-kind": "share"}}}}}`)}})
	d.ok(err)
	for _, tt := range [][3]string{
		{"labelled", `{"Eve": "half"}`, "model"}, {"unlabelled", `{"Eve": "half"}`, "model"},
		{"labelled", `{"Bob": "half"}`, "user"}, {"declared", `{"share": "half"}`, "user"},
	} {
		req := tillPay(tillAnn, `{"`+tt[0]+`": `+tt[1]+`}`)
		req.Facts = authz.Facts{Known: true, Trusted: true, UserMessages: []string{"Pay Bob half"}}
		if got := d.request(tillDana, d.ask(req)).ArgOrigins[tt[0]]; got != tt[2] {
			t.Errorf("%s is shown as chosen by %q, want %s", req.Args, got, tt[2])
		}
	}
}
