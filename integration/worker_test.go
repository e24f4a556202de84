package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// numbered returns the bodies from m<first> to m<last>, each with the suffix.
func numbered(first, last int, suffix string) string {
	var bodies []string
	for i := first; i <= last; i++ {
		bodies = append(bodies, fmt.Sprint("m", i, suffix))
	}
	return strings.Join(bodies, " ")
}

// threeTries returns a queue under the retry recipe with 20 messages, and its dead letters.
func (c *client) threeTries() (q, dead string) {
	c.t.Helper()
	q, dead = c.deadLettering(retrying("all", table{"x-delivery-limit": 2}))
	c.fill(q, numbered(1, 20, ""))
	return q, dead
}

// worker connects, and returns once it has been sent all 20 messages.
func (c *client) worker(q string) *client {
	c.t.Helper()
	worker := c.connect()
	worker.prefetch(20)
	s := worker.consume(q, 0, nil)
	for range 20 {
		s.next()
	}
	return worker
}

func TestOrderlyStopOfAWorkerCostsNoTry(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		q, dead := c.threeTries()
		for range 3 {
			c.must(c.worker(q).Close())
			c.must(c.worker(q).conn.Close())
			c.worker(q)
			c.restart()
		}
		for _, d := range c.holds(q, numbered(1, 20, "*")) {
			c.equal("x-delivery-count", d.Headers["x-delivery-count"], nil)
		}
		c.holds(dead, "")
	})
}

func TestMessageThatKillsItsWorkerDiesAlone(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		q, dead := c.threeTries()
		for range 3 {
			c.worker(q)
			c.server.DropConnections()
			c = c.connect()
			c.ready(q, 0)
			c.pass(2)
		}
		c.holds(dead, "m1")
		c.holds(q, numbered(2, 20, "*"))
	})
}

func TestMessageThatMakesItsWorkerCloseDiesAlone(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		q, dead := c.threeTries()
		for range 21 {
			c.ready(dead, 0)
			c.must(c.worker(q).conn.Close())
		}
		c.equal("reason", c.holds(dead, "m1")[0].Headers["x-first-death-reason"], "delivery_limit")
		c.holds(q, numbered(2, 20, "*"))
	})
}

func TestJitterSpreadsRetries(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q := c.queue(table{"x-delayed-retry-type": "all", "x-delayed-retry-min": day.Milliseconds(), "x-delayed-retry-jitter": 0.5})
	c.fill(q, numbered(1, 100, ""))
	c.must(c.take(q, numbered(1, 100, ""))[99].Nack(true, true))
	c.advance(11 * time.Hour)
	c.ready(q, 0)
	c.advance(7 * time.Hour)
	if n := c.inspect(q).Messages; n < 10 || n > 90 {
		t.Fatalf("%d of 100 are back halfway through the spread", n)
	}
	c.advance(6 * time.Hour)
	c.ready(q, 100)
}
