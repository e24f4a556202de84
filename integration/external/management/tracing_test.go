package management

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func (e *env) setTracing(on bool) {
	e.t.Helper()
	e.expect(204, "PUT", "vhosts/{v}", object{"tracing": on})
	e.equal(decode[object](e.expect(200, "GET", "vhosts/{v}", nil))["tracing"], on)
}

func TestTracingCopiesPublishesAndDeliveries(t *testing.T) {
	e := newEnv(t)
	traces := e.tap("amq.rabbitmq.trace", "#")
	e.declare("q", nil)
	e.declare("copy", nil)
	e.equal(send(e.channel(), "", "copy", text("before")), true)
	e.setTracing(true)

	conn := must(e.tryDial(""))
	must(conn.Channel())
	ch := must(conn.Channel())
	e.ok(ch.Confirm(false))
	e.ok(ch.QueueBind("q", "k", "amq.direct", false, nil))
	e.equal(send(ch, "amq.direct", "k", amqp.Publishing{
		Body: []byte("body"), ContentType: "text/plain", DeliveryMode: 2, Priority: 3, MessageId: "id", Timestamp: time.Unix(1700000000, 0),
		Headers: amqp.Table{"CC": []any{"other"}, "n": int16(1)},
	}), true)

	common := amqp.Table{
		"exchange_name": "amq.direct", "routing_keys": []any{"k", "other"}, "vhost": e.vhost, "user": e.user, "channel": int32(2),
		"connection": fmt.Sprint(conn.LocalAddr(), " -> ", conn.RemoteAddr()),
		"properties": amqp.Table{
			"content_type": "text/plain", "delivery_mode": int32(2), "priority": int32(3), "message_id": "id", "timestamp": int32(1700000000),
			"headers": amqp.Table{"CC": []any{"other"}, "n": int16(1)},
		},
	}
	expect := func(key string, own amqp.Table) {
		t.Helper()
		d := traces.next()
		e.equal(d.Headers["node"] != nil, true)
		delete(d.Headers, "node")
		e.equal([]any{d.Exchange, d.RoutingKey, string(d.Body), d.DeliveryMode}, []any{"amq.rabbitmq.trace", key, "body", uint8(0)})
		e.equal(d.Headers, merged(common, own))
	}
	expect("publish.amq.direct", amqp.Table{"routed_queues": []any{"q"}})

	got, _, err := ch.Get("q", false)
	e.ok(err)
	expect("deliver.q", amqp.Table{"redelivered": int32(0)})
	e.ok(got.Nack(false, true))
	must(ch.Consume("q", "", true, false, false, false, nil))
	expect("deliver.q", amqp.Table{"redelivered": int32(1)})

	e.ok(ch.Publish("amq.fanout", "", false, false, text("unroutable")))
	unroutable := traces.next()
	e.equal([]any{unroutable.RoutingKey, len(unroutable.Headers["routed_queues"].([]any))}, []any{"publish.amq.fanout", 0})

	tx := must(conn.Channel())
	e.ok(tx.Tx())
	e.ok(tx.Publish("", "copy", false, false, text("undone")))
	e.ok(tx.TxRollback())
	e.ok(tx.Publish("", "copy", false, false, text("committed")))
	e.ok(tx.TxCommit())
	first := traces.next()
	if external() && string(first.Body) == "undone" { // RabbitMQ traces a publish before it knows its fate
		first = traces.next()
	}
	e.equal([]any{first.RoutingKey, string(first.Body)}, []any{"publish.", "committed"})

	e.setTracing(false)
	e.equal(send(e.channel(), "", "copy", text("untraced")), true)
	e.setTracing(true)
	e.equal(send(e.channel(), "", "copy", text("last")), true)
	e.equal(string(traces.next().Body), "last")
}

func TestATraceOfAnyMessageCanBeRead(t *testing.T) {
	e := settmqOnly(t)
	traces, ch := e.tap("amq.rabbitmq.trace", "publish.#"), e.channel()
	e.setTracing(true)
	long := strings.Repeat("x", 255)
	e.ok(ch.ExchangeDeclare(long, "fanout", false, false, false, false, nil))
	e.equal(send(ch, long, "", amqp.Publishing{MessageId: "wide", Headers: amqp.Table{"h": strings.Repeat("h", 131000)}}), true)
	d := traces.next()
	e.equal([]any{d.RoutingKey, d.Headers["exchange_name"], d.Headers["properties"]}, []any{("publish." + long)[:255], long, amqp.Table{"message_id": "wide"}})
}

func TestTracingComesWithAnImportAndEndsWithARestart(t *testing.T) {
	e := settmqOnly(t)
	tracing := func() any { return decode[object](e.expect(200, "GET", "vhosts/{v}", nil))["tracing"] }
	e.expect(204, "POST", "definitions", object{"vhosts": []object{{"name": e.vhost, "tracing": true}}})
	e.expect(204, "PUT", "vhosts/{v}", object{"description": "says nothing of tracing"})
	e.equal(tracing(), true)
	e.server.Restart()
	e.equal(tracing(), false)
}
