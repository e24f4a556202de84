package queue

// Counters count what has happened to a queue since the broker started. They
// are plain fields under the queue's lock, so they cost the hot path nothing.
type Counters struct {
	Published                 uint64
	Delivered, DeliveredNoAck uint64
	Got, GotNoAck, GotEmpty   uint64
	Redelivered, Acked        uint64
	DeadLettered, Dropped     uint64
}

func (n *Counters) delivered(c *Consumer, again bool) {
	switch get := c.outbox == nil; {
	case !get && !c.NoAck:
		n.Delivered++
	case !get:
		n.DeliveredNoAck++
	case !c.NoAck:
		n.Got++
	default:
		n.GotNoAck++
	}
	if again {
		n.Redelivered++
	}
}

// Stats is a queue's state at one moment.
type Stats struct {
	Counters
	Ready, Unacked, Parked   int
	ReadyBytes, UnackedBytes int64
	Consumers                int
}

// Stats returns the queue's counts, changing nothing.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	parked, _ := q.parked.size()
	return Stats{
		Counters: q.counters,
		Ready:    q.ready.len(), ReadyBytes: q.ready.bytes(),
		Unacked: q.unacked, UnackedBytes: q.unackedBytes,
		Parked:    parked,
		Consumers: len(q.consumers.all),
	}
}
