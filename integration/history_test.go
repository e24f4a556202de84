package integration

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const noHistory = "RabbitMQ keeps no history"

type event struct {
	Kind, Reason, From         string
	User, Connection, Consumer string
	To                         []string
	Time                       int64
	Due                        int64 `json:"due_at"`
}

type story struct {
	Queue, Exchange, Payload string
	RoutingKey               string `json:"routing_key"`
	MessageID                string `json:"message_id"`
	Seq                      int
	Keys                     map[string]string
	Events                   []event
	Gone, Incomplete         bool
}

func (s story) String() string {
	var events []string
	for _, e := range s.Events {
		events = append(events, strings.TrimSuffix(e.Kind+":"+e.Reason, ":"))
	}
	if s.Incomplete {
		events = append(events, "?")
	} else if !s.Gone {
		events = append(events, "...")
	}
	return strings.Join(events, " ")
}

func recording(args table) table { return with(table{"x-history-age": "1h"}, args) }

func identified(id string) msg {
	m := persistent(id)
	m.MessageId = id
	return m
}

// stories goes through all pages.
func (c *client) stories(query string) (all []story) {
	c.t.Helper()
	c.sync()
	for after := ""; ; {
		var page struct {
			Items []story
			Next  *string
		}
		c.api("GET", "history/%2F?"+query+"&after="+after, nil, 200, &page)
		all = append(all, page.Items...)
		if page.Next == nil {
			return all
		}
		after = *page.Next
	}
}

// tells waits until a key has the given stories.
func (c *client) tells(key string, want ...string) (found []story) {
	c.t.Helper()
	c.eventually(func() error {
		found = c.stories("key=" + url.QueryEscape(key))
		if fmt.Sprintf("%q", found) != fmt.Sprintf("%q", want) {
			return fmt.Errorf("the history of %s is %q, want %q", key, found, want)
		}
		return nil
	})
	return found
}

func TestHistoryTellsWhoDidWhat(t *testing.T) {
	ours(t, noHistory)
	eachQueueType(t, func(c *client) {
		x, q := c.exchange("direct", nil), c.queue(recording(nil))
		c.bind(q, x, "placed", nil)
		c.send(x, "placed", identified("4711"))
		c.tells("4711", "enqueued ...")

		worker := c.connect()
		deliveries, err := worker.Consume(q, "billing", false, false, false, false, nil)
		c.must(err)
		c.must(receive(c.t, "a delivery", deliveries).Nack(false, true))
		c.must(receive(c.t, "a delivery", deliveries).Ack(false))
		s := c.tells("4711", "enqueued delivered requeued delivered acked")[0]
		c.equal("the item", []string{s.MessageID, s.Exchange, s.RoutingKey, s.Queue, s.Payload}, []string{"4711", x, "placed", q, ""})
		for i, e := range s.Events {
			who, consumer := worker, "billing"
			if i == 0 {
				who, consumer = c, ""
			}
			connection := who.conn.LocalAddr().String() + " -> " + who.conn.RemoteAddr().String()
			c.equal("who "+e.Kind, []string{e.User, e.Connection, e.Consumer}, []string{"guest", connection, consumer})
			if age := time.Since(time.UnixMilli(e.Time)); age < 0 || age > time.Hour {
				c.t.Errorf("%s is %v old", e.Kind, age)
			}
		}
	})
}

