package amqp

import (
	"bytes"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire"
)

// A pool has room for one large message, and a second overdraws it.
const poolBytes, largeBytes = 2 << 20, 1 << 20

func withPools(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(t, newPooledRig(t, blocklog.DefaultTuning(), commit.NewPool(poolBytes), commit.NewPool(poolBytes)))
	})
}

// lateGetter asks for a message, and reads it only once the test takes the answer before it.
func (r *rig) lateGetter() *peer {
	p := r.dial(0).open(0)
	p.send(&wire.BasicQos{})
	synctest.Wait()
	p.send(&wire.BasicGet{Queue: "q", NoAck: true})
	synctest.Wait()
	return p
}

func TestAGetThatWaitedForMemoryInVainKeepsNone(t *testing.T) {
	withPools(t, func(t *testing.T, r *rig) {
		other, poller := r.connect(), r.connect()
		other.write(bytes.Repeat(publishing("q", false, largeBytes), 3))
		synctest.Wait()
		slow := []*peer{r.lateGetter(), r.lateGetter()}
		poller.send(&wire.BasicGet{Queue: "q", NoAck: true})
		synctest.Wait()
		call[*wire.QueuePurgeOk](other, &wire.QueuePurge{Queue: "q"})
		for _, p := range slow {
			next[*wire.BasicQosOk](p)
			next[*wire.BasicGetOk](p)
		}
		next[*wire.BasicGetEmpty](poller)
		synctest.Wait()
		if r.outgoing.Used() != 0 {
			t.Fatalf("idle connections hold %d bytes", r.outgoing.Used())
		}
	})
}

func TestPublishersOfLargeMessagesTakeTurns(t *testing.T) {
	withPools(t, func(t *testing.T, r *rig) {
		// Each write of these two ends in the middle of a message.
		frames := publishing("nowhere", false, largeBytes)
		head, tail := frames[:len(frames)-1000], frames[len(frames)-1000:]
		steady := []*peer{r.connect(), r.connect()}
		for _, p := range steady {
			p.write(head)
		}
		third := r.connect()
		synctest.Wait()
		third.write(publishing("q", false, largeBytes))
		for range 10 {
			time.Sleep(time.Second)
			for _, p := range steady {
				p.write(tail, head)
			}
		}
		if r.ready("q") != 1 {
			t.Fatal("a publisher still waits while two others have sent ten messages each")
		}
	})
}

func TestThePropertiesOfAnUnfinishedMessageArePaidFor(t *testing.T) {
	withPools(t, func(t *testing.T, r *rig) {
		const channels, size = 10, 100_000
		var properties message.Properties
		properties.Headers.Set(field.Table{{Name: "padding", Value: field.String(string(make([]byte, size)))}})
		p := r.connect()
		for n := uint16(2); n < 2+channels; n++ {
			p.write(method(n, &wire.ChannelOpen{}))
			next[*wire.ChannelOpenOk](p)
			p.write(wire.AppendContentHeader(wire.AppendPublish(nil, n, "", "q", false, false), n, 1, properties.Append(nil)))
		}
		synctest.Wait()
		if r.incoming.Used() < (channels-1)*size {
			t.Fatalf("%d bytes are charged for %d", r.incoming.Used(), channels*size)
		}
		for n := uint16(2); n < 2+channels; n++ {
			p.write(wire.AppendBody(nil, n, []byte{1}, frameMax))
		}
		if r.ready("q") != channels || r.incoming.Used() != 0 {
			t.Fatalf("%d messages have arrived, and %d bytes are still charged", r.ready("q"), r.incoming.Used())
		}
	})
}

func TestAConsumerDoesNotWaitForAWriteThatWasCalledOff(t *testing.T) {
	withPools(t, func(t *testing.T, r *rig) {
		p, publisher := r.connect(), r.connect()
		call[*wire.QueueDeclareOk](p, &wire.QueueDeclare{
			Queue: "quorum", Durable: true, Arguments: field.Table{{Name: "x-queue-type", Value: field.String("quorum")}},
		})
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "quorum", ConsumerTag: "held"})
		call[*wire.BasicConsumeOk](p, &wire.BasicConsume{Queue: "q"})
		r.store.stall()
		publisher.write(publishing("quorum", true, 100_000))
		synctest.Wait()
		publisher.write(publishing("q", false, largeBytes))
		p.hearsNothing()
		p.send(&wire.BasicCancel{ConsumerTag: "held", NoWait: true})
		next[*wire.BasicDeliver](p)
	})
}
