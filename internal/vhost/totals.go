package vhost

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/queue"
)

// Totals is the sums over one vhost or several. Its counters include deleted
// queues, so they never go down.
type Totals struct {
	queue.Stats
	Traffic           Traffic
	Churn             QueueChurn
	Queues, Exchanges int
}

// Add adds other to t.
func (t *Totals) Add(other *Totals) {
	t.addQueue(&other.Stats)
	t.Traffic.add(other.Traffic)
	t.Churn.add(other.Churn)
	t.Queues += other.Queues
	t.Exchanges += other.Exchanges
}

func (t *Totals) addQueue(s *queue.Stats) {
	t.Counters.Add(&s.Counters)
	t.Ready += s.Ready
	t.Unacked += s.Unacked
	t.InStreams += s.InStreams
	t.ReadersUnacked += s.ReadersUnacked
	t.Scheduled += s.Scheduled
	t.Moving += s.Moving
	t.HeldKeys += s.HeldKeys
	t.ReadyBytes += s.ReadyBytes
	t.UnackedBytes += s.UnackedBytes
	t.Consumers += s.Consumers
}

// Totals sums the vhost's queues. A queue that is deleted meanwhile keeps its
// counters, so it is counted exactly once.
func (v *VHost) Totals() (t Totals) {
	v.mu.RLock()
	t.Counters, t.Traffic, t.Churn = v.retired, v.traffic.Read(), v.churn
	queues := make([]*queue.Queue, 0, len(v.queues))
	for _, q := range v.queues {
		queues = append(queues, q)
	}
	for range v.exchanges.All() {
		t.Exchanges++
	}
	v.mu.RUnlock()
	for _, q := range queues {
		stats := q.Stats()
		t.addQueue(&stats)
		if !isReplyAddress(q.Name) {
			t.Queues++
		}
	}
	return t
}

// Traffic returns what clients have published in the vhost, and looks at no queue.
func (v *VHost) Traffic() Traffic { return v.traffic.Read() }

// ReportQueues has every queue count as changed.
func (v *VHost) ReportQueues() {
	v.mu.RLock()
	queues := slices.Collect(maps.Values(v.queues))
	v.mu.RUnlock()
	for _, q := range queues {
		q.Report()
	}
}

// VHostsAndRetired returns the vhosts in no order, and the counters of those that are deleted.
func (r *Registry) VHostsAndRetired() ([]*VHost, Totals) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.vhosts)), r.retired
}

// Totals sums all vhosts, with the counters of deleted ones.
func (r *Registry) Totals() Totals {
	vhosts, t := r.VHostsAndRetired()
	for _, v := range vhosts {
		t.Add(new(v.Totals()))
	}
	return t
}