func TestHistoryOfEachFate(t *testing.T) {
	ours(t, noHistory)
	t.Parallel()
	const buried = "enqueued:dead_lettered ..."
	reject := func(requeue bool) func(*client, string) {
		return func(c *client, q string) { c.must(c.take(q, "m")[0].Reject(requeue)) }
	}
	wait := func(c *client, _ string) { c.pass(1) }
	another := func(c *client, q string) { c.send("", q, identified("other")) }
	for _, f := range []struct {
		name       string
		args       table
		deadLetter bool
		do         func(c *client, q string)
		want       []string
	}{
		{"auto-ack", nil, false, func(c *client, q string) { c.consume(q, autoAck, nil).gets("m") }, []string{"enqueued delivered acked"}},
		{"auto-ack get", nil, false, func(c *client, q string) { c.get(q, autoAck) }, []string{"enqueued delivered acked"}},
		{"rejected", nil, false, reject(false), []string{"enqueued delivered rejected"}},
		{"rejected to a queue", nil, true, reject(false), []string{"enqueued delivered rejected dead_lettered:rejected", buried}},
		{"rejected to nowhere", table{"x-dead-letter-exchange": "nowhere"}, false, reject(false), []string{"enqueued delivered rejected dropped:no_route"}},
		{"at least once", quorum(table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}), true, reject(false),
			[]string{"enqueued delivered rejected dead_lettered:rejected", buried}},
		{"expired", table{"x-message-ttl": ticks(1)}, false, wait, []string{"enqueued expired"}},
		{"expired to a queue", table{"x-message-ttl": ticks(1)}, true, wait, []string{"enqueued expired dead_lettered:expired", buried}},
		{"pushed out", table{"x-max-length": 1}, false, another, []string{"enqueued dropped:maxlen"}},
		{"pushed out to a queue", table{"x-max-length": 1}, true, another, []string{"enqueued dead_lettered:maxlen", buried}},
		{"out of tries", table{"x-delivery-limit": 0}, false, reject(true), []string{"enqueued delivered dropped:delivery_limit"}},
		{"out of tries to a queue", table{"x-delivery-limit": 0}, true, reject(true),
			[]string{"enqueued delivered rejected:delivery_limit dead_lettered:delivery_limit", buried}},
		{"to the back", quorum(table{"x-delivery-limit": -1}), false, func(c *client, q string) {
			reject(true)(c, q)
			c.get(q, autoAck)
		}, []string{"enqueued delivered requeued delivered acked"}},
		{"left behind", nil, false, func(c *client, q string) {
			other := c.channel()
			other.take(q, "m")
			c.must(other.Close())
		}, []string{"enqueued delivered requeued:channel_closed ..."}},
		{"purged", nil, false, func(c *client, q string) { c.purge(q) }, []string{"enqueued purged"}},
		{"out during a purge", nil, false, func(c *client, q string) {
			c.take(q, "m")
			c.purge(q)
		}, []string{"enqueued delivered ..."}},
		{"duplicate", table{"x-message-deduplication": true, "x-deduplication-property": "message_id"}, false,
			func(c *client, q string) { c.send("", q, identified("m")) }, []string{"enqueued ...", "duplicate"}},
		{"refused", table{"x-max-length": 1, "x-overflow": "reject-publish"}, false,
			func(c *client, q string) { c.offer("", q, false, identified("m")) }, []string{"enqueued ...", "dropped:refused"}},
		{"refused to a queue", table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"}, true,
			func(c *client, q string) { c.offer("", q, false, identified("m")) }, []string{"enqueued ...", "rejected:refused dead_lettered:maxlen", buried}},
		{"rolled back", nil, false, func(c *client, q string) {
			tx := c.plainChannel()
			c.must(tx.Tx())
			c.must(tx.Publish("", q, false, false, identified("m")))
			c.must(tx.take(q, "m")[0].Ack(false))
			c.must(tx.TxRollback())
		}, []string{"enqueued delivered ..."}},
		{"deleted with its queue", nil, false, func(c *client, q string) { c.deleteQueue(q) }, nil},
	} {
		run(t, f.name, func(c *client) {
			args, q, dead := recording(f.args), c.name(), c.name()
			if f.deadLetter {
				args = deadLetterTo(dead, args)
			}
			c.must(c.declareQueue(q, durable, args))
			c.must(c.declareQueue(dead, durable, recording(nil)))
			c.send("", q, identified("m"))
			f.do(c, q)
			if found := c.tells("m", f.want...); f.deadLetter {
				died, arrived := found[len(found)-2].Events, found[len(found)-1].Events[0]
				c.equal("where it went", died[len(died)-1].To, []string{dead})
				c.equal("where it came from, and by whom", arrived.From+arrived.User, q)
			}
		})
	}
}

func TestHistoryFollowsRetriesAndAReplay(t *testing.T) {
	ours(t, noHistory)
	eachQueueType(t, func(c *client) {
		dead := c.queue(recording(nil))
		q := c.queue(deadLetterTo(dead, recording(table{"x-delayed-retry-type": "all", "x-delayed-retry-min": ticks(10), "x-delivery-limit": 1})))
		c.send("", q, identified("m"))
		c.must(c.take(q, "m")[0].Reject(true))
		retry := c.tells("m", "enqueued delivered retrying ...")[0].Events[2]
		if wait := retry.Due - retry.Time; wait < ticks(10) || wait > ticks(11) {
			c.t.Errorf("the retry is due after %d ms", wait)
		}
		c.pass(10)
		c.must(c.get(q, 0).Reject(true))
		c.ready(dead, 1)
		c.api("POST", queuePath(dead)+"/replay", object{"all": true}, 200, nil)
		found := c.tells("m", "enqueued delivered retrying delivered rejected:delivery_limit dead_lettered:delivery_limit",
			"enqueued:dead_lettered replayed", "enqueued:replayed ...")
		c.equal("the replay", []any{found[1].Events[1].User, found[1].Events[1].To, found[2].Events[0].From}, []any{"guest", []string{q}, dead})
	})
}

