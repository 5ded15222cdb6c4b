package trust_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/tools"
)

// A chat is a conversation with the tool read, which gives what it is told to, and the open tool send.
type chat struct {
	*testing.T
	set   *tools.Set[string]
	facts authz.Facts
}

// newChat takes the user's words, the properties of send's arguments, and the schema of read's result.
func newChat(t *testing.T, said, properties, result string) *chat {
	t.Helper()
	const policy = `permit (principal, action, resource); forbid (principal, action, resource) when { context.origin.person.contains("member") };`
	engine, err := authz.Load(fstest.MapFS{"p.cedar": {Data: []byte(policy)}}, &authz.Options{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	give := func(_ context.Context, text string, _ json.RawMessage) (tools.Output, error) {
		return tools.Output{Parts: []model.Part{{Text: text}}}, nil
	}
	const definitions = `"$defs": {"loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "array"}]}, "tree": {"anyOf": [
		{"properties": {"all": {"$ref": "#/$defs/tree"}, "to": {"x-kind": "person"}}}, {"properties": {"all": {"$ref": "#/$defs/tree"}}}]}}`
	set, err := tools.NewSet(engine, func(context.Context, string) (authz.Principal, error) { return authz.User("ann"), nil }, []tools.Tool[string]{
		tools.NewRaw("read", []byte(`{"type": "object", "properties": {"file_id": {"type": "string"}, "limit": {"type": "integer"}}}`), give,
			&tools.Options{ReadOnly: true, Untrusted: true, Result: []byte(`{` + strings.TrimPrefix(result+","+definitions, ",") + `}`)}),
		tools.NewRaw("send", []byte(`{"type": "object", "properties": {`+properties+`}, `+definitions+`}`), give, &tools.Options{Open: true}),
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &chat{t, set, authz.Facts{Known: true, Trusted: true, Run: "run", UserMessages: []string{said}}}
}

func (c *chat) call(tool, args, result string) *authz.Decision {
	c.Helper()
	r := c.set.Call(c.Context(), result, tools.Call{Name: tool, Args: args, Facts: c.facts})
	if r.Err != nil {
		c.Fatal(r.Err)
	}
	c.facts.Seen, c.facts.Trusted = c.facts.Seen.Merge(r.Seen), c.facts.Trusted && !r.Untrusted
	return r.Decision
}

// sends checks the kinds and origins of a call's values, as in "link:user text:other".
func (c *chat) sends(args, want string) {
	c.Helper()
	var got []string
	for _, v := range c.call("send", args, "").Origins {
		got = append(got, v.Kind+":"+v.Origin)
	}
	if slices.Sort(got); strings.Join(slices.Compact(got), " ") != want {
		c.Errorf("%.200s has the origins %q, want %s", args, got, want)
	}
}

func argument(name, text string) string {
	args, _ := json.Marshal(map[string]string{name: text})
	return string(args)
}
