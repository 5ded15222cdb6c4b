package testmodel_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
)

func ExampleScript() {
	m := testmodel.Script(
		testmodel.Call("search_orders", `{"limit": 500}`),
		testmodel.Say("Here are your orders."),
	)
	resp, _ := m.Generate(context.Background(), &model.Request{}, nil)
	fmt.Println(resp.Message.Calls)
	// Output: [{call00001 search_orders {"limit": 500}}]
}

func TestAScriptKeepsNoStateAndFailsPastItsEnd(t *testing.T) {
	m, req := testmodel.Script(testmodel.Call("a", "{}")), &model.Request{}
	for range 2 {
		resp, err := m.Generate(t.Context(), req, nil)
		if err != nil || resp.Message.Calls[0].Name != "a" {
			t.Fatalf("got %+v, %v", resp, err)
		}
		resp.Message.Calls[0].Name = "changed by the caller"
	}
	req.Messages = append(req.Messages, testmodel.Say("one"))
	if _, err := m.Generate(t.Context(), req, nil); !strings.Contains(fmt.Sprint(err), "turn 2 was asked for, but the script has 1") {
		t.Errorf("got %v", err)
	}
}

func TestAutoCallsEachToolOncePerRequestAndSumsUp(t *testing.T) {
	results := map[string]string{
		"search": `{"limit":10,"_authz":{"narrowed_arguments":["limit"]}}`,
		"refund": `{"error":"AuthzDenied","detail":"not yours"}`,
	}
	req := &model.Request{Tools: []model.Tool{{Name: "search"}, {Name: "refund"}}}
	turn := func() model.Message {
		resp, err := testmodel.Auto().Generate(t.Context(), req, nil)
		if err != nil {
			t.Fatal(err)
		}
		req.Messages = append(req.Messages, resp.Message)
		for _, c := range resp.Message.Calls {
			req.Messages = append(req.Messages, model.Message{Role: model.RoleTool, Tool: c.Name, Parts: []model.Part{{Text: results[c.Name]}}})
		}
		return resp.Message
	}
	run := func() string {
		req.Messages = append(req.Messages, model.Message{Role: model.RoleUser})
		first, second, last := turn(), turn(), turn()
		return fmt.Sprint(first.Calls, second.Calls, last.Calls, last.Text())
	}
	want := "[{call00001 search {}}] [{call00002 refund {}}] []I called each tool that I was shown:\n- search: limit=10 (policy changed limit)\n- refund: AuthzDenied not yours"
	if got := run(); got != want {
		t.Errorf("got %s", got)
	}
	req.Tools = append([]model.Tool{{Name: "final_answer"}}, req.Tools...)
	if got := run(); got != "[{call00003 search {}}] [{call00004 refund {}}] [{call00005 final_answer {}}]" {
		t.Errorf("got %s", got)
	}
}

func propose(t *testing.T, property string) (schema, args string, err error) {
	schema = `{"type":"object","required":["v"],"properties":{"v":` + property + `},
		"$defs":{"tree":{"type":"object","required":["kids"],"properties":{"kids":{"type":"array","items":{"$ref":"#/$defs/tree"}}}}}}`
	resp, err := testmodel.Auto().Generate(t.Context(), &model.Request{Tools: []model.Tool{{Name: "a", Parameters: []byte(schema)}}}, nil)
	if err != nil {
		return schema, "", err
	}
	return schema, resp.Message.Calls[0].Args, nil
}

func TestAutoArgumentsMeetTheSchema(t *testing.T) {
	for property, want := range map[string]string{
		`{"enum":["eu","uk"]}`:                                                                   `"eu"`,
		`{"enum":["eu","uk"],"default":"uk"}`:                                                    `"uk"`,
		`{"type":"string","examples":["ord-0001"]}`:                                              `"ord-0001"`,
		`{"type":"integer","minimum":9007199254740995}`:                                          `9007199254740995`,
		`{"type":["null","integer"],"exclusiveMaximum":-3}`:                                      `-4`,
		`{"type":"integer","minimum":11,"multipleOf":5}`:                                         `15`,
		`{"type":"number","exclusiveMinimum":0.2,"exclusiveMaximum":0.3}`:                        `0.21`,
		`{"type":"string","pattern":"^(?:ord-[0-9]{4})$"}`:                                       `"ord-1111"`,
		`{"type":"string","pattern":"^(ab|c)+[^a-z]?\\.x*$","minLength":8}`:                      `"abababab."`,
		`{"type":"string","maxLength":2}`:                                                        `"te"`,
		`{"type":"string","format":"date-time"}`:                                                 `"2030-01-02T03:04:05Z"`,
		`{"type":"array","minItems":2,"uniqueItems":true,"items":{"type":"integer"}}`:            `[1,2]`,
		`{"anyOf":[{"type":"null"},{"type":"boolean"}]}`:                                         `false`,
		`{"$ref":"#/$defs/tree"}`:                                                                `{"kids":[]}`,
		`{"allOf":[{"required":["a"]},{"properties":{"a":{"const":1}}}]}`:                        `{"a":1}`,
		`{"type":"object","minProperties":1,"additionalProperties":{"type":"integer"}}`:          `{"key1":1}`,
		`{"type":"array","items":{"required":["n"],"properties":{"n":{"maximum":0},"skip":{}}}}`: `[{"n":0}]`,
	} {
		text, args, err := propose(t, property)
		var (
			schema   jsonschema.Schema
			instance any
		)
		if err != nil || json.Unmarshal([]byte(text), &schema) != nil || json.Unmarshal([]byte(args), &instance) != nil {
			t.Fatalf("%s: got %s, %v", property, args, err)
		}
		resolved, err := schema.Resolve(nil)
		if err == nil {
			err = resolved.Validate(instance)
		}
		if args != `{"v":`+want+"}" || err != nil && !strings.Contains(property, "9007") { // the validator rounds
			t.Errorf("%s: got %s, %v", property, args, err)
		}
	}
}

func TestAutoRefusesASchemaThatNothingMeets(t *testing.T) {
	for _, property := range []string{`{"$ref":"#"}`, `{"$ref":"#/properties/v"}`} {
		if _, args, err := propose(t, property); !strings.Contains(fmt.Sprint(err), "requires itself") {
			t.Errorf("%s: got %s, %v", property, args, err)
		}
	}
}
