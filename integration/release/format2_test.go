package release

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/wire10"
)

// listBody is an AMQP 1.0 value section that holds the list [true, 7], which has no form in AMQP 0-9-1.
var listBody = []byte{0x00, 0x53, 0x77, 0xc0, 0x04, 0x02, 0x41, 0x52, 0x07}

// writeFormat2 stores something of every kind that release 0.2.0 has added.
func writeFormat2(b *broker) {
	b.openChannel()
	for _, name := range []string{"copy", "other copy", "selected", "checks", "committed", "unique", "failed", "from 1.0", "shovelled", "shovel's source"} {
		b.declare(name, nil)
	}
	check(b.ExchangeDeclare("transient", "fanout", false, false, false, false, nil))
	check(b.QueueBind("copy", "", "transient", false, nil))
	check(b.QueueBind("other copy", "", "transient", false, nil))
	check(b.QueueBind("selected", "", "transient", false, amqp.Table{"x-selector": "total > 100"}))
	check(b.Channel.Close())
	b.Channel = must(b.conn.Channel())
	check(b.Tx()) // so that the messages travel as one run
	for i := range 3 {
		check(b.Publish("transient", "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: sharedBody(i)}))
	}
	check(b.TxCommit())
	b.openChannel()

	b.declare("recorded", amqp.Table{"x-history-age": "100Y", "x-history-bodies": true})
	b.send("", "recorded", amqp.Publishing{MessageId: "4711", Body: []byte("recorded")})
	check(b.take("recorded").Ack(false))

	check(b.ExchangeDeclare("halves", "x-half-message", true, false, false, false, amqp.Table{
		"x-half-type": "fanout", "x-check-queue": "checks", "x-check-interval": day.Milliseconds(), "x-check-limit": 1,
	}))
	check(b.QueueBind("committed", "", "halves", false, nil))
	b.send("halves", "", amqp.Publishing{MessageId: "undecided", Body: []byte("half")})

	b.declare("holding", amqp.Table{
		"x-message-group-header": "order", "x-message-group-hold": true, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "failed",
	})
	b.sendText("holding", amqp.Table{"order": 7}, "paid", "shipped")
	check(b.take("holding").Reject(false))

	b.declare("twins", amqp.Table{"x-message-deduplication": true})
	b.sendText("twins", amqp.Table{"x-deduplication-header": "key"}, "queued")
	check(b.ExchangeDeclare("unique", "x-message-deduplication", true, false, false, false, amqp.Table{"x-cache-size": 10}))
	check(b.QueueBind("unique", "", "unique", false, nil))
	b.send("unique", "", amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": "key"}, Body: []byte("passed")})

	b.api("PUT", "parameters/shovel/%2F/mover", `{"value":{"src-uri":"amqp://","src-queue":"shovel's source","dest-uri":"amqp://","dest-queue":"shovelled"}}`)

	device := b.connectMQTT()
	device.Subscribe(mqtttest.To("sensors/+", 2))
	device.Disconnect()
	publisher := b.dialMQTT().Connect(packet.Connect{Version: packet.V5, ClientID: "publisher", CleanStart: true})
	publisher.Publish(packet.Publish{Topic: "sensors/a.b", QoS: 1, Retain: true, Payload: []byte("21.5")})
	publisher.Disconnect()

	target := wire10.Terminus{Address: message.Some("/queues/from%201.0")}.As(wire10.DescTarget)
	accepted := []byte{0x00, 0x53, 0x24}
	b.converse10(accepted, wire10.Attach{Name: "in", SendMode: wire10.SendMixed, Target: target},
		transfer{append(wire10.Header{Durable: message.Some(true)}.Append(nil), listBody...)})
}

func sharedBody(i int) []byte { return bytes.Repeat([]byte{'a' + byte(i)}, 2000) }

// checkFormat2 comes after checkFormat1, which has moved the clock on.
func checkFormat2(b *broker) {
	shared := fmt.Sprintf("%s %s %s", sharedBody(0), sharedBody(1), sharedBody(2))
	equal(b, "a shared run", b.drain("copy"), shared)
	equal(b, "its other copy", b.drain("other copy"), shared)
	for _, total := range []int{50, 150} {
		b.send("transient", "", amqp.Publishing{Headers: amqp.Table{"total": total}, Body: fmt.Append(nil, total)})
	}
	equal(b, "a binding's selector", b.drain("selected"), "150")

	var kinds []string
	for _, item := range b.api("GET", "history/%2F?key=4711", "")["items"].([]any) {
		for _, event := range item.(map[string]any)["events"].([]any) {
			kinds = append(kinds, fmt.Sprint(event.(map[string]any)["kind"]))
		}
	}
	equal(b, "history", strings.Join(kinds, " "), "enqueued delivered acked")
	b.api("POST", "history/%2F/resend", `{"queue":"recorded","seq":1}`)
	equal(b, "a body in history", b.drain("recorded"), "recorded")

	equal(b, "the check of a half message", b.await("checks"), "half")
	equal(b, "an undecided message", b.drain("committed"), "")
	b.send("halves", "", amqp.Publishing{MessageId: "undecided", Headers: amqp.Table{"x-decision": "commit"}})
	equal(b, "a committed message", b.await("committed"), "half")

	equal(b, "a held key", b.drain("holding"), "")
	b.api("POST", "queues/%2F/holding/held-keys/release", `{"key":"7"}`)
	equal(b, "a released key", b.drain("failed")+" "+b.drain("holding"), "paid shipped")

	b.sendText("twins", amqp.Table{"x-deduplication-header": "key"}, "twin")
	equal(b, "a message's own key", b.drain("twins"), "queued")
	b.send("unique", "", amqp.Publishing{Headers: amqp.Table{"x-deduplication-header": "key"}, Body: []byte("again")})
	equal(b, "an exchange's key", b.drain("unique"), "passed")

	b.sendText("shovel's source", nil, "moved")
	equal(b, "a shovel", b.await("shovelled"), "moved")

	device := b.connectMQTT()
	equal(b, "an MQTT session", device.Present, true)
	equal(b, "its message", device.Receive().Topic, "sensors/a.b")
	late := b.dialMQTT().Connect(packet.Connect{Version: packet.V5, ClientID: "late", CleanStart: true})
	late.Subscribe(mqtttest.To("sensors/#", 0))
	equal(b, "a retained message", string(late.Receive().Payload), "21.5")

	source := wire10.Terminus{Address: message.Some("/queues/from%201.0")}.As(wire10.DescSource)
	b.converse10(listBody, wire10.Attach{Name: "out", Receiver: true, Source: source},
		wire10.Flow{IncomingWindow: 100, Handle: message.Some[uint32](0), LinkCredit: message.Some[uint32](1)})
}

func (b *broker) dialMQTT() *mqtttest.Client {
	c := mqtttest.Dial(b.Addrs()["mqtt"], func(err error) { b.t.Fatal(err) })
	b.t.Cleanup(c.Close)
	return c
}

func (b *broker) connectMQTT() *mqtttest.Client {
	forever := packet.Properties{}.WithNumber(packet.SessionExpiry, uint32(100*year/time.Second))
	return b.dialMQTT().Connect(packet.Connect{Version: packet.V5, ClientID: "device", Properties: forever})
}

// transfer is the first delivery of an AMQP 1.0 session.
type transfer struct{ payload []byte }

func (t transfer) Append(dst []byte) []byte {
	return append(wire10.Transfer{DeliveryID: message.Some[uint32](0)}.Append(dst), t.payload...)
}

// converse10 sends frames in an AMQP 1.0 session, and reads until the answer holds want.
func (b *broker) converse10(want []byte, frames ...wire10.Performative) {
	b.t.Helper()
	out := wire10.AppendFrame([]byte(wire10.SASLHeader), wire10.FrameSASL, 0, wire10.SASLInit{Mechanism: "ANONYMOUS"})
	out = append(out, wire10.ProtocolHeader...)
	for _, f := range append([]wire10.Performative{wire10.Open{MaxFrameSize: 4096}, wire10.Begin{IncomingWindow: 100}}, frames...) {
		out = wire10.AppendFrame(out, wire10.FrameAMQP, 0, f)
	}
	socket := must(net.Dial("tcp", b.URL().Host))
	defer func() { check(socket.Close()) }()
	check(socket.SetDeadline(time.Now().Add(time.Minute)))
	must(socket.Write(out))
	for in, buffer := []byte{}, make([]byte, 4096); !bytes.Contains(in, want); {
		n, err := socket.Read(buffer)
		if in = append(in, buffer[:n]...); err != nil {
			b.t.Fatalf("AMQP 1.0: no %x in %q: %v", want, in, err)
		}
	}
}
