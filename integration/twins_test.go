package integration

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// This file tests deduplication with no window, which lasts while a message's twin
// is in the queue.

// needsDedupPlugin skips the test on a RabbitMQ without that plugin, and on its
// quorum queues, which the plugin passes over.
func (c *client) needsDedupPlugin() {
	c.t.Helper()
	if !external() {
		return
	}
	type named struct{ Name string }
	var overview struct {
		ExchangeTypes []named `json:"exchange_types"`
	}
	c.api("GET", "overview", nil, 200, &overview)
	if c.quorum || !slices.Contains(overview.ExchangeTypes, named{dedupType}) {
		c.t.Skip("needs the message-deduplication plugin, and a classic queue")
	}
}

// offerUnique is fillUnique for RabbitMQ too, which nacks a duplicate.
func (c *client) offerUnique(q, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		if !c.offer("", q, false, unique(body, body[:1])) && !external() {
			c.t.Fatalf("%s was nacked", body)
		}
	}
}

func TestKeyIsFreeOnceItsMessageHasLeft(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		args  table
		leave func(c *client, q string)
	}{
		"ack":    {nil, func(c *client, q string) { c.must(c.take(q, "a1")[0].Ack(false)) }},
		"reject": {nil, func(c *client, q string) { c.must(c.take(q, "a1")[0].Reject(false)) }},
		"get":    {nil, func(c *client, q string) { c.get(q, autoAck) }},
		"purge":  {nil, func(c *client, q string) { c.purge(q) }},
		"ttl":    {table{"x-message-ttl": ticks(8)}, func(c *client, _ string) { c.pass(9) }},
		"limit": {table{"x-max-length": 1}, func(c *client, q string) {
			c.fill(q, "next")
			c.holds(q, "next")
		}},
		"auto-ack": {nil, func(c *client, q string) {
			s := c.consume(q, autoAck, nil)
			s.gets("a1")
			s.cancel()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachQueueType(t, func(c *client) {
				c.needsDedupPlugin()
				q := c.queue(deduplicating(way.args))
				c.offerUnique(q, "a1 a2")
				c.ready(q, 1)
				way.leave(c, q)
				c.offerUnique(q, "a3 a4")
				c.holds(q, "a3")
			})
		})
	}
}

func TestTransactionHandsAKeyToTheNextJob(t *testing.T) {
	if external() {
		t.Skip("an extension: a transaction's messages arrive once its acks have freed their keys")
	}
	for name, way := range map[string]struct {
		settle func(amqp.Delivery) error
		left   string
	}{
		"ack":     {func(d amqp.Delivery) error { return d.Ack(false) }, "a2"},
		"reject":  {func(d amqp.Delivery) error { return d.Reject(false) }, "a2"},
		"requeue": {func(d amqp.Delivery) error { return d.Reject(true) }, "a1*"},
	} {
		t.Run(name, func(t *testing.T) {
			eachQueueType(t, func(c *client) {
				q := c.queue(deduplicating(nil))
				c.offerUnique(q, "a1")
				worker, err := c.conn.Channel()
				c.must(err)
				c.must(worker.Tx())
				d, _, err := worker.Get(q, false)
				c.must(err)
				c.must(way.settle(d))
				c.must(worker.Publish("", q, false, false, unique("a2", "a")))
				c.must(worker.TxCommit())
				c.offerUnique(q, "a3")
				c.holds(q, way.left)
			})
		})
	}
}

func TestKeyIsHeldWhileItsMessageIsOutOrComesBack(t *testing.T) {
	eachQueueType(t, func(c *client) {
		c.needsDedupPlugin()
		q := c.queue(deduplicating(nil))
		c.offerUnique(q, "a1")
		d := c.take(q, "a1")[0]
		c.offerUnique(q, "a2")
		c.must(d.Reject(true))
		c.offerUnique(q, "a3 b1")
		c.holds(q, "a1* b1")
	})
}

func TestWorkerSendsItsKeyAgainRightBehindTheAck(t *testing.T) {
	eachQueueType(t, func(c *client) {
		c.needsDedupPlugin()
		for _, f := range []flags{0, autoAck} {
			q, worker := c.queue(deduplicating(nil)), c.plainChannel()
			s := worker.consume(q, f, nil)
			for i := range 200 {
				c.must(worker.Publish("", q, false, false, unique(strconv.Itoa(i), "job")))
				if d := s.gets(strconv.Itoa(i))[0]; f == 0 {
					c.must(d.Ack(false))
				}
			}
		}
	})
}

