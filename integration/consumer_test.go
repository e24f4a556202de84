package integration

import (
	"fmt"
	"testing"
	"time"
)

func TestConsume(t *testing.T) {
	eachQueueType(t, func(c *client) {
		x := c.exchange("direct", nil)
		q := c.bound(x, "key", nil)
		c.publish(x, "key", "a b")
		s := c.consume(q, 0, nil)
		c.publish(x, "key", "c")
		for i, d := range s.gets("a b c") {
			c.cameThrough(d, x, "key")
			c.equal("tags", []any{d.ConsumerTag, d.DeliveryTag}, []any{s.tag, uint64(i + 1)})
			c.must(d.Ack(false))
		}
		s.cancel()
		c.fill(q, "d")
		c.must(c.Close())
		c.channel().holds(q, "d")
	})
}

func TestAutoAckIsFinal(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, other := c.queue(nil), c.channel()
		c.fill(q, "a b")
		other.get(q, autoAck)
		other.consume(q, autoAck, nil).gets("b")
		c.must(other.Close())
		c.counts(q, 0, 0)
		c.fill(q, "sentinel")
		c.holds(q, "sentinel")
	})
}

func TestRoundRobin(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		consumers := []*consumer{c.consume(q, 0, nil), c.channel().consume(q, 0, nil), c.connect().consume(q, 0, nil)}
		c.counts(q, 0, 3)
		c.fill(q, "0 1 2 3 4 5")
		for _, s := range consumers {
			first := s.next().Body[0] - '0'
			s.gets(fmt.Sprint(first + 3))
		}
	})
}

func TestNoLocalIsIgnored(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	deliveries, err := c.Consume(q, "tag", true, false, true, false, nil)
	c.must(err)
	c.fill(q, "a")
	(&consumer{c, "tag", deliveries}).gets("a")
}

func TestConsumerTags(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.must(c.Cancel("unknown", false))
	c.must(c.tryConsume(q, "tag", 0, nil))
	c.must(c.Cancel("tag", false))
	c.must(c.tryConsume(q, "tag", 0, nil))
	c.must(c.channel().tryConsume(q, "tag", 0, nil))
	c.refused(c.tryConsume(c.queue(nil), "tag", 0, nil), 530, "attempt to reuse consumer tag 'tag'")
}

func TestCancelKeepsUnackedMessagesOnTheChannel(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, worker := c.queue(nil), c.channel()
		c.fill(q, "a b")
		s := worker.consume(q, 0, nil)
		d := s.gets("a b")
		s.cancel()
		c.holds(q, "")
		c.must(d[0].Ack(false))
		worker.sync()
		c.must(worker.Close())
		c.holds(q, "b*")
	})
}

func TestRequeueThenCancelAtOnce(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	for range 20 {
		c.fill(q, "a")
		worker := c.channel()
		s := worker.consume(q, 0, nil)
		c.must(s.next().Reject(true))
		c.must(worker.Cancel(s.tag, false))
		// The message either came again before the cancel or is ready now.
		if again, ok := await(t, "the consumer's end", s.deliveries); ok {
			c.must(again.Reject(true))
		}
		c.holds(q, "a*")
	}
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, worker := c.queue(nil), c.connect()
		cancels := worker.NotifyCancel(make(chan string, 1))
		c.fill(q, "a")
		s := worker.consume(q, 0, nil)
		d := s.next()
		c.deleteQueue(q)
		c.equal("cancelled", receive(c.t, "basic.cancel", cancels), s.tag)
		c.must(d.Ack(false))
		c.must(worker.tryConsume(c.queue(nil), s.tag, 0, nil))
	})
}

func TestExclusiveConsumer(t *testing.T) {
	c := start(t)
	q, other := c.queue(nil), c.channel()
	text := c.theQueue(q) + " in exclusive use"
	s := other.consume(q, 0, nil)
	c.refused(c.tryConsume(q, "", exclusive, nil), 403, text)
	s.cancel()
	s = other.consume(q, exclusive, nil)
	c.refused(c.tryConsume(q, "", 0, nil), 403, text)
	c.must(c.tryGet(q))
	c.fill(q, "a")
	s.gets("a")
	c.must(other.Close())
	c.counts(q, 1, 0)
	c.consume(q, exclusive, nil).gets("a*")
}

