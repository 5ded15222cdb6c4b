package httpapi_test

import (
	"slices"
	"testing"
	"time"

	"github.com/bridle/bridle/authz"
)

func TestHistoryOverHTTP(t *testing.T) {
	d, ids := invoiceDesk(t, 105, "")
	d.approve("dana-votes", ids[0]).want(200)
	d.send("dana-votes", "POST /v1/requests/"+ids[1]+"/deny", `{"reason": "Paid twice."}`).want(200)
	client, newestFirst := d.client("dana-votes"), slices.Clone(ids)
	slices.Reverse(newestFirst)
	for _, tt := range []struct {
		q    *authz.RequestQuery
		want []string
	}{
		{nil, ids[2:]},
		{&authz.RequestQuery{View: authz.ViewAll, Tool: "pay", Since: time.Now().Add(-time.Hour)}, newestFirst},
		{&authz.RequestQuery{Statuses: []authz.ApprovalStatus{authz.StatusApproved, authz.StatusDenied}}, []string{ids[1], ids[0]}},
		{&authz.RequestQuery{View: authz.ViewDecided, Text: "paid TWICE"}, ids[1:2]},
		{&authz.RequestQuery{Requester: "nobody"}, nil},
	} {
		var got []string
		for r, err := range client.FindRequests(t.Context(), tt.q) {
			got = append(got, must(r, err).RequestID)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%+v finds %d, want %d", tt.q, len(got), len(tt.want))
		}
	}

	today := time.Now().UTC()
	days := "&since=" + today.AddDate(0, 0, -1).Format(time.DateOnly) + "&until=" + today.Format(time.DateOnly)
	d.send("dana-votes", "GET /v2/requests?status=all&q=&limit=1"+days, "").want(200, ids[104], `"next":`, `"waits_for_me":true`, `"arg_origins":{"id":"model","note":"model"}`)
	d.send("dana-votes", "GET /v2/requests/"+ids[1], "").want(200, `"status":"denied"`, "Paid twice.", `"waits_for_me":false`)
	d.send("dana-votes", "GET /v2/requests/count", "").want(200, `{"count":103}`)
	d.send("alice-votes", "GET /v2/requests/count", "").want(200, `{"count":103}`)
	d.send("alice-votes", "GET /v2/requests/count?view=waiting", "").want(200, `{"count":0}`)
	d.send("alice-votes", "GET /v2/requests/count?view=all", "").want(200, `{"count":105}`)
	d.send("dana-agent", "GET /v2/requests/count", "").want(403)
	for query, status := range map[string]int{"limit=0": 400, "limit=101": 400, "limit=1&limit=2": 400, "since=yesterday": 400, "state=denied": 400, "status=done": 422, "view=mine": 422} {
		d.send("dana-votes", "GET /v2/requests?"+query, "").want(status)
	}
}
