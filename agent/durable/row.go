package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/model"
)

const (
	runColumns = `agent, owner, ref, status, job, revision, held, failures, interrupt, last_event, detail, created, updated`
	selectRun  = `SELECT ` + runColumns + ` FROM bridle_runs WHERE id = $1`
	// batch is the most rows that one statement reads, writes or prunes.
	batch = 250
)

// A row is a stored run, less its conversation.
type row struct {
	id, agent, owner, ref string
	status                Status
	// job is the one River job that may work on the run. Any other is stale.
	job int64
	// revision grows whenever the run changes hands. A worker's writes count
	// only while it is the one at which that worker took the run.
	revision int64
	held     bool
	// failures counts the attempts in a row that got nowhere.
	failures int
	// interrupt is what the owner has asked for, and no worker has yet done.
	interrupt interrupt
	lastEvent int64
	detail
	// created and updated are in Unix milliseconds.
	created, updated int64

	// What a change writes besides the above.
	conversation *string
	events       []agent.Event
	// due, if set, is when a new job is to take the run over.
	due *time.Time
}

type detail struct {
	Inbox []message `json:"inbox,omitempty"`
	// Waiting outlasts the wait, so that a cancellation can withdraw its requests.
	Waiting []waitingCall `json:"waiting,omitempty"`
	Answer  string        `json:"answer,omitempty"`
	Cause   *cause        `json:"cause,omitempty"`
}

// A message has been added by the owner, and is not yet in the conversation.
type message struct {
	Text      string        `json:"text"`
	Images    []model.Image `json:"images,omitempty"`
	Untrusted bool          `json:"untrusted"`
}

type waitingCall struct {
	Tool      string          `json:"tool"`
	Args      json.RawMessage `json:"args"`
	RequestID string          `json:"request_id"`
}

type interrupt string

const (
	forMessage interrupt = "message"
	forCancel  interrupt = "cancel"
)

// readRow runs a statement that gives runColumns and then extra.
func readRow(ctx context.Context, q querier, statement, id string, extra ...any) (*row, error) {
	r := &row{id: id}
	var detail string
	found, err := one(ctx, q, statement, []any{id}, append([]any{
		&r.agent, &r.owner, &r.ref, &r.status, &r.job, &r.revision, &r.held, &r.failures, &r.interrupt, &r.lastEvent, &detail, &r.created, &r.updated,
	}, extra...)...)
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, ErrNoRun
	}
	return r, json.Unmarshal([]byte(detail), &r.detail)
}

// wake gives the run to a new job, and so makes every earlier job stale.
func (r *row) wake() { r.status, r.due = Running, new(time.Time) }

// release takes the run from whichever worker has it.
func (r *row) release() { r.revision, r.held = r.revision+1, false }

func (r *row) fail(c *cause) { r.status, r.Cause = Failed, c }

// deliver moves the inbox into conv, and returns the events that this makes.
func (r *row) deliver(conv *agent.Conversation) (events []agent.Event) {
	if len(r.Inbox) == 0 {
		return nil
	}
	before := conv.Transcript()
	for _, m := range r.Inbox {
		if m.Untrusted {
			conv.AddUntrusted(m.Text, m.Images...)
		} else {
			conv.Add(m.Text, m.Images...)
		}
	}
	r.Inbox = nil
	after, same := conv.Transcript(), 0
	for same < len(before) && before[same].Kind == after[same].Kind && before[same].CallID == after[same].CallID {
		same++
	}
	return after[same:]
}

func encode(conv *agent.Conversation) (*string, error) {
	text, err := conv.MarshalJSON()
	return new(string(text)), err
}

func decode(text string) (*agent.Conversation, error) {
	conv := new(agent.Conversation)
	return conv, conv.UnmarshalJSON([]byte(text))
}

// errUnchanged is how an edit says that there is nothing to store.
var errUnchanged = errors.New("unchanged")

// change locks a run, lets edit change it and stores it, all or none.
func (s *Runs[D, Tx]) change(ctx context.Context, id string, edit func(context.Context, querier, *row) error) (r *row, err error) {
	err = s.db.transact(ctx, func(ctx context.Context, tx Tx) error {
		q := s.db.in(tx)
		if r, err = readRow(ctx, q, s.db.lockRun, id); err != nil {
			return err
		}
		if r.agent != s.name {
			return ErrNoRun
		}
		waited := r.status == Waiting
		if err := edit(ctx, q, r); err != nil {
			return err
		}
		if waited {
			if err := q.exec(ctx, `DELETE FROM bridle_run_waits WHERE run = $1`, id); err != nil {
				return err
			}
		}
		return s.store(ctx, tx, r)
	})
	if errors.Is(err, errUnchanged) {
		err = nil
	}
	return r, err
}

func (s *Runs[D, Tx]) store(ctx context.Context, tx Tx, r *row) error {
	q := s.db.in(tx)
	if r.due != nil {
		job, err := s.jobs.InsertTx(ctx, tx, runJob{s.name, r.id}, &river.InsertOpts{Queue: s.config.Queue, ScheduledAt: *r.due})
		if err != nil {
			return err
		}
		r.job = job.Job.ID
	}
	if r.status == Waiting {
		for _, call := range r.Waiting {
			if err := q.exec(ctx, `INSERT INTO bridle_run_waits VALUES ($1, $2) ON CONFLICT DO NOTHING`, call.RequestID, r.id); err != nil {
				return err
			}
		}
	}
	if err := r.storeEvents(ctx, q); err != nil {
		return err
	}
	detail, err := json.Marshal(r.detail)
	if err != nil {
		return err
	}
	var ended *int64
	if r.updated = time.Now().UnixMilli(); r.status.Ended() {
		ended = &r.updated
	}
	return q.exec(ctx, `UPDATE bridle_runs SET ref = $1, status = $2, job = $3, revision = $4, held = $5, failures = $6, interrupt = $7,
		last_event = $8, detail = $9, updated = $10, ended = $11, conversation = coalesce($12, conversation) WHERE id = $13`,
		r.ref, string(r.status), r.job, r.revision, r.held, r.failures, string(r.interrupt), r.lastEvent, string(detail), r.updated, ended, r.conversation, r.id)
}

func (r *row) storeEvents(ctx context.Context, q querier) error {
	for events := range slices.Chunk(r.events, batch) {
		args, values := []any{r.id}, make([]string, len(events))
		for i, e := range events {
			text, err := json.Marshal(e)
			if err != nil {
				return err
			}
			r.lastEvent++
			args, values[i] = append(args, r.lastEvent, string(text)), fmt.Sprintf("($1, $%d, $%d)", 2*i+2, 2*i+3)
		}
		if err := q.exec(ctx, `INSERT INTO bridle_run_events VALUES `+strings.Join(values, ", "), args...); err != nil {
			return err
		}
	}
	return nil
}

// readEvents returns the next events of a run, a batch at most.
func readEvents(ctx context.Context, q querier, id string, after int64) ([]Event, error) {
	texts, err := column(ctx, q, `SELECT event FROM bridle_run_events WHERE run = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, batch)
	events := make([]Event, len(texts))
	for i, text := range texts {
		events[i].Seq = after + int64(i) + 1
		err = errors.Join(err, json.Unmarshal([]byte(text), &events[i].Event))
	}
	return events, err
}

// list returns "$1, $2, …" for values, and the values as arguments.
func list(values []string) (string, []any) {
	marks, args := make([]string, len(values)), make([]any, len(values))
	for i, v := range values {
		marks[i], args[i] = fmt.Sprint("$", i+1), v
	}
	return strings.Join(marks, ", "), args
}
