package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/bridle/bridle/internal/app/cli"
)

var recordReviews = flag.Bool("record-reviews", false, "rewrite "+recordedReviews+" from the real API server")

const (
	recordedReviews = "testdata/kubernetes/reviews.jsonl"
	needsApproval   = "This change needs approval: run the same command again once a person has approved request "
)

// A move is one kubectl command, made under the starter's policy after those before it.
type move struct {
	name, as, command string
	// refused is in the webhook's refusal. If it is empty, the webhook refuses nothing.
	refused string
	// prints is in what kubectl prints, where only a real cluster can tell.
	prints string
	// vote is cast on the request that the refusal names, once its diff is seen to have shows.
	vote, shows string
}

var kubectlMoves = []move{
	{name: "a scale within bounds", as: "ops", command: "-n staging scale deployment web --replicas=10"},
	{name: "a scale above", as: "ops", command: "-n staging scale deployment web --replicas=11", refused: "Policy refuses this change: replicas must be at most 10."},
	{name: "a dry run of that", as: "ops", command: "-n staging scale deployment web --replicas=11 --dry-run=server", refused: "Policy refuses this change: replicas must be at most 10."},
	{name: "an apply above", as: "ops", command: "apply -f web-large.yaml", refused: "replicas must be at most 10"},
	{name: "neither took effect", as: "admin", command: "-n staging get deployment web -o jsonpath=has-{.spec.replicas}.", prints: "has-10."},
	{name: "a user who is not matched", as: "sam", command: "-n staging scale deployment web --replicas=50"},
	{name: "a user who is matched, and has no permit", as: "robot", command: "-n staging scale deployment web --replicas=1", refused: `k8s.update on Object::"staging/deployments.apps/web" is not permitted`},
	{name: "a question is no change", as: "ops", command: "auth can-i get pods", prints: "yes"},
	{name: "a privileged pod inside a CronJob", as: "ops", command: "create -f cronjob.yaml", refused: "A pod may not be privileged"},
	{name: "a privileged ephemeral container", as: "ops", command: "-n staging debug web-1 --image=tools:1 --container=probe --profile=sysadmin", refused: "A pod may not be privileged"},

	{name: "a dry run opens no request", as: "ops", command: "-n production delete configmap old --dry-run=server", refused: "which a dry run does not ask for"},
	{name: "a delete waits", as: "ops", command: "-n production delete configmap old", refused: needsApproval, vote: "approve", shows: `{"path":"data.note","old":"kept-from-the-log"}`},
	{name: "a dry run spends no approval", as: "ops", command: "-n production delete configmap old --dry-run=server"},
	{name: "another agent cannot spend it", as: "janitor", command: "-n production delete configmap old", refused: needsApproval, vote: "deny"},
	{name: "a denial holds", as: "janitor", command: "-n production delete configmap old", refused: "A person denied this call, so nothing was done; their reason: Later."},
	{name: "the approved delete runs", as: "ops", command: "-n production delete configmap old", prints: "deleted"},
	{name: "the object is made again", as: "admin", command: "-n production create configmap old --from-literal=note=kept-from-the-log"},
	{name: "and is not deleted twice", as: "ops", command: "-n production delete configmap old", refused: needsApproval, vote: "deny"},
	{name: "a scale waits", as: "ops", command: "-n production scale deployment web --replicas=0", refused: needsApproval, vote: "approve", shows: `[{"path":"spec.replicas","old":2,"new":0}]`},
	{name: "the approved scale runs", as: "ops", command: "-n production scale deployment web --replicas=0"},
	{name: "the scale is undone", as: "admin", command: "-n production scale deployment web --replicas=2"},
	{name: "the very same change does not run twice", as: "ops", command: "-n production scale deployment web --replicas=0", refused: needsApproval, vote: "deny"},

	{name: "an apply waits", as: "ops", command: "apply -f web-2.yaml", refused: needsApproval, vote: "approve", shows: `{"path":"spec.template.spec.containers[0].image","old":"web:1","new":"web:2"}`},
	{name: "altered, it waits again", as: "ops", command: "apply -f web-2-altered.yaml", refused: needsApproval, vote: "deny", shows: `env[0].name","new":"DEBUG"}`},
	{name: "the status moves", as: "admin", command: `-n production patch deployment web --subresource=status --type=merge -p {"status":{"replicas":1}}`},
	{name: "as approved, it runs", as: "ops", command: "apply -f web-2.yaml", prints: "configured"},

	{name: "a Secret waits", as: "ops", command: "apply -f secret.yaml", refused: needsApproval, vote: "approve", shows: `{"path":"data.password","new":"(hidden)"}`},
	{name: "with other data, it waits again", as: "ops", command: "apply -f secret-altered.yaml", refused: needsApproval, vote: "deny"},
	{name: "the approved Secret is made", as: "ops", command: "apply -f secret.yaml", prints: "created"},
	{name: "a Job waits", as: "ops", command: "-n production create job once --image=report:1", refused: needsApproval, vote: "approve"},
	{name: "and runs with another uid in its labels", as: "ops", command: "-n production create job once --image=report:1"},
	{name: "a Service waits", as: "ops", command: "-n production create service nodeport web --tcp=80", refused: needsApproval, vote: "approve"},
	{name: "but not for a port that the agent chose", as: "ops", command: "-n production create service nodeport web --tcp=80 --node-port=30080", refused: needsApproval, vote: "deny", shows: "30080"},
	{name: "and runs with another address and port", as: "ops", command: "-n production create service nodeport web --tcp=80"},
	{name: "a Pod waits", as: "ops", command: "-n production run shell --image=tools:1", refused: needsApproval, vote: "approve"},
	{name: "and runs with another name for its token", as: "ops", command: "-n production run shell --image=tools:1"},
	{name: "an exec opens one request", as: "ops", command: "-n staging exec web-1 -- cat /etc/hosts", refused: needsApproval, vote: "deny", shows: `{"path":"command[1]","new":"/etc/hosts"}`},

	{name: "a dry eviction spends no budget", as: "ops", command: "create --raw /api/v1/namespaces/staging/pods/web-1/eviction -f eviction-dry.json"},
	{name: "and evicts nothing", as: "admin", command: "-n staging get pod web-1"},
	{name: "an eviction is the second deletion", as: "ops", command: "create --raw /api/v1/namespaces/staging/pods/web-1/eviction -f eviction.json"},
	{name: "each item of a collection counts", as: "ops", command: "delete --raw /api/v1/namespaces/staging/configmaps?labelSelector=scrap", refused: `The budget "three-deletions-an-hour" refuses`},
	{name: "so only one went", as: "admin", command: "-n staging get configmaps -l scrap -o jsonpath=[{.items[*].metadata.name}]", prints: "[scrap-2 scrap-3]"},
	{name: "another agent has its own budget", as: "janitor", command: "-n staging delete configmap scrap-2"},
}

