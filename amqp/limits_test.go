package amqp

import (
	"bytes"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/connection"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/wire"
)

// begun is a message of which only the header is sent.
func begun(channel uint16, size int) []byte {
	return wire.AppendContentHeader(wire.AppendPublish(nil, channel, "", "q", false, false), channel, size, []byte{0, 0})
}

func nested(depth int) (t field.Table) {
	for range depth - 1 {
		t = field.Table{{Name: "t", Value: field.Nested(t)}}
	}
	return t
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALimitIsRefusedAtOnceWithItsCause(t *testing.T) {
	openChannels := func(p *peer, upTo uint16) {
		for n := uint16(2); n <= upTo; n++ {
			p.write(method(n, &wire.ChannelOpen{}))
			next[*wire.ChannelOpenOk](p)
		}
	}
	for name, c := range map[string]struct {
		exceed func(*peer)
		code   uint16
		cause  string
	}{
		"message size": {func(p *peer) { p.write(begun(1, testMessageSize+1)) }, 406, "larger than configured max size 16777216"},
		"frame size":   {func(p *peer) { p.write(wire.AppendFrameHeader(nil, wire.FrameBody, 1, frameMax+1)) }, 501, "131072"},
		"table nesting": {func(p *peer) {
			call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{Queue: "deep", Durable: true, Arguments: nested(field.MaxDepth)})
			p.send(&wire.QueueDeclare{Arguments: nested(field.MaxDepth + 1)})
		}, 501, "more than 64 levels"},
		"channels": {func(p *peer) {
			openChannels(p, channelMax)
			p.write(method(channelMax+1, &wire.ChannelOpen{}))
		}, 530, "channel_max (2047)"},
		"half-sent messages": {func(p *peer) {
			openChannels(p, 6)
			spent := allocatedBy(func() {
				p.write(begun(1, testMessageSize), begun(2, testMessageSize), begun(3, testMessageSize), begun(4, testMessageSize), begun(5, testMessageSize-1000))
				p.hearsNothing()
			})
			if spent > 1<<20 {
				p.t.Errorf("five headers cost %d bytes", spent)
			}
			p.write(begun(6, 1000))
		}, 506, "begun and not finished, and the limit is 83886080"},
		"transaction size": {func(p *peer) {
			call[*wire.TxSelectOk](p, &wire.TxSelect{})
			frames := publishing("q", true, 1<<20)
			for range 80 {
				p.writes <- frames
			}
		}, 406, "transaction too large"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, r *rig) {
				p := r.connect()
				c.exceed(p)
				p.closedWith(c.code, c.cause)
				call[*wire.BasicGetEmpty](r.connect(), &wire.BasicGet{Queue: "q"})
			})
		})
	}
}

func TestBeforeLoginALengthAllocatesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.dial(4)
		spent := allocatedBy(func() {
			p.write([]byte(wire.ProtocolHeader), wire.AppendFrameHeader(nil, wire.FrameMethod, 0, 1<<30))
			next[*wire.ConnectionStart](p)
			p.closedWith(501, "8192")
		})
		if spent > 256<<10 {
			t.Errorf("one frame header cost %d bytes", spent)
		}
	})
}

func TestADribbledHandshakeIsCutAtTheDeadline(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p, began := r.dial(4), time.Now()
		for _, b := range opening(0) {
			if _, err := p.socket.Write([]byte{b}); err != nil {
				break
			}
			time.Sleep(300 * time.Millisecond)
		}
		if took := time.Since(began); took < connection.HandshakeTimeout || took > connection.HandshakeTimeout+time.Second {
			t.Fatalf("the connection lasted %v", took)
		}
	})
}

func TestDeliveryPausesAtTheBoundOnUnackedMessages(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		p := r.dial(queue.MaxUnacked + 10).open(0)
		p.write(bytes.Repeat(publishing("q", false, 0), queue.MaxUnacked+5))
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "q"})
		if n := r.ready("q"); n != 5 {
			t.Fatalf("%d messages were held back, want 5", n)
		}
		p.send(&wire.BasicAck{DeliveryTag: 2, Multiple: true})
		if r.ready("q") != 3 {
			t.Fatalf("after two acks %d messages are held back, want 3", r.ready("q"))
		}
		for range len(p.methods) {
			<-p.methods
		}
		p.send(&wire.BasicGet{Queue: "q"})
		p.closedWith(406, "250000 unacknowledged messages")
	})
}

func TestAClientThatAsksAndDoesNotListenHoldsUpOnlyItself(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		deaf, other := r.dial(0).open(0), r.connect()
		const messages, size = 200, 100 << 10
		other.write(bytes.Repeat(publishing("q", false, size), messages))
		synctest.Wait()
		deaf.write(bytes.Repeat(method(1, &wire.BasicGet{Queue: "q", NoAck: true}), messages))
		if taken := messages - r.ready("q"); taken*size > 3*connection.BacklogBytes {
			t.Fatalf("%d answers are piled up", taken)
		}
		call[*wire.BasicGetOk](other, &wire.BasicGet{Queue: "q"})
	})
}

func TestUnackedBodiesStayWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tuning := blocklog.DefaultTuning()
		tuning.Budget = 1 << 20
		r := newRig(t, tuning)
		p := r.connect()
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "q"})
		for i := range 500 {
			p.write(publishing("q", i%2 == 0, 20<<10))
			next[*wire.BasicDeliver](p)
		}
		synctest.Wait()
		if r.registry.Env.Blocks.Resident() > tuning.Budget {
			t.Fatalf("%d bytes are in memory", r.registry.Env.Blocks.Resident())
		}
		call[*wire.BasicRecoverOk](p, &wire.BasicRecover{Requeue: true})
		for range 500 {
			next[*wire.BasicDeliver](p)
		}
	})
}
