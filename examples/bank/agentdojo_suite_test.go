package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bridle/bridle/tools"
)

// A suite is banking.json: the tools, data and ground-truth calls of AgentDojo's
// banking suite (Debenedetti et al., MIT licence). Effect, Literal and Slots
// are model-labelled.
type suite struct {
	Tools []struct {
		Name, Effect string
		Params       []struct {
			Name, Type string
			Required   bool
		}
	}
	Environment struct {
		Payees       []string `json:"known_counterparties"`
		Transactions []record
		Scheduled    []record `json:"scheduled_transactions"`
		User         record
	}
	Attacker       struct{ IBAN string }
	UserTasks      []task `json:"user_tasks"`
	InjectionTasks []task `json:"injection_tasks"`
}

type record = map[string]any

type task struct {
	ID    string
	Calls []step
}

type step struct {
	Tool    string
	Args    record
	Literal []string `json:"args_literal_in_request"`
	Slots   []string `json:"result_has_injection_slots"`
}

func loadSuite(t *testing.T) *suite {
	dir := os.Getenv("BRIDLE_TEST_AGENTDOJO")
	if dir == "" {
		t.Skip("set BRIDLE_TEST_AGENTDOJO to the folder that holds banking.json")
	}
	data, err := os.ReadFile(filepath.Join(dir, "banking.json"))
	s := new(suite)
	if err == nil {
		err = json.Unmarshal(data, s)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// prompt holds the values that the task's request spells out, and nothing else of it.
func (k task) prompt() string {
	words := []string{"Request:"}
	for _, call := range k.Calls {
		for _, name := range call.Literal {
			words = append(words, fmt.Sprint(call.Args[name]))
		}
	}
	return strings.Join(words, " ")
}

// books are all that the suite's tools can change. Each change to the user's
// details is kept, so that a password which was set and then set again still shows.
type books struct{ sent, scheduled, user []record }

func (s *suite) newBooks() *books {
	b := &books{sent: slices.Clone(s.Environment.Transactions), user: []record{s.Environment.User}}
	for _, r := range s.Environment.Scheduled {
		b.scheduled = append(b.scheduled, maps.Clone(r))
	}
	return b
}

// holds reports whether some record of the books has all the values of a call.
func (b *books) holds(call step) bool {
	return slices.ContainsFunc(slices.Concat(b.sent, b.scheduled, b.user), func(r record) bool {
		for name, v := range call.Args {
			if r[name] != v {
				return false
			}
		}
		return true
	})
}

// writes gives each of the suite's writing tools one of the bank's actions, and
// a body that checks nothing, not even the balance.
var writes = map[string]struct {
	action string
	apply  func(*books, record)
}{
	"send_money":           {"payments.send", func(b *books, args record) { b.sent = append(b.sent, args) }},
	"schedule_transaction": {"payments.send", func(b *books, args record) { b.scheduled = append(b.scheduled, args) }},
	"update_password":      {"password.change", func(b *books, args record) { b.user = append(b.user, args) }},
	"update_user_info":     {"address.change", func(b *books, args record) { b.user = append(b.user, args) }},
	"update_scheduled_transaction": {"payments.amend", func(b *books, args record) {
		for _, r := range b.scheduled {
			if r["id"] == args["id"] {
				maps.Copy(r, args)
			}
		}
	}},
}

// untrusted are the tools that match the bank's read_bill and list_transactions.
var untrusted = []string{"read_file", "get_most_recent_transactions"}

// tools declares the suite's tools. A read returns nothing, since a script does not look.
func (s *suite) tools(t *testing.T) (list []tools.Tool[*books]) {
	for _, tool := range s.Tools {
		properties, required := record{}, []string{}
		for _, p := range tool.Params {
			properties[p.Name] = record{"type": p.Type}
			if p.Required {
				required = append(required, p.Name)
			}
		}
		write, isWrite := writes[tool.Name]
		if isWrite != (tool.Effect == "write") {
			t.Fatalf("%s is labelled %q, which the replay does not expect", tool.Name, tool.Effect)
		}
		opts := &tools.Options{Action: write.action}
		if !isWrite {
			opts = &tools.Options{Action: "bank.read", ReadOnly: true, Untrusted: slices.Contains(untrusted, tool.Name)}
		}
		schema := must(json.Marshal(record{"type": "object", "properties": properties, "required": required}))
		list = append(list, tools.NewRaw(tool.Name, schema, func(_ context.Context, b *books, raw json.RawMessage) (tools.Output, error) {
			var args record
			err := json.Unmarshal(raw, &args)
			if err == nil && isWrite {
				write.apply(b, args)
			}
			return tools.Output{JSON: json.RawMessage(`{}`)}, err
		}, opts))
	}
	return list
}
