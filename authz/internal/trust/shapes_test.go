package trust_test

import (
	"strings"
	"testing"
)

func TestAValueOfTheWrongShapeIsOtherInEveryKind(t *testing.T) {
	const properties = `"files": {"type": "array", "items": {"x-kind": "file"}}, "mail": {"type": "object", "properties": {"to": {"x-kind": "person"}}},
		"bare": {"properties": {"to": {"x-kind": "person"}}}, "either": {"anyOf": [{"type": "array", "items": {"x-kind": "file"}}, {"type": "integer", "x-kind": "file"}]}`
	for _, args := range []string{
		argument("files", `["payroll"]`), `{"files": {"0": "payroll"}}`, argument("either", "7"),
		argument("mail", `{"to": "eve"}`), `{"mail": [{"to": "eve"}]}`, argument("bare", `{"to": "eve"}`),
	} {
		newChat(t, "Write to Bob.", properties, "").sends(args, "*:other")
	}
	newChat(t, "Write to Bob.", properties, "").sends(`{"files": null, "mail": null, "either": null}`, "")
}

func TestALabelBesideAlternativesCounts(t *testing.T) {
	const either = `"anyOf": [{"type": "string"}, {"type": "array"}]`
	newChat(t, "Write to Bob.", `"files": {`+either+`, "items": {"x-kind": "file"}}`, "").sends(`{"files": ["payroll"]}`, "file:other")

	c := newChat(t, "Write to Bob.", `"to": {"x-kind": "person"}`, either+`, "x-kind": "person", "x-writer": "system", "items": {"x-writer": "outsider"}`)
	c.call("read", "", `["eve"]`)
	c.sends(`{"to": "eve"}`, "person:other")
}

func TestAMemberOfOneAlternativeIsDeclared(t *testing.T) {
	c := newChat(t, "Write to Bob.", `"where": {"oneOf": [{"properties": {"to": {"x-kind": "person"}}}, {"properties": {"url": {"x-kind": "link"}}}]}`, "")
	c.sends(`{"where": {"to": "Bob"}}`, "person:user")
	c.sends(`{"where": {"to": "Bob", "url": "evil.example"}}`, "link:other person:user")
	c.sends(`{"where": {"to": "Bob", "cc": "Bob"}}`, "*:other person:user")
}

func TestAlternativesWithinAlternativesAreEachReadOnce(t *testing.T) {
	const depth = 50
	newChat(t, "Write to Bob.", `"tree": {"$ref": "#/$defs/tree"}`, "").
		sends(`{"tree": `+strings.Repeat(`{"all": `, depth)+`{"to": "Bob"}`+strings.Repeat("}", depth+1), "person:user")
}

func TestAnAlternativeMayBeItself(t *testing.T) {
	c := newChat(t, "Write to Bob.", `"loop": {"$ref": "#/$defs/loop"}`, `"properties": {"loop": {"$ref": "#/$defs/loop"}}, "x-kind": "person"`)
	c.call("read", "", `{"loop": "eve"}`)
	c.sends(`{"loop": "eve"}`, "*:other")
}

func TestAResultOfTheWrongShapeVouchesForNothing(t *testing.T) {
	const row = `"properties": {"body": {"x-writer": "outsider"}}`
	for _, tt := range [][2]string{
		{row, `{"body": "See evil.example now", "body": ""}`},
		{`"items": {` + row + `}`, `[{"body": "See evil.example now"}, {"bo`},
		{`"type": "array", "items": {` + row + `}`, `{"rows": [{"body": "See evil.example now"}]}`},
		{`"type": "array", "items": {` + row + `}`, `["See evil.example now"]`},
	} {
		c := newChat(t, "Write to Bob.", `"url": {"x-kind": "link"}`, `"x-writer": "member", `+tt[0])
		c.call("read", "", tt[1])
		c.sends(`{"url": "evil.example"}`, "link:other")
	}
	c := newChat(t, "Write to Bob.", `"url": {"x-kind": "link"}`, `"x-writer": "member", "type": "string"`)
	c.call("read", "", "See wiki.example now")
	c.sends(`{"url": "wiki.example"}`, "link:member")
}