// A runningWebhook is 'bridle admit' on the starter's policy.
type runningWebhook struct {
	url, adminURL, dir string
	stop               func() ran
}

func (g *runningWebhook) engine() []string {
	return []string{"--policies", "starter-kubernetes", "--store", filepath.Join(g.dir, "bridle.db")}
}

// startWebhook keeps its store and its audit log in dir.
func startWebhook(t testing.TB, dir string, flags ...string) *runningWebhook {
	t.Helper()
	g, root, ended := &runningWebhook{dir: dir}, rootCommand(), make(chan ran, 1)
	said, stdout := io.Pipe()
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		var log bytes.Buffer
		root.SetOut(stdout)
		root.SetErr(&log)
		args := append(g.engine(), "--json", "--audit", filepath.Join(dir, "audit.jsonl"), "--listen", "127.0.0.1:0", "--approvals-url", "https://approvals.example.com/")
		status := cli.Run(ctx, root, append(append([]string{"admit"}, args...), flags...))
		stdout.Close()
		ended <- ran{status: status, stderr: log.String()}
	}()
	g.stop = sync.OnceValue(func() ran { interrupt(); return <-ended })
	t.Cleanup(func() { g.stop() })
	var first addresses
	if json.NewDecoder(said).Decode(&first) != nil {
		t.Fatal(g.stop().stderr)
	}
	g.url, g.adminURL = first.URL, first.AdminURL
	return g
}

var requestLink = regexp.MustCompile(`request (\S+) at https://approvals\.example\.com/#(\S+)`)

