package amqp

import (
	"bytes"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire"
)

// The timers stand still here, so what is left to them is never done.
func TestWhatIsRejectedIsDeadLetteredBeforeItsQueueGoes(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const messages, targets = 2000, 50
		p := r.dial(2 * messages).open(0)
		for i := range targets {
			call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: fmt.Sprint("dead", i), Durable: true})
			call[*wire.QueueBindOk](p, &wire.QueueBind{Queue: fmt.Sprint("dead", i), Exchange: "amq.fanout"})
		}
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{
			Queue: "work", Durable: true, AutoDelete: true, Arguments: field.Table{{Name: "x-dead-letter-exchange", Value: field.String("amq.fanout")}},
		})
		p.write(bytes.Repeat(publishing("work", true, 10), messages))
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "work"})
		for range messages {
			next[*wire.BasicDeliver](p)
		}
		p.send(&wire.BasicNack{DeliveryTag: messages, Multiple: true})
		call[*wire.ChannelCloseOk](p, &wire.ChannelClose{})
		if n := r.ready("dead0"); n != messages {
			t.Fatalf("%d of %d rejected messages were dead-lettered", n, messages)
		}
	})
}

// All timers share one goroutine. Were each to queue behind the publishers, they would
// fire at the rate of commits.
func TestATimerDoesNotWaitBehindPublishers(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "dead", Durable: true})
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "brief", Durable: true, Arguments: field.Table{
			{Name: "x-message-ttl", Value: field.Int(1000)},
			{Name: "x-dead-letter-exchange", Value: field.String("")},
			{Name: "x-dead-letter-routing-key", Value: field.String("dead")},
		}})
		p.write(publishing("brief", true, 10))
		r.store.stall()
		const messages = 30
		p.write(bytes.Repeat(publishing("q", true, 1<<20), messages))
		if r.ready("q") == messages {
			t.Fatal("the publisher does not wait for a commit")
		}
		go r.registry.Env.Clock.Advance(2 * time.Second)
		if r.ready("dead") != 1 {
			t.Error("an expired message waits for the publisher")
		}
		r.store.resume(nil)
		synctest.Wait()
	})
}
