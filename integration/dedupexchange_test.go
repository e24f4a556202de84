package integration

import (
	"strings"
	"sync"
	"testing"
	"time"
)

const dedupType = "x-message-deduplication"

// dedupExchange returns a deduplicating exchange and a queue that is bound to it.
func (c *client) dedupExchange(args table) (x, q string) {
	c.t.Helper()
	c.needsDedupPlugin()
	x = c.exchange(dedupType, with(table{"x-cache-size": 100}, args))
	return x, c.bound(x, "any key", nil)
}

// publishUnique publishes each word with its first letter as the key.
func (c *client) publishUnique(x, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.send(x, "", unique(body, body[:1]))
	}
}

func TestDedupExchangeRoutesEachKeyOnceToAllBindings(t *testing.T) {
	c := start(t)
	x, q := c.dedupExchange(nil)
	other := c.bound(x, "", nil)
	c.publishUnique(x, "a1 b1 a2")
	c.publish(x, "", "keyless keyless")
	c.holds(q, "a1 b1 keyless keyless")
	c.holds(other, "a1 b1 keyless keyless")
	c.equal("a duplicate is routed", c.routed(x, "", table{"x-deduplication-header": "a"}), false)
	c.equal("a new key is routed", c.routed(x, "", table{"x-deduplication-header": "c"}), true)

	c.must(c.ExchangeDelete(x, false, false))
	c.must(c.declareExchange(x, dedupType, durable, table{"x-cache-size": "100"}))
	c.equal("routed with no binding", c.routed(x, "", table{"x-deduplication-header": "z"}), false)
	q = c.bound(x, "", nil)
	c.publishUnique(x, "a3")
	c.holds(q, "a3")
}

func TestDedupExchangeAmongOthers(t *testing.T) {
	c := start(t)
	front, ae := c.exchange("fanout", nil), c.exchange("fanout", nil)
	x, once := c.dedupExchange(table{"alternate-exchange": ae})
	all, duplicates := c.bound(front, "", nil), c.bound(ae, "", nil)
	c.link(front, x, "")
	c.bind(all, x, "", nil)
	c.publishUnique(front, "a1 a2 b1")
	for q, want := range map[string]string{once: "a1 b1", all: "a1 a2 b1", duplicates: "a2"} {
		c.holds(q, want)
	}
}

func TestDedupExchangeForgetsKeys(t *testing.T) {
	t.Parallel()
	run(t, "when it is full", func(c *client) {
		x, q := c.dedupExchange(table{"x-cache-size": 1})
		c.publishUnique(x, "a1 a2 b1 b2 a3")
		c.holds(q, "a1 b1 a3")
	})
	run(t, "after their time", func(c *client) {
		x, q := c.dedupExchange(table{"x-cache-ttl": ticks(3)})
		c.publishUnique(x, "a1 a2")
		c.send(x, "", headed("b1", table{"x-deduplication-header": "b", "x-cache-ttl": ticks(never)}))
		c.pass(4)
		c.publishUnique(x, "a3 a4 b2")
		c.holds(q, "a1 b1 a3")
	})
	run(t, "by policy", func(c *client) {
		x, q := c.dedupExchange(nil)
		path := "policies/%2F/" + x
		c.api("PUT", path, object{"pattern": "^" + x + "$", "apply-to": "exchanges", "definition": object{"x-cache-ttl": ticks(3)}}, 201, nil)
		defer c.api("DELETE", path, nil, 204, nil)
		c.publishUnique(x, "a1 a2")
		c.pass(4)
		c.publishUnique(x, "a3")
		c.holds(q, "a1 a3")
	})
}

func TestDedupExchangeDeclare(t *testing.T) {
	c := start(t)
	x, _ := c.dedupExchange(nil)
	c.must(c.declareExchange(x, dedupType, durable, table{"x-cache-size": 1, "x-cache-persistence": "disk"}))
	for _, args := range []table{nil, {"x-cache-size": 0}, {"x-cache-size": "many"}} {
		c.refused(c.declareExchange(c.name(), dedupType, durable, args), 406, "Missing or invalid argument, …")
	}
	for _, args := range []table{{"x-cache-ttl": 0}, {"x-cache-persistence": "tape"}} {
		c.refused(c.declareExchange(c.name(), dedupType, durable, with(args, table{"x-cache-size": 1})), 406, "Invalid argument, …")
	}
}

func TestDedupExchangeKeepsItsKeysAndEvictsTheOldest(t *testing.T) {
	ours(t, "the plugin evicts any key, and keeps them in memory unless told otherwise")
	c := start(t)
	x, q := c.dedupExchange(table{"x-cache-size": 3})
	c.publishUnique(x, "a1 b1 c1")
	c.advance(1000 * day)
	c.restart()
	c.publishUnique(x, "a2 d1 b2 c2 a3")
	c.holds(q, "a1 b1 c1 d1 a3")
	c.shows(exchangePath(x), object{"message_stats": object{"duplicate": 3, "drop_unroutable": 0}})
	c.equal("unroutable", c.unroutable(), []lost(nil))
}

func TestDedupExchangeKeepsNoKeyOfAMessageThatWasNotTaken(t *testing.T) {
	ours(t, "the plugin keeps the key, and so drops the publisher's second try")
	c := start(t)
	x := c.exchange(dedupType, table{"x-cache-size": 100})
	c.publishUnique(x, "a0")
	q, tx := c.queue(table{"x-max-length": 1, "x-overflow": "reject-publish"}), c.plainChannel()
	c.bind(q, x, "", nil)
	c.publishUnique(x, "a1")
	c.equal("acked", c.offer(x, "", false, unique("b1", "b")), false)
	c.must(tx.Tx())
	tx.publishUnique(x, "c1")
	tx.refused(tx.TxCommit(), 406, "partial tx completion")
	c.holds(q, "a1")
	for _, body := range []string{"b2", "c2"} {
		c.publishUnique(x, body)
		c.holds(q, body)
	}
}

func TestDedupExchangeWithDelaysAndDeadLetters(t *testing.T) {
	ours(t, needsPlugin)
	c := start(t)
	x := c.exchange(delayedType, table{"x-delayed-type": dedupType, "x-cache-size": 100})
	q := c.queue(table{"x-dead-letter-exchange": x})
	c.bind(q, x, "", nil)
	for _, body := range []string{"a1", "a2"} {
		c.send(x, "", headed(body, table{"x-deduplication-header": "a", "x-delay": 60_000}))
	}
	c.advance(time.Minute)
	c.must(c.take(q, "a1")[0].Reject(false))
	c.publishUnique(x, "a3")
	c.holds(q, "a1")
	c.equal("unroutable", c.unroutable(), []lost(nil))
}

func TestRacingPublishersPassADedupExchangeOnce(t *testing.T) {
	c := start(t)
	x, q := c.dedupExchange(table{"x-cache-size": 1000})
	var all sync.WaitGroup
	for range 4 {
		publisher := c.connect()
		all.Go(func() { publisher.flood(x, "", 1000, func(i int) msg { return unique("m", i/2) }) })
	}
	all.Wait()
	c.ready(q, 500)
}