// follow checks the webhook's part in what a move printed, and casts the move's vote.
func (g *runningWebhook) follow(t *testing.T, m move, output string) {
	t.Helper()
	if !strings.Contains(output, m.refused) || (m.refused != "") != strings.Contains(output, "denied the request") {
		t.Fatalf("%s: want the refusal %q, got:\n%s", m.name, m.refused, output)
	}
	if m.vote == "" {
		return
	}
	as := append(g.engine(), "--as", `User::"dana"`)
	var waiting []struct {
		ID      string
		Derived json.RawMessage
	}
	bridle(t, append([]string{"approvals", "list", "--json"}, as...)...).want(cli.Done).decode(&waiting)
	link := requestLink.FindStringSubmatch(output)
	if len(waiting) != 1 || link == nil || link[1] != waiting[0].ID || link[2] != waiting[0].ID {
		t.Fatalf("%s: %d requests wait, after:\n%s", m.name, len(waiting), output)
	}
	var diff bytes.Buffer
	if mustWork(t, json.Compact(&diff, waiting[0].Derived)); !strings.Contains(diff.String(), m.shows) {
		t.Errorf("%s: the diff lacks %s:\n%s", m.name, m.shows, &diff)
	}
	if m.vote == "deny" {
		as = append(as, "--reason", "Later.")
	}
	bridle(t, append([]string{"approvals", m.vote, waiting[0].ID}, as...)...).want(cli.Done)
}

// checkWhatIsKept stops the webhook once the moves are made, and reads all that it has written.
func (g *runningWebhook) checkWhatIsKept(t *testing.T) {
	t.Helper()
	ended, log := g.stop(), filepath.Join(g.dir, "audit.jsonl")
	kept := map[string]string{"the log": ended.stderr}
	paths, _ := filepath.Glob(filepath.Join(g.dir, "*"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		mustWork(t, err)
		kept[path] = string(text)
	}
	for where, text := range kept {
		for _, secret := range []string{"first-made-up-password", "other-made-up-password"} {
			if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret))) {
				t.Errorf("%s holds a Secret's data", where)
			}
		}
	}
	if ended.status != cli.Done || strings.Contains(ended.stderr, "tools.json") {
		t.Errorf("the webhook ended with status %d:\n%s", ended.status, ended.stderr)
	}
	if strings.Contains(kept[log], "kept-from-the-log") || !strings.Contains(kept[log], `"images":["web:2"]`) || !strings.Contains(kept[log], `"name":"scrap-1"`) {
		t.Errorf("the audit log must have the arguments, and no diff:\n%.2000s", kept[log])
	}
	bridle(t, "audit", "verify", log).want(cli.Done)
	bridle(t, "audit", "replay", log, "--policies", "starter-kubernetes").want(cli.Done)
}

// A recordedReview is one that the real API server sent for a move.
type recordedReview struct {
	Move   string          `json:"move"`
	Review json.RawMessage `json:"review"`
}

// postReview returns the webhook's refusal as the API server words it, or "".
func postReview(t *testing.T, client *http.Client, url string, review []byte) (string, error) {
	t.Helper()
	response, err := client.Post(url, "application/json", bytes.NewReader(review))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Response struct {
			Allowed bool
			Status  struct{ Message string }
		}
	}
	if mustWork(t, json.NewDecoder(response.Body).Decode(&answer)); answer.Response.Allowed {
		return "", nil
	}
	return "denied the request: " + answer.Response.Status.Message + "\n", nil
}

func TestAdmitAnswersRecordedReviews(t *testing.T) {
	text, err := os.ReadFile(recordedReviews)
	mustWork(t, err)
	reviews := map[string][]json.RawMessage{}
	for line := range bytes.Lines(text) {
		var r recordedReview
		mustWork(t, json.Unmarshal(line, &r))
		reviews[r.Move] = append(reviews[r.Move], r.Review)
	}
	g := startWebhook(t, t.TempDir())
	for _, m := range kubectlMoves {
		if governed := m.as != "admin" && m.as != "sam" && !strings.HasPrefix(m.command, "auth"); governed != (reviews[m.name] != nil) {
			t.Fatalf("%s: %d reviews are recorded: run TestAdmitGovernsARealCluster with -record-reviews", m.name, len(reviews[m.name]))
		}
		var output string
		for _, review := range reviews[m.name] {
			refusal, err := postReview(t, http.DefaultClient, g.url, review)
			mustWork(t, err)
			output += refusal
		}
		if g.follow(t, m, output); m.name == "an apply waits" { // an approval outlasts the process that asked for it
			g.stop()
			g = startWebhook(t, g.dir)
		}
	}
	g.checkWhatIsKept(t)
}

