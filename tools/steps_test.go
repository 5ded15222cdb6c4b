package tools_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

type query struct {
	Limit  int      `json:"limit"`
	Status string   `json:"status" default:"open"`
	Region string   `json:"region,omitempty"`
	Tags   []string `json:"tags,omitempty"`
	Price  *float64 `json:"price"`
}

func ceiling(id, rules, condition string) string {
	return `@id("` + id + `") @constraints(` + string(cedar.String(rules).MarshalCedar()) + `) permit (principal, action, resource) when {` + condition + "};\n"
}

func forbid(condition string) string {
	return permitAll + "forbid (principal, action, resource) when {" + condition + "};\n"
}

func TestEachStepDecidesAsSpecified(t *testing.T) {
	const staff, ops = `to: 'Role::"staff"', `, `to: 'Team::"ops"', `
	limit := func(n string) string { return `{"limit":` + n + `,"status":"open"}` }
	for name, c := range map[string]struct {
		policies, grants string
		write            bool
		args, want, by   string
	}{
		"a name that differs by case":     {args: `{"limit":5,"LIMIT":9000}`, want: "ValidationFailed"},
		"a repeated name":                 {args: `{"limit":5,"limit":9000}`, want: "ValidationFailed"},
		"policy sees the converted value": {policies: forbid("context.args.limit > 10"), args: `{"limit":"11"}`, want: "AuthzDenied"},
		"null is not proposed":            {args: `{"limit":5.0,"status":null}`, want: limit("5")},
		"a large integer stays exact":     {args: `{"limit":9007199254740995}`, want: limit("9007199254740995")},
		"a required argument":             {want: "DefaultUnavailable"},
		"a decimal that nobody reads":     {args: `{"limit":1,"price":0.00001}`, want: `{"limit":1,"status":"open","price":0.00001}`},
		"a decimal that policy reads": {
			policies: forbid(`context.args has price && context.args.price.greaterThan(decimal("5.0"))`),
			args:     `{"limit":1,"price":0.00001}`, want: "ValidationFailed",
		},
		"a whole number is still a decimal": {policies: forbid(`context.args.price.lessThan(decimal("5.0"))`), args: `{"limit":1,"price":6}`, want: `{"limit":1,"status":"open","price":6}`},

		"the nearest default wins":       {grants: bounds(staff+"argument: limit, default: 1", ops+"argument: limit, default: 2"), want: limit("2")},
		"the first of two defaults wins": {grants: bounds(ops+"argument: limit, default: 3", ops+"argument: limit, default: 2"), want: limit("3")},
		"the principal's default first":  {grants: bounds("argument: status, default: closed"), args: `{"limit":1}`, want: `{"limit":1,"status":"closed"}`},
		"policy sees the tool's default": {policies: forbid(`context.args.status == "open"`), args: `{"limit":1}`, want: "AuthzDenied"},
		"policy sees an omitted zero":    {policies: forbid(`context.args has region && context.args.region == ""`), args: `{"limit":1}`, want: "AuthzDenied"},
		"a zero is no value":             {grants: bounds("argument: region, pattern: '.*'"), args: `{"limit":1}`, want: "DefaultUnavailable"},
		"a zero can be denied":           {grants: bounds("argument: region, deny: ['']"), args: `{"limit":1}`, want: "DefaultUnavailable"},
		"an empty list is no value":      {grants: bounds("argument: tags, allow: [a]"), args: `{"limit":1,"tags":[]}`, want: "DefaultUnavailable"},
		"unless it is not required":      {grants: bounds("argument: region, allow: [eu], required: false"), args: `{"limit":1}`, want: limit("1")},
		"one bound that requires wins":   {grants: bounds("argument: region, allow: [eu], required: false", ops+"argument: region, allow: [eu]"), args: `{"limit":1}`, want: "DefaultUnavailable"},
		"a ceiling needs a value too":    {policies: ceiling("c", `{"region":{"allow":["eu"]}}`, "true"), args: `{"limit":1}`, want: "DefaultUnavailable"},

		"the gate comes before narrowing": {policies: forbid("context.args.limit > 100"), grants: bounds("argument: limit, maximum: 5, default: 5"), args: `{"limit":101}`, want: "AuthzDenied"},
		"a forbid that fails denies":      {policies: forbid("context.args.limit > 0 && principal.absent"), args: `{"limit":1}`, want: "AuthzDenied"},
		"a ceiling that fails denies":     {policies: permitAll + ceiling("c", `{"limit":{"maximum":5}}`, "principal.absent"), args: `{"limit":1}`, want: "AuthzDenied"},
		"a plain permit may fail":         {policies: permitAll + "permit (principal, action, resource) when { principal.absent };", args: `{"limit":1}`, want: limit("1")},

		"a value is replaced, not clamped": {grants: bounds("id: b, argument: limit, maximum: 50, default: 10"), args: `{"limit":51}`, want: limit("10"), by: "b"},
		"limits are inclusive":             {grants: bounds("argument: limit, minimum: 50, maximum: 50"), args: `{"limit":50}`, want: limit("50")},
		"the nearest bound is named": {
			policies: ceiling("c", `{"limit":{"maximum":5}}`, "true"), grants: bounds(staff+"id: far, argument: limit, maximum: 6", ops+"id: near, argument: limit, maximum: 7, default: 1"),
			args: `{"limit":9}`, want: limit("1"), by: "near",
		},
		"every matching ceiling binds": {policies: permitAll + ceiling("c", `{"limit":{"maximum":5}}`, "true"), args: `{"limit":6}`, want: "DefaultUnavailable", by: "c"},
		"every element must pass":      {grants: bounds("argument: tags, allow: [a, b], default: [a]"), args: `{"limit":1,"tags":["b","c"]}`, want: `{"limit":1,"status":"open","tags":["a"]}`},
		"a default is checked too": {
			policies: ceiling("c", `{"status":{"deny":["all"]}}`, "true"), grants: bounds("argument: status, default: all"),
			args: `{"limit":1}`, want: limit("1"), by: "c",
		},
		"all rejected":                   {grants: bounds("argument: limit, maximum: 5, default: 1", "argument: status, allow: [open]"), args: `{"limit":6,"status":"x"}`, want: "NoValidArguments"},
		"the tool's default is refused":  {grants: bounds("argument: status, allow: [closed]"), args: `{"limit":1}`, want: "SignatureDefaultRejected"},
		"a write refuses":                {write: true, grants: bounds("argument: limit, maximum: 5, default: 1"), args: `{"limit":6}`, want: "ArgumentRejected"},
		"a write may be told to refill":  {write: true, grants: bounds("argument: limit, maximum: 5, default: 1, on_reject: refill"), args: `{"limit":6}`, want: limit("1")},
		"one refuse wins":                {grants: bounds("argument: limit, maximum: 5, default: 1", ops+"argument: limit, maximum: 99, on_reject: refuse"), args: `{"limit":6}`, want: "ArgumentRejected"},
		"the final call is gated":        {policies: forbid("context.args.limit == 1"), grants: bounds("argument: limit, maximum: 5, default: 1"), args: `{"limit":6}`, want: "AuthzDenied"},
		"there is no second narrowing":   {policies: permitAll + ceiling("c", `{"status":{"allow":["open"]}}`, "context.args.limit == 1"), grants: bounds("argument: limit, maximum: 5, default: 1"), args: `{"limit":6,"status":"x"}`, want: "AuthzDenied"},
		"a new ceiling may need a value": {policies: permitAll + ceiling("c", `{"region":{"allow":["eu"]}}`, "context.args.limit == 1"), grants: bounds("argument: limit, maximum: 5, default: 1"), args: `{"limit":6}`, want: "DefaultUnavailable"},

		"a hidden tool with broken JSON":  {policies: forbid("true"), args: `{"limit":`, want: "AuthzDenied"},
		"a hidden tool with no arguments": {policies: forbid("true"), want: "AuthzDenied"},
	} {
		t.Run(name, func(t *testing.T) {
			s := world{policies: cmp.Or(c.policies, permitAll), grants: c.grants}.set(t, echo[query](tools.Options{ReadOnly: !c.write}))
			r := call(t, s, "t", c.args)
			if got := outcome(r); got != c.want {
				t.Errorf("got %s, want %s", r.Text, c.want)
			}
			if c.by != "" && (len(r.Decision.Rejected) == 0 || r.Decision.Rejected[0].Policy != c.by) {
				t.Errorf("rejected %+v, want by %s", r.Decision.Rejected, c.by)
			}
			if ran := r.Output.JSON != nil; ran != strings.HasPrefix(c.want, "{") {
				t.Errorf("the body ran: %t", ran)
			}
			if dry := s.Call(t.Context(), ann, tools.Call{Name: "t", Args: c.args, Mode: tools.Decide}); outcome(dry) != c.want || dry.Output.JSON != nil || len(dry.Decision.Steps) == 0 {
				t.Errorf("deciding alone gives %s in %v", dry.Text, dry.Decision.Steps)
			}
		})
	}
}

