package queue

import (
	"unsafe"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

// Details is what an operator may want to know of a queue beyond its Stats.
type Details struct {
	// Usage's Resident includes the queue itself.
	blocklog.Usage
	// Changed is when a client or a timer last did something to the queue.
	Changed clock.Time
	// Exclusive and SingleActive are the subscriptions of those kinds, or nil.
	Exclusive, SingleActive *Subscription
	// Receptive says that a consumer is in line for deliveries, and not found full.
	Receptive bool
	// Returned and HighPriority are ready messages, and none is counted in both.
	Returned, HighPriority int
	ParkedBytes            int64
	// DeliveryLimit is how often a message may come back, or negative.
	DeliveryLimit int64
}

// Details changes nothing, and reads nothing from the store.
func (q *Queue) Details() Details {
	q.mu.Lock()
	defer q.mu.Unlock()
	d := Details{
		Usage:     q.logs.Usage(func(l *blocklog.Log) bool { return l.Class() < classParked || isSlot(l) }),
		Changed:   max(q.changed, q.idleSince),
		Receptive: len(q.consumers.tiers) > 0, Returned: len(q.ready.returned), DeliveryLimit: q.rules.deliveryLimit,
	}
	d.Resident += int64(unsafe.Sizeof(*q) + unsafe.Sizeof(*q.logs))
	_, d.ParkedBytes = q.parked.size()
	if all := q.consumers.all; len(all) > 0 && all[0].Exclusive {
		d.Exclusive = new(all[0].Subscription)
	}
	if c := q.consumers.active; c != nil {
		d.SingleActive = new(c.Subscription)
	}
	for l := range q.ready.logs {
		if l.Class() > 0 {
			d.HighPriority += l.Len()
		}
	}
	return d
}
