package integration

import (
	"fmt"
	"testing"
	"time"
)

func TestMessageTTL(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args table
		m    msg
	}{
		"of the queue":          {table{"x-message-ttl": ticks(1)}, persistent("a")},
		"of the message":        {nil, expiring("a", 1)},
		"lower on the queue":    {table{"x-message-ttl": ticks(1)}, expiring("a", never)},
		"lower on the message":  {table{"x-message-ttl": ticks(never)}, expiring("a", 1)},
		"zero with no consumer": {table{"x-message-ttl": 0}, persistent("a")},
		"zero on the message":   {nil, expiring("a", 0)},
	} {
		t.Run(name, func(t *testing.T) {
			eachQueueType(t, func(c *client) {
				q, dead := c.deadLettering(tc.args)
				c.send("", q, tc.m)
				c.pass(1)
				c.died(c.holds(dead, "a")[0], q, "expired")
				c.holds(q, "")
			})
		})
	}
}

func TestExpiryWithoutDeadLetterExchange(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.send("", q, expiring("a", 1))
	c.send("", q, expiring("b", never))
	c.pass(1)
	c.counts(q, 1, 0)
	c.holds(q, "b")
}

func TestExpiryIsPerQueue(t *testing.T) {
	c := start(t)
	x := c.exchange("fanout", nil)
	lasting, brief := c.bound(x, "", nil), c.queue(table{"x-message-ttl": ticks(1)})
	c.bind(brief, x, "", nil)
	c.publish(x, "", "a")
	c.pass(1)
	c.holds(brief, "")
	c.holds(lasting, "a")
}

func TestExpiredMessageWaitsBehindALiveHead(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(nil)
	c.fill(q, "head")
	c.send("", q, expiring("expired", 1))
	c.fill(q, "tail")
	c.pass(1)
	c.counts(q, 3, 0)
	c.holds(dead, "")
	c.consume(q, autoAck, nil).gets("head tail")
	c.holds(dead, "expired")
}

func TestUnackedMessageExpiresOnRequeue(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(table{"x-message-ttl": ticks(1)})
	s := c.consume(q, 0, nil)
	c.fill(q, "acked requeued")
	d := s.gets("acked requeued")
	c.pass(1)
	c.holds(dead, "")
	c.must(d[0].Ack(false))
	c.must(d[1].Reject(true))
	c.died(c.holds(dead, "requeued")[0], q, "expired")
	s.cancel()
}

func TestZeroTTLNeedsAConsumerWithRoom(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(table{"x-message-ttl": 0})
	c.prefetch(1)
	s := c.consume(q, 0, nil)
	c.fill(q, "a b")
	d := s.gets("a")[0]
	c.holds(dead, "b")
	c.must(d.Reject(true))
	c.died(c.holds(dead, "a")[0], q, "expired")
	s.cancel()
}

func TestEachMessageExpiresAtItsOwnTime(t *testing.T) {
	ours(t, "needs control of the clock")
	c := start(t)
	const ttl = 100 * 24 * time.Hour // more milliseconds than 32 bits hold
	q := c.queue(table{"x-message-ttl": ttl.Milliseconds()})
	c.fill(q, "a")
	c.advance(time.Hour)
	c.fill(q, "b")
	c.advance(ttl - time.Hour - time.Minute)
	c.equal("ready just before", c.inspect(q).Messages, 2)
	c.advance(2 * time.Minute)
	c.equal("ready just after", c.inspect(q).Messages, 1)
	c.advance(time.Hour)
	c.equal("ready an hour on", c.inspect(q).Messages, 0)
}

func TestAdvanceFiresAChainOfTTLs(t *testing.T) {
	ours(t, "needs control of the clock")
	c := start(t)
	last := c.queue(nil)
	first := last
	for range 5 {
		first = c.queue(deadLetterTo(first, table{"x-message-ttl": time.Hour.Milliseconds()}))
	}
	c.fill(first, "a")
	c.advance(5*time.Hour - time.Minute)
	c.equal("ready just before", c.inspect(last).Messages, 0)
	c.advance(2 * time.Minute)
	c.equal("ready just after", c.inspect(last).Messages, 1)
}

func TestQueueExpires(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(table{"x-expires": ticks(4)})
		c.fill(q, "a")
		c.pass(4)
		c.queueExpired(q)
		c.holds(dead, "")
	})
}

// queueExpired waits until the queue is gone. It asks by publishing, since even
// a passive declare would renew the queue.
func (c *client) queueExpired(q string) {
	c.t.Helper()
	c.eventually(func() error {
		c.offer("", q, true, msg{})
		select {
		case <-c.returns:
			return nil
		default:
			return fmt.Errorf("queue %s still exists", q)
		}
	})
}

func TestConsumerHoldsOffQueueExpiry(t *testing.T) {
	c := start(t)
	q := c.queue(table{"x-expires": ticks(4)})
	s := c.consume(q, 0, nil)
	c.pass(5)
	s.cancel()
	c.equal("routed after the cancel", c.routed("", q, nil), true)
	c.pass(4)
	c.queueExpired(q)
}

func TestUseRenewsQueueExpiry(t *testing.T) {
	t.Parallel()
	args := table{"x-expires": ticks(8)}
	for name, use := range map[string]func(c *client, q string) error{
		"get":             (*client).tryGet,
		"declare":         func(c *client, q string) error { return c.declareQueue(q, durable, args) },
		"passive declare": func(c *client, q string) error { return c.declareQueue(q, passive, nil) },
	} {
		run(t, name, func(c *client) {
			q := c.queue(args)
			for range 3 {
				c.pass(3)
				c.equal("routed", c.routed("", q, nil), true)
				c.must(use(c, q))
			}
			c.pass(8)
			c.queueExpired(q)
		})
	}
}

func TestTTLZeroPolicyDropsWhatArrivesBehindABacklog(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "old")
	c.setPolicy(q, object{"message-ttl": 0})
	c.fill(q, "new")
	c.ready(q, 1)
	c.holds(q, "old")
}
