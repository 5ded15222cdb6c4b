package admission_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/serve/admission"
)

const (
	allowAll = `permit (principal, action, resource);`
	holdAll  = allowAll + `@id("hold") @approval("approve") forbid (principal is ServiceAccount, action, resource);`
	key      = "a key that is long enough"
)

type webhook struct {
	t       *testing.T
	handler http.Handler
	engine  *authz.Engine
	log     *audit.Memory
}

func load(policy, grants, key string) (h webhook, err error) {
	quiet := slog.New(slog.DiscardHandler)
	h.log = new(audit.Memory)
	dir := fstest.MapFS{"policy.cedar": {Data: []byte(policy)}, "grants.yaml": {Data: []byte("bounds: [" + grants + "]")}}
	if h.engine, err = authz.Load(dir, &authz.Options{Audit: admission.WithoutDiffs(h.log), Logger: quiet}); err == nil {
		h.handler, err = admission.New(h.engine, admission.Options{Key: []byte(key), Logger: quiet})
	}
	return h, err
}

func start(t *testing.T, policy, grants string) webhook {
	t.Helper()
	h, err := load(policy, grants, key)
	if err != nil {
		t.Fatal(err)
	}
	h.t = t
	return h
}

// review returns one for "OPERATION GROUP/RESOURCE/SUBRESOURCE KIND" on shop/web. rest is the request's other members.
func review(what, rest string) string {
	words := strings.Fields(what)
	on := strings.Split(words[1], "/")
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "1", "operation": %q,
		"resource": {"group": %q, "resource": %q}, "subResource": %q, "kind": {"kind": %q}, "namespace": "shop", "name": "web",
		"userInfo": {"username": "system:serviceaccount:agents:ops", "groups": ["bots"]}, %s}}`, words[0], on[0], on[1], on[2], words[2], rest)
}

func update(before, after string) string {
	return review("UPDATE example.com/widgets/ Widget", `"oldObject": `+before+`, "object": `+after)
}

// ask returns "" if a review is allowed, and otherwise the refusal or the HTTP error.
func (h webhook) ask(body string) string {
	h.t.Helper()
	r, w := httptest.NewRequest(http.MethodPost, admission.Path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	if h.handler.ServeHTTP(w, r); w.Code != http.StatusOK {
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	var answer struct {
		Response struct {
			UID     string
			Allowed bool
			Status  struct{ Message string }
		}
	}
	err := json.Unmarshal(w.Body.Bytes(), &answer)
	if r := answer.Response; err != nil || r.UID != "1" || r.Allowed != (r.Status.Message == "") {
		h.t.Fatalf("the answer is %s (%v)", w.Body, err)
	}
	return answer.Response.Status.Message
}

func (h webhook) waiting() []*authz.ApprovalRequest {
	h.t.Helper()
	requests, err := h.engine.Requests(h.t.Context(), authz.User("dana"))
	if err != nil {
		h.t.Fatal(err)
	}
	return requests
}

func decode(t *testing.T, text []byte) (v map[string]any) {
	t.Helper()
	if err := json.Unmarshal(text, &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func TestWhatPolicySees(t *testing.T) {
	const pod = `{"hostNetwork": true, "containers": [{"image": "b"}, {"image": "b"}], "initContainers": [{"image": "a"}],
		"ephemeralContainers": [{"image": "c", "securityContext": {"privileged": true}}], "volumes": [{"hostPath": {"path": "/"}}, {"image": {"reference": "d"}}]}`
	for name, c := range map[string]struct{ review, action, args string }{
		"a pod anywhere in a custom resource": {
			review("CREATE example.com/widgets/ Widget", `"object": {"metadata": {"labels": {"a": "1"}}, "spec": {"replicas": 3, "workers": [{"template": {"spec": `+pod+`}}]}}`), "k8s.create",
			`{"object": "shop/widgets.example.com/web", "replicas": 3, "labels": {"a": "1"}, "old_labels": {}, "images": ["a", "b", "c", "d"], "privileged": true, "host_path": true, "host_network": true}`,
		},
		"the node's network, in a custom resource with no containers": {
			review("CREATE example.com/widgets/ Widget", `"object": {"spec": {"image": "a", "hostNetwork": true, "containers": []}}`), "k8s.create",
			`{"object": "shop/widgets.example.com/web", "labels": {}, "old_labels": {}, "host_network": true}`,
		},
		"the node's files and a privileged step, likewise": {
			review("CREATE example.com/widgets/ Widget", `"object": {"spec": {"volumes": [{"hostPath": {}}], "steps": [{"securityContext": {"privileged": true}}]}}`), "k8s.create",
			`{"object": "shop/widgets.example.com/web", "labels": {}, "old_labels": {}, "privileged": true, "host_path": true}`,
		},
		"settings that stand apart from the containers": {
			review("CREATE example.com/widgets/ Widget", `"object": {"spec": {"all": {"hostNetwork": true, "securityContext": {"windowsOptions": {"hostProcess": true}}},
				"sidecars": {"containers": [{"image": "a"}]}}}`), "k8s.create",
			`{"object": "shop/widgets.example.com/web", "labels": {}, "old_labels": {}, "images": ["a"], "privileged": true, "host_path": false, "host_network": true}`,
		},
		"text that only looks like a setting": {
			review("CREATE /configmaps/ ConfigMap", `"object": {"data": {"hostNetwork": "true"}}`), "k8s.create", `{"object": "shop/configmaps/web", "labels": {}, "old_labels": {}}`,
		},
		"a plain pod": {
			review("DELETE /pods/ Pod", `"oldObject": {"metadata": {"labels": {"a": "1"}}, "spec": {"containers": [{"image": "a", "securityContext": {"privileged": false}}]}}`), "k8s.delete",
			`{"object": "shop/pods/web", "labels": {"a": "1"}, "old_labels": {"a": "1"}, "images": ["a"], "privileged": false, "host_path": false, "host_network": false}`,
		},
		"every value under what an update adds": {
			update(`{"metadata": {"resourceVersion": "1", "labels": {"a": "1"}}, "x": [1, 2], "y": 1, "status": {"n": 1}}`,
				`{"metadata": {"resourceVersion": "2", "labels": {"a.io/b": "2"}}, "x": [3, 4, {"deep": {}}], "y": {"z": 1}, "status": {"n": 1}}`), "k8s.update",
			`{"object": "shop/widgets.example.com/web", "labels": {"a.io/b": "2"}, "old_labels": {"a": "1"},
				"changed": ["metadata.labels.a", "metadata.labels[\"a.io/b\"]", "x[]", "x[].deep", "y", "y.z"]}`,
		},
		"a scale to nothing, with no labels": {
			review("UPDATE apps/deployments/scale Scale", `"oldObject": {"spec": {"replicas": 2}}, "object": {"spec": {}}`), "k8s.update",
			`{"object": "shop/deployments.apps/web", "replicas": 0, "changed": ["spec.replicas"]}`,
		},
		"an eviction, whose labels are not the pod's": {
			review("CREATE /pods/eviction Eviction", `"object": {"metadata": {"labels": {"a": "1"}}}`), "k8s.delete", `{"object": "shop/pods/web"}`,
		},
		"a command, in order": {
			review("CONNECT /pods/exec PodExecOptions", `"object": {"command": ["sh", "-c", "echo 'a b'", ""]}`), "k8s.connect",
			`{"object": "shop/pods/web", "command": "sh -c 'echo '\\''a b'\\''' ''"}`,
		},
		"a namespace, which is in itself": {
			review("CREATE /namespaces/ Namespace", `"object": {}`), "k8s.create", `{"object": "web/namespaces/web", "labels": {}, "old_labels": {}}`,
		},
		"an object in no namespace": {
			strings.Replace(review("DELETE /nodes/ Node", `"oldObject": {}`), `"shop"`, `""`, 1), "k8s.delete", `{"object": "nodes/web", "labels": {}, "old_labels": {}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, `permit (principal == ServiceAccount::"agents/ops", action, resource) when { principal in Group::"bots" };`, "")
			if refusal := h.ask(c.review); refusal != "" {
				t.Fatal(refusal)
			}
			record := h.log.Records()[0]
			got := decode(t, record.Arguments)
			for _, plain := range []string{"group", "kind", "resource", "subresource", "namespace", "name", "hash"} {
				delete(got, plain)
			}
			if diff := cmp.Diff(decode(t, []byte(c.args)), got); diff != "" || record.Action != c.action {
				t.Errorf("%s, with (-want +got):\n%s", record.Action, diff)
			}
		})
	}
}

