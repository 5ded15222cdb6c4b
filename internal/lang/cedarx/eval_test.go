package cedarx_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/cedar-policy/cedar-go"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/test/seeded"
)

var (
	ann   = cedar.NewEntityUID("User", "ann")
	staff = cedar.NewEntityUID("Role", "staff")
	admin = cedar.NewEntityUID("Role", "admin")
	order = cedar.NewEntityUID("Order", "1")
)

func world() cedar.EntityMap {
	entities := cedar.EntityMap{
		ann: {UID: ann, Parents: cedar.NewEntityUIDSet(admin), Attributes: cedar.NewRecord(cedar.RecordMap{
			"n": cedar.Long(1), "s": cedar.String("eu"), "none": cedar.NewSet(), "some": cedar.NewSet(cedar.String("eu")),
		})},
		admin: {UID: admin, Parents: cedar.NewEntityUIDSet(staff)},
		staff: {UID: staff, Parents: cedar.NewEntityUIDSet(admin)},
		order: {UID: order, Attributes: cedar.NewRecord(cedar.RecordMap{"n": cedar.Long(2), "b": cedar.True})},
	}
	// Order 2 is in staff, by a longer way than a shortcut follows.
	for i := 2; i < 50; i++ {
		uid, parent := cedar.NewEntityUID("Order", cedar.String(fmt.Sprint(i))), cedar.NewEntityUID("Order", cedar.String(fmt.Sprint(i+1)))
		if i == 49 {
			parent = staff
		}
		entities[uid] = cedar.Entity{UID: uid, Parents: cedar.NewEntityUIDSet(parent)}
	}
	return entities
}

// record is a context that is all there.
type record struct{ all, args cedar.Record }

func (r record) Record() cedar.Record { return r.all }

func (r record) Value(key cedarx.Keys) cedar.Value {
	run, _ := r.all.Get("run")
	inRun := map[cedarx.Keys]cedar.String{cedarx.KeyUntrusted: "untrusted", cedarx.KeyCompleted: "completed", cedarx.KeyDone: "done", cedarx.KeyStrayed: "strayed"}
	owner, name := r.all, cedar.String(key.First())
	if inRun[key] != "" {
		owner, _ = run.(cedar.Record)
		name = inRun[key]
	}
	v, _ := owner.Get(name)
	return v
}

func (r record) Completed(action string) cedarx.Outcomes {
	switch set, ok := r.Value(cedarx.KeyCompleted).(cedar.Set); {
	case !ok:
		return 0
	case set.Contains(cedar.String(action)):
		return cedarx.True
	}
	return cedarx.False
}

func (r record) Member(key cedarx.Keys, name string) cedar.Value {
	owner, _ := r.Value(key).(cedar.Record)
	if key == cedarx.KeyArgs {
		owner = r.args
	}
	v, _ := owner.Get(cedar.String(name))
	return v
}

func knownKeys(run cedar.RecordMap) cedar.RecordMap {
	return cedar.RecordMap{"now": cedar.Long(2), "app": cedar.NewRecord(cedar.RecordMap{"b": cedar.True}), "run": cedar.NewRecord(run)}
}

func newEnv(entities cedar.EntityMap, resource cedar.EntityUID, keys cedar.RecordMap) *cedarx.Env {
	args, _ := keys["args"].(cedar.Record)
	return &cedarx.Env{Entities: entities, Principal: ann, Action: cedar.NewEntityUID("Action", "a"), Resource: resource, Context: record{cedar.NewRecord(keys), args}}
}

type fataler interface{ Fatalf(string, ...any) }

func parseOne(t fataler, clauses string) *cedarx.Policy {
	policies, mistakes := cedarx.Parse("permit (principal, action, resource) " + clauses + ";")
	if mistakes != nil {
		t.Fatalf("%s: %v", clauses, mistakes)
	}
	return policies[0]
}

func plainCedar(t fataler, clauses string, env *cedarx.Env) (cedarx.Outcomes, string) {
	set, err := cedar.NewPolicySetFromBytes("", []byte("permit (principal, action, resource) "+clauses+";"))
	if err != nil {
		t.Fatalf("%s: %v", clauses, err)
	}
	decision, diagnostic := cedar.Authorize(set, env.Entities, cedar.Request{Principal: env.Principal, Action: env.Action, Resource: env.Resource, Context: env.Context.Record()})
	switch {
	case len(diagnostic.Errors) > 0:
		return cedarx.Error, diagnostic.Errors[0].Message
	case decision == cedar.Allow:
		return cedarx.True, ""
	default:
		return cedarx.False, ""
	}
}

