package integration

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// deaths returns the entries of x-death, without their times once checked.
func (e *env) deaths(d amqp.Delivery) []table {
	e.t.Helper()
	entries, _ := d.Headers["x-death"].([]any)
	var deaths []table
	for _, entry := range entries {
		death, _ := entry.(table)
		// The broker's clock may have been advanced, but never turned back.
		if at, _ := death["time"].(time.Time); time.Since(at) > time.Hour {
			e.t.Fatalf("x-death entry has no recent time: %#v", entry)
		}
		death = maps.Clone(death)
		delete(death, "time")
		deaths = append(deaths, death)
	}
	return deaths
}

func death(q, reason string, count int, exchange string, keys ...any) table {
	return table{"queue": q, "reason": reason, "count": int64(count), "exchange": exchange, "routing-keys": keys}
}

// died checks that the message died once: in q, for that reason.
func (e *env) died(d amqp.Delivery, q, reason string) {
	e.t.Helper()
	deaths := e.deaths(d)
	e.equal("x-death entries", len(deaths), 1)
	e.equal("death", []any{deaths[0]["queue"], deaths[0]["reason"], deaths[0]["count"]}, []any{q, reason, int64(1)})
}

// deathSummary makes the x-first-death-* or x-last-death-* headers.
func deathSummary(which, q, reason, exchange string) table {
	prefix := "x-" + which + "-death-"
	return table{prefix + "queue": q, prefix + "reason": reason, prefix + "exchange": exchange}
}

func (e *env) hasHeaders(d amqp.Delivery, want table) {
	e.t.Helper()
	for name, value := range want {
		e.equal("header "+name, d.Headers[name], value)
	}
}

// reject takes the listed messages and has them dead-lettered.
func (c *client) reject(q, want string) {
	c.t.Helper()
	for _, d := range c.take(q, want) {
		c.must(d.Reject(false))
	}
}

func TestDeadLetterChangesOnlyWhatItMust(t *testing.T) {
	eachQueueType(t, func(c *client) {
		x, dlx := c.exchange("direct", nil), c.exchange("direct", nil)
		dead, q := c.queueWith(durable, nil), c.queue(table{"x-dead-letter-exchange": dlx, "x-dead-letter-routing-key": "dead"})
		c.bind(dead, dlx, "dead", nil)
		c.bind(q, x, "key", nil)
		c.send(x, "key", c.fullMessage())
		c.reject(q, "full")

		d := c.holds(dead, "full")[0]
		c.cameThrough(d, dlx, "dead")
		c.equal("x-death", c.deaths(d), []table{with(death(q, "rejected", 1, x, "key"), table{"original-expiration": expiration(never)})})
		delete(d.Headers, "x-death")
		want := c.fullMessage()
		want.Expiration = ""
		want.Headers = with(want.Headers, with(deathSummary("first", q, "rejected", x), deathSummary("last", q, "rejected", x)))
		c.equal("message", content(d), want)
	})
}

func TestDeadLettersKeepTheirKeyAndOrder(t *testing.T) {
	c := start(t)
	dlx := c.exchangeWith("topic", internal, nil)
	dead, q := c.bound(dlx, "#", nil), c.queue(table{"x-dead-letter-exchange": dlx})
	c.fill(q, "a b c")
	c.must(c.take(q, "a b c")[2].Nack(true, false))
	d := c.holds(dead, "a b c")[0]
	c.cameThrough(d, dlx, q)
	c.equal("x-death", c.deaths(d), []table{death(q, "rejected", 1, "", q)})
}

func TestDeadLetterLeavesOtherCopiesAlone(t *testing.T) {
	c := start(t)
	x := c.exchange("fanout", nil)
	q, dead := c.deadLettering(nil)
	c.bind(q, x, "", nil)
	other := c.bound(x, "", nil)
	c.send(x, "key", c.fullMessage())
	c.reject(q, "full")
	c.holds(dead, "full")
	d := c.holds(other, "full")[0]
	c.cameThrough(d, x, "key")
	c.equal("message", content(d), c.fullMessage())
}

