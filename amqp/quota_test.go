package amqp

import (
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/wire"
)

func TestWhatIsDeletedOrClosedLeavesTheQuota(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		text := func(name, value string) field.Table { return field.Table{{Name: name, Value: field.String(value)}} }
		used := func() [2]int64 {
			synctest.Wait()
			return [2]int64{r.registry.Quota().Used(quota.Topology), r.registry.Quota().Used(quota.Clients)}
		}
		stays := r.connect()
		before := used()

		p := r.connect()
		call[*wire.BasicQosOk](p, &wire.BasicQos{PrefetchCount: 1})
		call[*wire.ExchangeDeclareOk](p, &wire.ExchangeDeclare{Exchange: "auto", Type: "topic", AutoDelete: true})
		call[*wire.ExchangeDeclareOk](p, &wire.ExchangeDeclare{Exchange: "later", Type: "x-delayed-message", Arguments: text("x-delayed-type", "direct")})
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "own", Exclusive: true})
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "auto", Durable: true, AutoDelete: true})
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "log", Durable: true, Arguments: text("x-queue-type", "stream")})
		for _, name := range []string{"own", "auto", "log", "log"} {
			call[*wire.QueueBindOk](p, &wire.QueueBind{Queue: name, Exchange: "auto", RoutingKey: "a.b.#", Arguments: text("a", "b")})
			call[*wire.QueueBindOk](p, &wire.QueueBind{Queue: name, Exchange: "later"})
			call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: name})
		}
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "log", Arguments: text("x-stream-group", "g")})
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "amq.rabbitmq.reply-to", NoAck: true})
		if during := used(); during[0] <= before[0] || during[1] <= before[1] {
			t.Fatalf("the counts went from %v to %v", before, during)
		}

		call[*wire.QueueDeleteOk](stays, &wire.QueueDelete{Queue: "log"})
		call[*wire.ExchangeDeleteOk](stays, &wire.ExchangeDelete{Exchange: "later"})
		_ = p.socket.Close()
		if after := used(); after != before {
			t.Fatalf("the counts are %v, and were %v", after, before)
		}
	})
}
