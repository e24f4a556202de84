package management

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/backup"
)

type peeked struct {
	Items []struct {
		Seq         uint64
		Payload     string
		Redelivered bool
		EnqueuedAt  int64 `json:"enqueued_at"`
		ExpiresAt   int64 `json:"expires_at"`
	}
	Next *string
}

func (e *env) peek(queue, query string) peeked {
	return decode[peeked](e.expect(200, "GET", "queues/{v}/"+queue+"/messages?"+query, nil))
}

func TestPeek(t *testing.T) {
	e := settmqOnly(t)
	e.declare("q", object{"x-message-ttl": 600000})
	ch := e.channel()
	for _, body := range []string{"a", "bé", "c"} {
		send(ch, "", "q", text(body))
	}
	first := e.peek("q", "count=2&truncate=2")
	e.equal([]any{first.Items[0].Payload, first.Items[1].Payload, first.Items[0].ExpiresAt - first.Items[0].EnqueuedAt}, []any{"a", "b", int64(600000)})
	rest := e.peek("q", "after="+*first.Next)
	e.equal([]any{len(rest.Items), rest.Items[0].Payload, rest.Next}, []any{1, "c", (*string)(nil)})

	d, _, err := ch.Get("q", true)
	e.ok(err)
	e.equal([]any{string(d.Body), d.Redelivered}, []any{"a", false})
	e.expect(400, "GET", "queues/{v}/q/messages?after=nonsense!", nil)
	e.expect(400, "GET", "queues/{v}/q/messages?count=0", nil)
	e.expect(404, "GET", "queues/{v}/none/messages", nil)
	e.newUser("administrator", ".*", ".*", "^other").expect(401, "GET", "queues/{v}/q/messages", nil)
}