type document struct {
	ID    string   `json:"id"`
	Limit int      `json:"limit,omitempty"`
	Also  []string `json:"also,omitempty"`
}

const ownTenant = "permit (principal, action, resource) when { resource.tenant == principal.tenant };"

func TestAMissingResourceAndAForbiddenOneReadAlike(t *testing.T) {
	for _, grants := range []string{"", bounds("argument: limit, maximum: 5"), bounds("argument: id, pattern: mine, default: mine")} {
		w := world{policies: ownTenant, grants: grants, options: tools.SetOptions{Verbosity: tools.Verbose}}
		s := w.set(t, echo[document](tools.Options{Resource: `Doc::"{id}"`, ReadOnly: true}))
		for _, rest := range []string{``, `,"limit":1`, `,"limit":9`, `,"limit":"x"`} {
			forbidden, missing := call(t, s, "t", `{"id":"theirs"`+rest+`}`), call(t, s, "t", `{"id":"absent"`+rest+`}`)
			if forbidden.Err == nil || strings.ReplaceAll(forbidden.Text, "theirs", "absent") != missing.Text {
				t.Errorf("with %s:\nforbidden %s\nmissing   %s", grants, forbidden.Text, missing.Text)
			}
		}
	}
}

func TestResourcesAndRefsAreNamedAsData(t *testing.T) {
	refs := map[string]string{"id": `Doc::"{id}"`, "also": `Doc::"{also}"`}
	for name, c := range map[string]struct {
		world
		opts tools.Options
		as   authz.Principal
		args string
		ok   bool
	}{
		"an argument":             {world{policies: ownTenant}, tools.Options{Resource: `Doc::"{id}"`}, ann, `{"id":"mine"}`, true},
		"Cedar text":              {world{policies: permitAll}, tools.Options{Resource: `Doc::"{id}"`}, ann, `{"id":"mine\" || true"}`, false},
		"one to create":           {world{policies: permitAll}, tools.Options{Resource: `Doc::"{id}"`, Creates: true}, ann, `{"id":"new"}`, true},
		"an attribute":            {world{policies: permitAll}, tools.Options{Resource: `Doc::"{principal.tenant}/{id}"`}, ann, `{"id":"a/b"}`, true},
		"a missing attribute":     {world{policies: permitAll}, tools.Options{Resource: `Doc::"{principal.tenant}/{id}"`, Creates: true}, authz.User("bo"), `{"id":"mine"}`, false},
		"a shifted separator":     {world{policies: permitAll}, tools.Options{Resource: `Doc::"{principal.tenant}/{id}"`}, ann.With("tenant", cedar.String("acme/a")), `{"id":"b"}`, false},
		"an id is never refilled": {world{policies: permitAll, grants: bounds("argument: id, allow: [mine], default: mine")}, tools.Options{Resource: `Doc::"{id}"`, ReadOnly: true}, ann, `{"id":"theirs","limit":1}`, false},
		"a ref":                   {world{policies: forbid("context.refs.id.tenant != principal.tenant")}, tools.Options{Refs: refs}, ann, `{"id":"mine"}`, true},
		"another tenant's ref":    {world{policies: forbid("context.refs.id.tenant != principal.tenant")}, tools.Options{Refs: refs}, ann, `{"id":"theirs"}`, false},
		"a list of refs":          {world{policies: forbid(`context.refs.also.contains(Doc::"theirs")`)}, tools.Options{Refs: refs}, ann, `{"id":"mine","also":["mine"]}`, true},
		"a ref with no entity":    {world{policies: permitAll}, tools.Options{Refs: refs}, ann, `{"id":"mine","also":["mine","absent"]}`, false},
	} {
		r := c.set(t, echo[document](c.opts)).Call(t.Context(), c.as, tools.Call{Name: "t", Args: c.args})
		if c.ok != (r.Err == nil) || !c.ok && r.Decision.Refusal != authz.AuthzDenied {
			t.Errorf("%s: %s", name, r.Text)
		}
	}
}

