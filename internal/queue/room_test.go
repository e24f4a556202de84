package queue_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/persistence"
)

// A parked letter has to leave before the next can be parked on a full disk. Here its
// retry comes while another operation is at that next one.
func TestAMoveLeftToAnOperationThatFindsNoRoomIsNotForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const margin = 16 << 20
		var room atomic.Int64
		var meanwhile atomic.Pointer[func()]
		room.Store(1 << 30)
		c := newCore(t, persistence.NewMemory(), blocklog.DefaultTuning())
		c.committer.SetLimits(commit.Limits{DiskMargin: margin, DiskRoom: func() int64 {
			if f := meanwhile.Swap(nil); f != nil {
				(*f)()
			}
			return room.Load()
		}})
		c.declare("q", field.Table{
			{Name: "x-queue-type", Value: field.String("quorum")},
			{Name: "x-overflow", Value: field.String("reject-publish")},
			{Name: "x-dead-letter-strategy", Value: field.String("at-least-once")},
			{Name: "x-dead-letter-exchange", Value: field.String("")},
			{Name: "x-dead-letter-routing-key", Value: field.String("dead")},
		})
		c.session.Publish(c.runOf(2, 10, true))
		reject := func(during func()) {
			d, _, err := c.session.Get("q", false)
			c.must(err)
			c.must(c.committer.Flush())
			synctest.Wait()
			meanwhile.Store(&during)
			c.do(func(op *queue.Op) { op.Settle([]queue.Receipt{d.Receipt}, queue.Reject) })
		}
		reject(func() {})
		c.declare("dead", nil)
		room.Store(-margin / 16 * 5)
		reject(func() { c.clock.Advance(time.Second) })

		for range 10 {
			time.Sleep(time.Second)
			c.clock.Advance(time.Second)
		}
		if n := c.statsOf("dead").Ready; n != 1 {
			t.Fatalf("%d dead letters have reached the empty queue, want 1", n)
		}
	})
}