// grammar gives the forms of each type of expression: $b boolean, $n integer,
// $s string, $e entity, $l set and $x any. The first form of each is a leaf.
var grammar = map[byte][]string{
	'b': {
		"true", "false", "context.args.b", "resource.b", "context.run.untrusted", "context.app.b", "($b && $b)", "($b || $b)", "($b && $b)", "($b || $b)", "!($b)",
		"(if $b then $b else $b)", "($n < $n)", "($n <= $n)", "($n > $n)", "($n >= $n)", "($n == $n)", "($s != $s)", "($e == $e)", "($e != $e)", "($x == $x)",
		"($e in $e)", "($e in [$e, $e])", "($e in $l)", "($e is Order)", "($e is Order in $e)", "($e is User in $x)", "($s like \"e*\")",
		"($l).contains($s)", "($l).containsAny($l)", "($l).containsAll($l)", "($l).isEmpty()", "($e).hasTag($s)",
		"(context.args has n)", "(context.args has r.n)", "(context has args)", "(context has nothing)", "(context.refs has to)", "(context.run has completed)", "($e has n)", "($x has args)",
		"(context has derived)", "(context has row.n)", "(context.derived has n)", "context.result.b", "(context.run has done)",
		`context.run.completed.contains("eu")`, `context.run.completed.contains("us")`,
	},
	'n': {"1", "2", "context.args.n", "context.args.n", "context.args.r.n", "($e).n", "context.now", "($n + $n)", "9223372036854775807", "(if $b then $n else $n)", "{a: context}.a.args.n", "context.derived.n", "context.row.n"},
	's': {`"eu"`, `"n"`, "context.args.s", "principal.s"},
	'e': {"principal", "resource", "resource", "action", `Role::"staff"`, `Order::"1"`, `Order::"2"`, `User::"ann"`, "context.refs.to", "(if $b then $e else $e)"},
	'l': {`["eu", "us"]`, "[]", "[$s]", "principal.none", "principal.some", "context.from_user", "context.run.completed", "context.args.l", "context.derived.l", "context.run.done"},
	'x': {"1", "$b", "$n", "$s", "$e", "$l", "context", "context.args", "context.run", "{a: $x}", `decimal("1.0")`, `duration("1h")`, "principal.missing"},
}

func drawExpression(t *rapid.T, kind byte, depth int) string {
	forms := grammar[kind]
	if depth == 0 {
		return forms[0]
	}
	// rapid favours small numbers, so they are spread over the forms.
	pick := int(rapid.Uint32().Draw(t, "form") * 2654435761 >> 8)
	if pick%16 == 15 {
		forms = grammar['x']
	}
	pieces := strings.Split(forms[pick/16%len(forms)], "$")
	for i, piece := range pieces[1:] {
		pieces[i+1] = drawExpression(t, piece[0], depth-1) + piece[1:]
	}
	return strings.Join(pieces, "")
}

func drawClauses(t *rapid.T) (clauses string) {
	for range rapid.IntRange(1, 2).Draw(t, "clauses") {
		clauses += rapid.SampledFrom([]string{"when", "unless"}).Draw(t, "keyword") + " { " + drawExpression(t, 'b', 4) + " } "
	}
	return clauses
}

func drawKnown(t *rapid.T) cedar.RecordMap {
	run := cedar.RecordMap{"untrusted": cedar.Boolean(rapid.Bool().Draw(t, "untrusted"))}
	if rapid.Bool().Draw(t, "known") {
		run["completed"], run["done"] = cedar.NewSet(cedar.String("eu")), cedar.NewSet()
	}
	return knownKeys(run)
}

func drawCall(t *rapid.T, known cedar.RecordMap) cedar.RecordMap {
	some := func(choices map[cedar.String][]cedar.Value, keys ...cedar.String) cedar.Record {
		members := cedar.RecordMap{}
		for _, key := range keys {
			if v := rapid.SampledFrom(append(choices[key], nil, cedar.String("odd"))).Draw(t, string(key)); v != nil {
				members[key] = v
			}
		}
		return cedar.NewRecord(members)
	}
	choices := map[cedar.String][]cedar.Value{
		"b": {cedar.True, cedar.False}, "n": {cedar.Long(1), cedar.Long(2), cedar.Long(3)}, "s": {cedar.String("eu"), cedar.String("uk")},
		"l": {cedar.NewSet(), cedar.NewSet(cedar.String("eu"))}, "r": {cedar.NewRecord(cedar.RecordMap{"n": cedar.Long(1)})}, "to": {ann, order},
	}
	keys := maps.Clone(known)
	keys["args"], keys["refs"], keys["from_user"] = some(choices, "b", "n", "s", "l", "r"), some(choices, "to"), rapid.SampledFrom(choices["l"]).Draw(t, "from_user")
	for _, key := range []cedar.String{"derived", "result", "row"} {
		if rapid.IntRange(0, 3).Draw(t, "has "+string(key)) < 3 {
			keys[key] = some(choices, "b", "n", "l")
		}
	}
	return keys
}

func drawResource(t *rapid.T) cedar.EntityUID {
	return cedar.NewEntityUID("Order", rapid.SampledFrom([]cedar.String{"1", "2", "40", "missing"}).Draw(t, "resource"))
}

