package authz

import (
	"context"

	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/tool"
)

// hasStarted reports whether the call with a key started earlier and gave no result.
func hasStarted(j Journal, key string) bool {
	if j == nil {
		return false
	}
	for _, started := range j.Unsettled() {
		if started == key {
			return true
		}
	}
	return false
}

// barred returns the refusal of a host's journal that takes no such call, whatever policy says.
func barred(j Journal) *call.Refusal {
	if bar, ok := j.(interface{ Bars() (name, detail string) }); ok {
		name, detail := bar.Bars()
		return &call.Refusal{Name: name, Detail: detail}
	}
	return nil
}

// checkJournal lets a call that may already have run go on only if repeating it
// is harmless, and then under its first key, which it returns.
func checkJournal(j Journal, t *tool.Tool, d *Decision) (key string, no *call.Refusal) {
	if j == nil || len(j.Unsettled()) == 0 {
		return d.Key, nil
	}
	switch first, same := j.Unsettled()[d.Digest()]; {
	case same && t.Repeatable():
		return first, nil
	case same || hasStarted(j, d.Key):
		return d.Key, call.MayHaveRun()
	}
	return d.Key, nil
}

// markStarted tells the journal that a write is about to run.
func markStarted(ctx context.Context, j Journal, t *tool.Tool, d *Decision) *call.Refusal {
	if j == nil || t.ReadOnly {
		return nil
	}
	return call.Failed(j.Starting(ctx, d))
}
