package queue

import "slices"

// Counters count what has happened to a queue since the broker started. They
// are plain fields under the queue's lock, so they cost the hot path nothing.
type Counters struct {
	Published                 uint64
	Delivered, DeliveredNoAck uint64
	Got, GotNoAck, GotEmpty   uint64
	Redelivered, Acked        uint64
	DeadLettered, Dropped     uint64
	Duplicates                uint64
}

func (n *Counters) addDeliveries(other Counters) {
	n.Delivered += other.Delivered
	n.Redelivered += other.Redelivered
	n.Acked += other.Acked
}

// CountDelivery counts a message that went to a consumer, or to a get.
func (n *Counters) CountDelivery(c *Consumer, again bool) {
	switch get := c.recipient == nil; {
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
	// Scheduled messages wait for a retry, or in a delayed exchange.
	Scheduled int
	// Moving messages have left the ready ones, and wait for room to be written elsewhere.
	Moving int
	// WaitingForKey is the ready messages that are known to be behind their keys.
	WaitingForKey int
	// HeldKeys wait for their dead letters.
	HeldKeys int
	// InStreams is Ready for a stream, whose messages are no backlog, and ReadersUnacked
	// what its consumers have yet to acknowledge.
	InStreams, ReadersUnacked int
	// FirstOffset and NextOffset are a stream's.
	FirstOffset, NextOffset uint64
}

// Stats returns the queue's counts, changing nothing.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	stats := q.stats()
	var readers []*Queue
	if q.stream != nil {
		readers = slices.Clone(q.stream.readers)
		stats.addDeliveries(q.stream.retired)
		stats.FirstOffset, stats.NextOffset = q.offsets()
		stats.InStreams = stats.Ready
	}
	q.mu.Unlock()
	for _, r := range readers {
		reader := r.Stats()
		stats.addDeliveries(reader.Counters)
		stats.Consumers += reader.Consumers
		stats.ReadersUnacked += reader.Unacked
	}
	return stats
}

func (q *Queue) stats() Stats {
	parked, _ := q.parked.size()
	stats := Stats{
		Counters: q.counters,
		Ready:    q.ready.len(), ReadyBytes: q.ready.bytes(),
		Unacked: q.unacked, UnackedBytes: q.unackedBytes,
		Parked:    parked,
		Consumers: len(q.consumers.all),
		Scheduled: q.schedule.len(), WaitingForKey: q.ready.len() - q.ready.takeable(),
		HeldKeys: q.keyHolds.len(),
		Moving:   q.moves.waiting(),
	}
	if q.outgoing != nil {
		stats.Moving += q.outgoing.Len()
	}
	if q.Type == Delay {
		stats.Scheduled += stats.Moving
	}
	return stats
}

// Add adds other's counts to n.
func (n *Counters) Add(other *Counters) {
	n.Published += other.Published
	n.Delivered += other.Delivered
	n.DeliveredNoAck += other.DeliveredNoAck
	n.Got += other.Got
	n.GotNoAck += other.GotNoAck
	n.GotEmpty += other.GotEmpty
	n.Redelivered += other.Redelivered
	n.Acked += other.Acked
	n.DeadLettered += other.DeadLettered
	n.Dropped += other.Dropped
	n.Duplicates += other.Duplicates
}
