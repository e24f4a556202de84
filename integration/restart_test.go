package integration

import (
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const needsRestart = "needs to restart the broker"

// restart stops the broker cleanly, starts it again and reconnects the client.
func (c *client) restart() {
	c.t.Helper()
	c.sync()
	c.server.Restart()
	c.conn = c.connect().conn
	c.open()
}

func TestRestartClosesClientsWithAReason(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	c.server.Restart()
	reply := receive(t, "a close", c.closed)
	c.replyIs(reply.Code, reply.Reason, 320, "…")
}

func TestRestartKeepsDurableTopology(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	ae := c.exchange("fanout", nil)
	topic, headers := c.exchange("topic", table{"alternate-exchange": ae}), c.exchangeWith("headers", durable|internal, nil)
	c.link(topic, headers, "eu.#")
	rest, errs, direct := c.bound(ae, "", nil), c.bound(headers, "", table{"level": int8(3)}), c.bound("amq.direct", "key", nil)
	args := table{"x-max-length": 1}
	short, dead := c.deadLettering(args)
	hash := c.exchange(consistentHash, nil)
	shards := []string{c.bound(hash, "3", nil), c.bound(hash, "1", nil), c.bound(hash, "2", nil)}
	places := c.spread(hash, shards, 100, byKey)

	for range 2 {
		c.restart()
		c.send(topic, "eu.db", headed("a", table{"level": 3}))
		c.publish(topic, "us.db", "b")
		c.publish("amq.direct", "key", "c")
		c.fill(short, "d e")
		for q, want := range map[string]string{errs: "a", rest: "b", direct: "c", dead: "d", short: "e"} {
			c.holds(q, want)
		}
		c.equal("hashed places", c.spread(hash, shards, 100, byKey), places)
		c.must(c.declareExchange(headers, "headers", durable|internal, nil))
		c.must(c.declareQueue(short, durable, deadLetterTo(dead, args)))
	}
	c.must(c.QueueUnbind(errs, "", headers, table{"level": int8(3)}))
	c.equal("routed after an unbind", c.routed(topic, "eu.db", table{"level": 3}), false)
}

func TestRestartDropsWhatIsNotDurable(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	x := c.exchange("fanout", nil)
	kept := c.bound(x, "", nil)
	unused := c.queueWith(durable|autoDelete, nil)
	gone := []string{c.queueWith(0, nil), c.queueWith(durable|exclusive, nil), c.queueWith(durable|autoDelete, nil)}
	c.consume(gone[2], 0, nil)
	for _, q := range gone {
		c.bind(q, x, "", nil)
	}
	c.publish(x, "", "a")
	c.restart()

	c.holds(kept, "a")
	c.inspect(unused)
	c.must(c.QueueUnbind(kept, "", x, nil))
	for _, q := range gone {
		c.queueGone(q)
		c.must(c.declareQueue(q, durable, nil))
		c.holds(q, "")
	}
	c.equal("routed by an old binding", c.routed(x, "", nil), false)
}

func TestRestartKeepsExchangesThatAreNotDurable(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	first, second, unused := c.exchangeWith("fanout", 0, nil), c.exchangeWith("fanout", autoDelete, nil), c.exchangeWith("fanout", autoDelete, nil)
	c.link(first, second, "")
	q, fleeting := c.bound(second, "", nil), c.queueWith(0, nil)
	abandoned := []string{c.exchangeWith("fanout", autoDelete, nil), c.exchangeWith("fanout", durable|autoDelete, nil)}
	c.bind(fleeting, second, "", nil)
	c.bind(fleeting, abandoned[0], "", nil)
	c.link(abandoned[1], abandoned[0], "")
	for range 2 {
		c.restart()
		c.publish(first, "", "a")
		c.holds(q, "a")
		c.must(c.declareExchange(first, "fanout", 0, nil))
		c.must(c.declareExchange(unused, "fanout", passive, nil))
		for _, x := range abandoned {
			c.exchangeGone(x)
		}
	}
}

func TestRestartKeepsDeletions(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	x, deletedExchange := c.exchange("fanout", nil), c.exchange("fanout", nil)
	c.link(x, deletedExchange, "")
	deleted, remade, unbound := c.bound(x, "", nil), c.bound(x, "", nil), c.bound(x, "", nil)
	c.bind(unbound, deletedExchange, "", nil)
	c.publish(x, "", "old")
	c.restart()

	c.must(c.ExchangeDelete(deletedExchange, false, false))
	c.must(c.QueueUnbind(unbound, "", x, nil))
	c.deleteQueue(deleted)
	c.deleteQueue(remade)
	c.must(c.declareQueue(remade, durable, nil))
	c.fill(remade, "new")
	c.restart()

	c.queueGone(deleted)
	c.exchangeGone(deletedExchange)
	c.equal("routed", c.routed(x, "", nil), false)
	c.holds(remade, "new")
	c.holds(unbound, "old")
}

func TestRestartKeepsUnackedPersistentMessages(t *testing.T) {
	ours(t, needsRestart)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a b c d e f")
		c.get(q, autoAck)
		d := c.take(q, "b c d")
		c.must(d[1].Ack(false))
		for range 2 {
			c.restart()
			c.counts(q, 4, 0)
		}
		c.holds(q, "b* d* e f")
		c.restart()
		c.holds(q, "")
	})
}

