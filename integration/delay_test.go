package integration

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	delayedType = "x-delayed-message"
	needsPlugin = "RabbitMQ needs a plugin to delay messages"
	day         = 24 * time.Hour
)

// delaying declares a delayed fanout exchange with one queue.
func (c *client) delaying() (x, q string) {
	c.t.Helper()
	x = c.exchange(delayedType, table{"x-delayed-type": "fanout"})
	return x, c.bound(x, "", nil)
}

// delayed returns a message whose message_id is its body.
func delayed(body string, d time.Duration) msg {
	m := headed(body, table{"x-delay": d.Milliseconds()})
	m.MessageId = body[:min(len(body), 20)]
	return m
}

// flood publishes without waiting for each confirm in turn.
func (c *client) flood(exchange, key string, n int, message func(i int) msg) {
	c.t.Helper()
	for i := range n - 1 {
		c.must(c.Publish(exchange, key, false, false, message(i)))
	}
	c.send(exchange, key, message(n-1))
}

func TestDelayedMessagesLeaveAtTheirOwnTimes(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	c.send(x, "", delayed("year", 365*day))
	c.send(x, "", delayed("ten", 10*time.Minute))
	c.advance(3 * time.Minute)
	c.send(x, "", delayed("eight", 5*time.Minute))
	c.send(x, "", delayed("twelve", 9*time.Minute))
	c.publish(x, "", "now")
	c.holds(q, "now")
	c.shows(exchangePath(x), object{"messages_delayed": 4})

	c.advance(4 * time.Minute)
	for _, want := range []string{"", "eight", "ten", "twelve"} {
		c.holds(q, want)
		c.advance(2 * time.Minute)
	}
	c.advance(365*day - 16*time.Minute)
	c.holds(q, "")
	c.advance(time.Minute)
	c.holds(q, "year")
	c.shows(exchangePath(x), object{"messages_delayed": 0})
}

func TestDelayPassesInRealTime(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	consumer, began := c.consume(q, autoAck, nil), time.Now()
	c.send(x, "", delayed("a", 30*time.Millisecond))
	consumer.gets("a")
	c.equal("early", time.Since(began) < 30*time.Millisecond, false)
}

func TestDelayHeaderAsClientsSendIt(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	for _, v := range []any{int16(30000), int32(30000), int64(30000), float32(30000), 29999.5, "30000", "30000.0"} {
		m := headed("a", table{"before": 1, "x-delay": v, "z": "after"})
		m.ContentType, m.CorrelationId = "text/plain", "id"
		c.send(x, "key", m)
		c.holds(q, "")
		c.advance(30 * time.Second)
		d := c.holds(q, "a")[0]
		c.equal("headers", d.Headers, table{"before": int32(1), "x-delay": int64(-30000), "z": "after"})
		c.equal("the rest", []string{d.Exchange, d.RoutingKey, d.ContentType, d.CorrelationId}, []string{x, "key", "text/plain", "id"})
	}
	for _, v := range []any{int32(0), int32(-5), nil} {
		c.send(x, "", headed("a", table{"x-delay": v}))
		c.equal("x-delay", c.holds(q, "a")[0].Headers["x-delay"], v)
	}
	for _, v := range []any{"soon", true, (367 * day).Milliseconds(), "NaN", 1e30} {
		c.refused(c.Publish(x, "", false, false, headed("a", table{"x-delay": v})), 406, "invalid x-delay …")
	}
	c.send("", q, delayed("plain", time.Hour))
	c.holds(q, "plain")
}

func TestDelayedExchangeDeclare(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	for _, args := range []table{nil, {"x-delayed-type": "nonsense"}, {"x-delayed-type": delayedType}, {"x-delayed-type": 1}} {
		c.refused(c.declareExchange(c.name(), delayedType, durable, args), 406, "Invalid argument, 'x-delayed-type' must be an existing exchange type")
	}
	x, _ := c.delaying()
	c.must(c.declareExchange(x, delayedType, durable, table{"x-delayed-type": "fanout"}))
	c.refused(c.declareExchange(x, delayedType, durable, table{"x-delayed-type": "topic"}), 406, "inequivalent arg 'x-delayed-type' …")
	headers := c.exchange(delayedType, table{"x-delayed-type": "headers"})
	c.refused(c.QueueBind(c.queue(nil), "", headers, false, table{"x-match": "some"}), 406, "…")
}

