package management

import (
	"strings"
	"testing"
)

func TestHistoryNeedsReadAndResendingWrite(t *testing.T) {
	f := newFixture(t, Config{})
	f.expect(204, "guest", "POST /api/definitions", `{
		"users": [{"name":"clerk","password":"clerk","tags":"management"}],
		"permissions": [{"user":"clerk","vhost":"/","configure":"","write":"","read":"^open$"}],
		"queues": [{"vhost":"/","name":"open"}, {"vhost":"/","name":"closed"}],
		"policies": [{"vhost":"/","name":"all","pattern":"","definition":{"history-age":"1h","history-bodies":true}}]}`)
	for _, queue := range []string{"open", "closed"} {
		f.expect(200, "guest", "POST /api/exchanges/%2F/amq.default/publish",
			`{"routing_key":"`+queue+`","payload":"of `+queue+`","payload_encoding":"string","properties":{"message_id":"7"}}`)
	}
	if got := f.expect(200, "clerk", "GET /api/history/%2F?key=7", "").Body.String(); !strings.Contains(got, "of open") || strings.Contains(got, "closed") {
		t.Errorf("a user who may read one queue sees %s", got)
	}
	f.expect(401, "clerk", "GET /api/history/%2F?key=7&queue=closed", "")
	f.expect(401, "clerk", "GET /api/history/%2F?queue=missing", "")
	f.expect(401, "clerk", "POST /api/history/%2F/resend", `{"queue":"open","seq":1}`)
	f.expect(204, "guest", "PUT /api/permissions/%2F/clerk", `{"configure":"","write":".*","read":"^open$"}`)
	f.expect(401, "clerk", "POST /api/history/%2F/resend", `{"queue":"closed","seq":1}`)
	f.expect(200, "clerk", "POST /api/history/%2F/resend", `{"queue":"open","seq":1}`)
	for _, body := range []string{`{}`, `{"queue":"open"}`, `{"queue":"open","seq":0}`, `{"queue":"open","seq":"first"}`} {
		f.expect(400, "clerk", "POST /api/history/%2F/resend", body)
	}

	got := f.expect(200, "guest", "GET /metrics", "").Body.String()
	for _, want := range []string{"\nsettmq_history_events_total 4\n", "\nsettmq_history_events_omitted_total 0\n", `settmq_queue_history_bytes{queue="open",vhost="/"} `} {
		if !strings.Contains(got, want) {
			t.Errorf("the metrics lack %q", want)
		}
	}
}