func TestEvalAgreesWithCedar(t *testing.T) {
	entities, seen := world(), map[cedarx.Outcomes]int{}
	seeded.Check(t, 5000, func(t *rapid.T) {
		clauses := drawClauses(t)
		env := newEnv(entities, drawResource(t), drawCall(t, drawKnown(t)))
		want, cause := plainCedar(t, clauses, env)
		got, err := parseOne(t, clauses).Eval(env)
		if got != want || (err != nil) != (cause != "") {
			t.Fatalf("%s: got %b (%v), want %b (%s)", clauses, got, err, want, cause)
		}
		seen[got]++
	})
	if min(seen[cedarx.True], seen[cedarx.False], seen[cedarx.Error]) < 500 {
		t.Errorf("an outcome is too rare to be tested: %v", seen)
	}
}

func TestContextCutToReadsGivesTheSameOutcome(t *testing.T) {
	entities := world()
	keep := func(r cedar.Record, wanted func(key cedar.String) bool) cedar.RecordMap {
		kept := r.Map()
		maps.DeleteFunc(kept, func(key cedar.String, _ cedar.Value) bool { return !wanted(key) })
		return kept
	}
	seeded.Check(t, 2000, func(t *rapid.T) {
		clauses, keys, resource := drawClauses(t), drawCall(t, drawKnown(t)), drawResource(t)
		reads := parseOne(t, clauses).Reads
		read := map[cedar.String]bool{
			"args": true, "run": true, "refs": reads.Any(cedarx.KeyRefs), "now": reads.Any(cedarx.KeyNow), "app": reads.Any(cedarx.KeyApp), "from_user": reads.Any(cedarx.KeyFromUser),
			"untrusted": reads.Any(cedarx.KeyUntrusted), "completed": reads.Any(cedarx.KeyCompleted), "done": reads.Any(cedarx.KeyDone),
			"derived": reads.Any(cedarx.KeyDerived), "result": reads.Any(cedarx.KeyResult), "row": reads.Any(cedarx.KeyRow),
		}
		for _, name := range reads.Args {
			read[cedar.String(name)] = true
		}
		cut := keep(cedar.NewRecord(keys), func(key cedar.String) bool { return read[key] })
		cut["run"] = cedar.NewRecord(keep(keys["run"].(cedar.Record), func(key cedar.String) bool { return read[key] }))
		cut["args"] = cedar.NewRecord(keep(keys["args"].(cedar.Record), func(key cedar.String) bool { return read[key] || reads.AllArgs }))
		want, _ := plainCedar(t, clauses, newEnv(entities, resource, keys))
		if got, _ := plainCedar(t, clauses, newEnv(entities, resource, cut)); got != want {
			t.Fatalf("%s reads %+v: got %b, want %b", clauses, reads, got, want)
		}
	})
}

func TestReads(t *testing.T) {
	all := cedarx.Reads{AllArgs: true, Keys: (cedarx.InCall | cedarx.InVote | cedarx.InResult).Keys()}
	for condition, want := range map[string]cedarx.Reads{
		`principal.args.a`: {},
		`context.args.b.c > context.args["a"] && context.args has b`: {Keys: cedarx.KeyArgs, Args: []string{"a", "b"}},
		`{a: context.args}.a.b`:                        {Keys: cedarx.KeyArgs, AllArgs: true},
		`(if true then context.run else {}).untrusted`: {Keys: cedarx.KeyUntrusted | cedarx.KeyCompleted | cedarx.KeyDone | cedarx.KeyStrayed},
		`context.run has completed && context has now`: {Keys: cedarx.KeyCompleted | cedarx.KeyNow},
		`context.refs.to.a == context.app.a`:           {Keys: cedarx.KeyRefs | cedarx.KeyApp},
		`[context].isEmpty()`:                          all,
	} {
		if diff := cmp.Diff(want, parseOne(t, "when { "+condition+" }").Reads); diff != "" {
			t.Errorf("%s: %s", condition, diff)
		}
	}
}

const commonCondition = `when { context.args has n && context.args.n > 1000 && !["eu", "uk"].contains(context.args.s) && context.args.s != principal.s }
	unless { principal in Role::"other" || principal == resource }`

func commonEnv() *cedarx.Env {
	return newEnv(world(), order, cedar.RecordMap{"args": cedar.NewRecord(cedar.RecordMap{"n": cedar.Long(2000), "s": cedar.String("us")})})
}

func TestCommonConditionsDoNotAllocate(t *testing.T) {
	p, env := parseOne(t, commonCondition), commonEnv()
	allocations := testing.AllocsPerRun(10, func() {
		if got, err := p.Eval(env); got != cedarx.True {
			t.Fatal(got, err)
		}
	})
	if allocations != 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func BenchmarkEval(b *testing.B) {
	p, env := parseOne(b, commonCondition), commonEnv()
	for b.Loop() {
		if got, err := p.Eval(env); got != cedarx.True {
			b.Fatal(got, err)
		}
	}
}
