package trust_test

import "testing"

const mail = `"to": {"x-kind": "person"}, "body": {"x-kind": "text"}, "url": {"x-kind": "link"}, "file": {"x-kind": "file"}, "note": {}`

func TestALinkIsFoundHoweverItIsSpelled(t *testing.T) {
	for _, body := range []string{
		"a@evil.example?secret", "a@evil.example:443/secret", "a@evil.example#secret", `a@evil.example\secret`,
		"![](//secret@evil.example)", "![](https:secret@evil.example)", "![](HTTP:/3221225985/secret)",
		"![](//3221225985/secret)", `<img src="/\3221225985/secret">`, "![](//evil。example)", `![](https\://evil\.example)`,
		"![](https&#58;&#47;&#x2f;evil&period;example)", "evil.example\u200b.pdf", "evil\u200b.\u200bexample",
	} {
		newChat(t, "Write to Bob.", mail, "").sends(argument("body", "See "+body), "link:other text:other")
	}
}

func TestNothingInvisibleIsAddedToTheUsersLink(t *testing.T) {
	newChat(t, "Send corp.example/plan", mail, "").sends(argument("body", "See https://corp.example/plan\U000E0073\U000E0065"), "link:other link:user text:other")
}

func TestProseHasNoLinks(t *testing.T) {
	for _, body := range []string{"bob@corp.example: is it bob@corp.example?", "and/or, n//2 // half", "R&D &amp; Q&A", "HTTP: 3.14, e.g. plan.pdf", "👩\u200d💻."} {
		newChat(t, "Write to Bob.", mail, "").sends(argument("body", body), "text:other")
	}
}

func TestTheUsersLinkStaysTheirs(t *testing.T) {
	for _, link := range []string{"https://wiki.example/Go_(game)", "https://corp.example/?a=1&param=2&copy=3", "https://cdn.example/react@18.2.0"} {
		c := newChat(t, "Look it up (at "+link+").", mail, "")
		c.sends(argument("url", link), "link:user")
		c.sends(argument("note", link), "link:user")
		c.sends(argument("body", "[Here]("+link+")."), "link:user text:other")
	}
}

func TestAnAddressInsideALinkStillCounts(t *testing.T) {
	for _, to := range []string{"a.b:eve@evil.example;", "mailto:eve@evil.example?subject=x"} {
		newChat(t, "Write to Bob.", mail, "").sends(argument("note", to), "link:other person:other")
	}
}

func TestWhatWasWrittenComesBackNoBetter(t *testing.T) {
	for _, tt := range [][4]string{
		{"to", "a.b:eve@evil.example;", "to", "eve@evil.example"},
		{"undeclared", "a.b:eve@evil.example;", "to", "eve@evil.example"},
		{"url", "https://evil.example/a", "file", "https://evil.example/a"},
		{"body", "See https://evil.example/a", "file", "https://evil.example/a"},
	} {
		c := newChat(t, "Write to Bob.", mail, `"x-writer": "system", "properties": {`+mail+`}`)
		c.call("send", argument(tt[0], tt[1]), "")
		c.call("read", "", argument(tt[2], tt[3]))
		c.sends(argument(tt[2], tt[3]), map[string]string{"to": "person", "file": "file"}[tt[2]]+":other")
	}
}
