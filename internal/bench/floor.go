package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"os"
	"path/filepath"

	"github.com/bridle/bridle/internal/demo/workload"
)

// withBareWrites returns a run that has no audit log, but does at each call what
// the log's guarantees need: two lines hashed and written, and the head written
// between them. Nothing is described or encoded, so such a log cannot cost less.
func withBareWrites(run workload.Agent, scratch string) workload.Agent {
	log, head := must(os.Create(filepath.Join(scratch, "bare.jsonl"))), must(os.Create(filepath.Join(scratch, "bare.head")))
	decision, outcome, size := make([]byte, decisionBytes), make([]byte, outcomeBytes), int64(0)
	write := func(line []byte) error {
		hash := sha256.Sum256(line)
		copy(line, hash[:])
		n, err := log.WriteAt(line, size)
		size += int64(n)
		return err
	}
	var failed error
	record := func() {
		decided := write(decision)
		_, noted := head.WriteAt(decision[:headBytes], 0)
		failed = cmp.Or(failed, decided, noted, write(outcome))
	}
	return func(ctx context.Context) error {
		workload.From(ctx).InBody = record
		err := run(ctx)
		return cmp.Or(err, failed)
	}
}

// These are the mean sizes in this work.
const decisionBytes, outcomeBytes, headBytes = 820, 368, 115