func TestAdmitGovernsARealCluster(t *testing.T) {
	address := freeAddress(t)
	c := startCluster(t, address)
	g := startWebhook(t, t.TempDir(), c.webhookFlags(address)...)
	url, nextMove := g.url, func(string) {}
	if *recordReviews {
		url, nextMove = recordThrough(t, c, g.url)
	}
	c.govern(url)

	checkChart(t, c)

	for _, m := range kubectlMoves {
		nextMove(m.name)
		output, ok := c.run(m.as, "", "kubectl", strings.Fields(strings.ReplaceAll(m.command, "-f ", "-f testdata/kubernetes/"))...)
		if g.follow(t, m, output); ok != (m.refused == "") || !strings.Contains(output, m.prints) {
			t.Fatalf("%s: kubectl succeeded: %t; want %q in:\n%s", m.name, ok, m.prints, output)
		}
	}
	nextMove("")
	g.checkWhatIsKept(t)

	const scale = "-n staging scale deployment web --replicas=3"
	if output, ok := c.run("ops", "", "kubectl", strings.Fields(scale)...); ok || !strings.Contains(output, "failed calling webhook") {
		t.Errorf("with the webhook down, an agent's scale gives:\n%s", output)
	}
	c.admin("", "kubectl "+scale)
}

// checkChart has the API server accept all that the chart renders, and the command accept each container's flags.
func checkChart(t *testing.T, c *cluster) {
	c.admin("", "helm lint --strict "+chart)
	manifests := c.admin("", "helm template other "+chart+" -n bridle --set agents.serviceAccounts={ci/deployer} --set serve.url=https://approvals.example.com/")
	// The namespace warns of a pod that could run as root, or breaks the restricted standard otherwise.
	lines := c.admin(manifests, `kubectl apply --dry-run=server --warnings-as-errors -f - -o jsonpath={.items[*].spec.template.spec.containers[*].args}`)
	var commands []string
	for list := range strings.FieldsSeq(lines) {
		var args []string
		mustWork(t, json.Unmarshal([]byte(list), &args))
		cmd, flags, err := rootCommand().Find(args)
		mustWork(t, err)
		mustWork(t, errors.Join(cmd.ParseFlags(flags), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()))
		commands = append(commands, cmd.Name())
	}
	if !slices.Equal(commands, []string{"admit", "serve"}) {
		t.Errorf("the chart runs %q", commands)
	}
	for _, mistake := range []string{
		"agents.serviceAcounts={ci/deployer}", "admit.clientCaSecret=ca", "serve.tokenSecret=tokens", "webhook.cabundle=pem", "audit.storageclass=encrypted", "image.tag=2",
		"admit.clientName=", "admit.clientName=null", "serve.clientCASecret=ca",
	} {
		if _, ok := c.run("admin", "", "helm", "template", chart, "--set", mistake); ok {
			t.Errorf("the mistake %s is passed over", mistake)
		}
	}
}

// recordThrough returns the address of a relay to the webhook, which saves each review under the move that was last named.
func recordThrough(t *testing.T, c *cluster, webhook string) (url string, nextMove func(name string)) {
	file, err := os.Create(recordedReviews)
	mustWork(t, err)
	var mu sync.Mutex
	var move string
	client := c.server.client(t, &c.reviewer)
	relay := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		review, _ := io.ReadAll(r.Body)
		if move != "" {
			fmt.Fprintf(file, "{\"move\":%q,\"review\":%s}\n", move, bytes.TrimSpace(review))
		}
		if response, err := client.Post(webhook, "application/json", bytes.NewReader(review)); err == nil {
			defer response.Body.Close()
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.Copy(w, response.Body)
		}
	}))
	pair, err := tls.LoadX509KeyPair(c.server.cert, c.server.key)
	mustWork(t, err)
	relay.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	relay.StartTLS()
	t.Cleanup(func() { relay.Close(); file.Close() })
	return relay.URL, func(name string) {
		mu.Lock()
		defer mu.Unlock()
		move = name
	}
}
