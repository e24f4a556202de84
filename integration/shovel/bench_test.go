//go:build unix

package shovel

import (
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// BenchmarkLocalShovel times a shovel between two queues of one broker, from its start until the
// last message is safe in the second. The brokers take turns, and each figure is a median.
func BenchmarkLocalShovel(b *testing.B) {
	if !withRabbitMQ() {
		b.Skip("needs scripts/with-rabbitmq")
	}
	const messages, rounds = 50_000, 3
	_, own := onDisk(b)
	rabbit := rabbitMQ(b)
	for _, kind := range []string{"classic", "quorum"} {
		b.Run(kind, func(b *testing.B) {
			rates := map[string][]float64{}
			for range rounds {
				rates["settmq"] = append(rates["settmq"], own.timeShovel(kind, "amqp091", messages))
				for _, protocol := range []string{"amqp091", "local"} {
					rates["rabbitmq-"+protocol] = append(rates["rabbitmq-"+protocol], rabbit.timeShovel(kind, protocol, messages))
				}
			}
			median := func(name string) float64 { return slices.Sorted(slices.Values(rates[name]))[rounds/2] }
			for name := range rates {
				b.ReportMetric(median(name), name+"-msgs/s")
			}
			b.ReportMetric(median("settmq")/max(median("rabbitmq-amqp091"), median("rabbitmq-local")), "ratio")
			b.ReportMetric(0, "ns/op")
			b.Logf("%v", rates)
		})
	}
}

// timeShovel returns messages a second.
func (s *site) timeShovel(kind, protocol string, messages int) float64 {
	for _, queue := range []string{"from", "to"} {
		s.queue(queue, amqp.Table{"x-queue-type": kind})
		defer s.delete("queues", s.vhost, queue)
	}
	thousand := slices.Repeat([]amqp.Publishing{{DeliveryMode: amqp.Persistent, Body: make([]byte, 256)}}, 1000)
	for range messages / len(thousand) {
		s.publish("", "from", thousand...)
	}
	began := time.Now()
	s.shovel("timed", object{
		"src-protocol": protocol, "src-uri": s.local(), "src-queue": "from", "dest-protocol": protocol, "dest-uri": s.local(), "dest-queue": "to",
	})
	for s.inspect("to").Messages < messages {
		time.Sleep(2 * time.Millisecond)
	}
	s.publish("", "to", thousand[0]) // its confirm comes once all before it are on disk
	rate := float64(messages) / time.Since(began).Seconds()
	s.delete("parameters", "shovel", s.vhost, "timed")
	return rate
}