func TestDeadLetterWithCCAndBCC(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		args   table
		routes map[string]string
	}{
		{"all keys route", nil, map[string]string{"to": "a", "cc": "a", "bcc": "a", "dead": ""}},
		{"a dead-letter key replaces them", table{"x-dead-letter-routing-key": "dead"}, map[string]string{"to": "", "cc": "", "bcc": "", "dead": "a"}},
	} {
		run(t, tc.name, func(c *client) {
			x, dlx := c.exchange("direct", nil), c.exchange("direct", nil)
			q := c.queue(with(tc.args, table{"x-dead-letter-exchange": dlx}))
			c.bind(q, x, "to", nil)
			targets := map[string]string{}
			for key := range tc.routes {
				targets[key] = c.bound(dlx, key, nil)
			}
			c.send(x, "to", headed("a", table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}))
			c.reject(q, "a")
			c.inspect(q)
			for key, want := range tc.routes {
				for _, d := range c.holds(targets[key], want) {
					c.hasHeaders(d, table{"CC": []any{"cc"}, "BCC": nil})
					c.equal("x-death", c.deaths(d), []table{death(q, "rejected", 1, x, "to", "cc")})
				}
			}
		})
	}
}

// aio-pika's RPC tells expired calls apart in this way.
func TestDeadLetterThroughHeadersExchange(t *testing.T) {
	c := start(t)
	dlx := c.exchange("headers", nil)
	mine := c.bound(dlx, "", table{"x-match": "any", "From": "me"})
	expired := c.bound(dlx, "", table{"x-match": "all-with-x", "x-first-death-reason": "expired"})
	q := c.queue(table{"x-dead-letter-exchange": dlx, "x-message-ttl": 0})
	c.send("", q, headed("a", table{"From": "other"}))
	c.send("", q, headed("b", table{"From": "me"}))
	c.holds(mine, "b")
	c.holds(expired, "a b")
}

func TestRetryLoopCountsLaps(t *testing.T) {
	eachQueueType(t, func(c *client) {
		wait := c.name()
		work := c.queue(deadLetterTo(wait, nil))
		c.must(c.declareQueue(wait, durable, deadLetterTo(work, table{"x-message-ttl": ticks(1)})))
		s := c.consume(work, 0, nil)
		c.fill(work, "a")
		d := s.next()
		for lap := 1; lap <= 3; lap++ {
			c.must(d.Reject(false))
			c.pass(1)
			d = s.next()
			c.equal("x-death", c.deaths(d), []table{death(wait, "expired", lap, "", wait), death(work, "rejected", lap, "", work)})
			c.hasHeaders(d, with(deathSummary("first", work, "rejected", ""), deathSummary("last", wait, "expired", "")))
		}
	})
}

func TestOneDeathEntryPerQueueAndReason(t *testing.T) {
	c := start(t)
	q := c.name()
	gate := c.queue(deadLetterTo(q, nil))
	c.must(c.declareQueue(q, durable, deadLetterTo(gate, table{"x-max-length": 1})))
	c.fill(q, "a")
	c.reject(q, "a")
	c.reject(gate, "a")
	c.counts(q, 1, 0)
	c.fill(q, "b")
	c.equal("x-death", c.deaths(c.holds(gate, "a")[0]), []table{
		death(q, "maxlen", 1, "", q), death(gate, "rejected", 1, "", gate), death(q, "rejected", 1, "", q),
	})
}

func TestRepublishedDeathHeadersStartAfresh(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(nil)
	old := with(deathSummary("first", "old", "expired", "old"), deathSummary("last", "old", "expired", "old"))
	for _, xDeath := range []any{
		[]any{with(death(q, "rejected", 7, "", q), table{"time": time.Now()}), death("old", "expired", 1, "old", "key")},
		[]any{"not a table", table{"count": "many"}},
		"not an array",
	} {
		c.send("", q, headed("a", with(old, table{"x-death": xDeath})))
		c.reject(q, "a")
		d := c.holds(dead, "a")[0]
		c.equal("x-death", c.deaths(d), []table{death(q, "rejected", 1, "", q)})
		c.hasHeaders(d, with(deathSummary("first", q, "rejected", ""), deathSummary("last", q, "rejected", "")))
	}
}

