package agent

import (
	"iter"
	"reflect"

	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/model"
)

// repeats reports whether the open turn's i'th call has been made limit times
// lately, with no other write between to change what it would do. For a read,
// the count also starts afresh when any read that is repeated gives a new result,
// as in polling. A write's result, such as a new id, is no sign of progress.
func (c *Conversation) repeats(i, limit int, readOnly func(string) bool) bool {
	if len(c.s.History)+i < limit+2 { // each call of an earlier turn has a message, besides this and the user's
		return false
	}
	call, named := &c.calls()[i], 0
	for m, n := range c.before(i, limit) {
		if c.s.History[m].Calls[n].Name == call.Name {
			named++
		}
	}
	if named < limit {
		return false
	}
	args, same := canonical(call.Args), 0
	latest := map[model.Call][]model.Part{}
	for m, n := range c.before(i, limit) {
		earlier, result := &c.s.History[m].Calls[n], c.servedResult(m, n)
		key := model.Call{Name: earlier.Name, Args: canonical(earlier.Args)}
		if result != nil && readOnly(call.Name) {
			if later, ok := latest[key]; ok && !reflect.DeepEqual(later, result) {
				break
			}
			latest[key] = result
		}
		if key.Name == call.Name && key.Args == args {
			same++
		} else if !readOnly(earlier.Name) {
			break
		}
	}
	return same >= limit
}

// before yields the calls since the user's last message that precede the open
// turn's i'th, latest first: enough to see limit rounds of a loop of four calls.
// Each is given by its message, and its place there.
func (c *Conversation) before(i, limit int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		seen := 0
		for m := len(c.s.History) - 1; m >= 0 && c.s.History[m].Role != model.RoleUser; m-- {
			calls := c.s.History[m].Calls
			if m == len(c.s.History)-1 {
				calls = calls[:i]
			}
			for n := len(calls) - 1; n >= 0; n-- {
				if seen/4 >= limit || !yield(m, n) {
					return
				}
				seen++
			}
		}
	}
}

// servedResult returns the result of the n'th call of message m, if it was served.
func (c *Conversation) servedResult(m, n int) []model.Part {
	if m == len(c.s.History)-1 {
		if open := &c.s.Open[n]; open.Note.Outcome == "served" {
			return open.Parts
		}
	} else if c.s.Notes[m+1+n].Outcome == "served" {
		return c.s.History[m+1+n].Parts
	}
	return nil
}

func canonical(args string) string {
	v, err := value.Parse(args, value.DefaultDepth)
	if err != nil {
		return args
	}
	return string(v.AppendCanonical(nil))
}