func TestDelayedMessagesAreRoutedWhenDue(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	ae := c.exchange("fanout", nil)
	x := c.exchange(delayedType, table{"x-delayed-type": "topic", "alternate-exchange": ae})
	early, rest := c.bound(x, "eu.*", nil), c.bound(ae, "", nil)
	c.send(x, "eu.db", delayed("eu", time.Hour))
	c.send(x, "us.db", delayed("us", time.Hour))
	late := c.bound(x, "eu.#", nil)
	c.must(c.QueueUnbind(early, "eu.*", x, nil))
	c.advance(time.Hour)
	for q, want := range map[string]string{early: "", late: "eu", rest: "us"} {
		c.holds(q, want)
	}

	unbound := c.exchange(delayedType, table{"x-delayed-type": "direct"})
	c.equal("kept", c.routed(unbound, "", table{"x-delay": 60_000}), true)
	c.equal("routed with no delay", c.routed(unbound, "", nil), false)
	c.advance(time.Hour)
	c.shows(exchangePath(unbound), object{"messages_delayed": 0})
}

func TestDelayThroughExchangeBindingsHappensOnce(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	front := c.exchange("fanout", nil)
	first, afterFirst := c.delaying()
	second, afterSecond := c.delaying()
	c.link(front, first, "")
	c.link(first, second, "")
	c.send(front, "", delayed("a", time.Hour))
	c.publish(front, "", "b")
	c.restart()
	c.holds(afterSecond, "b")
	c.advance(time.Hour)
	c.holds(afterFirst, "b a")
	c.equal("exchange", c.holds(afterSecond, "a")[0].Exchange, front)
}

func TestDelayOfADeadLetter(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, later := c.delaying()
	// A queue may have an exchange's name, and that is no dead-letter cycle.
	c.must(c.declareQueue(x, durable, table{"x-dead-letter-exchange": x, "x-message-ttl": ticks(1)}))
	c.send("", x, delayed("a", time.Hour))
	c.pass(1)
	c.holds(later, "")
	c.advance(time.Hour)
	c.equal("reason", c.holds(later, "a")[0].Headers["x-first-death-reason"], "expired")
}

func TestDelayComesBeforeTheTTL(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	m := delayed("a", time.Hour)
	m.Expiration = expiration(2)
	c.send(x, "", m)
	c.advance(time.Hour)
	c.pass(1)
	c.ready(q, 1)
	c.pass(1)
	c.holds(q, "")
}

func TestDelayStartsAtTheCommit(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	tx := c.plainChannel()
	c.must(tx.Tx())
	tx.send(x, "", delayed("undone", time.Hour))
	c.must(tx.TxRollback())
	tx.send(x, "", delayed("a", time.Hour))
	tx.advance(2 * time.Hour)
	c.must(tx.TxCommit())
	c.holds(q, "")
	c.advance(time.Hour)
	c.holds(q, "a")
}

func TestDelayedMessagesSurviveARestart(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	large := strings.Repeat("x", 1<<20)
	c.send(x, "", delayed(large, 3*day))
	light := delayed("transient", 2*day)
	light.DeliveryMode = 0
	c.send(x, "", light)
	c.send(x, "", delayed("a", day))
	for _, want := range []string{"a", "transient", large, ""} {
		c.restart()
		c.holds(q, "")
		c.advance(day)
		c.holds(q, want)
	}

	c.send(x, "", delayed("lost", day))
	c.must(c.ExchangeDelete(x, false, false))
	c.must(c.declareExchange(x, delayedType, durable, table{"x-delayed-type": "fanout"}))
	c.bind(q, x, "", nil)
	c.restart()
	c.advance(day)
	c.holds(q, "")
}

