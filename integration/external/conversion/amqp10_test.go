package conversion

import (
	"fmt"
	"reflect"
	"time"

	"github.com/Azure/go-amqp"
)

func (s *scene) session() *amqp.Session {
	conn := must(amqp.Dial(s.ctx, s.amqpURL, nil))
	s.Cleanup(func() { s.ok(conn.Close()) })
	return must(conn.NewSession(s.ctx, nil))
}

func (s *scene) send10(m *amqp.Message) {
	s.ok(must(s.session().NewSender(s.ctx, "/exchanges/amq.topic/"+s.key, nil)).Send(s.ctx, m, nil))
}

var uuid = amqp.UUID{0x00, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88, 0x99, 0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff}

func publish10(s *scene) {
	s.send10(&amqp.Message{
		Header:              &amqp.MessageHeader{Durable: true, Priority: 5, TTL: time.Hour},
		DeliveryAnnotations: amqp.Annotations{"x-hop": "only"},
		Annotations:         amqp.Annotations{"x-string": "s", "x-list": []any{int32(1)}, "x-basic-type": "order", "x-cc": []any{"copy"}},
		Properties: &amqp.MessageProperties{
			MessageID: "id", UserID: []byte("guest"), To: new("there"), Subject: new("about"), ReplyTo: new("/queues/my%20queue"), CorrelationID: uint64(7),
			ContentType: new("text/plain"), ContentEncoding: new("identity"), AbsoluteExpiryTime: new(created.AddDate(100, 0, 0)), CreationTime: &created,
			GroupID: new("group"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("their group"),
		},
		ApplicationProperties: map[string]any{
			"bool": true, "byte": int8(-8), "ubyte": uint8(8), "short": int16(-16), "ushort": uint16(16), "int": int32(-32), "uint": uint32(32),
			"long": int64(-64), "ulong": uint64(64), "float": float32(1.5), "double": 2.5, "string": "é", "symbol": amqp.Symbol("sym"),
			"binary": []byte("raw"), "timestamp-value": created, "null": nil,
		},
		Data:   [][]byte{[]byte("bo"), []byte("dy")},
		Footer: amqp.Annotations{"x-sum": "f"},
	})
}

func publishOdd10(s *scene) {
	s.send10(&amqp.Message{
		Header:     &amqp.MessageHeader{Durable: true, Priority: 4},
		Properties: &amqp.MessageProperties{MessageID: uuid, CorrelationID: []byte{0, 1}, ReplyTo: new("/exchanges/amq.topic/re.ply")},
		Value:      "body",
	})
}

func subscribe10(s *scene) func() arrived {
	ch := s.channel()
	q := must(ch.QueueDeclare(s.key, true, true, false, false, nil))
	s.ok(ch.QueueBind(q.Name, s.key, "amq.topic", false, nil))
	receiver := must(s.session().NewReceiver(s.ctx, "/queues/"+q.Name, nil))
	return func() arrived { return describe10(must(receiver.Receive(s.ctx, nil))) }
}

func describe10(m *amqp.Message) (a arrived) {
	addFields(&a, "header ", m.Header)
	addFields(&a, "", m.Properties)
	for prefix, annotations := range map[string]amqp.Annotations{"delivery annotation ": m.DeliveryAnnotations, "annotation ": m.Annotations, "footer ": m.Footer} {
		for name, value := range annotations {
			a.add(fmt.Sprint(prefix, name), value)
		}
	}
	for name, value := range m.ApplicationProperties {
		a.add("property "+name, value)
	}
	for i, data := range m.Data {
		a.add(fmt.Sprint("data ", i), data)
	}
	addSet(&a, "value", m.Value)
	return a
}

// addFields adds those of a section that are set.
func addFields[T any](a *arrived, prefix string, section *T) {
	if section == nil {
		return
	}
	for field, value := range reflect.ValueOf(*section).Fields() {
		if !value.IsZero() {
			a.add(prefix+field.Name, reflect.Indirect(value).Interface())
		}
	}
}
