package footprint

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/settmq/settmq/broker/brokertest"
)

// BenchmarkScale times operations among many of their kind, and among ten times
// as many. The client's share is included, and is the same for both.
func BenchmarkScale(b *testing.B) {
	for _, among := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(among), func(b *testing.B) {
			ch := must(must(amqp.Dial(brokertest.New(b).URL())).Channel())
			scaleTopology(b, ch, among)
			scaleSettling(b, ch, among)
		})
	}
}

const operations = 5000

// timed reports the mean of operations that wait for no answer but the last.
func timed(b *testing.B, ch *amqp.Channel, name string, do func(i int)) {
	check(ch.Qos(0, 0, false))
	began := time.Now()
	for i := range operations {
		do(i)
	}
	check(ch.Qos(0, 0, false))
	b.ReportMetric(time.Since(began).Seconds()*1e6/operations, "µs/"+name)
}

func scaleTopology(b *testing.B, ch *amqp.Channel, among int) {
	name := func(i int) string { return fmt.Sprint("queue-", i) }
	key := func(i int) string { return fmt.Sprintf("region.%d.*.#", i) }
	declare := func(i int) { must(ch.QueueDeclare(name(i), true, false, false, true, nil)) }
	bind := func(i int) { check(ch.QueueBind(name(i), key(i), "amq.topic", true, nil)) }
	for i := range among {
		declare(operations + i)
		bind(operations + i)
	}
	timed(b, ch, "declare", declare)
	timed(b, ch, "bind", bind)
	timed(b, ch, "unbind", func(i int) { check(ch.QueueUnbind(name(i), key(i), "amq.topic", nil)) })
	timed(b, ch, "delete", func(i int) { must(ch.QueueDelete(name(i), false, false, true)) })
}

// scaleSettling settles deliveries in random order.
func scaleSettling(b *testing.B, ch *amqp.Channel, among int) {
	must(ch.QueueDeclare("held", true, false, false, false, nil))
	deliveries := must(ch.Consume("held", "holder", false, false, false, false, nil))
	for range among {
		check(ch.Publish("", "held", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent}))
	}
	for range among {
		<-deliveries
	}
	check(ch.Cancel("holder", false))
	tags := rand.New(rand.NewPCG(1, 2)).Perm(among)
	timed(b, ch, "ack", func(i int) { check(ch.Ack(uint64(tags[i]+1), false)) })
	timed(b, ch, "requeue", func(i int) { check(ch.Nack(uint64(tags[operations+i]+1), false, true)) })
}
