package amqp

import (
	"bytes"
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

// Two channels take turns with frames of any size, and the bytes come in any pieces.
func TestLongBodiesArriveWholeHoweverTheyAreCut(t *testing.T) {
	for seed := range byte(20) {
		synctest.Test(t, func(t *testing.T) {
			// The smaller pools afford no large read buffer.
			incoming := []*commit.Pool{nil, commit.NewPool(4 << 10), commit.NewPool(256 << 10)}[seed%3]
			r := newPooledRig(t, blocklog.DefaultTuning(), incoming, nil)
			source := rand.NewChaCha8([32]byte{seed})
			random, p := rand.New(source), r.connect()
			p.write(method(2, &wire.ChannelOpen{}))
			next[*wire.ChannelOpenOk](p)
			var stream []byte
			var bodies, rest [2][]byte
			for i := range bodies {
				bodies[i] = make([]byte, 300_000+random.IntN(900_000))
				_, _ = source.Read(bodies[i]) // it never fails
				rest[i] = bodies[i]
				stream = wire.AppendPublish(stream, uint16(i+1), "", "q", false, false)
				stream = wire.AppendContentHeader(stream, uint16(i+1), len(bodies[i]), []byte{0, 0})
			}
			var finished [][]byte
			for len(finished) < len(bodies) {
				i := random.IntN(len(bodies))
				if n := min(len(rest[i]), frameMax-wire.FrameOverhead, 1+random.IntN(2*frameMax)); n > 0 {
					stream, rest[i] = wire.AppendBody(stream, uint16(i+1), rest[i][:n], frameMax), rest[i][n:]
					if len(rest[i]) == 0 {
						finished = append(finished, bodies[i])
					}
				}
			}
			for len(stream) > 0 {
				n := min(len(stream), 1+random.IntN(1<<random.IntN(19)))
				p.write(stream[:n])
				stream = stream[n:]
			}
			synctest.Wait()
			s, err := r.registry.Connect(r.registry.Users.Get("guest"), "/", nil)
			if err != nil {
				t.Fatal(err)
			}
			for i, want := range finished {
				if d, _, err := s.Get("q", true); err != nil || d.Message.IsZero() || !bytes.Equal(d.Message.Body(), want) {
					t.Fatalf("seed %d: body %d is missing or changed: %v", seed, i, err)
				}
			}
		})
	}
}

func TestABadEndOfALongFrameIsNoticed(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p, frames := r.connect(), publishing("q", false, 1_000_000)
		frames[len(frames)-1] = 0
		p.write(frames)
		p.closedWith(501, "0xce")
		if r.ready("q") != 0 {
			t.Fatal("the message was taken")
		}
	})
}

func TestAKeyThatWaitsForTheDiskHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.connect()
		publish := func(key string) {
			properties := message.Properties{
				DeliveryMode: message.Some[uint8](message.Persistent), Headers: message.Some(field.Table{{Name: "key", Value: field.String(key)}}),
			}
			p.write(wire.AppendContentHeader(wire.AppendPublish(nil, 1, "amq.fanout", key, false, false), 1, 0, properties.Append(nil)))
		}
		delivered := func(key string) {
			t.Helper()
			if got := next[*wire.BasicDeliver](p).RoutingKey; got != key {
				t.Fatalf("got key %s, want %s", got, key)
			}
		}
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{
			Queue: "ordered", Durable: true, Arguments: field.Table{{Name: "x-message-group-header", Value: field.String("key")}},
		})
		call[*wire.QueueBindOk](p, &wire.QueueBind{Queue: "ordered", Exchange: "amq.fanout"})
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "ordered"})
		publish("a")
		delivered("a")
		p.hearsNothing()

		r.store.stall()
		p.write(wire.AppendAck(nil, 1, 1, false))
		publish("a")
		publish("b")
		delivered("b")
		publish("c")
		delivered("c")
		p.hearsNothing()
		r.store.resume(nil)
		delivered("a")
	})
}
