package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/bridle/bridle/internal/serve/mcpwire"
)

// An exchange is one request to a server, as the wire saw it. It reaches the
// transport in the request's context.
type exchange struct {
	method string
	// token names the request in progress notifications, if progress is set.
	token    string
	progress chan *mcp.ProgressNotificationParams
	// filtered is set for a call whose result policy may filter.
	filtered bool

	// delivered is set unless it is certain that the server has not taken the request.
	delivered atomic.Bool
	response  atomic.Pointer[jsonrpc.Response]
	// id is that of the request, once it is sent over HTTP.
	id atomic.Pointer[jsonrpc.ID]
}

// accept keeps a message if it answers the exchange's own request. On a session that
// callers share, the answer to any other is somebody else's.
func (x *exchange) accept(message jsonrpc.Message) {
	if r, ok := message.(*jsonrpc.Response); ok {
		if id := x.id.Load(); id != nil && *id == r.ID {
			x.response.Store(r)
		}
	}
}

type exchangeKey struct{}

func (x *exchange) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, exchangeKey{}, x)
}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// hasCode reports whether err is a server's error with one of codes.
func hasCode(err error, codes ...int64) bool {
	refused, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && slices.Contains(codes, refused.Code)
}

// progressIn returns the progress that a message reports, or nil.
func progressIn(message jsonrpc.Message) (p *mcp.ProgressNotificationParams) {
	if n, ok := message.(*jsonrpc.Request); !ok || n.Method != mcpwire.MethodProgress || json.Unmarshal(n.Params, &p) != nil {
		return nil
	}
	return p
}

// report passes on progress that is the exchange's own. It drops what a slow
// client cannot take, since other calls share the connection.
func (x *exchange) report(p *mcp.ProgressNotificationParams) {
	if token, _ := p.ProgressToken.(string); token == x.token && len(p.Message) <= maxReportText {
		passed := &mcp.ProgressNotificationParams{Progress: p.Progress, Total: p.Total}
		if !x.filtered {
			passed.Message = p.Message
		}
		select {
		case x.progress <- passed:
		default:
		}
	}
}