func TestHistoryKeys(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	q, listed := c.queue(recording(table{"x-history-headers": []any{"order"}})), c.queue(recording(table{"x-history-headers": "tenant, order"}))
	c.send("", q, msg{MessageId: "a", CorrelationId: "c", Headers: table{"order": 7, "tenant": "t", "traceparent": "00-" + trace + "-00f067aa0ba902b7-01"}})
	c.send("", listed, msg{Headers: table{"order": "7"}})
	c.send("", c.queue(nil), identified("7"))
	for _, key := range []string{"a", "c", trace} {
		c.equal("the keys", c.tells(key, "enqueued ...")[0].Keys, map[string]string{"message_id": "a", "correlation_id": "c", "trace_id": trace, "order": "7"})
	}
	c.tells("7", "enqueued ...", "enqueued ...")
	c.tells("t")
	c.equal("stories in one queue", len(c.stories("key=7&queue="+listed)), 1)
}

func TestANumberIsOneKeyInEveryType(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queue(recording(table{"x-history-headers": "order"}))
	for key, values := range map[string][]any{
		"7":   {"7", []byte("7"), int8(7), int16(7), int64(7), float32(7), 7.0, amqp.Decimal{Value: 7}, amqp.Decimal{Scale: 2, Value: 700}},
		"0.3": {"0.3", float32(0.3), 0.3, amqp.Decimal{Scale: 1, Value: 3}},
	} {
		for _, v := range values {
			c.send("", q, msg{Headers: table{"order": v}})
		}
		c.equal("the stories of "+key, len(c.stories("key="+key)), len(values))
	}
}

func TestHistoryTellsACheckFromACommitAndARelease(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queue(recording(nil))
	x, _ := c.halving(table{"x-check-queue": q})
	later, _ := c.delaying()
	c.bind(q, x, "", nil)
	c.bind(q, later, "", nil)
	c.script(x, "a")
	c.advance(time.Minute)
	c.script(x, "commit:a")
	c.send(later, "", delayed("a", time.Hour))
	c.script(later, "release:a")
	c.tells("a", "enqueued:check ...", "enqueued:committed ...", "enqueued:released ...")
}

func TestHistoryIsPagedAndNarrowedByTime(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	queues := []string{c.queue(recording(nil)), c.queue(recording(nil))}
	for i := range 10 {
		c.send("", queues[i%2], msg{MessageId: fmt.Sprint(i), CorrelationId: "all"})
		c.advance(time.Minute)
	}
	ids := func(query string) (all string) {
		for _, s := range c.stories("count=3&" + query) {
			all += s.MessageID
		}
		return all
	}
	at := func(i int) int64 { return c.tells(fmt.Sprint(i), "enqueued ...")[0].Events[0].Time }
	c.equal("all", ids("key=all"), "0123456789")
	c.equal("a queue with no key", ids("queue="+queues[1]), "13579")
	c.equal("between two times", ids(fmt.Sprintf("key=all&since=%d&until=%d", at(2), at(7))), "234567")
	c.equal("since a date", ids("key=all&since="+time.UnixMilli(at(8)).Format(time.RFC3339)), "89")
	c.equal("until an age", ids("key=all&until=450s"), "012")
	for _, query := range []string{"", "key=a&since=noon", "key=a&after=x", "key=a&count=0"} {
		c.api("GET", "history/%2F?"+query, nil, 400, nil)
	}
	c.api("GET", "history/%2F?key=a&queue=none", nil, 404, nil)
}

func TestHistoryLastsForItsAge(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queue(recording(table{"x-history-bodies": true}))
	c.send("", q, identified("quick"))
	c.send("", q, identified("slow"))
	c.get(q, autoAck)
	c.advance(59 * time.Minute)
	c.tells("quick", "enqueued delivered acked")
	c.advance(time.Minute)
	c.tells("quick")

	c.advance(time.Hour)
	c.eventually(func() error {
		if found := c.stories("queue=" + q); len(found) > 0 {
			return fmt.Errorf("%v is left", found)
		}
		return nil
	})
	c.shows(queuePath(q), object{"history_bytes": 0.0})
	c.get(q, autoAck)
	c.equal("the body of one that has waited for longer", c.tells("slow", "delivered acked ?")[0].Payload, "slow")
}

