package queue_test

import (
	"fmt"
	"testing"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/persistence"
)

func selecting(text string) queue.Subscription {
	return queue.Subscription{Tag: text, Prefetch: 100, Arguments: field.Table{}.With("x-selector", field.String(text))}
}

// BenchmarkSelectorsShareAQueue has each message wanted by one of so many selectors. With
// none, one consumer takes all.
func BenchmarkSelectorsShareAQueue(b *testing.B) {
	for _, selectors := range []int{0, 1, 10, 100} {
		b.Run(fmt.Sprint(selectors), func(b *testing.B) {
			c := newCore(b, persistence.NewMemory(), blocklog.DefaultTuning())
			c.declare("q", nil)
			if selectors == 0 {
				c.consume("q", selecting(""), c.outbox.NewLimiter())
			}
			for i := range selectors {
				c.consume("q", selecting(fmt.Sprintf("n * (n + 1) / 2 %% %d = %d", selectors, i)), c.outbox.NewLimiter())
			}
			for n := 0; n < b.N; n += 500 {
				c.publishNumbered(n, n+500, false)
				c.drain()
			}
		})
	}
}

// BenchmarkUnwantedBacklog is a selector's first pass through a backlog, and the messages
// that it wants after that.
func BenchmarkUnwantedBacklog(b *testing.B) {
	for _, depth := range []int{100_000, 1_000_000} {
		c := newCore(b, persistence.NewMemory(), blocklog.DefaultTuning())
		c.declare("q", nil)
		c.publishNumbered(0, depth, true)
		subscribe := func() *queue.Consumer {
			consumer := c.consume("q", selecting(fmt.Sprint("n >= ", depth)), c.outbox.NewLimiter())
			c.drain()
			return consumer
		}
		b.Run(fmt.Sprint("pass/", depth), func(b *testing.B) {
			for b.Loop() {
				c.session.Cancel(subscribe())
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*depth), "ns/message")
			b.ReportMetric(float64(c.registry.Env.Blocks.Resident()), "resident-bytes")
		})
		subscribe()
		b.Run(fmt.Sprint("behind/", depth), func(b *testing.B) {
			for n := 0; n < b.N; n += 500 {
				c.publishNumbered(depth, depth+500, true)
				c.drain()
			}
		})
	}
}
