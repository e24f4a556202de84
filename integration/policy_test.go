package integration

import (
	"strings"
	"testing"
	"time"
)

func TestExpiresStartsWithItsPolicy(t *testing.T) {
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a")
		c.pass(9)
		c.setPolicy(q, object{"expires": ticks(8)})
		c.pass(1)
		c.ready(q, 1)
		if !external() || !c.quorum { // RabbitMQ looks at a quorum queue only every few seconds
			c.pass(9)
			c.queueGone(q)
		}
	})
}

func TestLowerLimitHoldsOnQueues(t *testing.T) {
	eachQueueType(t, func(c *client) {
		for _, key := range []string{"max-length", "max-length-bytes"} {
			for _, limits := range [][2]int{{2, 3}, {3, 2}} {
				q := c.queue(table{"x-" + key: limits[0]})
				c.setPolicy(q, object{key: limits[1]})
				c.fill(q, "a b c d")
				c.holds(q, "c d")
			}
		}
		for _, ttls := range [][2]int64{{ticks(1), 1 << 50}, {ticks(never), ticks(1)}} {
			q, dead := c.deadLettering(table{"x-message-ttl": ttls[0]})
			c.setPolicy(q, object{"message-ttl": ttls[1], "dead-letter-exchange": "amq.fanout", "dead-letter-routing-key": "other"})
			c.fill(q, "a")
			c.pass(1)
			c.holds(dead, "a")
		}
	})
}

func TestOverflowIsTheArgumentsOnClassicAndThePolicysOnQuorumQueues(t *testing.T) {
	eachQueueType(t, func(c *client) {
		for _, modes := range [][2]string{{"drop-head", "reject-publish"}, {"reject-publish", "drop-head"}} {
			q := c.queue(table{"x-max-length": 1, "x-overflow": modes[0]})
			c.setPolicy(q, object{"overflow": modes[1]})
			for _, body := range []string{"first", "second", "third", "last"} {
				c.offer("", q, false, persistent(body))
			}
			want := "last"
			if c.quorum == (modes[1] == "reject-publish") {
				want = "first"
			}
			c.take(q, want)
		}
	})
}

func TestStricterDeliveryLimitHolds(t *testing.T) {
	c := start(t)
	for _, limits := range [][3]any{{0, 5, 5}, {5, 0, -1}, {-1, 5, 0}, {"none", -1, 0}} {
		q, dead := c.deadLettering(quorum(table{"x-delivery-limit": limits[0]}))
		c.setPolicy(q, object{"delivery-limit": limits[1]})
		c.putPolicy("operator-policies", q, object{"delivery-limit": limits[2]})
		c.fill(q, "a")
		c.must(c.take(q, "a")[0].Reject(true))
		c.holds(dead, "a")
	}
}

func TestPolicyOverrulesTheRetentionOfAStream(t *testing.T) {
	c := start(t)
	q := c.stream(table{"x-max-age": "1s", "x-max-length-bytes": 1, "x-stream-max-segment-size-bytes": 1000})
	c.setPolicy(q, object{"max-age": "1h", "max-length-bytes": 1 << 20})
	segments := strings.Repeat(strings.Repeat("x", 1000)+" ", 3) // RabbitMQ drops only whole ones
	c.fill(q, "a "+segments)
	c.advance(1500 * time.Millisecond)
	c.fill(q, segments)
	c.reader(q, 10, at("first")).gets("a")
}

func TestConsumerTimeoutPolicyReachesWhatIsOut(t *testing.T) {
	if external() && !slowTests() {
		t.Skip("RabbitMQ looks only once a minute: set SETTMQ_SLOW_TESTS=1")
	}
	t.Parallel()
	for name, args := range map[string]table{"classic": nil, "quorum": quorum(nil), "stream": streamOf(nil)} {
		run(t, name+"/shorter", func(c *client) {
			q := c.queue(with(args, table{"x-consumer-timeout": ticks(never)}))
			s := c.reader(q, 1, nil)
			c.fill(q, "a")
			s.gets("a")
			c.setPolicy(q, object{"consumer-timeout": ticks(2)})
			c.pass(2)
			if external() {
				time.Sleep(time.Minute)
			}
			s.c.closedWith(406, "delivery acknowledgement on channel 2 timed out. …")
		})
		run(t, name+"/longer", func(c *client) {
			ours(c.t, "needs control of the clock")
			q := c.queue(args)
			s := c.reader(q, 1, nil)
			c.fill(q, "a")
			d := s.gets("a")[0]
			c.setPolicy(q, object{"consumer-timeout": day.Milliseconds()})
			c.advance(day - time.Minute)
			c.must(d.Ack(false))
			s.c.sync()
		})
	}
}

func TestPolicyKeysOfRabbitMQ43(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q := c.queue(quorum(retrying("disabled", table{"x-delayed-retry-min": ticks(9)})))
	c.setPolicy(q, object{"consumer-disconnected-timeout": 60_000, "delayed-retry-type": "all", "delayed-retry-min": ticks(1)})
	c.putPolicy("operator-policies", q, object{"delayed-retry-min": ticks(3)})
	c.fill(q, "a")
	c.must(c.take(q, "a")[0].Reject(true))
	c.comesBackAfter(q, 3, "a*")
}

func TestUndefinedQueueTypeIsTheDefault(t *testing.T) {
	c := start(t)
	q := c.queueWith(durable, table{"x-queue-type": "undefined"})
	c.must(c.declareQueue(q, durable, table{"x-queue-type": "undefined"}))
	c.shows(queuePath(q), object{"type": "classic"})
}
