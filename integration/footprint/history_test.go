package footprint

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

var recorded = flag.Int("recorded", 10_000_000, "how many messages BenchmarkHistory records")

// orderID is as long as a UUID, and in no order.
func orderID(i int) string { return fmt.Sprintf("%016x-order-%013d", uint64(i)*0x9E3779B97F4A7C15, i) }

// BenchmarkHistory looks up messages among a tenth of all, among all, and again after a kill.
func BenchmarkHistory(b *testing.B) {
	p := newBroker(b)
	p.start()
	ch, socket := p.rawChannel()
	must(ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-history-age": "1D"}))
	consumer := must(must(amqp.Dial(p.url)).Channel())
	deliveries := must(consumer.Consume("orders", "worker", true, false, false, false, nil))

	const run = 10_000
	var peak float64
	var frames []byte
	for sent := 0; sent < *recorded; {
		frames = frames[:0]
		for range run {
			properties := message.Properties{MessageID: message.Some(orderID(sent)), DeliveryMode: message.Some(message.Persistent)}
			frames = wire.AppendPublish(frames, 1, "", "orders", false, false)
			frames = wire.AppendContentHeader(frames, 1, 0, properties.Append(nil))
			sent++
		}
		must(socket.Write(frames))
		for range run {
			<-deliveries
		}
		peak = max(peak, p.memory())
		if sent == *recorded/10 {
			p.lookUp(b, "tenth", sent)
			b.ReportMetric(peak/mebibyte, "MiB-peak-tenth")
		}
	}
	p.lookUp(b, "all", *recorded)
	b.ReportMetric(peak/mebibyte, "MiB-peak-all")
	var queue struct {
		Bytes float64 `json:"history_bytes"`
	}
	p.getJSON("queues/%2F/orders", &queue)
	b.ReportMetric(queue.Bytes/float64(*recorded), "B/message")

	p.kill()
	_, took := p.start()
	b.ReportMetric(took.Seconds()*1e3, "ms-start")
	p.lookUp(b, "restarted", *recorded-run)
	b.ReportMetric(p.memory()/mebibyte, "MiB-restarted")
}

func (p *broker) getJSON(path string, into any) {
	request := must(http.NewRequest(http.MethodGet, p.http+"/api/"+path, nil))
	request.SetBasicAuth("guest", "guest")
	response := must(http.DefaultClient.Do(request))
	body := must(io.ReadAll(response.Body))
	check(response.Body.Close())
	check(json.Unmarshal(body, into))
}

// lookUp times whole requests for random ones of the first n messages.
func (p *broker) lookUp(b *testing.B, name string, n int) {
	var took []time.Duration
	for range 1000 {
		var page struct {
			Items []struct{ Events []struct{ Kind string } }
		}
		id, began := orderID(rand.IntN(n)), time.Now()
		p.getJSON("history/%2F?key="+id, &page)
		took = append(took, time.Since(began))
		if got := fmt.Sprint(page.Items); got != "[{[{enqueued} {delivered} {acked}]}]" {
			b.Fatalf("%s has the history %s", id, got)
		}
	}
	slices.Sort(took)
	b.ReportMetric(took[500].Seconds()*1e3, "ms-median-"+name)
	b.ReportMetric(took[990].Seconds()*1e3, "ms-p99-"+name)
}
