package queue

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

// Activity reports whether the queue has a single active consumer, and if so
// whether that is c.
func (c *Consumer) Activity() (single, active bool) {
	q := c.Queue
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.rules.singleActive, !q.rules.singleActive || q.consumers.active == c
}

// Oldest returns when the oldest ready message was enqueued, or 0. It may read
// a block for each log.
func (q *Queue) Oldest() (oldest clock.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for l := range q.ready.logs {
		// A store that cannot be read is reported by whoever consumes.
		_ = l.Browse(0, func(e *blocklog.Entry, _ uint32) bool {
			oldest = clock.Sooner(oldest, e.Enqueued)
			return false
		})
	}
	if len(q.ready.returned) > 0 {
		first := slices.MinFunc(q.ready.returned, func(a, b returned) int { return cmp.Compare(a.ref.Seq(), b.ref.Seq()) })
		if e := first.ref.Load(); e != nil {
			oldest = clock.Sooner(oldest, e.Enqueued)
		}
	}
	oldest = clock.Sooner(oldest, q.order.oldest())
	q.logs.Report()
	return oldest
}