func TestReplay(t *testing.T) {
	e := settmqOnly(t)
	e.declare("dead", nil)
	toDead := object{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	ch := e.channel()
	for _, name := range []string{"a", "b", "gone"} {
		e.declare(name, toDead)
		e.ok(ch.QueueBind(name, "to."+name, "amq.topic", false, nil))
	}
	for i, name := range []string{"a", "b", "a", "gone", "a", "b"} {
		send(ch, "amq.topic", "to."+name, text(i))
		e.expect(200, "POST", "queues/{v}/"+name+"/get", `{"count":1,"ackmode":"reject_requeue_false","encoding":"auto"}`)
	}
	send(ch, "", "dead", text("stray"))
	e.expect(204, "DELETE", "queues/{v}/gone", nil)
	replay := func(body any) []byte { return e.expect(200, "POST", "queues/{v}/dead/replay", body) }

	e.newUser("management", ".*", "^a$", ".*").expect(401, "POST", "queues/{v}/dead/replay", `{"all":true}`)
	for _, body := range []string{`{}`, `{"all":false}`, `{"count":0}`, `{"seqs":[]}`, `{"seqs":[-1]}`, `{"all":true,"count":1}`} {
		e.expect(400, "POST", "queues/{v}/dead/replay", body)
	}
	e.sameJSON(replay(`{"all":true,"reason":"expired"}`), `{"replayed":0,"queues":{},"skipped":[],"skipped_count":0}`)
	e.sameJSON(replay(object{"seqs": []uint64{e.peek("dead", "").Items[2].Seq, 99}}),
		`{"replayed":1,"queues":{"a":1},"skipped":[{"seq":99,"reason":"no such message is ready in the queue"}],"skipped_count":1}`)
	e.sameJSON(replay(`{"count":1,"queue":"b"}`), `{"replayed":1,"queues":{"b":1},"skipped":[],"skipped_count":0}`)
	e.sameJSON(replay(`{"all":true}`), `{"replayed":3,"queues":{"a":2,"b":1},"skipped_count":2,"skipped":[
		{"seq":4,"reason":"the queue where it died, 'gone', no longer exists"},{"seq":7,"reason":"it has no x-death header that names a queue"}]}`)

	e.server.Restart()
	ch = e.channel()
	e.equal(e.drain(ch, "dead"), []string{"3", "stray"})
	e.equal(e.drain(ch, "a"), []string{"2", "0", "4"})
	d, _, err := ch.Get("b", false)
	e.ok(err)
	e.equal([]string{string(d.Body), d.Exchange, d.RoutingKey}, []string{"1", "amq.topic", "to.b"})
	e.ok(d.Reject(false))
	d, _, err = ch.Get("dead", true)
	e.ok(err)
	e.equal(d.Headers["x-death"].([]any)[0].(amqp.Table)["count"], int64(2))
}

func TestExplainAndUnroutable(t *testing.T) {
	e := settmqOnly(t)
	e.declare("q", nil)
	ch := e.channel()
	e.ok(ch.ExchangeDeclare("x", "topic", true, false, false, false, object{"alternate-exchange": "none"}))
	e.ok(ch.ExchangeBind("amq.match", "a.*", "x", false, nil))
	e.ok(ch.QueueBind("q", "", "amq.match", false, object{"kind": "order"}))
	for _, c := range [][3]string{
		{"x", `{"routing_key":"a.b","headers":{"kind":"order"}}`, ""},
		{"x", `{"routing_key":"z","headers":{"kind":"order","CC":["a.b"]}}`, ""},
		{"amq.default", `{"routing_key":"q"}`, ""},
		{"amq.default", `{"routing_key":"z"}`, `There is no queue named "z".`},
		{"amq.fanout", `{}`, `Exchange "amq.fanout" has no bindings.`},
		{"x", `{"routing_key":"a.b"}`, `No binding of exchange "amq.match" (it has 1) matches the headers.`},
		{"x", `{"routing_key":"z"}`, `No binding of exchange "x" (it has 1) matches the routing key "z", and its alternate exchange "none" does not exist.`},
	} {
		answer := decode[struct {
			Routed bool
			Reason string
			Steps  []struct{ Matched []object }
		}](e.expect(200, "POST", "exchanges/{v}/"+c[0]+"/explain", c[1]))
		e.equal([]any{answer.Routed, answer.Reason}, []any{c[2] == "", c[2]})
		if answer.Routed {
			e.equal(answer.Steps[len(answer.Steps)-1].Matched[0]["destination"], "q")
		}
	}
	e.equal(depth(ch, "q")(), 0)

	for i := range 150 {
		send(ch, "x", "z", amqp.Publishing{Headers: amqp.Table{"n": i}, Body: []byte("abc")})
	}
	latest := decode[[]object](e.expect(200, "GET", "unroutable/{v}", nil))
	e.equal([]any{len(latest), latest[0]["headers"], latest[0]["count"]}, []any{1, object{"n": 149.0}, 150.0})
	e.equal([]any{latest[0]["user"], latest[0]["connection"], latest[0]["payload_bytes"]}, []any{"guest", must(e.api.ListConnections())[0].Name, 3.0})
	e.sameJSON(e.newUser("monitoring", "", "", "^other").expect(200, "GET", "unroutable", nil), `[]`)
}

func (e *env) metrics(path string) string {
	r := must(http.NewRequest("GET", e.http+path, nil))
	r.SetBasicAuth(e.user, e.password)
	response := must(http.DefaultClient.Do(r))
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

func TestCountsAreLiveAndCountersNeverFall(t *testing.T) {
	e := settmqOnly(t)
	const name = "a\"b\\"
	e.declare(name, nil)
	ch := e.channel()
	send(ch, "", name, text("old"))
	e.server.Advance(10 * time.Minute)
	send(ch, "", name, text("new"))
	send(ch, "", "nowhere", text(""))
	age := func() time.Duration {
		ms := decode[[]object](e.expect(200, "GET", "queues", nil))[0]["oldest_message_age_ms"].(float64)
		return time.Duration(ms * float64(time.Millisecond))
	}
	e.equal(age().Truncate(10*time.Minute), 10*time.Minute)
	_, _, err := ch.Get(name, true)
	e.ok(err)
	e.equal(age().Truncate(10*time.Minute), time.Duration(0))

	has := func(path string, lines ...string) {
		t.Helper()
		all := e.metrics(path)
		for _, line := range lines {
			if !strings.Contains(all, "\n"+line) {
				t.Errorf("%s lacks %s", path, line)
			}
		}
	}
	labels := `{queue="a\"b\\",vhost="` + e.vhost + `"}`
	has("/metrics", "rabbitmq_queue_messages_ready"+labels+" 1\n", "settmq_queue_oldest_message_age_seconds"+labels, "settmq_commit_duration_seconds_count", "rabbitmq_connections 1\n")
	has("/metrics/totals", "rabbitmq_queue_messages_ready 1\n")
	e.equal(must(e.api.Overview()).QueueTotals.Messages, 1)

	e.status(204)(e.api.DeleteQueue(e.vhost, name))
	e.status(204)(e.api.DeleteVhost(e.vhost))
	stats := must(e.api.Overview()).MessageStats
	e.equal([]int64{stats.Publish, stats.DeliverGet, stats.DropUnroutable}, []int64{3, 1, 1})
	has("/metrics", "rabbitmq_global_messages_received_total 3\n", "rabbitmq_global_messages_routed_total 2\n", "rabbitmq_global_messages_delivered_total 1\n")
}

func TestBackupIsWhole(t *testing.T) {
	e := settmqOnly(t)
	e.declare("q", nil)
	send(e.channel(), "", "q", text("a body to look for"))
	stream := e.expect(200, "GET", "backup", nil)
	must(backup.Verify(t.Context(), bytes.NewReader(stream)))
	e.equal(bytes.Contains(stream, []byte("a body to look for")), true)
}