func TestKeysOfAnEarlierPolicyStopNothing(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.queue(nil)
	for _, between := range []object{
		{"max-length": 9}, {"message-deduplication": true, "cache-ttl": 1000}, {"message-deduplication": true, "deduplication-property": "message_id"},
	} {
		c.setPolicy(q, object{"message-deduplication": true})
		c.fillUnique(q, "a1 a2")
		c.clearPolicy(q)
		c.setPolicy(q, between)
		c.restart()
		c.holds(q, "a1")
		c.clearPolicy(q)
	}
	c.setPolicy(q, object{"message-deduplication": true})
	c.restart()
	c.fillUnique(q, "a1 a2")
	c.holds(q, "a1")
}

func TestDeadLetterHoldsItsKeyButIsNeverDropped(t *testing.T) {
	ours(t, "the plugin drops a dead letter that is a duplicate")
	c := start(t)
	dead := c.queue(deduplicating(nil))
	q := c.queue(deadLetterTo(dead, table{"x-max-length": 0}))
	c.fillUnique(q, "a1 a2")
	c.fillUnique(dead, "a3")
	c.holds(dead, "a1 a2")
}

func TestKeyFollowsItsMessage(t *testing.T) {
	ours(t, "the plugin forgets its keys at a restart and a purge, and has no retries")
	eachQueueType(t, func(c *client) {
		q := c.queue(deduplicating(table{"x-delayed-retry-type": "failed", "x-delayed-retry-min": (30 * day).Milliseconds()}))
		c.fillUnique(q, "a1 b1 c1 d1")
		held := c.take(q, "a1 b1 c1")
		c.must(held[1].Ack(false))
		c.purge(q)
		c.must(held[0].Reject(true))
		c.must(c.Close())
		c.open()
		c.restart()
		c.fillUnique(q, "a2 b2 c2 d2")
		c.holds(q, "c1* b2 d2")
		for _, wait := range []time.Duration{29 * day, day - time.Minute, time.Minute} {
			c.advance(wait)
			c.fillUnique(q, "a3")
		}
		c.holds(q, "a1*")
		c.fillUnique(q, "a4")
		c.holds(q, "a4")
	})
}

func TestKeyFollowsItsMessageToTheBack(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.queue(quorum(deduplicating(table{"x-delivery-limit": -1})))
	c.fillUnique(q, "a1 b1")
	c.must(c.take(q, "a1")[0].Reject(true))
	c.fillUnique(q, "a2")
	c.holds(q, "b1 a1*")
}

func TestExpiredTwinBehindTheHeadHoldsNoKey(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q, twin := c.queue(deduplicating(nil)), unique("a1", "a")
	twin.Expiration = expiration(1)
	c.fill(q, "head")
	c.send("", q, twin)
	c.pass(2)
	c.fillUnique(q, "a2 a3")
	c.holds(q, "head a2")
}

func TestExpiredTwinLeavesTheKeyToItsSuccessor(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q, twin := c.queue(deduplicating(nil)), unique("a1", "a")
	twin.Expiration = expiration(1)
	c.fill(q, "head")
	c.send("", q, twin)
	c.pass(2)
	c.fillUnique(q, "a2")
	c.restart()
	c.must(c.take(q, "head")[0].Ack(false))
	c.fillUnique(q, "a3")
	c.holds(q, "a2")
}

func TestKeyIsHeldUntilTheLastOfItsMessagesHasLeft(t *testing.T) {
	ours(t, "the plugin drops a dead letter that is a duplicate")
	c := start(t)
	dead := c.queue(deduplicating(nil))
	q := c.queue(deadLetterTo(dead, table{"x-max-length": 0}))
	c.fillUnique(dead, "a1")
	c.fillUnique(q, "a2 a3")
	for _, body := range []string{"a1", "a2", "a3"} {
		c.restart()
		c.fillUnique(dead, "a4")
		c.must(c.take(dead, body)[0].Ack(false))
	}
	c.fillUnique(dead, "a5 a6")
	c.holds(dead, "a5")
}

func TestTwinsInABacklogOnDisk(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	const n = 3000
	q := c.queue(deduplicating(table{"x-max-priority": 2}))
	job := func(i int) msg {
		m := unique("m", i)
		m.Priority = uint8(i % 3)
		return m
	}
	c.flood("", q, n, job)
	c.prefetch(n / 2)
	s := c.consume(q, 0, nil)
	var out []amqp.Delivery
	for range n / 2 {
		out = append(out, s.next())
	}
	s.cancel()
	for i := 0; i < len(out); i += 2 {
		c.must(out[i].Ack(false))
	}
	c.sync()
	c.restart()
	c.advance(day)
	c.ready(q, n-n/4)
	c.flood("", q, n, job)
	c.ready(q, n)
}

func TestPluginsArgumentsAsClientsSendThem(t *testing.T) {
	c := start(t)
	for _, args := range []table{
		{"x-cache-ttl": 5000}, {"x-message-deduplication": nil},
		{"x-message-deduplication": "true", "x-cache-ttl": "5000", "x-cache-size": 10, "x-cache-persistence": "disk"},
	} {
		c.must(c.declareQueue(c.queue(args), durable, nil))
	}
}
