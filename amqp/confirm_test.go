package amqp

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

func TestAConfirmWaitsForItsCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		call[*wire.ConfirmSelectOk](p, &wire.ConfirmSelect{})
		r.store.stall()
		p.write(publishing("q", false, 8))
		p.confirmedUpTo(1)
		p.write(publishing("q", true, 8))
		p.hearsNothing()
		// An ack with multiple set would cover the one before.
		p.write(publishing("q", false, 8))
		p.write(publishing("nowhere", true, 8))
		p.hearsNothing()
		r.store.resume(nil)
		p.confirmedUpTo(4)
	})
}

func TestTheAnswerToADuplicateWaitsForItsOriginal(t *testing.T) {
	for _, mandatory := range []bool{false, true} {
		inBubble(t, func(t *testing.T, r *rig) {
			original, duplicate := r.connect(), r.connect()
			call[*wire.ExchangeDeclareOk](original, &wire.ExchangeDeclare{
				Exchange: "x", Type: "x-message-deduplication", Arguments: field.Table{}.With("x-cache-size", field.Int(9)),
			})
			call[*wire.QueueBindOk](original, &wire.QueueBind{Queue: "q", Exchange: "x"})
			call[*wire.ConfirmSelectOk](duplicate, &wire.ConfirmSelect{})
			properties := message.Properties{
				DeliveryMode: message.Some[uint8](message.Persistent), Headers: message.Some(field.Table{}.With(message.DeduplicationHeader, field.Int(1))),
			}
			r.store.stall()
			for _, p := range []*peer{original, duplicate} {
				p.write(wire.AppendContentHeader(wire.AppendPublish(nil, 1, "x", "", mandatory, false), 1, 0, properties.Append(nil)))
				p.hearsNothing()
			}
			r.store.resume(nil)
			if mandatory {
				next[*wire.BasicReturn](duplicate)
			}
			duplicate.confirmedUpTo(1)
		})
	}
}

// durableRequests each end with a request that is answered only after a sync.
var durableRequests = map[string][][]byte{
	"confirm":          {method(1, &wire.ConfirmSelect{NoWait: true}), publishing("q", true, 8)},
	"large confirm":    {method(1, &wire.ConfirmSelect{NoWait: true}), publishing("q", true, 1<<20)},
	"quorum confirm":   {method(1, &wire.ConfirmSelect{NoWait: true}), publishing("quorum", false, 8)},
	"queue.declare":    {method(1, &wire.QueueDeclare{Queue: "new", Durable: true})},
	"second declare":   {method(1, &wire.QueueDeclare{Queue: "new", Durable: true, NoWait: true}), method(1, &wire.QueueDeclare{Queue: "new", Durable: true})},
	"queue.bind":       {method(1, &wire.QueueBind{Queue: "q", Exchange: "amq.direct"})},
	"queue.unbind":     {method(1, &wire.QueueUnbind{Queue: "q", Exchange: "x"})},
	"queue.purge":      {method(1, &wire.QueuePurge{Queue: "q"})},
	"queue.delete":     {method(1, &wire.QueueDelete{Queue: "q"})},
	"exchange.declare": {method(1, &wire.ExchangeDeclare{Exchange: "new", Type: "direct", Durable: true})},
	"exchange.bind":    {method(1, &wire.ExchangeBind{Source: "x", Destination: "amq.direct"})},
	"exchange.delete":  {method(1, &wire.ExchangeDelete{Exchange: "x"})},
	"tx.commit":        {method(2, &wire.BasicGet{Queue: "q"}), method(2, &wire.BasicAck{DeliveryTag: 1}), method(2, &wire.TxCommit{})},
	"quorum delivery":  {publishing("quorum", true, 8), method(1, &wire.BasicConsume{Queue: "quorum", NoWait: true})},
	"quorum get":       {publishing("quorum", true, 8), method(1, &wire.BasicGet{Queue: "quorum"})},
}

func TestDurableAnswersWaitForTheSyncAndNeverFollowAFailure(t *testing.T) {
	for name, request := range durableRequests {
		for _, failure := range []error{nil, errors.New("no disk")} {
			t.Run(fmt.Sprint(name, "/", failure), func(t *testing.T) {
				inBubble(t, func(t *testing.T, r *rig) {
					p := r.connect()
					p.write(method(2, &wire.ChannelOpen{}), method(2, &wire.TxSelect{}), publishing("q", true, 8))
					next[*wire.ChannelOpenOk](p)
					next[*wire.TxSelectOk](p)
					quorum := field.Table{{Name: "x-queue-type", Value: field.String("quorum")}}
					call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "quorum", Durable: true, Arguments: quorum})
					call[*wire.ExchangeDeclareOk](p, &wire.ExchangeDeclare{Exchange: "x", Type: "fanout", Durable: true})
					call[*wire.QueueBindOk](p, &wire.QueueBind{Queue: "q", Exchange: "x"})

					r.store.stall()
					p.write(request...)
					if name == "tx.commit" {
						next[*wire.BasicGetOk](p)
					}
					p.hearsNothing()
					r.store.resume(failure)
					if failure != nil {
						r.server.Close(nil)
					}
					answer := next[wire.Method](p)
					_, channelClosed := answer.(*wire.ChannelClose)
					if _, closed := answer.(*wire.ConnectionClose); channelClosed || closed != (failure != nil) {
						t.Fatalf("got %T %+v", answer, answer)
					}
				})
			})
		}
	}
}

func TestAStalledDiskHoldsPublishersBack(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p, other := r.connect(), r.connect()
		r.store.stall()
		const messages, size = 4000, 10 << 10
		p.write(bytes.Repeat(publishing("q", true, size), messages))
		if n := r.ready("q"); n*size > 20<<20 {
			t.Fatalf("%d MiB were taken in with no commit done", n*size>>20)
		}
		call[*wire.BasicGetOk](other, &wire.BasicGet{Queue: "q"})
		r.store.resume(nil)
		if r.ready("q") != messages-1 {
			t.Fatalf("%d messages are ready", r.ready("q"))
		}
	})
}

func TestAStalledDiskHoldsUnansweredDeclaresBack(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		r.store.stall()
		large := field.Table{{Name: "note", Value: field.Bytes(make([]byte, 100<<10))}}
		for range 400 {
			p.send(&wire.QueueDeclare{Queue: "churn", Durable: true, NoWait: true, Arguments: large})
			p.send(&wire.QueueDelete{Queue: "churn", NoWait: true})
		}
		p.send(&wire.BasicQos{})
		p.hearsNothing()
		r.store.resume(nil)
		next[*wire.BasicQosOk](p)
	})
}
