package httpapi

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/app/requestquery"
)

// FindRequests yields, as [Client.Request] would, the requests that q finds for a person,
// in the order of [authz.Engine.FindRequests]. It needs a token that may [Vote], and
// fetches a page at a time. An error is the last thing that it yields.
func (c *Client) FindRequests(ctx context.Context, q *authz.RequestQuery) iter.Seq2[*FullRequest, error] {
	return func(yield func(*FullRequest, error) bool) {
		for rest := *cmp.Or(q, &authz.RequestQuery{}); ; {
			p, err := c.firstPage(ctx, rest)
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range p.Requests {
				if !yield(&p.Requests[i], nil) {
					return
				}
			}
			if rest.After = p.Next; p.Next == "" {
				return
			}
		}
	}
}

func (c *Client) firstPage(ctx context.Context, q authz.RequestQuery) (*page[FullRequest], error) {
	var p page[FullRequest]
	status, err := c.send(ctx, message{v2: true, path: "requests", query: requestquery.Format(q)}, &p)
	switch {
	case err != nil:
		return nil, err
	case status != http.StatusOK || p.Requests == nil || p.Next != "" && p.Next == q.After:
		return nil, unexpected("the answer is not the next page of requests")
	}
	for _, r := range p.Requests {
		if !r.sound() {
			return nil, unexpected("a request does not fit its digest")
		}
	}
	return &p, nil
}
