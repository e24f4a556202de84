package management

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/vhost"
)

// shows fails unless the answer at path comes to hold each of the texts.
func (f *fixture) shows(path string, texts ...string) {
	f.tb.Helper()
	for _, text := range texts {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
			f.registry.Env.Clock.Advance(time.Millisecond)
			answer := f.expect(200, "guest", "GET "+path, "").Body.String()
			if strings.Contains(answer, text) {
				break
			}
			if time.Now().After(deadline) {
				f.tb.Fatalf("%s has no %q: %s", path, text, answer)
			}
		}
	}
}

func (f *fixture) refuses(status int, line, body, reason string) {
	f.tb.Helper()
	if answer := f.expect(status, "guest", line, body).Body.String(); !strings.Contains(answer, reason) {
		f.tb.Errorf("%s: got %s, want %q", line, answer, reason)
	}
}

func TestTheQuotaIsShownAndItsRefusalsNameIt(t *testing.T) {
	const limit, reason = 64 << 10, "the broker's limit of 64 KiB for queues, exchanges, bindings and consumer groups is reached; it follows from the memory limit"
	f := newFixture(t, Config{}, func(c *vhost.Config) {
		c.Quota = quota.Limits{Topology: limit, Total: 3 * limit, Source: "the memory limit"}
	})
	f.outgoing.Open(nil, nil).Force(7)
	topology := func() (u struct{ Used, Limit int64 }) {
		var nodes []struct{ Budget map[string]json.RawMessage }
		if json.Unmarshal(f.expect(200, "guest", "GET /api/nodes?columns=budget", "").Body.Bytes(), &nodes) != nil || json.Unmarshal(nodes[0].Budget["topology"], &u) != nil {
			t.Fatalf("got %s", nodes)
		}
		return u
	}
	empty := topology()

	var queues []string
	for i := range 100 {
		queues = append(queues, fmt.Sprintf(`{"name":"q%02d"}`, i))
	}
	f.refuses(400, "POST /api/definitions/%2F", `{"queues":[`+strings.Join(queues, ",")+`]}`, reason)
	if topology() != empty || empty.Limit != limit {
		t.Fatalf("a refused import took %v to %v", empty, topology())
	}

	const each = quota.QueueBytes + int64(len("q00"))
	fit := (limit - limit/16 - empty.Used) / each // who asks for much is refused that much early
	for i := range fit {
		f.expect(201, "guest", fmt.Sprintf("PUT /api/queues/%%2F/q%02d", i), "")
	}
	long := `"arguments":{"a":"` + strings.Repeat("a", int(each)) + `"}`
	f.refuses(400, "PUT /api/queues/%2F/q99", "", reason)
	f.refuses(400, "PUT /api/exchanges/%2F/x", `{"type":"direct",`+long+`}`, reason)
	f.refuses(400, "POST /api/bindings/%2F/e/amq.direct/q/q00", `{`+long+`}`, reason)
	f.expect(204, "guest", "POST /api/definitions/%2F", `{"queues":[{"name":"q00","durable":false}]}`) // nothing new

	used := empty.Used + fit*each
	if got := topology().Used; got != used {
		t.Errorf("%d are used, want %d", got, used)
	}
	f.shows("/metrics/totals",
		fmt.Sprintf("settmq_budget_used_bytes{share=\"topology\"} %d\n", used), "settmq_budget_limit_bytes{share=\"topology\"} 65536\n",
		fmt.Sprintf("settmq_budget_limit_bytes{share=\"clients\"} %d\n", 3*limit-used),
		"settmq_budget_limit_bytes{share=\"incoming\"} 1000\n", "settmq_budget_used_bytes{share=\"outgoing\"} 7\n",
		"settmq_budget_limit_bytes{share=\"retained\"} 32768\n")
}

func TestMessagesThatWaitForRoomAreShown(t *testing.T) {
	var room atomic.Int64
	room.Store(1 << 30)
	f := newFixture(t, Config{}, func(c *vhost.Config) { c.Committer.SetLimits(commit.Limits{DiskRoom: room.Load}) })
	f.expect(201, "guest", "PUT /api/queues/%2F/dead", `{"durable":true}`)
	f.expect(201, "guest", "PUT /api/queues/%2F/q", `{"durable":true,"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	const publish, message = "POST /api/exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"a","payload_encoding":"string","properties":{"delivery_mode":2}}`
	for range 3 {
		f.expect(200, "guest", publish, message)
	}

	room.Store(0)
	f.expect(200, "guest", "POST /api/queues/%2F/q/get", `{"count":2,"ackmode":"reject_requeue_false","encoding":"auto"}`)
	const counts = "/api/queues/%2F/q?columns=messages,messages_ready,messages_waiting_for_room"
	f.shows(counts, `"messages_waiting_for_room":2`, `"messages":3`, `"messages_ready":1`)
	f.shows("/api/nodes", `"queues_waiting_for_room":1`)
	f.shows("/metrics", "settmq_queue_messages_waiting_for_room{queue=\"q\",vhost=\"/\"} 2\n", "settmq_queues_waiting_for_room 1\n")
	f.shows("/metrics/totals", "settmq_queue_messages_waiting_for_room 2\n")
	f.refuses(503, publish, message, "low on disk space")
	f.refuses(400, "PUT /api/queues/%2F/more", `{"durable":true}`, "low on disk space")
	f.refuses(400, "POST /api/definitions/%2F", `{"queues":[{"name":"more"}]}`, "low on disk space")

	room.Store(1 << 30)
	f.shows(counts, `"messages_waiting_for_room":0`, `"messages":1`)
	f.shows("/api/queues/%2F/dead", `"messages_ready":2`)
	f.shows("/metrics", "settmq_queues_waiting_for_room 0\n")
}
