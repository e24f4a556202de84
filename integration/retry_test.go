package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const needsRetry = "RabbitMQ 4.2 has no delayed retry"

// retrying returns arguments under which the first retry waits one tick.
func retrying(typ string, args table) table {
	return with(table{"x-delayed-retry-type": typ, "x-delayed-retry-min": ticks(1)}, args)
}

// comesBackAfter expects the queue's only message after n ticks, and not sooner.
func (c *client) comesBackAfter(q string, n int, want string) amqp.Delivery {
	c.t.Helper()
	c.advance(time.Duration(n)*tick() - tick()/2)
	c.holds(q, "")
	c.advance(tick() / 2)
	return c.take(q, want)[0]
}

func TestRetryWaitsGrow(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		for _, test := range []struct {
			args  table
			waits []int
		}{
			{nil, []int{1, 2, 3, 4}},
			{table{"x-delayed-retry-max": ticks(2)}, []int{1, 2, 2}},
			{table{"x-delayed-retry-multiplier": 3, "x-delayed-retry-max": ticks(20)}, []int{1, 3, 9, 20, 20}},
			{table{"x-delayed-retry-multiplier": 1.5, "x-delayed-retry-min": ticks(4)}, []int{4, 6, 9}},
			{table{"x-delayed-retry-multiplier": 1}, []int{1, 1, 1}},
		} {
			q := c.queue(retrying("all", test.args))
			c.fill(q, "a")
			d := c.take(q, "a")[0]
			for i, wait := range test.waits {
				c.must(d.Nack(false, true))
				d = c.comesBackAfter(q, wait, "a*")
				c.equal("x-delivery-count", d.Headers["x-delivery-count"], int64(i+1))
			}
			c.must(d.Ack(false))
		}
	})
}

func TestRetryTypeChoosesWhatWaits(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		ways := map[string]func(*client, amqp.Delivery){
			"reject":  func(_ *client, d amqp.Delivery) { c.must(d.Reject(true)) },
			"nack":    func(_ *client, d amqp.Delivery) { c.must(d.Nack(false, true)) },
			"recover": func(worker *client, _ amqp.Delivery) { c.must(worker.basicRecover(true)) },
			"close":   func(worker *client, _ amqp.Delivery) { c.must(worker.Close()) },
			"error": func(worker *client, _ amqp.Delivery) {
				worker.refused(worker.Ack(99, false), 406, "unknown delivery tag 99")
			},
		}
		for typ, waiting := range map[string]string{"disabled": "", "all": "reject nack recover error", "failed": "reject error", "returned": "nack recover"} {
			for name, giveBack := range ways {
				q, worker := c.queue(retrying(typ, nil)), c.channel()
				c.fill(q, "a")
				giveBack(worker, worker.take(q, "a")[0])
				if strings.Contains(waiting, name) {
					c.shows(queuePath(q), object{"messages_retrying": 1, "messages_ready": 0, "messages": 1})
					c.holds(q, "")
					c.pass(1)
				}
				c.holds(q, "a*")
			}
		}
	})
}

func TestRetryAfterALostConnection(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q := c.queue(retrying("failed", nil))
	c.fill(q, "a")
	c.take(q, "a")
	c.server.DropConnections()
	c.connect().comesBackAfter(q, 1, "a*")
}

func TestRetryDoesNotHoldUpOthers(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		q := c.queue(retrying("all", nil))
		c.fill(q, "a b c d")
		c.prefetch(1)
		consumer := c.consume(q, 0, nil)
		c.must(consumer.gets("a")[0].Reject(true))
		b := consumer.gets("b")[0]
		c.pass(1)
		c.must(b.Ack(false))
		for _, want := range []string{"a*", "c", "d"} {
			c.must(consumer.gets(want)[0].Ack(false))
		}
	})
}

