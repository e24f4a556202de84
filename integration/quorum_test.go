package integration

import (
	"testing"
	"time"
)

func TestQuorumQueueMustBeDurableSharedAndNamed(t *testing.T) {
	c := start(t)
	q := c.name()
	for f, property := range map[flags]string{0: "non-durable", durable | autoDelete: "auto-delete", durable | exclusive: "exclusive-owner"} {
		c.refused(c.declareQueue(q, f, quorum(nil)), 406, "invalid property '"+property+"' for "+c.theQueue(q))
	}
	c.refused(c.declareQueue("", durable, quorum(nil)), 406, "Cannot declare a server-named queue for type rabbit_quorum_queue")
}

func TestQuorumQueueRefusals(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(nil))
	cannotDelete := func(flag string) string {
		return "cannot delete " + c.theQueue(q) + ". queue.delete operations with " + flag + " flag set are not supported by quorum queues"
	}
	c.refused(errOf(c.QueueDelete(q, true, false, false)), 540, cannotDelete("if-unused"))
	c.refused(errOf(c.QueueDelete(q, false, true, false)), 540, cannotDelete("if-empty"))
	c.must(c.Qos(5, 0, true))
	c.refused(c.tryConsume(q, "", 0, nil), 540, c.theQueue(q)+" does not support global qos")

	q = c.queue(quorum(singleActive))
	c.refused(c.tryGet(q), 405, "cannot obtain access to locked "+c.theQueue(q)+". basic.get operations are not supported by …")
}

func TestQuorumQueueIgnoresExclusiveConsume(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(nil))
	c.consume(q, exclusive, nil)
	c.consume(q, exclusive, nil)
	c.counts(q, 0, 2)
}

func TestDeliveryCount(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(nil))
	c.fill(q, "a")
	d := c.take(q, "a")[0]
	c.equal("headers at first", d.Headers, table(nil))
	c.must(d.Reject(true))
	d = c.take(q, "a*")[0]
	c.equal("headers after a reject", d.Headers, table{"x-delivery-count": int64(1)})
	c.must(d.Nack(false, true))
	worker := c.channel()
	c.hasHeaders(worker.consume(q, 0, nil).gets("a*")[0], table{"x-delivery-count": int64(2)})
	c.must(worker.Close())
	c.hasHeaders(c.holds(q, "a*")[0], table{"x-delivery-count": int64(3)})
}

// exhaust requeues a message so many times, which must be what kills it.
func (c *client) exhaust(args table, deliveries int) {
	c.t.Helper()
	q, dead := c.deadLettering(args)
	c.fill(q, "a")
	s := c.consume(q, 0, nil)
	for i := range deliveries {
		d := s.next()
		c.equal("redelivered", d.Redelivered, i > 0)
		c.equal("has x-delivery-count", d.Headers["x-delivery-count"] != nil, i > 0)
		c.must(d.Reject(true))
	}
	d := c.holds(dead, "a")[0]
	c.died(d, q, "delivery_limit")
	c.hasHeaders(d, table{"x-delivery-count": nil})
	s.cancel()
}

func TestDeliveryLimit(t *testing.T) {
	t.Parallel()
	run(t, "zero", func(c *client) { c.exhaust(quorum(table{"x-delivery-limit": 0}), 1) })
	run(t, "two", func(c *client) { c.exhaust(quorum(table{"x-delivery-limit": 2}), 3) })
	run(t, "default", func(c *client) { c.exhaust(quorum(nil), 21) })
	run(t, "off", func(c *client) {
		q := c.queue(quorum(table{"x-delivery-limit": -1}))
		c.fill(q, "a")
		s := c.consume(q, 0, nil)
		for range 25 {
			c.must(s.next().Reject(true))
		}
		s.gets("a*")
	})
	run(t, "reached by closing channels", func(c *client) {
		q, dead := c.deadLettering(quorum(table{"x-delivery-limit": 1}))
		c.fill(q, "a")
		for _, want := range []string{"a", "a*"} {
			worker := c.channel()
			worker.consume(q, 0, nil).gets(want)
			c.must(worker.Close())
		}
		c.died(c.holds(dead, "a")[0], q, "delivery_limit")
	})
}

func TestDeliveryLimitOnClassicQueue(t *testing.T) {
	ours(t, "classic queues take x-delivery-limit")
	start(t).exhaust(table{"x-delivery-limit": 2}, 3)
}

