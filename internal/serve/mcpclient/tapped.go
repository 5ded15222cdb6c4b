package mcpclient

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/bridle/bridle/internal/serve/mcpwire"
)

// tapped is a response's body: one message, or a stream of events. A stream is
// passed on without the data of the events that the inbox keeps.
type tapped struct {
	io.ReadCloser
	x      *exchange
	inbox  *inbox
	events bool
	// unread is the body so far or, in a stream, the line so far; data is the event so far.
	unread, data []byte
	// passed is what the SDK has yet to read of a stream, and err what ended it.
	passed bytes.Buffer
	err    error
}

func (t *tapped) Read(p []byte) (int, error) {
	if !t.events {
		return t.readWhole(p)
	}
	for t.passed.Len() == 0 && t.err == nil && len(p) > 0 {
		t.fill(p)
	}
	if t.passed.Len() == 0 {
		return 0, t.err
	}
	return t.passed.Read(p)
}

func (t *tapped) readWhole(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	if t.unread = append(t.unread, p[:n]...); len(t.unread) > mcpwire.MaxMessage {
		return 0, mcpwire.ErrTooLarge
	}
	if errors.Is(err, io.EOF) && t.x != nil {
		message, _ := jsonrpc.DecodeMessage(t.unread) // the SDK reports what is none
		t.show(message)
	}
	return n, err
}

// fill reads from the stream once, by way of buffer.
func (t *tapped) fill(buffer []byte) {
	n, err := t.ReadCloser.Read(buffer)
	for piece := range bytes.Lines(buffer[:n]) {
		if t.unread = append(t.unread, piece...); len(t.unread)+len(t.data) > mcpwire.MaxMessage {
			t.err = mcpwire.ErrTooLarge
		}
		if t.err != nil {
			return
		}
		if piece[len(piece)-1] == '\n' {
			t.endLine()
		}
	}
	if errors.Is(err, io.EOF) && t.err == nil {
		t.endLine()
		t.endLine()
	}
	t.err = cmp.Or(t.err, err)
}

// endLine takes one line of a stream. An empty one ends an event.
func (t *tapped) endLine() {
	text := bytes.TrimRight(t.unread, "\r\n")
	t.unread = t.unread[:0]
	if data, ok := bytes.CutPrefix(text, []byte("data:")); ok {
		t.data = append(append(t.data, data...), '\n')
		return
	}
	if len(text) == 0 && len(t.data) > 0 {
		t.endEvent()
	}
	t.passed.Write(text)
	t.passed.WriteByte('\n')
}

func (t *tapped) endEvent() {
	data := t.data
	t.data = nil
	message, _ := jsonrpc.DecodeMessage(data) // the SDK reports what is none
	t.show(message)
	var pass bool
	if pass, t.err = t.inbox.take(message, len(data)); pass {
		for line := range bytes.Lines(data) {
			t.passed.WriteString("data:")
			t.passed.Write(line)
		}
	}
}

// show gives the exchange, if there is one, its answer or its progress.
func (t *tapped) show(message jsonrpc.Message) {
	if t.x == nil {
		return
	}
	t.x.accept(message)
	if p := progressIn(message); p != nil {
		t.x.report(p)
	}
}
