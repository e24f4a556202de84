package integration

import "testing"

func TestPrefetchPerConsumer(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a b c d e f g h")
		c.prefetch(2)
		one := c.consume(q, 0, nil)
		d := one.gets("a b")
		two := c.consume(q, 0, nil)
		two.gets("c d")
		c.counts(q, 4, 2)

		c.must(d[1].Ack(false))
		one.gets("e")
		c.must(d[0].Reject(false))
		one.gets("f")
		c.counts(q, 2, 2)
		two.cancel()
	})
}

func TestPrefetchIsFixedWhenAConsumerStarts(t *testing.T) {
	c := start(t)
	limited, unlimited := c.queue(nil), c.queue(nil)
	early := c.consume(unlimited, 0, nil)
	c.prefetch(1)
	late := c.consume(limited, 0, nil)
	c.prefetch(5)
	c.fill(limited, "a b c")
	c.fill(unlimited, "a b c d e f")
	early.gets("a b c d e f")
	late.gets("a")
	c.counts(limited, 2, 1)
	late.cancel()
}

func TestPrefetchSparesGetAndAutoAck(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c d e")
	c.prefetch(1)
	c.take(q, "a b")
	c.consume(q, 0, nil).gets("c")
	c.consume(q, autoAck, nil).gets("d e")
}

func TestGlobalPrefetchIsSharedByTheChannel(t *testing.T) {
	c := start(t)
	one, two := c.queue(nil), c.queue(nil)
	c.must(c.Qos(3, 0, true))
	first, second := c.consume(one, 0, nil), c.consume(two, 0, nil)
	c.fill(one, "a b")
	d := first.gets("a b")
	c.fill(two, "c d e f")
	second.gets("c")
	c.counts(two, 3, 1)

	// Room made on one queue is used by the other.
	c.must(d[1].Ack(true))
	second.gets("d e")
	c.counts(two, 1, 1)
	second.cancel()
}

// A Celery worker raises the limit for each task that it holds for later.
func TestGlobalPrefetchChangesLive(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c d e f")
	c.must(c.Qos(1, 0, true))
	s := c.consume(q, 0, nil)
	s.gets("a")
	c.must(c.Qos(3, 0, true))
	d := s.gets("b c")
	c.must(c.Qos(1, 0, true))
	c.must(d[0].Ack(true))
	c.counts(q, 3, 1)
	c.must(d[1].Ack(false))
	s.gets("d")
	c.counts(q, 2, 1)
	c.must(c.Qos(0, 0, true))
	s.gets("e f")
}

func TestBothPrefetchLimitsApply(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c d e")
	c.prefetch(2)
	c.must(c.Qos(3, 0, true))
	c.consume(q, 0, nil).gets("a b")
	c.counts(q, 3, 1)
	c.consume(q, 0, nil).gets("c")
	c.counts(q, 2, 2)
}