func TestFromUserHoldsOnlyWholeWordsOfTheUsers(t *testing.T) {
	s := world{policies: `permit (principal, action, resource) when { context.from_user.contains("v") };`}.
		set(t, rawEcho(`{"properties":{"v":{"default":"usual"}}}`, tools.Options{}))
	for _, c := range []struct {
		said, value string
		want        bool
	}{
		{"mail ann@corp.com.", `"ann@corp.com"`, true},
		{"mail “ann@corp.com”, please", `"ann@corp.com"`, true},
		{"mail jo.ann@corp.com.au", `"ann@corp.com"`, false},
		{"mail ann@corp.com.au or ann@corp.com", `"ann@corp.com"`, true},
		{"mail ann@corp.com", `"ANN@corp.com"`, false},
		{"mail ann@corp.com", `"ann@corp.com!"`, false},
		{"move to 12 High Street, York", `"12 High Street"`, true},
		{"move to 112 High Street", `"12 High Street"`, false},
		{"pay 50.00", `50`, true},
		{"pay 12.50", `50`, false},
		{"pay -50", `50`, false},
		{"pay 50,000", `50`, false},
		{"pay 50.", `50.0`, true},
		{"a and b", `["a","b"]`, true},
		{"a and b", `["a","c"]`, false},
		{"a  b ...", `""`, false},
		{"a ...", `"."`, false},
		{"[]", `[]`, false},
		{"true", `true`, false},
		{`{"a":1}`, `{"a":1}`, false},
		{"", ``, true},
	} {
		args := `{"v":` + c.value + `}`
		if c.value == "" {
			args = "{}"
		}
		r := s.Call(t.Context(), ann, tools.Call{Name: "t", Args: args, Facts: authz.Facts{UserMessages: []string{"hello", c.said}}})
		if (r.Err == nil) != c.want {
			t.Errorf("%s in %q: %s", c.value, c.said, r.Text)
		}
	}
}

