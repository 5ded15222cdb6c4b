package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/bridle/bridle/model"
)

// Limits bound what one message of the user's can set off, across pauses and
// resumptions, sub-agents included. A zero field gives its default.
// The limits on a single call are in [tools.SetOptions].
type Limits struct {
	// Turns limits requests to the model. The default is 50.
	Turns int
	// Calls limits tool calls. The default is 200.
	Calls int
	// Refusals ends the run at that many refused calls, so that a model cannot
	// sweep over ids. The default is 10.
	Refusals int
	// Repeats limits the same call with the same arguments, with no other write
	// between. A read that gives a new result starts the count of reads afresh.
	// The default is 5.
	Repeats int
	// Reasks limits how often the model is asked again after a reply that is no
	// answer: empty, a call that is unreadable or written as text, or not the type
	// wanted. The default is 3.
	Reasks int
	// Tokens limits input and output together, and Cost limits US dollars. Each
	// is checked after a reply, so one reply can pass it. A cost that the
	// provider leaves out counts as over the limit. By default there is none.
	Tokens int
	Cost   float64
	// Depth limits sub-agents within sub-agents. The default is 3.
	Depth int

	// Parallel limits read-only calls at once. The default is 8.
	Parallel int
	// HistoryTokens sends the model only the latest messages that fit, as
	// [Conversation.Trim] chooses them. The oldest go a third of this at a time,
	// which keeps a provider's prompt cache in use. By default all are sent.
	HistoryTokens int
}

// fillDefaults fills in the defaults.
func (l *Limits) fillDefaults() error {
	if min(l.Turns, l.Calls, l.Refusals, l.Repeats, l.Reasks, l.Tokens, l.Depth, l.Parallel, l.HistoryTokens) < 0 || l.Cost < 0 || math.IsNaN(l.Cost) {
		return errors.New("agent: a limit cannot be negative; for none, give math.MaxInt")
	}
	l.Turns, l.Calls, l.Refusals = cmp.Or(l.Turns, 50), cmp.Or(l.Calls, 200), cmp.Or(l.Refusals, 10)
	l.Repeats, l.Reasks, l.Depth, l.Parallel = cmp.Or(l.Repeats, 5), cmp.Or(l.Reasks, 3), cmp.Or(l.Depth, 3), cmp.Or(l.Parallel, 8)
	return nil
}

// A tally is what has been used of the limits.
type tally struct {
	Turns    int         `json:"turns"`
	Calls    int         `json:"calls"`
	Refusals int         `json:"refusals"`
	Reasks   int         `json:"reasks"`
	Usage    model.Usage `json:"usage"`
}

// A meter holds a run to its limits, and to those of the runs that it is inside.
// Sub-agents may use it from other goroutines.
type meter struct {
	limits *Limits
	parent *meter
	// mu is the outermost meter's, so that a whole chain is charged at once.
	mu    *sync.Mutex
	lock  sync.Mutex
	tally tally
}

func (m *meter) start(limits *Limits, used tally, parent *meter) error {
	m.limits, m.tally, m.parent, m.mu = limits, used, parent, &m.lock
	depth := 1
	for outer := parent; outer != nil; outer, depth = outer.parent, depth+1 {
		if m.mu = outer.mu; depth > outer.limits.Depth {
			return fmt.Errorf("%w: sub-agents are nested %d deep (Limits.Depth)", ErrDepthLimit, outer.limits.Depth)
		}
	}
	return nil
}

// update brings a copy of the tally up to date, and reports whether that changed it.
func (m *meter) update(kept *tally) bool {
	m.mu.Lock()
	changed := *kept != m.tally
	if changed {
		*kept = m.tally
	}
	m.mu.Unlock()
	return changed
}

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tally = tally{}
}

// charge applies add to every tally of the chain, unless check fails for one. Either may be nil.
func (m *meter) charge(check func(*meter) error, add func(*tally)) (err error) {
	m.mu.Lock()
	for each := m; each != nil && check != nil && err == nil; each = each.parent {
		err = check(each)
	}
	for each := m; each != nil && add != nil && err == nil; each = each.parent {
		add(&each.tally)
	}
	m.mu.Unlock()
	return err
}

