package integration

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const needsDedup = "RabbitMQ needs a plugin to deduplicate"

func deduplicating(args table) table { return with(args, table{"x-message-deduplication": true}) }

func unique(body string, key any) msg { return headed(body, table{"x-deduplication-header": key}) }

// fillUnique publishes each word with its first letter as the key.
func (c *client) fillUnique(q, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.send("", q, unique(body, body[:1]))
	}
}

func TestDuplicatesAreConfirmedDroppedAndCounted(t *testing.T) {
	ours(t, needsDedup)
	eachQueueType(t, func(c *client) {
		q := c.queue(deduplicating(nil))
		c.fillUnique(q, "a1 b1 a2")
		c.fill(q, "keyless keyless")
		c.send("", q, unique("seven", 7))
		c.send("", q, unique("again", "7"))
		c.equal("a duplicate is routed", c.routed("", q, table{"x-deduplication-header": "b"}), true)
		c.holds(q, "a1 b1 keyless keyless seven")
		c.shows(queuePath(q), object{"message_stats": object{"duplicate": 3}})
	})
}

func TestDeduplicationWindowOutlivesConsumptionAndRestarts(t *testing.T) {
	ours(t, needsDedup)
	eachQueueType(t, func(c *client) {
		for window, args := range map[time.Duration]table{10 * time.Minute: {"x-cache-ttl": "600000"}, day: {"x-cache-ttl": day.Milliseconds()}} {
			q := c.queue(deduplicating(args))
			for range 2 {
				c.fillUnique(q, "a1")
				c.holds(q, "a1")
				c.purge(q)
				c.advance(window - time.Minute)
				c.restart()
				c.fillUnique(q, "a2") // which does not start the window again
				c.holds(q, "")
				c.advance(time.Minute)
			}
		}
	})
}

func TestDeduplicationIsForOneQueue(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	x := c.exchange("fanout", nil)
	once, light, plain := c.queue(deduplicating(nil)), c.queueWith(0, deduplicating(nil)), c.bound(x, "", nil)
	c.bind(once, x, "", nil)
	c.bind(light, x, "", nil)
	c.send(x, "", unique("a", "key"))
	c.send(x, "", unique("b", "key"))
	for q, want := range map[string]string{once: "a", light: "a", plain: "a b"} {
		c.holds(q, want)
	}
	c.deleteQueue(once)
	c.must(c.declareQueue(once, durable, deduplicating(nil)))
	c.send("", once, unique("c", "key"))
	c.holds(once, "c")
}

func TestDeduplicationByProperty(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.queue(deduplicating(table{"x-deduplication-property": "message_id"}))
	for _, m := range []msg{{MessageId: "1", Body: []byte("a")}, {MessageId: "1", Body: []byte("b")}, unique("c", "k"), unique("d", "k")} {
		c.send("", q, m)
	}
	c.restart() // a key is never kept without its message, so transient ones are stored
	c.holds(q, "a c d")
}

func TestRefusedPublishRecordsNoKey(t *testing.T) {
	ours(t, needsDedup)
	eachQueueType(t, func(c *client) {
		q := c.queue(deduplicating(table{"x-max-length": 1, "x-overflow": "reject-publish"}))
		c.fillUnique(q, "a1 a2")
		c.equal("acked", c.offer("", q, false, unique("b1", "b")), false)
		c.holds(q, "a1")
		c.fillUnique(q, "b2")
		c.holds(q, "b2")
	})
}

func TestDeduplicationInATransaction(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q, tx := c.queue(deduplicating(nil)), c.plainChannel()
	c.must(tx.Tx())
	tx.fillUnique(q, "a1")
	c.must(tx.TxRollback())
	tx.fillUnique(q, "a2 a3 b1")
	c.must(tx.TxCommit())
	c.holds(q, "a2 b1")
}

func TestRetryLoopAndReplayAreNoDuplicates(t *testing.T) {
	ours(t, needsDedup)
	eachQueueType(t, func(c *client) {
		args := deduplicating(table{"x-cache-ttl": day.Milliseconds()})
		q := c.name()
		wait := c.queue(deadLetterTo(q, with(args, table{"x-message-ttl": ticks(1)})))
		c.must(c.declareQueue(q, durable, deadLetterTo(wait, retrying("all", args))))
		c.fillUnique(q, "a1")
		c.must(c.take(q, "a1")[0].Reject(true))
		c.pass(1)
		c.must(c.take(q, "a1*")[0].Reject(false))
		for range 2 {
			c.pass(1)
			c.must(c.take(q, "a1")[0].Reject(false))
		}
		c.ready(wait, 1)
		c.api("POST", queuePath(wait)+"/replay", object{"all": true}, 200, nil)
		c.fillUnique(q, "a2")
		c.holds(q, "a1")
	})
}

func TestResendToADelayedExchangeIsADuplicate(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	x, _ := c.delaying()
	q := c.queue(deduplicating(table{"x-deduplication-property": "message_id"}))
	c.bind(q, x, "", nil)
	c.send(x, "", delayed("a", time.Hour))
	c.send(x, "", delayed("a", time.Hour))
	c.advance(time.Hour)
	c.holds(q, "a")
}

func TestRacingPublishersLeaveOneOfEachKey(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.queue(deduplicating(table{"x-cache-ttl": 600_000}))
	const keys = 1000
	for round := range 2 {
		var all sync.WaitGroup
		for range 4 {
			publisher := c.connect()
			all.Go(func() { publisher.flood("", q, keys, func(i int) msg { return unique("m", strconv.Itoa(i)) }) })
		}
		all.Wait()
		c.ready(q, (round+1)*keys)
		c.advance(11 * time.Minute)
	}
}

func TestDeduplicationByPolicy(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	q := c.queue(nil)
	c.setPolicy(q, object{"message-deduplication": true, "cache-ttl": ticks(2)})
	c.fillUnique(q, "a1 a2")
	c.restart()
	c.fillUnique(q, "a3")
	c.pass(2)
	c.fillUnique(q, "a4 a5")
	c.clearPolicy(q)
	c.fillUnique(q, "a6")
	c.holds(q, "a1 a4 a6")
}

func TestDeduplicationArguments(t *testing.T) {
	ours(t, needsDedup)
	c := start(t)
	c.refusesArguments("x-message-deduplication", table{"x-message-deduplication": "perhaps"})
	c.refusesArguments("x-cache-ttl", deduplicating(table{"x-cache-ttl": 0}))
	c.refusesArguments("x-deduplication-property", table{"x-message-deduplication": false, "x-deduplication-property": "message_id"})
	c.refusesArguments("x-deduplication-property", deduplicating(table{"x-deduplication-property": "body"}))
}