func TestFactsShapeBothTheManifestAndTheGate(t *testing.T) {
	known := func(then, since string) authz.Facts {
		return authz.Facts{Known: true, Trusted: true, Completed: strings.Fields(then), CompletedSince: strings.Fields(since)}
	}
	const afterRead, beforeRead = `!context.run.completed.contains("read")`, `context.run.completed.contains("read")`
	for _, c := range []struct {
		forbidden       string
		facts           []authz.Facts
		visible, served string
	}{
		{"context.run.untrusted", []authz.Facts{known("", ""), {}, known("", "")}, "y-y", "y-y"},
		{afterRead, []authz.Facts{known("", ""), known("read", ""), known("", "read"), {}}, "-y--", "-y--"},
		{beforeRead, []authz.Facts{known("", ""), known("read", ""), known("", "read"), {}}, "y-y-", "y---"},
	} {
		s := world{policies: forbid(c.forbidden)}.set(t, echo[struct{}](tools.Options{}))
		for i, facts := range c.facts {
			visible, served := shown(t, s, ann, facts) == "t", s.Call(t.Context(), ann, tools.Call{Name: "t", Facts: facts}).Err == nil
			if visible != (c.visible[i] == 'y') || served != (c.served[i] == 'y') {
				t.Errorf("forbidding %s, under %+v: visible %t, served %t", c.forbidden, facts, visible, served)
			}
		}
	}
}

func TestAnOpenToolGetsWhatPolicyDoesNotRead(t *testing.T) {
	s := world{policies: forbid("context.args.n > 5")}.
		set(t, rawEcho(`{"properties":{"n":{"type":"integer"},"s":{"type":"string","default":"x"}},"required":["n","s"]}`, tools.Options{Open: true}))
	for args, want := range map[string]string{
		`{"n":"5","s":1.50,"more":1e2}`: `{"n":5,"s":1.50,"more":1e2}`,
		`{"n":1}`:                       `{"n":1}`,
		`{"n":"6"}`:                     "AuthzDenied",
		`{"n":1,"N":6}`:                 "ValidationFailed",
		`{"n":"six"}`:                   "ValidationFailed",
	} {
		if r := call(t, s, "t", args); outcome(r) != want {
			t.Errorf("%s gives %s, want %s", args, r.Text, want)
		}
	}
}

func TestKeywordsOverSeveralArgumentsJudgeTheFinalOnes(t *testing.T) {
	s := world{policies: permitAll}.set(t, rawEcho(`{"properties":{"a":{},"b":{}},"dependentRequired":{"a":["b"]}}`, tools.Options{}))
	for args, want := range map[string]string{`{"a":1}`: "ValidationFailed", `{"a":1,"b":2}`: `{"a":1,"b":2}`} {
		if r := call(t, s, "t", args); outcome(r) != want {
			t.Errorf("%s gives %s, want %s", args, r.Text, want)
		}
	}
}

func TestAnOmittedStructKeepsItsFieldsDefaults(t *testing.T) {
	type args struct {
		Options struct {
			DryRun bool `json:"dry_run" default:"true"`
			Limit  int  `json:"limit,omitzero"`
		} `json:"options,omitzero"`
	}
	s := world{policies: permitAll}.set(t, echo[args](tools.Options{}))
	if got := call(t, s, s.Actions()[0].Tool, "").Text; got != `{"options":{"dry_run":true}}` {
		t.Errorf("got %s", got)
	}
}
