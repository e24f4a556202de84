package conversion

import (
	amqp "github.com/rabbitmq/amqp091-go"
)

func (s *scene) channel() *amqp.Channel {
	conn := must(amqp.Dial(s.amqpURL))
	s.Cleanup(func() { s.ok(conn.Close()) })
	return must(conn.Channel())
}

func publish091(s *scene) {
	s.ok(s.channel().PublishWithContext(s.ctx, "amq.topic", s.key, false, false, amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 5, CorrelationId: uuidURN, ReplyTo: "my queue",
		Expiration: "3600000", MessageId: "id", Timestamp: created, Type: "order", UserId: "guest", AppId: "shop", Body: []byte("body"),
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "uint8": uint8(8), "int16": int16(-16), "int32": int32(-32), "int64": int64(-64), "float": float32(1.5), "double": 2.5,
			"string": "é", "bytes": []byte("raw"), "time": created, "void": nil, "array": []any{"a"}, "table": amqp.Table{"a": "b"},
			"x-string": "s", "x-table": amqp.Table{"a": []any{int32(1)}}, "x-reply-to-topic": "re.ply", "CC": []any{"copy"},
		},
	}))
}

func subscribe091(s *scene) func() arrived {
	ch := s.channel()
	q := must(ch.QueueDeclare("", false, true, true, false, nil))
	s.ok(ch.QueueBind(q.Name, s.key, "amq.topic", false, nil))
	deliveries := must(ch.Consume(q.Name, "", true, false, false, false, nil))
	return func() (a arrived) {
		d := await(s, deliveries)
		for name, value := range map[string]string{
			"exchange": d.Exchange, "routing-key": d.RoutingKey, "content-type": d.ContentType, "content-encoding": d.ContentEncoding,
			"correlation-id": d.CorrelationId, "reply-to": d.ReplyTo, "expiration": d.Expiration, "message-id": d.MessageId, "type": d.Type,
			"user-id": d.UserId, "app-id": d.AppId, "body": string(d.Body),
		} {
			addSet(&a, name, value)
		}
		addSet(&a, "delivery-mode", d.DeliveryMode)
		addSet(&a, "priority", d.Priority)
		addSet(&a, "timestamp", d.Timestamp)
		for name, value := range d.Headers {
			a.add("header "+name, value)
		}
		return a
	}
}
