package amqp

import (
	"bytes"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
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
		if synctest.Wait(); r.outgoing.Used() != 0 {
			t.Fatalf("idle connections hold %d bytes", r.outgoing.Used())
		}
	})
}
