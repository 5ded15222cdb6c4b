package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/app/requestquery"
)

// A pageLimit ends a page after so many requests, or before so many bytes of them.
// A page always has room for one.
type pageLimit struct{ requests, bytes int }

var (
	pageV1 = pageLimit{200, 8 << 20}
	pageV2 = pageLimit{100, 2 << 20}
)

// A listing is the one page of /v1. Later requests appear as earlier ones are closed.
type listing struct {
	Requests []json.RawMessage `json:"requests"`
	Total    int               `json:"total"`
}

// A page is a part of the listing of /v2. Next is the cursor of the part after it, if there is one.
type page[T any] struct {
	Requests []T    `json:"requests"`
	Next     string `json:"next,omitempty"`
}

func (x *exchange) listV1(ctx context.Context) (any, error) {
	p, err := x.page(ctx, nil, pageV1, func(r *FullRequest) any { return frozen(&r.Request) })
	if err != nil {
		return nil, err
	}
	total := len(p.Requests)
	if p.Next != "" {
		total, err = x.engine.CountRequests(ctx, x.caller.Principal, nil)
	}
	return listing{p.Requests, max(total, len(p.Requests))}, err
}

func (x *exchange) listV2(ctx context.Context) (any, error) {
	filters, err := x.parameters(slices.Concat(requestquery.Names, []string{"limit"})...)
	if err != nil {
		return nil, err
	}
	limit := pageV2
	if text := filters.Get("limit"); text != "" {
		if limit.requests, err = strconv.Atoi(text); err != nil || limit.requests < 1 || limit.requests > pageV2.requests {
			return nil, refuse(http.StatusBadRequest, badRequest, "limit must be a number from 1 to %d.", pageV2.requests)
		}
	}
	q, err := requestquery.Parse(filters)
	if err != nil {
		return nil, unreadableQuery(err)
	}
	return x.page(ctx, q, limit, func(r *FullRequest) any { return r })
}

// countID stands where a request's id would, in the path of the count. No request has so short an id.
const countID = "count"

// count says how many requests a listing has.
func (x *exchange) count(ctx context.Context) (any, error) {
	if x.caller.May != Vote {
		return nil, refuse(http.StatusForbidden, wrongCredential, "This needs a credential that may %s, and this one may %q.", Vote, x.caller.May)
	}
	filters, err := x.parameters(requestquery.Names...)
	if err != nil {
		return nil, err
	}
	q, err := requestquery.Parse(filters)
	if err != nil {
		return nil, unreadableQuery(err)
	}
	n, err := x.engine.CountRequests(ctx, x.caller.Principal, q)
	return map[string]int{"count": n}, err
}

func unreadableQuery(err error) error {
	return refuse(http.StatusBadRequest, badRequest, "The query cannot be read: %.300s.", err)
}

// page returns the first requests that q finds, each in the given form.
func (x *exchange) page(ctx context.Context, q *authz.RequestQuery, limit pageLimit, form func(*FullRequest) any) (*page[json.RawMessage], error) {
	p := &page[json.RawMessage]{Requests: []json.RawMessage{}}
	size, last := 0, ""
	for r, err := range x.engine.FindRequests(ctx, x.caller.Principal, q) {
		shown, err := x.shown(r, err)
		if err != nil {
			return nil, err
		}
		text, err := marshal(form(shown))
		if err != nil {
			return nil, err
		}
		if size += len(text); last != "" && (len(p.Requests) == limit.requests || size > limit.bytes) {
			p.Next = last
			break
		}
		p.Requests, last = append(p.Requests, text), r.Cursor()
	}
	return p, nil
}
