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
// a block for each log, and holds no lock meanwhile.
func (q *Queue) Oldest() (oldest clock.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.logs.Report()
	var loose []blocklog.Ref
	if len(q.ready.returned) > 0 {
		loose = append(loose, slices.MinFunc(q.ready.returned, func(a, b returned) int { return cmp.Compare(a.ref.Seq(), b.ref.Seq()) }).ref)
	}
	if k := q.order.oldestAside(); k != nil {
		loose = append(loose, k.waiting[0].ref)
	}
	for _, l := range slices.Collect(q.ready.logs) {
		head, ok := l.KnownHead()
		if !ok {
			head, _ = firstWaiting(l)
		}
		oldest = clock.Sooner(oldest, head.Enqueued)
	}
	for _, ref := range loose {
		if e := q.loadUnlocking(ref); e != nil {
			oldest = clock.Sooner(oldest, e.Enqueued)
		}
	}
	return oldest
}

// firstWaiting returns the first message of a log that is unread or passed over. It
// gives up the queue's lock to read the store.
func firstWaiting(l *blocklog.Log) (first blocklog.Entry, ok bool) {
	// A store that cannot be read is reported by whoever consumes.
	_ = l.BrowseUnlocking(0, func(e *blocklog.Entry, _ uint32) bool {
		first, ok = *e, true
		return false
	})
	return first, ok
}
