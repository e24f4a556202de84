package stomp

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestEachAckModeInEachVersion(t *testing.T) {
	e := start(t)
	for _, version := range []string{"1.0", "1.1", "1.2"} {
		for mode, left := range map[string][]string{"auto": nil, "client": {"c"}, "client-individual": {"a", "c"}} {
			q, c := e.name(), e.connect("accept-version:"+version)
			c.send(q, "a", "b", "c")
			c.call("SUBSCRIBE", "", "destination:"+q, "ack:"+mode)
			m := c.receive("a", "b", "c")[1]
			if mode != "auto" && version == "1.2" {
				c.ack(m)
			} else if mode != "auto" {
				c.call("ACK", "", "message-id:"+m.headers["message-id"])
			}
			c.disconnect()
			e.awaitDepth(q, len(left))
			for _, body := range left {
				d := e.get(q)
				e.equal("what is left", []any{string(d.Body), d.Redelivered}, []any{body, true})
			}
		}
	}
}

func TestPrefetchHoldsBackAndNackReturnsOrDeadLetters(t *testing.T) {
	eachTransport(t, func(e *env) {
		dead, q, c := e.declare(nil), e.name(), e.connect()
		c.subscribe("0", q, "ack:client-individual", "prefetch-count:1", "x-dead-letter-exchange:", "x-dead-letter-routing-key:"+dead)
		c.send(q, "a", "b")
		m := c.receive("a")[0]
		e.equal("what is held back", e.depth(q), 1)
		c.nack(m)
		m = c.receive("a")[0]
		e.has(m, "redelivered:true")
		c.nack(m, "requeue:false")
		c.receive("b")
		e.equal("the dead letter", string(e.get(dead).Body), "a")
	})
}

func TestACumulativeAckCoversOnlyItsOwnSubscription(t *testing.T) {
	ours(t, "RabbitMQ's takes the other's messages too, and loses them")
	e := start(t)
	mine, other, c := e.name(), e.name(), e.connect()
	c.subscribe("mine", mine, "ack:client")
	c.subscribe("other", other, "ack:client")
	var messages []frame
	for _, q := range []string{mine, other, mine, other, mine} {
		c.send(q, "m")
		messages = append(messages, c.receive("m")...)
	}
	c.ack(messages[2])
	c.ack(messages[0]) // which is settled already
	c.disconnect()
	e.equal("what is left", []int{e.depth(mine), e.depth(other)}, []int{1, 2})
}

func TestUnsubscribingReturnsWhatIsUnacknowledged(t *testing.T) {
	ours(t, "RabbitMQ holds it until the connection ends")
	e := start(t)
	q, c := e.name(), e.connect()
	c.subscribe("0", q, "ack:client")
	c.send(q, "a", "b", "c")
	old := c.receive("a", "b", "c")
	c.ack(old[0])
	c.call("UNSUBSCRIBE", "", "id:0")
	c.subscribe("0", q, "ack:client")
	c.receive("b", "c")
	c.write("ACK", "", "id:"+old[2].headers["ack"])
	c.refused("Subscription not found")
	c.disconnect()
	e.equal("what is left", e.depth(q), 2)
}

func TestALostConnectionAndTheConsumerTimeoutReturnMessages(t *testing.T) {
	ours(t, "moves the clock")
	eachTransport(t, func(e *env) {
		q, c := e.name(), e.connect()
		c.subscribe("0", q, "ack:client")
		c.send(q, "a")
		c.receive("a")
		e.server.DropConnections()
		c.closed()
		c = e.connect()
		c.subscribe("0", q, "ack:client")
		c.receive("a")
		e.server.Advance(time.Hour)
		c.refused("precondition_failed")
		e.awaitDepth(q, 1)
	})
}

func TestTransactionsStandSideBySide(t *testing.T) {
	e := start(t)
	in, out, c := e.name(), e.declare(nil), e.connect()
	c.subscribe("0", in, "ack:client")
	c.send(in, "a", "b")
	m := c.receive("a", "b")
	c.call("BEGIN", "", "transaction:kept")
	c.call("BEGIN", "", "transaction:dropped")
	c.write("SEND", "kept", "destination:"+out, "transaction:kept")
	c.write("SEND", "dropped", "destination:"+out, "transaction:dropped")
	c.ack(m[1], "transaction:dropped")
	c.send(out, "outside")
	e.equal("before the commit", e.depth(out), 1)
	c.call("ABORT", "", "transaction:dropped")
	c.ack(m[0], "transaction:kept")
	c.call("COMMIT", "", "transaction:kept")
	c.call("BEGIN", "", "transaction:open")
	c.ack(m[1], "transaction:open")
	c.write("SEND", "never", "destination:"+out, "transaction:open")
	c.disconnect()
	e.awaitDepth(in, 1)
	e.equal("the messages", []string{string(e.get(in).Body), string(e.get(out).Body), string(e.get(out).Body)}, []string{"b", "outside", "kept"})
	e.equal("the rest", e.depth(out), 0)
}

func TestTheReceiptOfASendInATransactionFollowsTheCommit(t *testing.T) {
	e := start(t)
	q, c := e.name(), e.connect()
	c.call("BEGIN", "", "transaction:t")
	c.write("SEND", "", "destination:"+q, "transaction:t", "receipt:stored")
	c.call("BEGIN", "", "transaction:other")
	c.write("COMMIT", "", "transaction:t")
	e.has(c.expect("RECEIPT"), "receipt-id:stored")
}

func TestATransactionIsAllOrNothing(t *testing.T) {
	ours(t, "RabbitMQ carries out the frames one by one")
	e := start(t)
	full := e.declare(amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for destination, message := range map[string]string{"/amq/queue/" + full: "precondition_failed", "/topic/a/b": "Invalid destination"} {
		in, out, c := e.name(), e.declare(nil), e.connect()
		c.subscribe("0", in, "ack:client")
		c.send(in, "work")
		c.raw(encode("BEGIN", "", "transaction:t") + encode("ACK", "", "transaction:t", "id:"+c.receive("work")[0].headers["ack"]) +
			encode("SEND", "", "transaction:t", "destination:"+out) + encode("SEND", "", "transaction:t", "destination:"+destination) +
			encode("COMMIT", "", "transaction:t", "receipt:done"))
		c.refused(message)
		c.closed()
		e.equal("the queues", []int{e.depth(in), e.depth(out)}, []int{1, 0})
	}
}
