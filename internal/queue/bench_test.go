package queue_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence"
	"github.com/settmq/settmq/persistence/diskstore"
)

// runOf returns n publications of one message to the queue "q".
func (c *core) runOf(n, size int, persistent bool) []vhost.Publication {
	var p message.Properties
	if persistent {
		p.DeliveryMode.Set(2)
	}
	m, err := message.New(message.Envelope{RoutingKey: "q"}, p.Append(nil), make([]byte, size))
	c.must(err)
	run := make([]vhost.Publication, n)
	for i := range run {
		run[i].Message = m
	}
	return run
}

// receipts appends the receipts of all that the consumers have been given.
func (c *core) receipts(into []queue.Receipt) []queue.Receipt {
	c.receive(func(d *queue.Delivery) { into = append(into, d.Receipt) })
	return into
}

func consumedQueue(b *testing.B, store persistence.Store) *core {
	c := newCore(b, store, blocklog.DefaultTuning())
	c.declare("q", nil)
	c.consume("q", queue.Subscription{Tag: "c"}, c.outbox.NewLimiter())
	return c
}

// cycle times runs that are published, delivered and acknowledged. An operation
// is one run.
func (c *core) cycle(b *testing.B, run []vhost.Publication, commit bool) {
	var receipts []queue.Receipt
	b.ReportAllocs()
	for b.Loop() {
		c.session.Publish(run)
		if commit {
			c.must(c.committer.Flush())
		}
		receipts = c.receipts(receipts[:0])
		if len(receipts) != len(run) {
			b.Fatalf("%d of %d delivered", len(receipts), len(run))
		}
		c.session.Op().SettleInSteps(receipts, queue.Ack)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(run)), "ns/message")
}

func BenchmarkEnqueueDeliverAck(b *testing.B) {
	for _, persistent := range []bool{false, true} {
		for _, n := range []int{1, 256} {
			b.Run(fmt.Sprintf("persistent=%t/run=%d", persistent, n), func(b *testing.B) {
				c := consumedQueue(b, persistence.NewMemory())
				c.cycle(b, c.runOf(n, 16, persistent), false)
			})
		}
	}
}

// Each run of 1 KiB messages is synced before it is acknowledged.
func BenchmarkCommit(b *testing.B) {
	for _, n := range []int{1, 1000} {
		b.Run(fmt.Sprint("memory/run=", n), func(b *testing.B) {
			c := consumedQueue(b, persistence.NewMemory())
			c.cycle(b, c.runOf(n, 1024, true), true)
		})
		b.Run(fmt.Sprint("disk/run=", n), func(b *testing.B) {
			disk, err := diskstore.Open(b.TempDir(), diskstore.Options{})
			if err != nil {
				b.Fatal(err)
			}
			c := consumedQueue(b, disk)
			c.cycle(b, c.runOf(n, 1024, true), true)
		})
	}
}

// The cost of a requeue must not follow the number of unacknowledged messages.
func BenchmarkRequeue(b *testing.B) {
	for _, unacked := range []int{100, 100_000} {
		b.Run(fmt.Sprint("unacked=", unacked), func(b *testing.B) {
			c := consumedQueue(b, persistence.NewMemory())
			c.session.Publish(c.runOf(unacked, 16, false))
			receipts, r := c.receipts(nil), rand.New(rand.NewPCG(1, 0))
			b.ReportAllocs()
			for b.Loop() {
				i := r.IntN(unacked)
				c.session.Op().SettleInSteps(receipts[i:i+1], queue.Requeue)
				if again := c.receipts(receipts[i:i]); len(again) != 1 {
					b.Fatalf("%d came back", len(again))
				}
			}
		})
	}
}
