package auditreport

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
)

const (
	// liveSpan is how far back a [Live] reaches, unless its calls weigh more than liveBytes.
	liveSpan  = 31 * 24 * time.Hour
	liveBytes = 128 << 20
	// entryBytes is what an entry is taken to weigh, besides its texts.
	entryBytes = 400
	// maxArguments is the length of the longest arguments that are kept.
	maxArguments = 4 << 10
	// patience is how long one look may spend on reading.
	patience = 2 * time.Second
	// retryAfter keeps a log that cannot be read from being read anew at every look.
	retryAfter = time.Minute
)

// An Entry is one call as its last decision has it. It does not change once others can see it.
type Entry struct {
	// Place orders the entries, and is about the time in Unix nanoseconds.
	Place int64
	Time  time.Time
	// Who is a record that holds only what was recorded of the principal. Entries share it.
	Who *audit.Record

	Run, Tool, Resource, Request string
	// Result is the decision's, or [audit.Failed] if the tool then failed.
	Result, Detail string
	// Ran is set once the tool's outcome is known.
	Ran      bool
	Duration time.Duration
	// Arguments are the final ones, if there were any and they are short. If
	// not, Proposed is how the model's text begins.
	Arguments json.RawMessage
	Proposed  string
	Policies  []string
	Charges   []audit.Charge
}

func (e *Entry) size() int {
	n := entryBytes + len(e.Run) + len(e.Tool) + len(e.Resource) + len(e.Detail) + len(e.Arguments) + len(e.Proposed) + 48*len(e.Policies)
	for _, c := range e.Charges {
		n += 96 + len(c.By)
	}
	return n
}

// A Live holds the recent calls of a log that is still growing, in bounded
// memory. It reads each record once.
type Live struct {
	follow func(from time.Time) iter.Seq2[*audit.Record, error]

	mu       sync.Mutex
	index    *index
	failed   error
	failedAt time.Time
}

// NewLive returns a Live that has read nothing yet. follow is as [audit.Follow].
func NewLive(follow func(from time.Time) iter.Seq2[*audit.Record, error]) *Live {
	return &Live{follow: follow}
}

// A Snapshot is what a [Live] held at one time.
type Snapshot struct {
	// Entries are oldest first.
	Entries []*Entry
	// Since is set if older calls were dropped for want of room.
	Since time.Time
	// Behind is set, and nothing else is, while there is much more to read.
	Behind bool
}

// Look reads what has been added to the log.
func (l *Live) Look() (Snapshot, error) {
	start := time.Now() // the wait for the lock counts, so that those who queue are not held long
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.index == nil {
		if time.Since(l.failedAt) < retryAfter {
			return Snapshot{}, l.failed
		}
		l.index = &index{records: l.follow(start.Add(-liveSpan))}
	}
	for r, err := range l.index.records {
		if err != nil {
			l.index, l.failed, l.failedAt = nil, fmt.Errorf("the audit log: %w", err), time.Now()
			return Snapshot{}, l.failed
		}
		if l.index.add(r); time.Since(start) > patience {
			return Snapshot{Behind: true}, nil
		}
	}
	return l.index.snapshot(start.Add(-liveSpan)), nil
}

type index struct {
	records iter.Seq2[*audit.Record, error]
	slots   []slot
	bytes   int
	last    int64
	since   time.Time

	// These hold places: of the calls that may be decided again, and of those whose tools are running.
	open, running recent[int64]
	// charges are written before their call's decision, and wait here for it.
	charges recent[[]audit.Charge]
	who     recent[*audit.Record]
}

// A slot is empty if its call was decided again later.
type slot struct {
	place int64
	entry *Entry
	size  int
}

