package integration

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// sendAll publishes n messages without waiting between them, then waits until
// the broker has acked them all.
func (c *client) sendAll(exchange string, n int, build func(i int) (key string, m msg)) {
	c.t.Helper()
	for i, acked := range c.offerAll(exchange, n, build) {
		if !acked {
			c.t.Fatalf("message %d was nacked", i)
		}
	}
}

func (c *client) offerAll(exchange string, n int, build func(i int) (key string, m msg)) (acked []bool) {
	c.t.Helper()
	confirms := make([]*amqp.DeferredConfirmation, n)
	for i := range confirms {
		key, m := build(i)
		var err error
		confirms[i], err = c.PublishWithDeferredConfirm(exchange, key, false, false, m)
		c.must(err)
	}
	for _, confirm := range confirms {
		acked = append(acked, c.acked(confirm))
	}
	return acked
}

func TestConfirmsCountFromSelect(t *testing.T) {
	c := start(t).plainChannel()
	q := c.queue(nil)
	c.fill(q, "before")
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, 2))
	for tag := range uint64(2) {
		c.must(c.Confirm(false))
		c.fill(q, "after")
		c.equal("confirm", receive(t, "a confirm", confirms), amqp.Confirmation{DeliveryTag: tag + 1, Ack: true})
	}
	c.holds(q, "before after after")
}

// Stored, transient, unroutable and refused messages finish at different times,
// and a multiple ack must never cover a nack.
func TestEachConfirmInABurstIsItsOwn(t *testing.T) {
	c := start(t)
	q, full := c.queue(nil), c.queue(table{"x-max-length": 0, "x-overflow": "reject-publish"})
	keys := []string{q, full, q, c.name(), q}
	acked := c.offerAll("", 1000, func(i int) (string, msg) {
		return keys[i%len(keys)], msg{DeliveryMode: uint8(1 + i%2), Body: fmt.Append(nil, i)}
	})
	for i := range acked {
		c.equal(fmt.Sprint("message ", i, " acked"), acked[i], keys[i%len(keys)] != full)
	}
	c.equal("messages ready", c.inspect(q).Messages, 600)
}

func TestOneRefusingQueueMakesANack(t *testing.T) {
	c := start(t)
	x := c.exchange("fanout", nil)
	roomy, tight := c.bound(x, "", nil), c.queue(table{"x-max-length": 1, "x-overflow": "reject-publish"})
	c.bind(tight, x, "", nil)
	c.publish(x, "", "a")
	c.equal("acked", c.offer(x, "", true, persistent("b")), false)
	c.equal("returns", len(c.returns), 0)
	c.holds(roomy, "a b")
	c.holds(tight, "a")
}

func TestMandatoryReturn(t *testing.T) {
	c := start(t)
	x := c.exchange("direct", nil)
	c.publish(x, "key", "dropped")
	m := c.fullMessage()
	m.Body = noise(0, 200_000)
	c.equal("acked", c.offer(x, "key", true, m), true)
	c.equal("returns ahead of the confirm", len(c.returns), 1)
	c.equal("return", <-c.returns, amqp.Return{
		ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: x, RoutingKey: "key",
		ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, Headers: m.Headers, DeliveryMode: m.DeliveryMode,
		Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo, Expiration: m.Expiration,
		MessageId: m.MessageId, Timestamp: m.Timestamp, Type: m.Type, UserId: m.UserId, AppId: m.AppId, Body: m.Body,
	})
}

func TestMandatoryReturnWithoutConfirms(t *testing.T) {
	c := start(t).plainChannel()
	q := c.queue(nil)
	c.offer("", q, true, transient("routed"))
	c.offer("", c.name(), true, transient("unroutable"))
	c.equal("first return", string(receive(t, "a return", c.returns).Body), "unroutable")
	c.holds(q, "routed")
}
