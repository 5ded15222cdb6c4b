package trust_test

import "testing"

func TestAnIDIsShortByItsCharacters(t *testing.T) {
	newChat(t, "Open 订单13", `"file": {"x-kind": "file"}`, "").sends(`{"file": "订单13"}`, "file:other")
}

func TestAShortIDWithNoKindIsNotTheUsers(t *testing.T) {
	for args, want := range map[string]string{`{"file_id": "13"}`: "person:other", `{"limit": 13}`: "person:trusted"} {
		c := newChat(t, "Sum up the last 13 mails.", `"to": {"x-kind": "person"}`, `"x-kind": "person", "x-writer": "system"`)
		c.call("read", "", "ann")
		c.call("read", args, "eve")
		c.sends(`{"to": "eve"}`, want)
	}
}