func TestABadReviewIsRefused(t *testing.T) {
	good := review("CREATE /configmaps/ ConfigMap", `"object": {}`)
	with := func(old, replacement string) string { return strings.Replace(good, old, replacement, 1) }
	var many strings.Builder
	for i := range 100_000 {
		fmt.Fprintf(&many, `"key-%d": 1,`, i)
	}
	h := start(t, allowAll, "")
	if refusal := h.ask(with(`"uid"`, `"addedLater": 1, "uid"`)); refusal != "" {
		t.Errorf("a member that is new to this program: %s", refusal)
	}
	for _, c := range []struct{ review, want string }{
		{"", "400 The body is empty"},
		{"null", "400 The review is refused"},
		{"[]", "400 The review is refused"},
		{good[:len(good)-1], "400 The body is not valid JSON"},
		{with(`"object": {}`, `"object": {}, "object": {}`), "400 The body is not valid JSON"},
		{with(`{}`, `{"data": "`+strings.Repeat("x", 8<<20)+`"}`), "413 The body is larger than the limit"},
		{with(`"uid": "1"`, `"uid": ""`), "400 The review is refused: the review's request must have a uid"},
		{with("/v1", "/v1beta1"), "only an AdmissionReview of admission.k8s.io/v1"},
		{with("system:serviceaccount:agents:ops", ""), "must have a uid, a user"},
		{with("CREATE", "PATCH"), `the operation "PATCH" is unknown`},
		{with("CREATE", "UPDATE"), "oldObject is missing"},
		{with("CREATE", "DELETE"), "oldObject is missing"},
		{with(`{}`, `null`), "object is missing"},
		{with(`{}`, `{}, "dryRun": "true"`), `wrong type at "/request/dryRun"`},
		{with(`{}`, `{"spec": {"replicas": "50"}}`), "spec.replicas is not a whole number"},
		{with(`{}`, strings.Repeat(`{"a":`, 300)+"1"+strings.Repeat("}", 300)), "limit of 256 levels"},
		{update(`{}`, `{"`+strings.Repeat("x", 1<<20)+`": {`+many.String()+`"last": 1}}`), "a path of more than the limit"},
		{update(`{}`, `{`+many.String()+`"last": 1}`), "the paths that it alters take more than the limit"},
	} {
		if got := h.ask(c.review); !strings.Contains(got, c.want) {
			t.Errorf("%.300s\ngives %q, want %q", c.review, got, c.want)
		}
	}
}