func TestConsumerPriority(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.prefetch(2)
		low := c.consume(q, 0, table{"x-priority": -1})
		normal := c.consume(q, 0, nil)
		high := c.consume(q, 0, table{"x-priority": int8(5)})
		c.fill(q, "a b c d e")
		d := high.gets("a b")
		normal.gets("c d")
		low.gets("e")
		c.must(d[1].Ack(true))
		c.counts(q, 0, 3)
		c.fill(q, "f")
		high.gets("f")
		high.cancel()
		c.fill(q, "g")
		low.gets("g")
	})
}

func TestInvalidConsumeArguments(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.refused(c.tryConsume(q, "", 0, table{"x-priority": "high"}), 406, c.invalidArg("x-priority", q)+`: "expected integer, got longstr"`)
	c.refused(c.tryConsume(q, "", 0, table{"x-stream-offset": "first"}), 406, c.invalidArg("x-stream-offset", q)+" of queue type rabbit_classic_queue")
	c.consume(q, 0, table{"x-cancel-on-ha-failover": true, "x-unknown": 1})
	c.counts(q, 0, 1)
}

var singleActive = table{"x-single-active-consumer": true}

func TestSingleActiveConsumer(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(singleActive)
		var consumers []*consumer
		for range 3 {
			worker := c.channel()
			worker.prefetch(2)
			consumers = append(consumers, worker.consume(q, 0, nil))
		}
		c.fill(q, "a b c")
		d := consumers[0].gets("a b")
		c.ready(q, 1)
		if !c.quorum {
			c.counts(q, 1, 3)
		}
		c.must(d[1].Ack(true))
		c.must(consumers[0].gets("c")[0].Ack(false))

		consumers[0].cancel()
		c.fill(q, "d")
		consumers[1].gets("d")
		c.must(consumers[1].c.Close())
		consumers[2].gets("d*")
	})
}

func TestNextSingleActiveConsumerStartsWithWhatTheLastOneHeld(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, worker := c.queue(singleActive), c.channel()
		worker.prefetch(2)
		first := worker.consume(q, 0, nil)
		next := c.consume(q, 0, nil)
		c.fill(q, "a b c d")
		first.gets("a b")
		c.must(worker.Close())
		next.gets("a* b* c d")
	})
}

func TestSingleActiveConsumerCannotBeExclusive(t *testing.T) {
	c := start(t)
	q := c.queue(singleActive)
	c.refused(c.tryConsume(q, "", exclusive, nil), 403, c.theQueue(q)+" in exclusive use")
}

func TestConsumerTimeout(t *testing.T) {
	ours(t, "needs control of the clock")
	t.Parallel()
	timedOut := func(limit time.Duration) string {
		return fmt.Sprintf("delivery acknowledgement on channel 1 timed out. Timeout value used: %d ms."+
			" This timeout value can be configured, see consumers doc guide to learn more", limit.Milliseconds())
	}
	for name, tc := range map[string]struct {
		args  table
		limit time.Duration
	}{
		"default":         {nil, 30 * time.Minute},
		"shorter":         {table{"x-consumer-timeout": 300_000}, 5 * time.Minute},
		"longer":          {table{"x-consumer-timeout": int64(7_200_000)}, 2 * time.Hour},
		"on quorum queue": {quorum(nil), 30 * time.Minute},
	} {
		run(t, name, func(c *client) {
			q, worker := c.queue(tc.args), c.connect()
			c.fill(q, "a")
			worker.consume(q, 0, nil).gets("a")
			worker.advance(tc.limit - time.Minute)
			worker.advance(2 * time.Minute)
			worker.closedWith(406, timedOut(tc.limit))
			c.holds(q, "a*")
		})
	}
	run(t, "counts from each delivery", func(c *client) {
		q := c.queue(nil)
		s := c.consume(q, 0, nil)
		c.advance(time.Hour)
		c.fill(q, "a")
		first := s.next()
		c.advance(20 * time.Minute)
		c.fill(q, "b")
		s.next()
		c.must(first.Ack(false))
		c.advance(20 * time.Minute)
		c.advance(11 * time.Minute)
		c.closedWith(406, timedOut(30*time.Minute))
	})
	run(t, "spares what needs no ack", func(c *client) {
		q := c.queue(nil)
		s := c.consume(q, autoAck, nil)
		c.fill(q, "a")
		s.gets("a")
		c.advance(24 * time.Hour)
		c.fill(q, "b")
		s.gets("b")
	})
}
