package mcpclient

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	answer   = `{"jsonrpc":"2.0","id":1,"result":{"n":9007199254740993}}`
	progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"ours","progress":1}}`
)

// tapAll reads a stream through a tap, and returns the result and how much progress it saw.
func tapAll(t *testing.T, stream string, cut func(io.Reader) io.Reader) (result string, reports int) {
	x := &exchange{token: "ours", progress: make(chan *mcp.ProgressNotificationParams, 10)}
	id, _ := jsonrpc.MakeID(1.0)
	x.id.Store(&id)
	in := &inbox{changed: func() {}}
	in.open, in.close = context.WithCancelCause(t.Context())
	passed, err := io.ReadAll(&tapped{ReadCloser: io.NopCloser(cut(strings.NewReader(stream))), x: x, inbox: in, events: true})
	if slices.Contains(streams, stream) && (err != nil || !strings.Contains(string(passed), "9007199254740993}}\n\n") || strings.Contains(string(passed), "progress")) {
		t.Fatalf("%q came through as %q: %v", stream, passed, err)
	}
	if r := x.response.Load(); r != nil {
		result = string(r.Result)
	}
	return result, len(x.progress)
}

var streams = []string{
	"data: " + progress + "\n\ndata: " + answer + "\n\n",
	": alive\r\n\r\nid: 7\r\ndata:\r\n\r\nevent: message\r\ndata:" + progress + "\r\n\r\ndata: " + answer + "\r\n\r\n",
	"data: " + strings.Replace(progress, "ours", "theirs", 1) + "\n\ndata: " + progress + "\n\ndata: " + strings.Replace(answer, ",", ",\ndata: ", 1),
}

func TestATapFindsTheAnswerInAnyStream(t *testing.T) {
	for _, stream := range streams {
		if result, reports := tapAll(t, stream, iotest.HalfReader); result != `{"n":9007199254740993}` || reports != 1 {
			t.Errorf("%q gives %s and %d reports", stream, result, reports)
		}
	}
}

func FuzzATapDoesNotDependOnHowAStreamIsCut(f *testing.F) {
	for _, stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		whole, reports := tapAll(t, stream, iotest.DataErrReader)
		if bytewise, same := tapAll(t, stream, iotest.OneByteReader); whole != bytewise || reports != same {
			t.Errorf("got %s and %s", whole, bytewise)
		}
	})
}
