package agent

import (
	"maps"
	"strings"

	"github.com/bridle/bridle/internal/run/frame"
)

// An idempotent tool whose outcome is unknown runs again under its first key, and
// the writes that it makes with tools.Invoke then have their first keys too. The
// conversation keeps their results, so that they need not run again. Nothing is
// saved inside a tool, so after a crash any of them may have run, and none does.

// rootKey returns the key of the model's call, which a nested call's key extends.
func rootKey(key string) string {
	root, _, _ := strings.Cut(key, ".")
	return root
}

func holdsRoot(unknown map[string]string, root string) bool {
	for _, key := range unknown {
		if rootKey(key) == root {
			return true
		}
	}
	return false
}

// track returns all the writes invoked under the model's call that key belongs
// to, and starts that list in the call's first attempt. It returns nil if an
// earlier attempt was not tracked.
func (r *run[D]) track(key string) map[string]*frame.Write {
	s, root := &r.conv.s, rootKey(key)
	if s.Invoked[root] == nil && !holdsRoot(r.Unsettled(), root) {
		if s.Invoked == nil {
			s.Invoked = map[string]map[string]*frame.Write{}
		}
		s.Invoked[root] = map[string]*frame.Write{}
	}
	return s.Invoked[root]
}

// Reserve implements [frame.Host].
func (r *run[D]) Reserve(guest *frame.Frame, key string) *frame.Write {
	r.guests.Lock()
	defer r.guests.Unlock()
	if r.writing(guest) == nil {
		return nil
	}
	writes := r.track(key)
	if writes == nil {
		return new(frame.Write)
	}
	earlier := writes[key]
	if earlier == nil {
		writes[key] = new(frame.Write)
		r.conv.s.Changes++
	}
	return earlier
}

// Remember implements [frame.Host].
func (r *run[D]) Remember(guest *frame.Frame, key string, w *frame.Write) {
	r.guests.Lock()
	defer r.guests.Unlock()
	if r.writing(guest) == nil {
		return
	}
	if writes := r.conv.s.Invoked[rootKey(key)]; w == nil {
		delete(writes, key)
	} else if writes != nil {
		writes[key] = w
	}
	r.conv.s.Changes++
}

// forgetInvoked drops the writes of the calls that can no longer be repeated.
func (c *Conversation) forgetInvoked() {
	if len(c.s.Invoked) > 0 {
		maps.DeleteFunc(c.s.Invoked, func(root string, _ map[string]*frame.Write) bool { return !holdsRoot(c.s.Unknown, root) })
	}
}
