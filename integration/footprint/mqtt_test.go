package footprint

import (
	"crypto/rand"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/settmq/settmq/internal/mqtt/mqtttest"
	"github.com/settmq/settmq/internal/mqtt/packet"
)

// startMQTT returns a function that connects a client of MQTT 3.1.1.
func (p *broker) startMQTT() func(id string, clean bool) *mqtttest.Client {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	address := l.Addr().String()
	check(l.Close())
	p.flags = []string{"--mqtt-addr", address}
	p.start()
	return func(id string, clean bool) *mqtttest.Client {
		c := mqtttest.Dial(address, check).Connect(packet.Connect{Version: packet.V311, ClientID: id, CleanStart: clean, KeepAlive: 600})
		p.b.Cleanup(c.Close)
		return c
	}
}

func BenchmarkIdleMQTTConnections(b *testing.B) {
	const n = 10_000
	for _, subscribed := range []bool{false, true} {
		b.Run(fmt.Sprint("subscribed=", subscribed), func(b *testing.B) {
			p := newBroker(b)
			connect := p.startMQTT()
			before := p.memory()
			for i := range n {
				if c := connect(fmt.Sprint("device-", i), true); subscribed {
					c.Subscribe(mqtttest.To(fmt.Sprintf("devices/%d/commands", i), 1))
				}
			}
			time.Sleep(settle)
			b.ReportMetric((p.memory()-before)/n/1024, "KiB/connection")
		})
	}
}

// BenchmarkMQTTFanout measures what one message of 1 MiB writes on its way to 10,000 kept sessions.
func BenchmarkMQTTFanout(b *testing.B) {
	const n, checkpoint = 10_000, 3 * time.Second
	p := newBroker(b)
	connect := p.startMQTT()
	for i := range n {
		c := connect(fmt.Sprint("device-", i), false)
		c.Subscribe(mqtttest.To("firmware", 1))
		c.Disconnect()
	}
	time.Sleep(checkpoint)
	written := func() float64 { return float64(must(p.process().IO()).WriteBytes) }
	payload := make([]byte, mebibyte)
	must(rand.Read(payload))
	before, began := written(), time.Now()
	connect("publisher", true).Publish(packet.Publish{Topic: "firmware", QoS: 1, Payload: payload})
	b.ReportMetric(time.Since(began).Seconds()*1e3, "ms-to-PUBACK")
	time.Sleep(checkpoint)
	b.ReportMetric((written()-before)/mebibyte, "MiB-written")
}