func TestManyDelayedMessagesLeaveInOrderOfTime(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	const n = 3000
	places := rand.New(rand.NewPCG(1, 2)).Perm(n)
	c.flood(x, "", n, func(i int) msg { return delayed(strconv.Itoa(places[i]), time.Duration(places[i]+1)*time.Minute) })
	c.advance(n / 2 * time.Minute)
	c.ready(q, n/2)
	c.restart()
	c.advance(n / 2 * time.Minute)
	consumer := c.consume(q, autoAck, nil)
	for i := range n {
		consumer.gets(strconv.Itoa(i))
	}
	consumer.cancel()
}

// listDelayed follows the pages, and returns the payloads.
func (c *client) listDelayed(x, query string) (payloads []string) {
	c.t.Helper()
	for after, due := "", int64(0); ; {
		var page struct {
			Items []struct {
				Payload string
				DueAt   int64 `json:"due_at"`
			}
			Next string
		}
		c.api("GET", fmt.Sprintf("%s/delayed?%s&after=%s", exchangePath(x), query, after), nil, 200, &page)
		for _, m := range page.Items {
			c.equal("due in order, and later than now", m.DueAt >= cmp.Or(due, time.Now().UnixMilli()), true)
			payloads, due = append(payloads, m.Payload), m.DueAt
		}
		after = page.Next
		if after == "" {
			return payloads
		}
	}
}

func (c *client) endDelay(x, verb, id string, want int) {
	c.t.Helper()
	var answer struct{ Count int }
	c.api("POST", exchangePath(x)+"/delayed/"+verb, object{"message_id": id}, 200, &answer)
	c.equal(verb+" "+id, answer.Count, want)
}

func TestDelayedMessagesAreListedCancelledAndReleased(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	c.send(x, "", delayed("d", 100*day))
	c.send(x, "", delayed("b", time.Hour))
	c.send(x, "", delayed("c", day))
	c.send(x, "", delayed("a", 30*time.Second))
	c.send(x, "", delayed("b", 2*day))
	c.equal("listed", c.listDelayed(x, "count=2"), []string{"a", "b", "c", "b", "d"})
	c.equal("listed by id", c.listDelayed(x, "count=1&message_id=b"), []string{"b", "b"})

	c.endDelay(x, "cancel", "b", 2)
	c.endDelay(x, "cancel", "b", 0)
	c.endDelay(x, "release", "d", 1)
	c.holds(q, "d")
	c.restart()
	c.equal("listed", c.listDelayed(x, ""), []string{"a", "c"})
	c.shows(exchangePath(x), object{"messages_delayed": 2})
	c.advance(200 * day)
	c.holds(q, "a c")

	c.api("POST", exchangePath(x)+"/delayed/cancel", object{}, 400, nil)
	c.api("GET", exchangePath(x)+"/delayed?after=nonsense", nil, 400, nil)
	c.api("GET", exchangePath("amq.direct")+"/delayed", nil, 400, nil)
	c.api("GET", exchangePath("missing")+"/delayed", nil, 404, nil)
}

func TestCancelFindsDelayedMessagesOnDisk(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	const n = 6000
	var kept []string
	c.flood(x, "", n, func(i int) msg {
		m := delayed(fmt.Sprintf("%0100d", i), day)
		m.MessageId = "kept"
		if i%7 == 0 || i/1000 == 2 {
			m.MessageId = "cancelled"
		} else {
			kept = append(kept, string(m.Body))
		}
		return m
	})
	c.restart()
	c.endDelay(x, "cancel", "cancelled", n-len(kept))
	c.equal("the rest is listed", slices.Equal(c.listDelayed(x, "count=1000"), kept), true)
	c.restart()
	c.advance(day)
	c.ready(q, len(kept))
	c.consume(q, autoAck, nil).gets(strings.Join(kept, " "))
}

func TestExplainSaysThatAMessageWouldBeDelayed(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x, q := c.delaying()
	var got object
	c.api("POST", exchangePath(x)+"/explain", object{"routing_key": "", "headers": object{"x-delay": 5000}}, 200, &got)
	c.must(contains(got, object{"routed": true, "queues": []any{}, "delayed_by": []any{x}, "delay_ms": 5000}))
	got = nil
	c.api("POST", exchangePath(x)+"/explain", object{"routing_key": ""}, 200, &got)
	c.must(contains(got, object{"routed": true, "queues": []any{q}, "delayed_by": nil}))
}