func TestADryRunGetsTheAnswerOfTheRealCommand(t *testing.T) {
	const bound = `{to: 'Group::"bots"', action: k8s.create, argument: replicas, maximum: 10, `
	for name, c := range map[string]struct{ policy, grants, spec, want string }{
		"a bound that would refill":  {allowAll, bound + `default: 3, on_reject: refill}`, `{"replicas": 11}`, "Policy refuses this change: replicas must be at most 10."},
		"and that then would wait":   {holdAll, bound + `default: 3, on_reject: refill}`, `{"replicas": 11}`, "Policy refuses this change: replicas must be at most 10."},
		"a default that would fill":  {holdAll, bound + `default: 3}`, `{}`, "it must give replicas"},
		"a default that is not used": {allowAll, bound + `default: 3}`, `{"replicas": 10}`, ""},
		"a value that is required":   {allowAll, bound + `required: true}`, `{}`, "Nothing was done; these need a value and have no default: replicas."},
		"the tool's own default":     {allowAll, `{to: 'Group::"bots"', action: k8s.create, argument: kind, deny: [Widget], on_reject: refill}`, `{}`, "kind must not be any of"},
		"a rule on results":          {holdAll + `@id("hide") @hide_fields("*") forbid (principal, action == Action::"k8s.create", resource);`, "", `{}`, "is not permitted"},
		"a rule on what is absent":   {allowAll + `forbid (principal, action == Action::"k8s.create", resource) when { context.args.privileged };`, "", `{}`, "is not permitted"},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, c.policy, c.grants)
			ask := func(dry bool) string {
				return h.ask(review("CREATE example.com/widgets/ Widget", fmt.Sprintf(`"object": {"spec": %s}, "dryRun": %t`, c.spec, dry)))
			}
			dry, wet := ask(true), ask(false)
			if dry != wet || !strings.Contains(wet, c.want) || (wet == "") != (c.want == "") || len(h.waiting()) > 0 {
				t.Errorf("the dry run gives %q and the command %q, want %q and no request", dry, wet, c.want)
			}
		})
	}
}