func TestClassicQueueHasNoDefaultDeliveryLimit(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a")
	s := c.consume(q, 0, nil)
	for range 25 {
		c.must(s.next().Reject(true))
	}
	c.equal("headers", s.gets("a*")[0].Headers, table(nil))
}

func TestQuorumRequeueOrder(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args table
		want string
	}{
		"to the front as returned":  {nil, "c* a* b* d"},
		"to the back with no limit": {table{"x-delivery-limit": -1}, "d c* a* b*"},
	} {
		run(t, name, func(c *client) {
			q := c.queue(quorum(tc.args))
			c.fill(q, "a b c d")
			d := c.take(q, "a b c")
			for n, i := range []int{2, 0, 1} {
				c.must(d[i].Reject(true))
				c.ready(q, 2+n)
			}
			c.holds(q, tc.want)
		})
	}
}

func TestQuorumWithNoLimitReturnsWhatAConsumerLeftToTheFront(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(table{"x-delivery-limit": -1}))
	c.fill(q, "a b c")
	worker := c.channel()
	worker.prefetch(2)
	worker.consume(q, 0, nil).gets("a b")
	c.must(worker.Close())
	c.ready(q, 3)
	c.holds(q, "a* b* c")
}

func TestQuorumServesTwoHighToOneNormal(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(nil))
	c.fillRanked(q, "a0", "b4", "c0", "d5", "e9", "f5", "g7", "h5")
	c.holds(q, "d5 e9 a0 f5 g7 b4 h5 c0")
}

func TestMaxPriorityOnQuorumQueue(t *testing.T) {
	ours(t, "quorum queues take x-max-priority")
	c := start(t)
	q := c.queue(quorum(fivePriorities))
	c.fillRanked(q, "a0", "b2", "c5", "d9", "e5", "f1")
	c.holds(q, "c5 d9 e5 b2 f1 a0")
}

func TestQuorumRejectPublish(t *testing.T) {
	c := start(t)
	q := c.queue(quorum(table{"x-max-length": 2, "x-overflow": "reject-publish"}))
	c.fill(q, "a b")
	c.offer("", q, false, persistent("RabbitMQ takes one too many"))
	c.nacked(q, "d")
	c.take(q, "a b")
}

func TestQuorumRejectPublishIsExact(t *testing.T) {
	ours(t, "RabbitMQ takes one message past the limit")
	c := start(t)
	q := c.queue(quorum(table{"x-max-length": 2, "x-overflow": "reject-publish"}))
	c.fill(q, "a b")
	c.nacked(q, "c")
	c.holds(q, "a b")
}

var atLeastOnce = quorum(table{"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"})

// retryInterval is longer than the wait between tries of a held dead letter.
const retryInterval = 5 * time.Minute

func TestAtLeastOnceDeadLettering(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(atLeastOnce)
	c.fill(q, "a b")
	c.reject(q, "a b")
	c.died(c.holds(dead, "a b")[0], q, "rejected")
	c.holds(q, "")
}

func TestAtLeastOnceKeepsWhatItCannotDeliver(t *testing.T) {
	ours(t, "needs control of the clock")
	t.Parallel()
	run(t, "missing exchange, then no binding", func(c *client) {
		dlx := c.name()
		q := c.queue(with(atLeastOnce, table{"x-dead-letter-exchange": dlx}))
		c.fill(q, "a b")
		c.reject(q, "a b")
		c.advance(retryInterval)
		c.must(c.declareExchange(dlx, "fanout", durable, nil))
		c.advance(retryInterval)
		c.holds(q, "")
		dead := c.bound(dlx, "", nil)
		c.advance(retryInterval)
		c.died(c.holds(dead, "a b")[0], q, "rejected")
		c.advance(retryInterval)
		c.holds(dead, "")
	})
	run(t, "refusing target", func(c *client) {
		dead := c.queue(table{"x-max-length": 1, "x-overflow": "reject-publish"})
		q := c.queue(deadLetterTo(dead, atLeastOnce))
		c.fill(dead, "full")
		c.fill(q, "a")
		c.reject(q, "a")
		c.advance(retryInterval)
		c.take(dead, "full")
		c.advance(retryInterval)
		c.died(c.holds(dead, "a")[0], q, "rejected")
	})
}
