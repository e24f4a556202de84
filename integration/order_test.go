package integration

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const needsOrder = "RabbitMQ has no order by key"

func byOrder(args table) table { return with(args, table{"x-message-group-header": "order"}) }

// keyed returns a message whose key is the first letter of its body.
func keyed(body string) msg { return headed(body, table{"order": body[:1]}) }

func (c *client) fillKeyed(q, bodies string) {
	c.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		c.send("", q, keyed(body))
	}
}

// takeOnly takes the listed messages, after which the queue must yield no more.
func (c *client) takeOnly(q, want string) []amqp.Delivery {
	c.t.Helper()
	got := c.take(q, want)
	c.holds(q, "")
	return got
}

func TestOneMessageOfAKeyIsOutAtATime(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(byOrder(nil))
		c.fillKeyed(q, "a1 a2 b1 a3 b2")
		c.fill(q, "free free")
		out := c.takeOnly(q, "a1 b1 free free")
		c.shows(queuePath(q), object{"messages_waiting_for_key": 3, "messages_ready": 3})
		c.must(out[0].Nack(false, true))
		c.must(c.takeOnly(q, "a1*")[0].Ack(false))
		c.must(c.takeOnly(q, "a2")[0].Reject(false))
		c.holds(dead, "a2")
		c.takeOnly(q, "a3")
		c.must(out[1].Ack(false))
		c.takeOnly(q, "b2")
	})
}

func TestOrderHoldsThroughAConsumersDeathAndARestart(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q := c.queue(byOrder(nil))
		c.fillKeyed(q, "a1 a2 a3")
		first := c.connect()
		first.consume(q, 0, nil).gets("a1")
		second := c.consume(q, 0, nil)
		c.must(first.conn.Close())
		c.must(second.gets("a1*")[0].Ack(false))
		second.gets("a2")
		c.restart()
		c.must(c.takeOnly(q, "a2*")[0].Ack(false))
		c.equal("last", string(c.get(q, 0).Body), "a3")
	})
}

func TestOrderHoldsThroughRetriesAndRestarts(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q, dead := c.deadLettering(byOrder(retrying("returned", table{"x-delivery-limit": 2})))
		c.fillKeyed(q, "a1")
		c.must(c.take(q, "a1")[0].Nack(false, true))
		c.fillKeyed(q, "a2 b1")
		c.restart()
		c.holds(q, "b1")
		c.pass(1)
		c.must(c.takeOnly(q, "a1*")[0].Nack(false, true))
		c.pass(2)
		c.restart() // while the retry is due and not yet taken
		c.must(c.takeOnly(q, "a1*")[0].Nack(false, true))
		c.holds(dead, "a1")
		c.equal("next", string(c.get(q, 0).Body), "a2")
	})
}

func TestTenWorkersKeepEachKeyInSequence(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q := c.queue(byOrder(table{"x-delayed-retry-type": "failed", "x-delayed-retry-min": 1}))
		c.keepsSequence(q, nil)
	})
}

// keepsSequence has ten workers settle the messages of many keys in a random
// order, giving some back.
func (c *client) keepsSequence(q string, args table) {
	c.t.Helper()
	const keys, total = 40, 1500
	random := rand.New(rand.NewPCG(3, 4))
	arrivals := make(chan amqp.Delivery, total)
	for range 10 {
		worker := c.channel()
		worker.prefetch(3)
		consumer := worker.consume(q, 0, args)
		go func() {
			for d := range consumer.deliveries {
				arrivals <- d
			}
		}()
	}
	var sent, done [keys]int
	c.flood("", q, total, func(int) msg {
		key := random.IntN(keys)
		sent[key]++
		return headed(strconv.Itoa(sent[key]), table{"order": key})
	})

	var held []amqp.Delivery
	var out [keys]bool
	for acked := 0; acked < total; {
		if len(held) == 0 || len(arrivals) > 0 {
			d := receive(c.t, "a delivery", arrivals)
			key := d.Headers["order"].(int32)
			c.equal(fmt.Sprint("key ", key), []any{out[key], string(d.Body)}, []any{false, strconv.Itoa(done[key] + 1)})
			out[key], held = true, append(held, d)
			continue
		}
		i := random.IntN(len(held))
		d, key := held[i], held[i].Headers["order"].(int32)
		held[i], held, out[key] = held[len(held)-1], held[:len(held)-1], false
		switch random.IntN(10) {
		case 0:
			c.must(d.Nack(false, true))
		case 1:
			c.must(d.Reject(true))
		default:
			c.must(d.Ack(false))
			done[key]++
			acked++
		}
	}
}

func TestOtherKeysPassAStuckOneAtAnyDepth(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	const depth = 177_000
	q, stuck := c.queue(byOrder(nil)), keyed("a")
	c.plainChannel().flood("", q, depth, func(int) msg { return stuck })
	c.ready(q, depth)
	c.fillKeyed(q, "b a c")
	out := c.takeOnly(q, "a b c")
	c.must(out[0].Ack(false))
	c.takeOnly(q, "a")
}

func TestOrderWithLimitsExpiryAndPurge(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q, dead := c.deadLettering(byOrder(table{"x-max-length": 2, "x-message-ttl": ticks(2)}))
	c.fillKeyed(q, "a1 a2")
	first := c.takeOnly(q, "a1")[0]
	c.fillKeyed(q, "a3 a4")
	c.holds(dead, "a2")
	c.holds(q, "")
	c.pass(2)
	c.fillKeyed(q, "a5")
	c.must(first.Ack(false))
	held := c.takeOnly(q, "a5")[0]
	c.holds(dead, "a3 a4")

	c.fillKeyed(q, "a6")
	c.holds(q, "")
	c.equal("purged", c.purge(q), 1)
	c.fillKeyed(q, "a7")
	c.holds(q, "")
	c.must(held.Ack(false))
	c.holds(q, "a7")
}

func TestPurgeFreesAKeyThatWaitsForARetry(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	q := c.queue(byOrder(retrying("all", nil)))
	c.fillKeyed(q, "a1")
	c.must(c.take(q, "a1")[0].Reject(true))
	c.purge(q)
	c.fillKeyed(q, "a2")
	c.holds(q, "a2")
}

func TestOrderByPolicy(t *testing.T) {
	ours(t, needsOrder)
	eachQueueType(t, func(c *client) {
		q := c.queue(nil)
		c.fillKeyed(q, "a1 a2 a3 b1")
		c.setPolicy(q, object{"message-group-header": "order"})
		c.restart()
		c.takeOnly(q, "a1 b1")
		c.clearPolicy(q)
		c.holds(q, "a2 a3")
	})
}

func TestOrderArguments(t *testing.T) {
	ours(t, needsOrder)
	c := start(t)
	for _, args := range []table{{"x-message-group-header": ""}, {"x-message-group-header": 1}, byOrder(table{"x-max-priority": 3})} {
		c.refusesArguments("x-message-group-header", args)
	}
	q := c.queue(nil)
	c.refused(c.tryConsume(q, "t", 0, byOrder(nil)), 406, "invalid arg 'x-message-group-header' …")
}