func TestRetryThreeTriesThenTheDeadLetterQueue(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		for _, body := range []string{"a", strings.Repeat("x", 1<<20)} {
			q, dead := c.deadLettering(retrying("all", table{"x-delivery-limit": 2}))
			c.fill(q, body)
			c.must(c.take(q, body)[0].Reject(true))
			c.restart()
			c.must(c.comesBackAfter(q, 1, body+"*").Nack(false, true))
			c.restart()
			c.must(c.comesBackAfter(q, 2, body+"*").Reject(true))
			c.equal("reason", c.holds(dead, body)[0].Headers["x-first-death-reason"], "delivery_limit")
			c.restart()
			c.pass(10)
			c.holds(q, "")
		}
	})
}

func TestRetryIsNotForARejectWithoutRequeue(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q, dead := c.deadLettering(retrying("all", nil))
	c.fill(q, "a")
	c.must(c.take(q, "a")[0].Reject(false))
	c.holds(dead, "a")
}

func TestRetryKeepsTheTTLAndThePriority(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q, dead := c.deadLettering(retrying("all", table{"x-delayed-retry-min": ticks(5), "x-max-priority": 5}))
	c.send("", q, ranked("middle", 3))
	c.send("", q, expiring("stale", 2))
	c.must(c.take(q, "middle stale")[1].Nack(true, true))
	c.send("", q, ranked("low", 1))
	c.send("", q, ranked("high", 5))
	c.pass(5)
	c.holds(q, "high middle* low")
	c.holds(dead, "stale")
}

func TestRetriesArePurgedAndCountAsContent(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	q := c.queue(retrying("all", nil))
	c.fill(q, "a")
	c.send("", q, transient("b"))
	c.must(c.take(q, "a b")[1].Nack(true, true))
	c.refused(errOf(c.QueueDelete(q, false, true, false)), 406, c.theQueue(q)+" not empty")
	c.equal("purged", c.purge(q), 2)
	c.restart()
	c.pass(1)
	c.holds(q, "")
}

func TestRetryByPolicy(t *testing.T) {
	ours(t, needsRetry)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fill(q, "a")
		c.setPolicy(q, object{"delayed-retry-type": "all", "delayed-retry-min": ticks(2), "delayed-retry-multiplier": 2.5})
		c.must(c.take(q, "a")[0].Reject(true))
		c.restart()
		c.must(c.comesBackAfter(q, 2, "a*").Reject(true))
		c.sync()
		c.clearPolicy(q)
		c.must(c.comesBackAfter(q, 5, "a*").Reject(true))
		c.holds(q, "a*")
	})
}

// refusesArguments expects a 406 that names the argument at fault.
func (c *client) refusesArguments(fault string, args table) {
	c.t.Helper()
	q := c.name()
	c.refused(c.declareQueue(q, durable, args), 406, fmt.Sprintf("invalid arg '%s' for %s…", fault, c.theQueue(q)))
}

func TestRetryArguments(t *testing.T) {
	ours(t, needsRetry)
	c := start(t)
	for name, values := range map[string][]any{
		"x-delayed-retry-type":       {"sometimes", true},
		"x-delayed-retry-min":        {0, -1, "1000", (367 * day).Milliseconds()},
		"x-delayed-retry-max":        {0, ticks(1) - 1, "1000"},
		"x-delayed-retry-multiplier": {0.5, 0, "2", 1001},
		"x-delayed-retry-jitter":     {-0.1, 1.5, "0.5"},
	} {
		for _, v := range values {
			c.refusesArguments(name, retrying("all", table{name: v}))
		}
	}
	c.refusesArguments("x-delayed-retry-type", table{"x-delayed-retry-type": "all"})
	c.refusesArguments("x-delayed-retry-min", table{"x-delayed-retry-min": 1000})
	c.refusesArguments("x-delayed-retry-type", streamOf(retrying("all", nil)))
	c.refused(c.declareQueue(c.queue(retrying("all", nil)), durable, retrying("failed", nil)), 406, "inequivalent arg 'x-delayed-retry-type' …")
	c.api("PUT", "policies/%2F/p", object{"pattern": "", "definition": object{"delayed-retry-type": "all"}}, 400, nil)
}
