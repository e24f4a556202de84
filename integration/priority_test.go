package integration

import "testing"

// fillRanked publishes messages whose bodies end in their priority: "a0 b5".
func (c *client) fillRanked(q string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.send("", q, ranked(body, body[len(body)-1]-'0'))
	}
}

var fivePriorities = table{"x-max-priority": 5}

func TestPriorityOrder(t *testing.T) {
	c := start(t)
	q := c.queue(fivePriorities)
	c.fillRanked(q, "a0", "b3", "c5", "d9", "e3", "f5", "g1")
	d := c.holds(q, "c5 d9 f5 b3 e3 g1 a0")
	c.equal("priority above the maximum", d[1].Priority, uint8(9))
	c.equal("headers", d[0].Headers, table(nil))
}

func TestPriorityNeedsTheArgument(t *testing.T) {
	c := start(t)
	q := c.queue(nil)
	c.fillRanked(q, "a0", "b9")
	c.holds(q, "a0 b9")
}

func TestPriorityOvertakesTheBacklog(t *testing.T) {
	c := start(t)
	q := c.queue(fivePriorities)
	c.fillRanked(q, "a1", "b1")
	c.prefetch(1)
	s := c.consume(q, 0, nil)
	d := s.gets("a1")[0]
	c.fillRanked(q, "c2")
	c.must(d.Reject(true))
	for _, want := range []string{"c2", "a1*", "b1"} {
		c.must(s.gets(want)[0].Ack(false))
	}
}

func TestRequeueKeepsPriorityAndPlace(t *testing.T) {
	c := start(t)
	q := c.queue(fivePriorities)
	c.fillRanked(q, "a1", "b4", "c1", "d4")
	c.take(q, "b4 d4 a1")
	c.fillRanked(q, "e4", "f5")
	c.must(c.Nack(0, true, true))
	c.holds(q, "f5 b4* d4* e4 a1* c1")
}

func TestDropHeadDropsTheHighestPriority(t *testing.T) {
	c := start(t)
	q, dead := c.deadLettering(with(fivePriorities, table{"x-max-length": 2}))
	c.fillRanked(q, "a1", "b5", "c3", "d4")
	c.holds(q, "c3 a1")
	c.holds(dead, "b5 d4")
}

func TestQueueTTLCoversEveryPriority(t *testing.T) {
	c := start(t)
	q := c.queue(with(fivePriorities, table{"x-message-ttl": ticks(1)}))
	c.fillRanked(q, "a0", "b5", "c2")
	c.pass(1)
	c.counts(q, 0, 0)
}

func TestPurgeCoversEveryPriority(t *testing.T) {
	c := start(t)
	q := c.queue(fivePriorities)
	c.fillRanked(q, "a0", "b5", "c2")
	c.equal("purged", c.purge(q), 3)
	c.holds(q, "")
}

func TestMaxPriorityZeroActsAsOne(t *testing.T) {
	c := start(t)
	q := c.queue(table{"x-max-priority": 0})
	c.fillRanked(q, "a0", "b1", "c9")
	c.holds(q, "b1 c9 a0")
}
