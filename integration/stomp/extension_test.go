package stomp

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestDelay(t *testing.T) {
	ours(t, "an extension")
	eachTransport(t, func(e *env) {
		x, c := e.name(), e.connect()
		e.must(e.amqp().ExchangeDeclare(x, "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
		c.subscribe("0", "/exchange/"+x)
		c.call("SEND", "later", "destination:/exchange/"+x, "x-delay:3600000")
		c.send("/exchange/"+x, "now")
		c.receive("now")
		e.server.Advance(time.Hour)
		c.receive("later")
	})
}

func TestRetry(t *testing.T) {
	ours(t, "an extension")
	e := start(t)
	q, c := e.name(), e.connect()
	c.subscribe("0", q, "ack:client", "x-delayed-retry-type:all", "x-delayed-retry-min:3600000", "x-delayed-retry-multiplier:1.5")
	c.send(q, "flaky")
	c.nack(c.receive("flaky")[0])
	c.send(q, "next")
	c.ack(c.receive("next")[0])
	e.server.Advance(time.Hour)
	c.receive("flaky")
}

func TestDeduplication(t *testing.T) {
	ours(t, "an extension")
	e := start(t)
	q, c := e.name(), e.connect()
	for _, key := range []string{"a", "a", "b"} {
		c.call("SEND", key, "destination:"+q, "x-message-deduplication:true", "x-cache-ttl:600000", "x-deduplication-header:"+key)
	}
	c.subscribe("0", q)
	c.receive("a", "b")
}

func TestOrderByKey(t *testing.T) {
	ours(t, "an extension")
	e := start(t)
	q, c := e.name(), e.connect()
	c.subscribe("0", q, "ack:client-individual", "x-message-group-header:7")
	for _, body := range []string{"a1", "a2", "b1"} {
		c.call("SEND", body, "destination:"+q, "7:"+body[:1])
	}
	c.ack(c.receive("a1", "b1")[0])
	c.receive("a2")
}

func TestAStreamsGroupGoesOnWhereItStopped(t *testing.T) {
	ours(t, "an extension")
	e := start(t)
	q := e.declare(amqp.Table{"x-queue-type": "stream"})
	e.connect().send("/amq/queue/"+q, "a", "b")
	for _, want := range []string{"a", "b"} {
		c := e.connect()
		c.subscribe("0", "/amq/queue/"+q, "ack:client", "prefetch-count:1", "x-stream-group:g")
		c.ack(c.receive(want)[0])
		c.disconnect()
	}
}

func TestASelectorLeavesOtherMessagesInAQueue(t *testing.T) {
	ours(t, "RabbitMQ ignores the header")
	e := start(t)
	q, c := e.name(), e.connect()
	for _, colour := range []string{"blue", "red"} {
		c.call("SEND", colour, "destination:"+q, "colour:"+colour, "priority:5")
	}
	c.subscribe("red", q, "selector:colour = 'red' AND JMSPriority > 4")
	c.receive("red")
	c.subscribe("any", q, "selector:")
	e.has(c.receive("blue")[0], "subscription:any")
	c.write("SUBSCRIBE", "", "id:bad", "destination:"+q, "selector:colour = ")
	e.contains(c.refused("Invalid selector").body, "position")
	c.closed()
	for _, headers := range [][]string{{"destination:" + q, "x-selector:a = 'c'"}, {"destination:/amq/queue/amq.rabbitmq.reply-to"}} {
		c := e.connect()
		c.write("SUBSCRIBE", "", append(headers, "selector:a = 'b'")...)
		c.refused("Invalid selector")
	}
}

func TestASelectorKeepsOtherMessagesOutOfATopicsQueue(t *testing.T) {
	ours(t, "RabbitMQ ignores the header")
	e := start(t)
	for _, wanted := range []string{"red", "blue"} {
		c := e.connect()
		c.subscribe("0", "/topic/paint", "durable:true", "auto-delete:false", "selector:colour = '"+wanted+"'")
		for _, colour := range []string{"red", "green", "blue"} {
			c.call("SEND", colour, "destination:/topic/paint", "colour:"+colour)
		}
		c.receive(wanted)
		c.disconnect()
		e.equal("what waits", e.api("GET", "/api/queues?columns=messages_ready", ""), `[{"messages_ready":0}]`)
	}
}