func TestAnApprovalIsForOneChange(t *testing.T) {
	deletion := func(object, options string) string {
		return review("DELETE apps/deployments/ Deployment", `"oldObject": `+object+`, "options": `+options)
	}
	service := func(ip, managed string) string {
		return review("CREATE /services/ Service", `"object": {"metadata": {"managedFields": `+managed+`}, "spec": {"clusterIP": "`+ip+`"}}`)
	}
	for name, c := range map[string]struct {
		approved, sent string
		runs           bool
	}{
		"members in another order":        {update(`{}`, `{"a": 1, "b": 2}`), update(`{}`, `{"b": 2, "a": 1}`), true},
		"a status that moved by itself":   {deletion(`{"status": {"n": 1}}`, `null`), deletion(`{"status": {"n": 2}}`, `null`), true},
		"a status that the request sets":  {update(`{}`, `{"status": {"n": 1}}`), update(`{}`, `{"status": {"n": 2}}`), false},
		"a name like one that is ignored": {update(`{}`, `{"metadata": {"Generation": 1}}`), update(`{}`, `{"metadata": {"Generation": 2}}`), false},
		"an object that changed since":    {update(`{"a": 1}`, `{"a": 1, "b": 1}`), update(`{"a": 2}`, `{"a": 2, "b": 1}`), false},
		"another object of the same name": {deletion(`{"metadata": {"uid": "a"}}`, `{}`), deletion(`{"metadata": {"uid": "b"}}`, `{}`), false},
		"another way of deleting":         {deletion(`{}`, `{"propagationPolicy": "Orphan"}`), deletion(`{}`, `{"propagationPolicy": "Background"}`), false},
		"an address that was assigned":    {service("10.0.0.1", `[{}]`), service("10.0.0.2", `[{}]`), true},
		"an address that was chosen":      {service("10.0.0.1", `[{}]`), service("10.0.0.2", `[{"fieldsV1": {"f:spec": {"f:clusterIP": {}}}}]`), false},
		"an address of unknown origin":    {service("10.0.0.1", `[]`), service("10.0.0.2", `[]`), false},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, holdAll, "")
			h.ask(c.approved)
			if _, err := h.engine.Approve(t.Context(), authz.User("dana"), h.waiting()[0].ID); err != nil {
				t.Fatal(err)
			}
			if refusal := h.ask(c.sent); (refusal == "") != c.runs {
				t.Errorf("the answer is %q", refusal)
			}
		})
	}
}

