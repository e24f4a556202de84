package integration

import "testing"

func TestAckOneOrMany(t *testing.T) {
	c := start(t)
	q, worker := c.queue(nil), c.channel()
	c.fill(q, "a b c d e f")
	d := worker.consume(q, 0, nil).gets("a b c d e f")
	c.must(d[4].Ack(false))
	c.must(d[1].Ack(false))
	c.must(d[2].Ack(true))
	c.must(worker.Close())
	c.counts(q, 2, 0)
	c.holds(q, "d* f*")
}

func TestDeliveryTagsSpanTheChannel(t *testing.T) {
	c := start(t)
	queues, worker := []string{c.queue(nil), c.queue(quorum(nil)), c.queue(nil)}, c.channel()
	for _, q := range queues {
		c.fill(q, "a")
	}
	c.equal("tags", []uint64{
		worker.consume(queues[0], 0, nil).next().DeliveryTag,
		worker.consume(queues[1], 0, nil).next().DeliveryTag,
		worker.get(queues[2], 0).DeliveryTag,
	}, []uint64{1, 2, 3})
	c.must(worker.Ack(3, true))
	worker.sync()
	c.must(worker.Close())
	for _, q := range queues {
		c.counts(q, 0, 0)
		c.fill(q, "sentinel")
		c.holds(q, "sentinel")
	}
}

func TestTagZeroWithMultipleMeansAll(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.must(c.Ack(0, true))
	c.must(c.Nack(0, true, true))
	c.fill(q, "a b c")
	c.take(q, "a b")
	c.must(c.Nack(0, true, true))
	c.take(q, "a* b*")
	c.must(c.Ack(0, true))
	c.must(c.basicRecover(true))
	c.holds(q, "c")
}

func TestUnknownDeliveryTag(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.refused(c.Ack(9, false), 406, "unknown delivery tag 9")
	c.refused(c.Reject(9, true), 406, "unknown delivery tag 9")
	c.refused(c.Nack(9, false, true), 406, "unknown delivery tag 9")
	c.refused(c.Ack(0, false), 406, "unknown delivery tag 0")

	c.fill(q, "a b")
	c.refused(c.get(q, autoAck).Ack(false), 406, "unknown delivery tag 1")
	d := c.get(q, 0)
	c.must(d.Ack(false))
	c.refused(d.Ack(false), 406, "unknown delivery tag 1")

	// A multiple ack that ends at an unknown tag settles nothing.
	c.fill(q, "c")
	c.take(q, "c")
	c.refused(c.Ack(2, true), 406, "unknown delivery tag 2")
	c.holds(q, "c*")
}

func TestRequeueRestoresTheOrder(t *testing.T) {
	t.Parallel()
	for name, giveBack := range map[string]func(c *client) error{
		"reject in any order": func(c *client) error {
			c.must(c.Reject(2, true))
			c.must(c.Nack(3, false, true))
			return c.Reject(1, true)
		},
		"nack with multiple": func(c *client) error { return c.Nack(3, true, true) },
		"recover":            func(c *client) error { return c.basicRecover(true) },
		"channel close":      func(c *client) error { return c.Close() },
		"connection close":   func(c *client) error { return c.conn.Close() },
	} {
		run(t, name, func(c *client) {
			q, worker := c.queue(nil), c.connect()
			c.fill(q, "a b c d")
			worker.take(q, "a b c")
			c.must(giveBack(worker))
			c.counts(q, 4, 0)
			for _, d := range c.holds(q, "a* b* c* d") {
				c.equal("headers", d.Headers, table(nil))
			}
		})
	}
}

func TestRequeuedMessageGetsANewTag(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a")
		s := c.consume(q, 0, nil)
		c.must(s.gets("a")[0].Reject(true))
		c.equal("tag", s.gets("a*")[0].DeliveryTag, uint64(2))
		c.must(c.basicRecover(true))
		c.equal("tag", s.gets("a*")[0].DeliveryTag, uint64(3))
		c.refused(c.Ack(2, false), 406, "unknown delivery tag 2")
	})
}

func TestRejectWithoutRequeueDiscards(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fill(q, "a b c d")
	d := c.take(q, "a b c d")
	c.must(d[3].Reject(false))
	c.must(d[1].Nack(true, false))
	c.must(c.basicRecover(true))
	c.holds(q, "c*")
}