func (x *index) add(r *audit.Record) {
	key := callID(sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Principal, r.Labels["host"], r.Key)))
	switch {
	case r.Kind == audit.Decision:
		x.decide(r, key)
	case r.Kind == audit.Spend && r.Result == "spend":
		x.charges.put(key, r.Charges)
	case r.Kind == audit.Outcome && !presumed(r):
		x.amend(x.running.remove(key), func(e *Entry) {
			if e.Ran, e.Duration = true, r.Duration; r.Result != audit.Succeeded {
				e.Result, e.Detail = audit.Failed, clip(r.Detail)
			}
		})
	case r.Kind == audit.Vote && r.Result == "withdraw":
		x.amend(x.open.get(identify(r)), func(e *Entry) { e.Result, e.Detail = string(authz.Cancelled), "" })
	case r.Kind == audit.Vote && r.Result == "deny":
		x.amend(x.open.get(identify(r)), func(e *Entry) { e.Result, e.Detail = string(authz.ApprovalDenied), "" })
	}
	for x.bytes > liveBytes {
		x.since = time.Unix(0, x.slots[0].place)
		x.dropOldest()
	}
}

func (x *index) decide(r *audit.Record, key callID) {
	x.last = max(r.Time.UnixNano(), x.last+1)
	e := &Entry{
		Place: x.last, Time: r.Time, Run: clip(r.Run), Tool: clip(r.Tool), Resource: clip(r.Resource), Request: r.Request,
		Result: r.Result, Detail: clip(r.Detail), Policies: r.Policies, Charges: x.charges.remove(key),
	}
	if len(r.Arguments) > 0 && len(r.Arguments) <= maxArguments {
		e.Arguments = r.Arguments
	} else {
		e.Proposed = clip(r.Proposed)
	}
	size := e.size() + x.describe(e, r)

	// As in a report, a second proposal is a second call, unless it asks after the same request.
	id := identify(r)
	if r.Request != "" || !r.Proposal {
		if s := x.find(x.open.remove(id)); s != nil && s.entry.Run == e.Run {
			s.entry = nil
		}
	}
	if r.Result == string(authz.ApprovalPending) || r.Proposal && r.Result == audit.Allowed {
		x.open.put(id, e.Place)
	} else if r.Result == audit.Allowed {
		x.running.put(key, e.Place)
	}
	x.slots, x.bytes = append(x.slots, slot{e.Place, e, size}), x.bytes+size
}

// describe sets e.Who, and returns the bytes that this took.
func (x *index) describe(e *Entry, r *audit.Record) int {
	text := fmt.Appendf(nil, "%q %t %q %q %q", r.Principal, r.Directory != "", r.Ancestors, []byte(r.Given.Attributes), []byte(r.Given.Tags))
	id := callID(sha256.Sum256(text))
	if e.Who = x.who.get(id); e.Who != nil {
		return 0
	}
	e.Who = &audit.Record{Principal: r.Principal, Directory: r.Directory, Ancestors: r.Ancestors, Given: audit.Given{Attributes: r.Given.Attributes, Tags: r.Given.Tags}}
	x.who.put(id, e.Who)
	return 2*entryBytes + len(text)
}

// find returns nil unless an entry still has the place.
func (x *index) find(place int64) *slot {
	i, ok := slices.BinarySearchFunc(x.slots, place, func(s slot, place int64) int { return cmp.Compare(s.place, place) })
	if !ok || x.slots[i].entry == nil {
		return nil
	}
	return &x.slots[i]
}

// amend changes a copy, since snapshots share the entry.
func (x *index) amend(place int64, change func(*Entry)) {
	if s := x.find(place); s != nil {
		changed := *s.entry
		change(&changed)
		grown := changed.size() - s.entry.size()
		s.entry, s.size, x.bytes = &changed, s.size+grown, x.bytes+grown
	}
}

func (x *index) dropOldest() {
	x.bytes -= x.slots[0].size
	x.slots[0], x.slots = slot{}, x.slots[1:]
}

func (x *index) snapshot(from time.Time) Snapshot {
	for len(x.slots) > 0 && x.slots[0].place < from.UnixNano() {
		x.dropOldest()
	}
	s := Snapshot{Entries: make([]*Entry, 0, len(x.slots)), Since: x.since}
	for _, slot := range x.slots {
		if slot.entry != nil {
			s.Entries = append(s.Entries, slot.entry)
		}
	}
	return s
}
