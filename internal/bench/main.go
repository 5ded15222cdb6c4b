// Bench times Bridle beside eino, fantasy and a bare loop, on the same work.
// Run it with "make bench". docs/performance.md gives the method.
package main

import (
	"crypto/ed25519"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/internal/demo/workload"
)

func main() {
	rounds := flag.Int("rounds", 101, "how many slices of time each entrant gets")
	if flag.Parse(); *rounds < 2 {
		log.Fatal("-rounds must be at least 2")
	}
	scratch := must(os.MkdirTemp("", "bridle-bench"))
	defer os.RemoveAll(scratch)
	fmt.Printf("%s %s/%s, %d cores, %d rounds of %s\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds, slice)

	// Those that leave a large heap go last: it would make collections rarer for the rest.
	rows := runs(*rounds, scratch)
	rows = append(rows, throughput(*rounds)...)
	rows = append(rows, grants(*rounds))
	rows = append(rows, decisions(*rounds)...)
	rows = append(rows, footprint(scratch)...)
	printTable(rows)
	fmt.Printf("\nbridle/eino %.2f\n", quantile(rows[0].samples, 0.5))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func newBridle(s workload.Setup) workload.Agent { return must(workload.Bridle(s)) }

func runs(rounds int, scratch string) []row {
	chain := must(audit.OpenFile(filepath.Join(scratch, "chain.jsonl"), nil))
	defer chain.Close()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signatures := must(audit.OpenFile(filepath.Join(scratch, "signed.jsonl"), &audit.FileOptions{Key: key}))
	defer signatures.Close()
	intervals := must(audit.OpenFile(filepath.Join(scratch, "interval.jsonl"), &audit.FileOptions{Key: key, SignEvery: time.Second}))
	defer intervals.Close()
	var (
		bridle     = &entrant{name: "bridle", run: newBridle(workload.Setup{})}
		eino       = &entrant{name: "eino", run: newEino(true)}
		fantasy    = &entrant{name: "fantasy", run: newFantasy()}
		bare       = &entrant{name: "a bare loop", run: newBare()}
		audited    = &entrant{name: "bridle, audit chain", run: newBridle(workload.Setup{Audit: chain})}
		floor      = &entrant{name: "bridle, and the log's writes alone", run: withBareWrites(bridle.run, scratch)}
		signed     = &entrant{name: "bridle, each record signed", run: newBridle(workload.Setup{Audit: signatures})}
		interval   = &entrant{name: "bridle, signed each second", run: newBridle(workload.Setup{Audit: intervals})}
		provenance = &entrant{name: "bridle, provenance and derived values", run: newBridle(workload.Setup{Provenance: true})}
		hundred    = &entrant{name: "bridle, 100 tools", run: newBridle(workload.Setup{Tools: 100})}
		timed      = &entrant{name: "bridle, bodies use their context", run: newBridle(workload.Setup{UseContext: true})}
		bridleOnce = &entrant{name: "bridle, one turn", run: bridle.run, oneTurn: true}
		einoOnce   = &entrant{name: "eino, one turn, calls in sequence", run: eino.run, oneTurn: true}
		einoAtOnce = &entrant{name: "eino, one turn, calls in parallel", run: newEino(false), oneTurn: true}
	)
	fmt.Println("\nA run of 5 calls:")
	race(rounds, bridle, eino, fantasy, bare, audited, floor, signed, interval, provenance, hundred, timed, bridleOnce, einoOnce, einoAtOnce)
	fasterEino := einoOnce
	if quantile(einoAtOnce.over(einoOnce), 0.5) < 1 {
		fasterEino = einoAtOnce
	}
	return []row{
		{"time of a run, over eino's", bridle.over(eino), 0.45, 0.3},
		{"its allocations", []float64{math.Round(bridle.allocs)}, 300, 150},
		{"5 calls in one turn, over the faster of eino's ways", bridleOnce.over(fasterEino), 1, 0.7},
		{"with the audit chain, over eino's", audited.over(eino), 1, 0.7},
		{measure: "with only its writes and hashes, over eino's", samples: floor.over(eino)},
		{"with the chain signed each second, over eino's", interval.over(eino), 2, 1.2},
		{"with provenance and derived values, over eino's", provenance.over(eino), 0.8, 0.5},
		{"with 100 tools, over 7", hundred.over(bridle), 1.5, 1.1},
		{measure: "with each record signed, over eino's", samples: signed.over(eino)},
		{measure: "with bodies that use their context, over eino's", samples: timed.over(eino)},
		{measure: "a bare loop, over eino", samples: bare.over(eino)},
		{measure: "fantasy, over eino", samples: fantasy.over(eino)},
	}
}

func throughput(rounds int) []row {
	pair := func(name string, run workload.Agent) (one, two *entrant) {
		return &entrant{name: name + ", one core", run: run, cores: 1}, &entrant{name: name + ", two cores", run: run, cores: 2}
	}
	bridle1, bridle2 := pair("bridle", newBridle(workload.Setup{}))
	eino1, eino2 := pair("eino", newEino(true))
	bare1, bare2 := pair("a bare loop", newBare())
	fmt.Println("\nTime for each run, with a caller on each core:")
	race(rounds, bridle1, bridle2, eino1, eino2, bare1, bare2)
	return []row{
		{"throughput on two cores, over one", bridle1.over(bridle2), 1.6, 1.9},
		{measure: "the same for eino", samples: eino1.over(eino2)},
		{measure: "the same for a bare loop", samples: bare1.over(bare2)},
	}
}

func grants(rounds int) row {
	few := &entrant{name: "among 200", run: must(workload.Granter(200))}
	many := &entrant{name: "among 20,000", run: must(workload.Granter(20_000))}
	fmt.Println("\nA membership granted and revoked:")
	race(rounds, few, many)
	return row{"a grant among 20,000 memberships, over 200", many.over(few), 2, 1.2}
}

func decisions(rounds int) []row {
	// among adds policies to the desk's four on refunds, until there are n.
	among := func(n int, others, scope string) *entrant {
		var text strings.Builder
		for i := range n - 4 {
			fmt.Fprintf(&text, "permit ("+scope+", resource) when { context.args.amount < %[1]d };\n", i)
		}
		dir := must(workload.Directory(text.String(), "20-refunds.cedar"))
		return &entrant{name: fmt.Sprintf("among %d policies, of other %s", n, others), run: must(workload.Decider(dir))}
	}
	const (
		action    = `principal in Role::"support", action == Action::"other.%d"`
		principal = `principal == User::"user-%d", action == Action::"refunds.issue"`
	)
	fewActions, manyActions := among(10, "actions", action), among(10_000, "actions", action)
	fewUsers, manyUsers := among(10, "principals", principal), among(10_000, "principals", principal)
	fmt.Println("\nThe decision of a refund:")
	race(rounds, fewActions, manyActions, fewUsers, manyUsers)
	return []row{
		{"a decision among 10,000 policies of other actions, over 10", manyActions.over(fewActions), 1.5, 1.1},
		{"the same, of other principals", manyUsers.over(fewUsers), 2, 1.1},
	}
}

func footprint(scratch string) []row {
	megabytes := func(of string, n float64) row {
		return row{measure: "MB of " + of, samples: []float64{math.Round(n*10) / 10}}
	}
	fmt.Println("\n10,000 runs in flight:")
	flying := func(name string, run workload.Agent) row {
		inFlight(run, 10_000) // so that what earlier work left behind is gone
		heap, stacks := inFlight(run, 10_000)
		fmt.Printf("  %-44s %8.1f MB of heap %7.1f MB of stacks\n", name, heap, stacks)
		return megabytes("10,000 runs in flight, "+name, heap+stacks)
	}
	return []row{
		flying("bridle", newBridle(workload.Setup{})),
		flying("eino", newEino(true)),
		flying("fantasy", newFantasy()),
		megabytes("examples/hello", helloSize(scratch, "")),
		megabytes("examples/hello, stripped", helloSize(scratch, "-s -w")),
	}
}