func TestHistoryByPolicy(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queueWith(durable, nil)
	c.send("", q, identified("before"))
	c.setPolicy(q, object{"history-age": "1h", "history-headers": []string{"order"}, "history-bodies": true, "history-max-bytes": 1 << 20})
	c.send("", q, msg{Body: []byte("after"), Headers: table{"order": 7}})
	c.holds(q, "before after")
	c.server.Restart()
	c = c.connect()
	c.tells("before", "delivered acked ?")
	c.equal("the body", c.tells("7", "enqueued delivered acked")[0].Payload, "after")
	c.clearPolicy(q)
	c.tells("7")
	c.setPolicy(q, object{"history-age": "1h"})
	c.tells("7")
}

func TestHistorySurvivesARestart(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queueWith(durable, recording(nil))
	c.send("", q, identified("done"))
	c.get(q, autoAck)
	c.send("", q, identified("kept"))
	c.send("", q, msg{MessageId: "transient"})
	c.server.Restart()
	c = c.connect()
	c.send("", q, identified("new"))
	c.holds(q, "kept new")
	for _, key := range []string{"done", "kept", "new"} {
		c.tells(key, "enqueued delivered acked")
	}
	c.tells("transient", "enqueued dropped:restart")
}

func TestResendFromHistory(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	x := c.exchange("fanout", nil)
	q := c.queue(recording(table{
		"x-history-bodies": true, "x-max-length": 1, "x-message-deduplication": true, "x-deduplication-property": "message_id", "x-cache-ttl": ticks(never),
	}))
	bare := c.queue(recording(nil))
	c.bind(q, x, "", nil)
	c.bind(bare, x, "", nil)
	m := identified("m")
	m.Body, m.Headers = []byte(strings.Repeat("large ", 200_000)), table{"a": "b"}
	c.send(x, "key", m)
	c.get(q, autoAck)
	resend := func(q string, seq, status int) {
		c.t.Helper()
		c.api("POST", "history/%2F/resend", object{"queue": q, "seq": seq}, status, nil)
	}
	seq := c.stories("key=m&queue=" + q)[0].Seq
	resend(q, seq, 200)
	resend(q, seq, 400) // the queue is full
	resend(q, seq+100, 404)
	resend(bare, c.stories("key=m&queue=" + bare)[0].Seq, 400)
	resend(c.queue(nil), 1, 400)
	d := c.get(q, autoAck)
	c.equal("the copy", []any{d.Exchange, d.RoutingKey, d.Headers, d.Body}, []any{x, "key", amqp.Table(m.Headers), m.Body})
	c.ready(bare, 1)
	c.equal("the stories", fmt.Sprint(c.stories("key=m&queue="+q)), "[enqueued delivered acked replayed:resent enqueued:resent delivered acked]")
}

func TestAFanoutDoesNotMultiplyABodyWithoutLimit(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	x := c.exchange("fanout", nil)
	for range 100 {
		c.bind(c.queue(recording(table{"x-history-bodies": true})), x, "", nil)
	}
	large := identified("large")
	large.Body = make([]byte, 1<<20)
	c.send(x, "", large)
	c.send(x, "", identified("small"))
	for key, body := range map[string]string{"large": "", "small": "small"} {
		found := c.stories("count=100&key=" + key)
		c.equal("the stories of "+key, []any{len(found), found[0].Payload, found[99].Payload}, []any{100, body, body})
	}
}

func TestAnExclusiveQueueKeepsNoBodies(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	q := c.queueWith(exclusive, recording(table{"x-history-bodies": true}))
	c.send("", q, identified("secret"))
	c.equal("the body", c.tells("secret", "enqueued ...")[0].Payload, "")
}

func TestBadHistoryArgumentsAreRefused(t *testing.T) {
	ours(t, noHistory)
	c := start(t)
	for _, args := range []table{
		{"x-history-age": "soon"}, {"x-history-age": 3600}, {"x-history-age": "0s"},
		{"x-history-max-bytes": 10}, {"x-history-max-bytes": "1G"}, {"x-history-bodies": "maybe"},
		{"x-history-headers": 7}, {"x-history-headers": []any{"a", 7}}, {"x-history-headers": strings.Join(strings.Split("abcdefghijklmnopq", ""), ",")},
		{"x-history-age": "1h", "x-queue-type": "stream"},
	} {
		err := c.channel().declareQueue(c.name(), durable, args)
		if codeOf(err) != amqp.PreconditionFailed || !strings.Contains(err.Error(), "x-history-") {
			t.Errorf("%v: got %v", args, err)
		}
	}
}
