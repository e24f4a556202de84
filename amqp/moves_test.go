package amqp

import (
	"bytes"
	"fmt"
	"testing"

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
