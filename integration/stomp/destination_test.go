package stomp

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestAQueueIsDeclaredDurableOnFirstUse(t *testing.T) {
	eachTransport(t, func(e *env) {
		q, c := e.own(e.name()+"/é"), e.connect()
		written := strings.ReplaceAll(q, "/", "%2F")
		c.call("SEND", "dropped", "destination:/queue/"+written, "x-max-length:2")
		c.send(written, "a")
		c.send("/amq/queue/"+written, "b")
		_, err := e.amqp().QueueDeclare(q, true, false, false, false, amqp.Table{"x-max-length": int64(2)})
		e.must(err)
		c.subscribe("0", "/queue/"+written)
		m := c.receive("a", "b")[0]
		e.has(m, "subscription:0", "redelivered:false", "ack:", "destination:/queue/"+strings.ReplaceAll(written, "é", "%C3%A9"))
	})
}

func TestATopicReachesEverySubscriberWhileItIsThere(t *testing.T) {
	e := start(t)
	key, a, b := e.name(), e.connect(), e.connect()
	a.subscribe("0", "/topic/"+key+".*", "x-queue-name:"+key)
	b.subscribe("0", "/exchange/amq.topic/"+key+".#")
	a.send("/topic/"+key+".x.y", "deep")
	a.send("/topic/"+key+".x", "both")
	e.has(a.receive("both")[0], "destination:/topic/"+key+".x")
	b.receive("deep", "both")
	a.call("UNSUBSCRIBE", "", "id:0")
	e.awaitDepth(key, -1)
	b.send("/topic/"+key+".x", "missed")
	a.subscribe("0", "/topic/"+key+".*")
	b.send("/topic/"+key+".x", "again")
	a.receive("again")
}

func TestAnExchangeWithAndWithoutAKey(t *testing.T) {
	e := start(t)
	x, c := e.name(), e.connect()
	e.must(e.amqp().ExchangeDeclare(x, "fanout", false, false, false, false, nil))
	c.subscribe("0", "/exchange/"+x)
	c.send("/exchange/"+x, "bare")
	c.send("/exchange/"+x+"/a%2Fb", "keyed")
	m := c.receive("bare", "keyed")
	e.has(m[0], "destination:/exchange/"+x)
	e.has(m[1], "destination:/exchange/"+x+"/a%2Fb")
}

func TestADurableSubscriptionKeepsMessagesUnderRabbitMQsName(t *testing.T) {
	e := start(t)
	const topic = "/topic/settmq.durable.é"
	q, durable := e.own("stomp-subscription-Jy7r-DIQd03Fyq8VjepW8A"), []string{"durable:true", "auto-delete:false"}
	c := e.connect()
	c.subscribe("settmq-1", topic, durable...)
	c.disconnect()
	e.connect().send(topic, "while away")
	e.equal("what waits", e.depth(q), 1)

	c = e.connect()
	c.subscribe("settmq-1", topic, durable...)
	c.receive("while away")
	c.call("UNSUBSCRIBE", "", "id:settmq-1")
	e.equal("after a plain UNSUBSCRIBE", e.depth(q), 0)
	c.subscribe("settmq-1", topic, durable...)
	c.call("UNSUBSCRIBE", "", append(durable, "id:settmq-1")...)
	e.equal("after a durable one", e.depth(q), -1)
	c.disconnect()
}

func TestSubscribersShareANamedQueueUntilTheLastLeaves(t *testing.T) {
	e := start(t)
	q, a, b := e.name(), e.connect(), e.connect()
	for _, c := range []*client{a, b} {
		c.subscribe("0", "/topic/"+q, "x-queue-name:"+q, "ack:client", "prefetch-count:1")
	}
	a.send("/topic/"+q, "same", "same")
	a.receive("same")
	b.receive("same")
	a.disconnect()
	e.awaitDepth(q, 1)
	b.disconnect()
	e.awaitDepth(q, -1)
}

func TestARequestIsAnsweredThroughATemporaryQueue(t *testing.T) {
	eachTransport(t, func(e *env) {
		q, asker, server := e.name(), e.connect(), e.connect()
		for range 2 {
			asker.call("SEND", "question", "destination:"+q, "reply-to:/temp-queue/answers")
		}
		private := e.get(q).ReplyTo
		server.subscribe("0", q)
		e.has(server.receive("question")[0], "reply-to:/reply-queue/"+private)
		server.send("/reply-queue/"+private, "answer")
		e.has(asker.receive("answer")[0], "subscription:/temp-queue/answers")
		asker.disconnect()
		if !external() { // RabbitMQ crashes the sender if the queue is just going
			server.send("/reply-queue/"+private, "too late")
		}
	})
}

func TestADeletedQueueCancelsItsSubscription(t *testing.T) {
	e := start(t)
	q, c := e.declare(nil), e.connect()
	c.subscribe("s", "/amq/queue/"+q)
	_, err := e.amqp().QueueDelete(q, false, false, false)
	e.must(err)
	e.has(c.refused("Server cancelled subscription"), "subscription:s")
	c.subscribe("s", "/queue/"+q)
	c.send(q, "anew")
	c.receive("anew")
}

func TestAQueueThatHasGoneIsDeclaredAgain(t *testing.T) {
	ours(t, "RabbitMQ drops the message, and gives a receipt")
	e := start(t)
	q, c := e.name(), e.connect()
	c.call("SEND", "expires", "destination:"+q, "x-expires:60000")
	e.server.Advance(time.Hour)
	e.equal("the expired queue", e.depth(q), -1)
	c.send(q, "kept")
	e.equal("the new queue", e.depth(q), 1)
}

func TestATransientMessageDoesNotMakeItsQueueExclusive(t *testing.T) {
	ours(t, "RabbitMQ's queue goes with the sender's connection")
	e := start(t)
	q, c := e.name(), e.connect()
	c.call("SEND", "kept", "destination:"+q, "persistent:false")
	c.disconnect()
	e.equal("what waits", e.depth(q), 1)
}

func TestAFailedSubscriptionLeavesNoQueue(t *testing.T) {
	e := start(t)
	q, c := e.name(), e.connect()
	c.write("SUBSCRIBE", "", "id:0", "destination:/exchange/"+e.name(), "x-queue-name:"+q, "durable:true", "auto-delete:false", "exclusive:false")
	c.refused("not_found")
	e.awaitDepth(q, -1)
}

func TestAStreamIsReadFromAnOffset(t *testing.T) {
	e := start(t)
	q, c := e.name(), e.connect()
	for _, body := range []string{"a", "b", "c"} {
		c.call("SEND", body, "destination:"+q, "x-queue-type:stream", "x-max-age:1D", "x-stream-filter-value:"+body)
	}
	read := func(want []string, headers ...string) []frame {
		reader := e.connect()
		reader.subscribe("0", "/amq/queue/"+q, append(headers, "ack:client", "prefetch-count:10")...)
		return reader.receive(want...)
	}
	read([]string{"a", "b", "c"}, "x-stream-offset:first")
	read([]string{"a", "b", "c"}, "x-stream-offset:timestamp=1")
	e.has(read([]string{"b", "c"}, "x-stream-offset:offset=1")[0], "x-stream-offset:1")
	read([]string{"c"}, "x-stream-offset:last")
	read([]string{"a", "c"}, "x-stream-offset:first", "x-stream-filter:a,c")
	c.subscribe("0", q, "ack:client", "prefetch-count:10", "x-stream-offset:next")
	c.send(q, "d")
	c.receive("d")
}
