package queue_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/vhost"
	"github.com/settmq/settmq/persistence/diskstore"
)

// BenchmarkDecision times a published decision about one of so many messages of 256 B on disk,
// picked at random, up to its sync. work-ns/op is the part before the sync, and heap-MiB all that
// the process held once they were published. The store has been reopened since, so no message is in
// memory. Run it with -benchtime 500x, which is half of the smaller backlog.
func BenchmarkDecision(b *testing.B) {
	half := halfExchange
	half.Arguments = half.Arguments.With("x-check-interval", field.Int(3_600_000))
	for _, kind := range []struct {
		def exchange.Definition
		d   message.Decision
	}{{delayedExchange, message.Cancel}, {half, message.Commit}} {
		for _, n := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprint(kind.d, "/", n), func(b *testing.B) {
				dir := b.TempDir()
				c := newCore(b, openDisk(b, dir), blocklog.DefaultTuning()).holding(kind.def)
				random := rand.New(rand.NewPCG(1, 2))
				began := time.Now()
				c.hold(0, n, 256, func(int) time.Duration { return time.Hour + time.Duration(random.Int64N(int64(24*time.Hour))) })
				filling := time.Since(began)
				var memory runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&memory)
				c.must(c.committer.Close())
				c.must(c.store.Close())
				c.store = openDisk(b, dir)
				c.open(c.clock.Now())
				b.Cleanup(func() {
					c.must(c.committer.Close())
					c.must(c.store.Close())
				})
				c.clock.Advance(0)

				next, work := 0, time.Duration(0)
				for b.Loop() {
					next = (next + 618_033) % n // no factor in common with n, so no id comes twice
					began := time.Now()
					c.session.Publish([]vhost.Publication{decision(strconv.Itoa(next), kind.d)})
					work += time.Since(began)
					c.must(c.committer.Flush())
				}
				if found := c.holdStats().Decided[kind.d]; found != uint64(b.N) {
					b.Skipf("only %d of %d decisions found a message; give -benchtime 500x", found, b.N)
				}
				b.ReportMetric(float64(work)/float64(b.N), "work-ns/op")
				b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
				b.ReportMetric(float64(n)/filling.Seconds(), "filled/s")
			})
		}
	}
}

// BenchmarkDelaying times storing a delayed message of 256 B, with a key in the index and without.
func BenchmarkDelaying(b *testing.B) {
	for _, indexed := range []bool{false, true} {
		b.Run(fmt.Sprint("message_id=", indexed), func(b *testing.B) {
			c := newCore(b, openDisk(b, b.TempDir()), blocklog.DefaultTuning()).holding(delayedExchange)
			var run []vhost.Publication
			id, body := "", string(make([]byte, 256))
			for i := 0; b.Loop(); i++ {
				if indexed {
					id = strconv.Itoa(i)
				}
				run = append(run, toKeep(id, body, time.Hour))
				if len(run) == 500 {
					c.session.Publish(run)
					run = run[:0]
				}
			}
		})
	}
}

func openDisk(b *testing.B, dir string) *diskstore.Disk {
	store, err := diskstore.Open(dir, diskstore.Options{})
	if err != nil {
		b.Fatal(err)
	}
	return store
}