func (m *meter) turn() error {
	return m.charge(func(m *meter) error {
		if m.tally.Turns >= m.limits.Turns {
			return fmt.Errorf("%w: the model was asked %d times (Limits.Turns)", ErrTurnLimit, m.tally.Turns)
		}
		return m.exhausted()
	}, func(t *tally) { t.Turns++ })
}

func (m *meter) call() error {
	return m.charge(func(m *meter) error {
		if m.tally.Calls == m.limits.Calls {
			m.tally.Calls++ // the last call allowed may still be answered, but not one call more
		}
		return m.exhausted()
	}, func(t *tally) { t.Calls++ })
}

// exhausted checks the limits that are known to be reached only afterwards.
func (m *meter) exhausted() error {
	used, l := &m.tally.Usage, m.limits
	switch tokens := used.InputTokens + used.OutputTokens; {
	case m.tally.Calls > l.Calls:
		return fmt.Errorf("%w: %d calls were made (Limits.Calls)", ErrCallLimit, l.Calls)
	case m.tally.Refusals >= l.Refusals:
		return fmt.Errorf("%w: %d calls were refused (Limits.Refusals)", ErrRefusalLimit, m.tally.Refusals)
	case l.Tokens > 0 && tokens >= l.Tokens:
		return fmt.Errorf("%w: %d of %d were used (Limits.Tokens)", ErrTokenLimit, tokens, l.Tokens)
	case l.Cost > 0 && used.CostUnknown:
		return fmt.Errorf("%w: the provider did not report a cost, so Limits.Cost cannot be kept", ErrCostLimit)
	case l.Cost > 0 && used.Cost >= l.Cost:
		return fmt.Errorf("%w: $%g of $%g was spent (Limits.Cost)", ErrCostLimit, used.Cost, l.Cost)
	}
	return nil
}

func (m *meter) refusal() error {
	_ = m.charge(nil, func(t *tally) { t.Refusals++ })
	return m.charge((*meter).exhausted, nil)
}

func (m *meter) refusalsLeft() int {
	left := math.MaxInt
	_ = m.charge(func(m *meter) error {
		left = min(left, m.limits.Refusals-m.tally.Refusals)
		return nil
	}, nil)
	return left
}

// absurd is more tokens or dollars than a reply can take. Beyond it, sums could overflow.
const absurd = 1 << 28

// use counts a reply. Tokens that a provider leaves out are estimated where a
// limit depends on them.
func (m *meter) use(reply *model.Response, req *model.Request, err error) {
	used, limited := reply.Usage, false
	for each := m; each != nil; each = each.parent {
		limited = limited || each.limits.Tokens > 0
	}
	used.InputTokens, used.OutputTokens = min(max(used.InputTokens, 0), absurd), min(max(used.OutputTokens, 0), absurd)
	used.CacheReadTokens, used.CacheWriteTokens = min(max(used.CacheReadTokens, 0), absurd), min(max(used.CacheWriteTokens, 0), absurd)
	if used.Cost < 0 || used.Cost > absurd || math.IsNaN(used.Cost) {
		used.Cost, used.CostUnknown = 0, true
	}
	if limited && err == nil && used.InputTokens+used.OutputTokens == 0 {
		used.InputTokens, used.OutputTokens = len(req.Instructions)/bytesPerToken+total(req.Messages), estimate(reply.Message)
	}
	_ = m.charge(nil, func(t *tally) { t.Usage = t.Usage.Add(used) })
}

// reask counts a reply that was no answer. It concerns this run alone.
func (m *meter) reask(fault string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tally.Reasks >= m.limits.Reasks {
		return fmt.Errorf("%w after being asked again %d times (Limits.Reasks): %s", ErrNoAnswer, m.tally.Reasks, fault)
	}
	m.tally.Reasks++
	return nil
}
