package release

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

var largeBody = bytes.Repeat([]byte("a large message "), 40_000)

// writeFormat1 stores something of every kind that release 0.1.0 has.
func writeFormat1(b *broker) {
	b.api("PUT", "vhosts/shop", `{"description":"The shop","tags":"retail","default_queue_type":"quorum"}`)
	b.api("PUT", "vhost-limits/shop/max-queues", `{"value":7}`)
	b.api("PUT", "users/app", `{"password":"secret","tags":"monitoring"}`)
	b.api("PUT", "permissions/shop/app", `{"configure":"^app","write":".*","read":"^(?!private)"}`)
	b.api("PUT", "topic-permissions/shop/app", `{"exchange":"amq.topic","write":"^eu","read":".*"}`)
	b.api("PUT", "policies/%2F/short", `{"pattern":"^short$","definition":{"max-length":3}}`)
	b.api("PUT", "operator-policies/%2F/shorter", `{"pattern":"^short$","definition":{"max-length":2}}`)
	b.api("PUT", "cluster-name", `{"name":"released"}`)

	for _, name := range []string{"plain", "large", "large too", "short", "purged", "dead", "routed", "reminders"} {
		b.declare(name, nil)
	}
	for name, typ := range map[string]string{"topics": "topic", "headers": "headers", "both": "fanout", "ring": "x-consistent-hash"} {
		check(b.ExchangeDeclare(name, typ, true, false, false, false, amqp.Table{"alternate-exchange": "ring"}))
	}
	check(b.ExchangeBind("headers", "eu.#", "topics", false, nil))
	check(b.QueueBind("routed", "", "headers", false, amqp.Table{"x-match": "any", "paid": true}))
	check(b.QueueBind("dead", "1", "ring", false, nil))
	check(b.QueueBind("large", "", "both", false, nil))
	check(b.QueueBind("large too", "", "both", false, nil))
	b.send("both", "", amqp.Publishing{Body: largeBody})

	// Enough commits for their blocks to be merged, then an ack in the middle.
	b.send("", "plain", everyProperty())
	for i := range 40 {
		b.sendText("plain", nil, fmt.Sprint(i))
	}
	b.take("plain")
	check(b.take("plain").Ack(false))
	b.sendText("purged", nil, "held", "gone")
	b.take("purged")
	must(b.QueuePurge("purged", false))
	b.sendText("purged", nil, "after")

	b.declare("ranked", amqp.Table{"x-max-priority": 5})
	b.send("", "ranked", amqp.Publishing{Priority: 1, Body: []byte("low")})
	b.send("", "ranked", amqp.Publishing{Priority: 4, Body: []byte("high")})
	b.declare("expiring", amqp.Table{"x-message-ttl": day.Milliseconds(), "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	b.sendText("expiring", nil, "expired")
	b.declare("counted", amqp.Table{"x-queue-type": "quorum"})
	b.sendText("counted", nil, "twice")
	check(b.take("counted").Nack(false, true))
	check(b.take("counted").Nack(false, true))
	b.declare("parking", amqp.Table{
		"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-dead-letter-strategy": "at-least-once",
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "late target",
	})
	b.sendText("parking", nil, "parked")
	check(b.take("parking").Reject(false))

	check(b.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	check(b.QueueBind("reminders", "", "later", false, nil))
	b.send("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": (300 * day).Milliseconds()}, Body: []byte("second")})
	b.send("later", "", amqp.Publishing{Headers: amqp.Table{"x-delay": day.Milliseconds()}, Body: []byte("first")})
	b.declare("retrying", amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": day.Milliseconds(), "x-message-group-header": "order"})
	b.sendText("retrying", amqp.Table{"order": 17}, "created", "paid")
	check(b.take("retrying").Reject(true))
	b.declare("once", amqp.Table{"x-message-deduplication": true, "x-cache-ttl": (10 * year).Milliseconds()})
	b.sendText("once", amqp.Table{"x-deduplication-header": "key"}, "original")
	check(b.take("once").Ack(false))

	b.declare("events", amqp.Table{"x-queue-type": "stream"})
	b.sendText("events", nil, "zero", "one")
	check(b.next(must(b.Consume("events", "", false, false, false, false, amqp.Table{"x-stream-group": "billing"}))).Ack(false))
	check(b.Channel.Close())
}

func everyProperty() amqp.Publishing {
	return amqp.Publishing{
		Headers:     amqp.Table{"text": "ü", "number": int16(-7), "list": []any{true, 1.5}, "table": amqp.Table{"bytes": []byte{0}}},
		ContentType: "text/plain", ContentEncoding: "utf-8", DeliveryMode: amqp.Persistent, Priority: 3, CorrelationId: "c",
		ReplyTo: "r", MessageId: "m", Timestamp: time.Unix(1e9, 0), Type: "t", UserId: "guest", AppId: "a", Body: []byte("first"),
	}
}

func checkFormat1(b *broker, killed bool) {
	b.declare("late target", nil)
	b.Advance(year)

	shop := b.api("GET", "vhosts/shop", "")
	equal(b, "vhost", fmt.Sprint(shop["description"], shop["tags"], shop["default_queue_type"]), "The shop[retail]quorum")
	equal(b, "vhost limit", b.Registry().VHost("shop").Metadata().Limits["max-queues"], int64(7))
	equal(b, "cluster name", b.api("GET", "cluster-name", "")["name"], "released")
	equal(b, "permission", b.api("GET", "permissions/shop/app", "")["read"], "^(?!private)")
	app := must(b.Registry().Users.Login("app", "secret"))
	equal(b, "user", fmt.Sprint(app.Tags, app.Topics["shop"]["amq.topic"].Write), "[monitoring] ^eu")
	equal(b, "policy", b.api("GET", "queues/%2F/short", "")["policy"], "short")
	b.sendText("short", nil, "1", "2", "3")
	equal(b, "operator policy", b.drain("short"), "2 3")

	d := b.take("plain")
	equal(b, "properties", amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode,
		Priority: d.Priority, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, MessageId: d.MessageId, Timestamp: d.Timestamp,
		Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
	}, everyProperty())
	equal(b, "redelivered", []bool{d.Redelivered, b.take("plain").Redelivered}, []bool{true, killed})
	var rest []string
	for i := 2; i < 40; i++ {
		rest = append(rest, fmt.Sprint(i))
	}
	equal(b, "backlog", b.drain("plain"), strings.Join(rest, " "))
	equal(b, "purge", b.drain("purged"), "held after")
	equal(b, "large message", b.drain("large"), string(largeBody))
	equal(b, "its other copy", b.drain("large too"), string(largeBody))
	equal(b, "priorities", b.drain("ranked"), "high low")
	equal(b, "TTL", b.drain("dead"), "expired")
	equal[any](b, "delivery count", b.take("counted").Headers["x-delivery-count"], int64(2))
	equal(b, "at-least-once", b.drain("late target"), "parked")
	equal(b, "delays", b.drain("reminders"), "first second")
	equal(b, "retry and order", b.drain("retrying"), "created paid")

	b.send("topics", "eu.order", amqp.Publishing{Headers: amqp.Table{"paid": true}, Body: []byte("matched")})
	b.send("topics", "us.order", amqp.Publishing{Body: []byte("alternate")})
	equal(b, "bindings", b.drain("routed")+" "+b.drain("dead"), "matched alternate")
	b.sendText("once", amqp.Table{"x-deduplication-header": "key"}, "duplicate")
	equal(b, "deduplication", b.drain("once"), "")

	for _, c := range []struct {
		arguments amqp.Table
		want      string
	}{{amqp.Table{"x-stream-offset": "first"}, "0 zero"}, {amqp.Table{"x-stream-group": "billing"}, "1 one"}} {
		d := b.next(must(b.Consume("events", "", false, false, false, false, c.arguments)))
		equal(b, "stream", fmt.Sprint(d.Headers["x-stream-offset"], " ", string(d.Body)), c.want)
	}
}
