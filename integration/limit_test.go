package integration

import "testing"

func TestDropHead(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(table{"x-max-length": 2})
		c.fill(q, "a b c d")
		c.holds(q, "c d")
		c.died(c.holds(dead, "a b")[0], q, "maxlen")
	})
}

func TestByteLimitCountsBodies(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(table{"x-max-length-bytes": 6, "x-overflow": "drop-head"})
	c.send("", q, headed("aaa", table{"headers": "do not count"}))
	c.fill(q, "bb c")
	c.counts(q, 3, 0)
	c.fill(q, "dddd")
	c.holds(dead, "aaa bb")
	c.fill(q, "too-large")
	c.holds(dead, "c dddd too-large")
	c.holds(q, "")
}

func TestTheTighterLimitApplies(t *testing.T) {
	c := start(t)
	q := c.queue(table{"x-max-length": 2, "x-max-length-bytes": 5})
	c.fill(q, "a b c")
	c.holds(q, "b c")
	c.fill(q, "aaa bbb")
	c.holds(q, "bbb")
}

func TestLimitsCountReadyMessagesOnly(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]table{"length": {"x-max-length": 2}, "bytes": {"x-max-length-bytes": 2}} {
		run(t, name+", drop-head drops what is requeued", func(c *client) {
			q, dead := c.deadLettering(args)
			c.fill(q, "a")
			d := c.take(q, "a")[0]
			c.fill(q, "b c")
			c.holds(dead, "")
			c.must(d.Reject(true))
			c.died(c.holds(dead, "a")[0], q, "maxlen")
			c.holds(q, "b c")
		})
		run(t, name+", reject-publish lets a requeue exceed it", func(c *client) {
			q := c.queue(with(args, table{"x-overflow": "reject-publish"}))
			c.fill(q, "a")
			d := c.take(q, "a")[0]
			c.fill(q, "b c")
			c.must(d.Reject(true))
			c.nacked(q, "d")
			c.holds(q, "a* b c")
		})
	}
}

func TestZeroLengthQueueFeedsAWaitingConsumer(t *testing.T) {
	c := start(t)
	q := c.queue(table{"x-max-length": 0})
	c.fill(q, "dropped")
	s := c.consume(q, autoAck, nil)
	c.fill(q, "a")
	s.gets("a")
}

func TestRejectPublish(t *testing.T) {
	t.Parallel()
	for overflow, deadLetters := range map[string]string{"reject-publish": "a", "reject-publish-dlx": "c a"} {
		run(t, overflow, func(c *client) {
			q, dead := c.deadLettering(table{"x-max-length": 2, "x-overflow": overflow})
			c.fill(q, "a b")
			c.nacked(q, "c")
			c.must(c.take(q, "a")[0].Reject(false))
			c.fill(q, "d")
			c.holds(q, "b d")
			if d := c.holds(dead, deadLetters); len(d) == 2 {
				c.died(d[0], q, "maxlen")
			}
		})
	}
}

func TestRejectPublishTakesWhatStillFits(t *testing.T) {
	c := start(t)
	q := c.queue(table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"})
	c.fill(q, "aaa")
	c.nacked(q, "bbb")
	c.fill(q, "cc")
	c.equal("purged", c.purge(q), 2)
	c.fill(q, "ddddd")
	c.holds(q, "ddddd")
}

func TestRejectPublishWithoutConfirmsDropsSilently(t *testing.T) {
	c := start(t).plainChannel()
	q := c.queue(table{"x-max-length": 1, "x-overflow": "reject-publish"})
	c.fill(q, "a b")
	c.holds(q, "a")
}

func TestLimitKillsBeforeATTLOfZero(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(table{"x-max-length": 0, "x-message-ttl": 0})
		c.fill(q, "a")
		c.died(c.holds(dead, "a")[0], q, "maxlen")
	})
}
