package bench

import (
	"fmt"
	"time"
)

// fallDue publishes all messages, and measures the first of them falling due.
func (r *run) fallDue() (map[Phase]Result, error) {
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	r.publishing = r.ctx
	r.measuring.Store(true)
	peak := r.watchMemory()
	r.startPublishers().Wait()
	r.pause(r.firstDue() - time.Since(r.began))
	// If publishing took too long, some have fallen due meanwhile.
	gone := int64((time.Since(r.began) - r.firstDue()).Seconds() * float64(r.DueRate))
	pending := r.memory()
	from := r.read(&r.delivered)
	from.at, from.messages = r.began.Add(r.firstDue()), 0
	r.awaitDeliveries()
	result := between(from, r.read(&r.delivered))
	if r.process != nil {
		result.Memory = &Memory{Pending: max(int64(r.Count)-gone, 0), PendingBytes: pending, PeakBytes: max(pending, peak.Load())}
	}
	return map[Phase]Result{PhaseFlow: result}, r.ctx.Err()
}

// dueRank shuffles the order in which messages fall due. Its factor is a prime
// above any count, so each rank comes once.
func (w *Workload) dueRank(sequence uint64) uint64 {
	return sequence * 2_654_435_761 % uint64(w.Count)
}

// firstDue leaves time to publish everything at 80,000 messages a second.
func (w *Workload) firstDue() time.Duration { return time.Duration(w.Count) * time.Second / 80_000 }

// dueCount is how many messages fall due while a run measures.
func (r *run) dueCount() int64 {
	return min(int64(r.Count), max(1, int64(r.config.Duration.Seconds()*float64(r.DueRate))))
}

// countsAsDue checks that a delayed message has not come early, and reports
// whether it is one of those measured.
func (r *run) countsAsDue(c *checker, now time.Duration) (bool, error) {
	const clockSlack = 5 * time.Millisecond
	_, sequence := c.identity()
	if early := c.sent() - now; early > clockSlack {
		return false, fmt.Errorf("delayed message %d came %v early", sequence, early)
	}
	return int64(r.dueRank(sequence)) < r.dueCount(), nil
}
