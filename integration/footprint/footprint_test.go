package footprint

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

// settle is how long a broker is left alone before it counts as idle. By then it has copied
// its definitions, and given its garbage back.
const settle = 30 * time.Second

func BenchmarkIdle(b *testing.B) {
	p := newBroker(b)
	_, ready := p.start()
	b.ReportMetric(ready.Seconds()*1e3, "ms-to-ready")
	time.Sleep(settle)
	b.ReportMetric(p.memory()/mebibyte, "MiB")
	reportIdleCPU(b, p, 15*time.Second)
}

func reportIdleCPU(b *testing.B, p *broker, period time.Duration) {
	before := must(p.process().Stat()).CPUTime()
	time.Sleep(period)
	b.ReportMetric((must(p.process().Stat()).CPUTime()-before)/period.Seconds()*100, "%-of-a-core")
}

func BenchmarkBrokertestNew(b *testing.B) {
	const n = 100
	began := time.Now()
	for range n {
		brokertest.New(b)
	}
	b.ReportMetric(time.Since(began).Seconds()*1e3/n, "ms")
}

func BenchmarkIdleConnections(b *testing.B) {
	const n = 10_000
	p := newBroker(b)
	p.start()
	before := p.memory()
	for range n {
		conn := must(amqp.Dial(p.url))
		must(conn.Channel())
	}
	time.Sleep(settle)
	b.ReportMetric((p.memory()-before)/n/1024, "KiB/connection")
}

func BenchmarkIdleQueues(b *testing.B) {
	const n = 100_000
	p := newBroker(b)
	conn, _ := p.start()
	before := p.memory()
	ch := must(conn.Channel())
	for i := range n {
		must(ch.QueueDeclare(fmt.Sprint("queue-", i), true, false, false, i < n-1, nil))
	}
	b.ReportMetric((p.memory()-before)/n/1024, "KiB/queue-at-first")
	time.Sleep(settle)
	b.ReportMetric((p.memory()-before)/n/1024, "KiB/queue")
	reportIdleCPU(b, p, 130*time.Second) // Go would collect every two minutes
	p.kill()
	_, ready := p.start()
	b.ReportMetric(ready.Seconds()*1e3, "ms-to-ready")
}

// BenchmarkBacklog publishes ten million persistent messages, waiting for the
// confirms of each batch, so that a commit holds one batch at most.
func BenchmarkBacklog(b *testing.B) {
	for _, c := range []struct {
		name            string
		bodySize, batch int
	}{{"16B", 16, 10_000}, {"1KiB", 1024, 4000}, {"trickle", 16, 10}} {
		b.Run(c.name, func(b *testing.B) { backlog(b, c.bodySize, c.batch) })
	}
}

func backlog(b *testing.B, bodySize, batch int) {
	const n = 10_000_000
	p := newBroker(b)
	p.start()
	ch, socket := p.rawChannel()
	must(ch.QueueDeclare("backlog", true, false, false, false, nil))
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, batch))

	var frames []byte
	properties, body := message.Properties{DeliveryMode: message.Some(message.Persistent)}.Append(nil), make([]byte, bodySize)
	for range batch {
		must(rand.Read(body))
		frames = wire.AppendPublish(frames, 1, "", "backlog", false, false)
		frames = wire.AppendBody(wire.AppendContentHeader(frames, 1, bodySize, properties), 1, body, 0)
	}
	peak := 0.0
	for sent := 0; sent < n; sent += batch {
		must(socket.Write(frames))
		for range batch {
			if !(<-confirms).Ack {
				b.Fatal("a message was not confirmed")
			}
		}
		if sent%20_000 == 0 {
			peak = max(peak, p.memory())
		}
	}
	b.ReportMetric(peak/mebibyte, "peak-MiB")

	p.kill()
	began := time.Now()
	conn, _ := p.start()
	d, ok, err := must(conn.Channel()).Get("backlog", false)
	if !ok || d.MessageCount != n-1 {
		b.Fatalf("after the kill: got %v with %d more, %v", ok, d.MessageCount, err)
	}
	b.ReportMetric(time.Since(began).Seconds()*1e3, "ms-to-serving")
}