func TestRestartKeepsTransientMessagesOnlyInQuorumQueues(t *testing.T) {
	ours(t, needsRestart)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.send("", q, transient("a"))
		c.fill(q, "b")
		c.send("", q, transient("c"))
		c.restart()
		c.fill(q, "d")
		c.holds(q, map[bool]string{false: "b d", true: "a b c d"}[c.quorum])
	})
}

func TestRestartKeepsEveryPartOfAMessage(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	x, key := c.exchange("topic", nil), strings.Repeat("k", 255)
	q := c.bound(x, "#", nil)
	c.send(x, key, c.fullMessage())
	c.send(x, "", persistent(""))
	c.restart()
	d := c.get(q, autoAck)
	c.cameThrough(d, x, key)
	c.equal("message", content(d), c.fullMessage())
	c.equal("empty body", label(c.get(q, autoAck)), "")
}

func TestOldAcksDoNotSwallowNewMessages(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	q := c.queue(nil)
	for _, bodies := range []string{"a b c", "d", "e f g h"} {
		c.fill(q, bodies)
		c.restart()
		c.take(q, bodies)
		c.must(c.Ack(0, true))
		c.restart()
		c.holds(q, "")
	}
}

func TestRestartKeepsDeliveryCounts(t *testing.T) {
	ours(t, needsRestart)
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(table{"x-delivery-limit": 2})
		c.fill(q, "a")
		c.must(c.take(q, "a")[0].Reject(true))
		c.must(c.take(q, "a*")[0].Reject(true))
		c.restart()
		d := c.take(q, "a*")[0]
		c.hasHeaders(d, table{"x-delivery-count": int64(2)})
		c.must(d.Reject(true))
		c.died(c.holds(dead, "a")[0], q, "delivery_limit")
	})
}

func TestRestartKeepsDeadlines(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	byQueue, dead := c.deadLettering(table{"x-message-ttl": ticks(10)})
	byMessage, unused := c.queue(deadLetterTo(dead, nil)), c.queue(table{"x-expires": ticks(20)})
	c.fill(byQueue, "a")
	c.send("", byMessage, expiring("b", 12))
	c.pass(6)
	c.restart()
	c.pass(3)
	c.holds(dead, "")
	c.pass(1)
	c.holds(dead, "a")
	c.pass(2)
	c.holds(dead, "b")
	c.pass(20)
	c.queueExpired(unused)
}

func TestRestartKeepsLimitsAndPriorities(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	tight, ranks := c.queue(table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"}), c.queue(fivePriorities)
	c.fill(tight, "aa bb")
	c.fillRanked(ranks, "a1", "b5", "c3", "d5")
	c.take(ranks, "b5")
	c.restart()
	c.nacked(tight, "cc")
	c.fill(tight, "d")
	c.holds(tight, "aa bb d")
	c.fillRanked(ranks, "e3")
	c.holds(ranks, "b5* d5 c3 e3 a1")
}

func TestRestartKeepsDeadLettersWhole(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	dlx, wait := c.exchange("direct", nil), c.name()
	work := c.queue(deadLetterTo(wait, nil))
	c.must(c.declareQueue(wait, durable, deadLetterTo(work, nil)))
	c.fill(work, "a")
	for range 2 {
		for _, q := range []string{work, wait} {
			c.reject(q, "a")
			c.restart()
			c.holds(q, "")
		}
	}
	c.equal("x-death", c.deaths(c.holds(work, "a")[0]), []table{death(wait, "rejected", 2, "", wait), death(work, "rejected", 2, "", work)})

	q, hidden := c.queue(table{"x-dead-letter-exchange": dlx}), c.bound(dlx, "bcc", nil)
	c.send("", q, headed("b", table{"BCC": []any{"bcc"}}))
	c.restart()
	c.reject(q, "b")
	c.hasHeaders(c.holds(hidden, "b")[0], table{"BCC": nil})
}

func TestRestartKeepsHeldDeadLetters(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	dead := c.name()
	q := c.queue(deadLetterTo(dead, atLeastOnce))
	c.fill(q, "a")
	c.reject(q, "a")
	c.restart()
	c.must(c.declareQueue(dead, durable, nil))
	c.advance(retryInterval)
	c.died(c.holds(dead, "a")[0], q, "rejected")
	c.holds(q, "")
}

func TestRestartKeepsOnlyCommittedTransactions(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	in, out, tx := c.queue(nil), c.queue(quorum(nil)), c.tx()
	c.fill(in, "a b")
	d := tx.take(in, "a b")
	c.must(d[0].Ack(false))
	tx.fill(out, "A")
	c.must(tx.TxCommit())
	c.must(d[1].Ack(false))
	tx.fill(out, "B")
	tx.sync()
	c.restart()
	c.holds(in, "b*")
	c.holds(out, "A")
}

func TestClientsCloseWhileTheBrokerStops(t *testing.T) {
	ours(t, needsRestart)
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c")
	for range 5 {
		var conns []*amqp.Connection
		for range 10 {
			other := c.connect()
			other.consume(q, 0, nil)
			other.queueWith(exclusive, nil)
			conns = append(conns, other.conn)
		}
		var closing sync.WaitGroup
		for _, conn := range conns {
			closing.Go(func() { _ = conn.CloseDeadline(time.Now().Add(patience)) })
		}
		c.restart()
		closing.Wait()
		c.counts(q, 3, 0)
	}
	c.holds(q, "a* b* c*")
}