func TestDeadLetterCycles(t *testing.T) {
	t.Parallel()
	run(t, "end where the message already died", func(c *client) {
		dlx := c.exchange("fanout", nil)
		q, witness := c.queue(table{"x-dead-letter-exchange": dlx, "x-max-length": 1}), c.bound(dlx, "", nil)
		c.bind(q, dlx, "", nil)
		c.fill(q, "a b c")
		c.holds(witness, "a b")
		c.holds(q, "c")
	})
	run(t, "end across several queues", func(c *client) {
		there, back := c.exchange("fanout", nil), c.exchange("fanout", nil)
		first := c.queue(table{"x-dead-letter-exchange": there, "x-message-ttl": 0})
		c.bind(c.queue(table{"x-dead-letter-exchange": back, "x-message-ttl": 0}), there, "", nil)
		c.bind(first, back, "", nil)
		witness := c.bound(back, "", nil)
		for _, body := range []string{"a", "sentinel"} {
			c.fill(first, body)
			c.equal("x-death entries", len(c.deaths(c.holds(witness, body)[0])), 2)
		}
	})
	run(t, "go on while a client rejects", func(c *client) {
		q := c.queue(table{"x-dead-letter-exchange": ""})
		c.fill(q, "a")
		for range 3 {
			c.reject(q, "a")
		}
		c.equal("x-death", c.deaths(c.holds(q, "a")[0]), []table{death(q, "rejected", 3, "", q)})
	})
}

func TestDeadLetterTargetKeepsItsOwnLimit(t *testing.T) {
	t.Parallel()
	for overflow, want := range map[string]string{"drop-head": "b c", "reject-publish": "a b"} {
		run(t, overflow, func(c *client) {
			dead := c.queue(table{"x-max-length": 2, "x-overflow": overflow})
			q := c.queue(deadLetterTo(dead, nil))
			c.fill(q, "a b c")
			c.reject(q, "a b c")
			c.holds(q, "")
			c.holds(dead, want)
		})
	}
}

func TestDeadLetterExchangeMayComeLater(t *testing.T) {
	c := start(t)
	dlx := c.name()
	q := c.queue(table{"x-dead-letter-exchange": dlx})
	c.fill(q, "lost")
	c.reject(q, "lost")
	c.holds(q, "")
	c.must(c.declareExchange(dlx, "fanout", 0, nil))
	dead := c.bound(dlx, "", nil)
	c.fill(q, "a")
	c.reject(q, "a")
	c.holds(dead, "a")
}

func TestPurgeAndDeleteMakeNoDeadLetters(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(nil)
	c.fill(q, "purged")
	c.purge(q)
	c.fill(q, "a unacked deleted")
	c.reject(q, "a")
	d := c.take(q, "unacked")[0]
	c.deleteQueue(q)
	c.must(d.Reject(false))
	c.fill(dead, "sentinel")
	c.holds(dead, "a sentinel")
}

// Celery and NServiceBus delay a message with one level for each bit of the
// delay: a 1 in the routing key waits in that level's queue, a 0 skips it.
func TestDelayLadder(t *testing.T) {
	c := start(t)
	const levels = 3
	next := c.exchange("topic", nil)
	done := c.bound(next, "#", nil)
	var queues []string
	for level := range levels {
		x, higher := c.exchange("topic", nil), strings.Repeat("*.", levels-1-level)
		q := c.queue(quorum(table{
			"x-message-ttl": ticks(1 << level), "x-dead-letter-exchange": next,
			"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish",
		}))
		c.bind(q, x, higher+"1.#", nil)
		c.link(x, next, higher+"0.#")
		next, queues = x, append(queues, q)
	}
	c.publish(next, "1.0.1.task", "five")
	c.publish(next, "0.0.1.task", "one")
	c.publish(next, "0.0.0.task", "now")
	c.pass(5)
	var path []string
	for _, death := range c.deaths(c.holds(done, "now one five")[2]) {
		path = append(path, fmt.Sprint(death["queue"]))
	}
	c.equal("queues waited in, latest first", path, []string{queues[0], queues[2]})
}
