package agent

import (
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/model"
)

// makeRoom gives a conversation with no messages, in one allocation, what its first few turns need.
func (c *Conversation) makeRoom() {
	room := new(struct {
		history   [12]model.Message
		notes     [12]note
		open      [1]openCall
		parts     [6]model.Part
		calls     [5]model.Call
		done      [5]authz.Done
		completed [5]string
		said      [1]string
	})
	s := &c.s
	s.History, s.Notes, s.Open = room.history[:0], room.notes[:0], room.open[:0]
	s.Done, s.Completed, s.Said = append(room.done[:0], s.Done...), append(room.completed[:0], s.Completed...), append(room.said[:0], s.Said...)
	c.spareParts, c.spareCalls = room.parts[:], room.calls[:]
}

// keepIn returns a copy of items, which takes up some of spare if that is enough.
func keepIn[T any](spare *[]T, items ...T) (kept []T) {
	if n := len(items); n <= len(*spare) {
		kept, *spare = (*spare)[:n:n], (*spare)[n:]
	} else {
		kept = make([]T, n)
	}
	copy(kept, items)
	return kept
}