func TestTheApproverAloneSeesTheDiff(t *testing.T) {
	for name, c := range map[string]struct{ review, want string }{
		"what is changed, added and removed": {
			update(`{"a": 1, "gone": [true]}`, `{"a": 9007199254740993, "b": null}`),
			`[{"path":"a","old":1,"new":9007199254740993},{"path":"b","new":null},{"path":"gone[0]","old":true}]`,
		},
		"no value of a Secret": {
			review("UPDATE /secrets/ Secret", `"oldObject": {"data": {"a": "b2xk"}}, "object": {"metadata": {"annotations": {"copy": "bmV3"}, "labels": {"l": "1"}}, "data": {"a": "bmV3"}}`),
			`[{"path":"data.a","old":"(hidden)","new":"(hidden)"},{"path":"metadata.annotations.copy","new":"(hidden)"},{"path":"metadata.labels.l","new":"1"}]`,
		},
		"how something is deleted": {
			review("DELETE /pods/ Pod", `"oldObject": {"kind": "Pod"}, "options": {"kind": "DeleteOptions", "gracePeriodSeconds": 0}`),
			`[{"path":"options.gracePeriodSeconds","new":0},{"path":"kind","old":"Pod"}]`,
		},
		"that something is left out": {
			update(`{}`, `{"padding": "`+strings.Repeat("x", 2<<20)+`", "a": 1}`),
			`[{"path":"(not shown)","new":"This change is too large to show whole. Values left out: 1."},{"path":"a","new":1}]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, holdAll, "")
			h.ask(c.review)
			request := h.waiting()[0]
			if got := string(request.Derived); got != `{"diff":`+c.want+`}` {
				t.Errorf("got %.1000s, want %s", got, c.want)
			}
			own, err := h.engine.Request(t.Context(), authz.Principal{UID: request.Requester}, request.ID)
			records, _ := json.Marshal(h.log.Records())
			if err != nil || own.Derived != nil || strings.Contains(string(records), `"diff"`) {
				t.Errorf("the requester sees %+v (%v), and the log has %s", own, err, records)
			}
		})
	}
}

func TestTheHashRestsOnTheKey(t *testing.T) {
	hash := func(key string) any {
		h, err := load(allowAll, "", key)
		if h.t = t; err != nil || h.ask(review("CREATE /secrets/ Secret", `"object": {"data": {"pin": "MTIzNA=="}}`)) != "" {
			t.Fatal("it was not allowed", err)
		}
		return decode(t, h.log.Records()[0].Arguments)["hash"]
	}
	if first, again, other := hash(key), hash(key), hash(key+"!"); first != again || first == other {
		t.Errorf("the hashes are %s, %s and, under another key, %s", first, again, other)
	}
}

func TestMistakesStopTheLoad(t *testing.T) {
	const forbid = allowAll + `forbid (principal, action == Action::"k8s.update", resource) when `
	for _, c := range []struct{ policy, key, want string }{
		{forbid + `{ context.args.replicsa > 3 };`, key, "did you mean replicas?"},
		{allowAll, "short", "at least 16 bytes"},
	} {
		if _, err := load(c.policy, "", c.key); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAProxysPortDoesNotMakeItAnotherObject(t *testing.T) {
	proxy := func(resource, name string) string {
		return strings.Replace(review("CONNECT /"+resource+"/proxy ProxyOptions", `"object": {"path": "/"}`), `"web"`, `"`+name+`"`, 1)
	}
	for _, resource := range []string{"pods", "services"} {
		h := start(t, allowAll+`forbid (principal, action, resource == Object::"shop/`+resource+`/web");`, "")
		for _, name := range []string{"web", "web:", "web:80", "https:web:", "https:web:443", ":web:80"} {
			if h.ask(proxy(resource, name)) == "" {
				t.Errorf("%s/%s is allowed", resource, name)
			}
		}
		if refusal := h.ask(proxy(resource, "other:web")); refusal != "" {
			t.Error(refusal)
		}
	}

	h := start(t, holdAll, "")
	h.ask(proxy("pods", "web:80"))
	request := h.waiting()[0]
	if _, err := h.engine.Approve(t.Context(), authz.User("dana"), request.ID); err != nil || !strings.Contains(string(request.Derived), `"web:80"`) {
		t.Fatalf("the approver sees %s (%v)", request.Derived, err)
	}
	if h.ask(proxy("pods", "web:9000")) == "" || h.ask(proxy("pods", "web:80")) != "" {
		t.Error("the approval is not for its port alone")
	}
}
