package queue

import "time"

// Demand is what a link needs to know in order to bring a queue messages only when they are wanted.
type Demand struct {
	Ready int
	// Consumed says that there is a consumer, and Receptive that one has not been found full.
	Consumed, Receptive bool
	// Gets counts the attempts to get a message, with or without success.
	Gets uint64
	// Expires is for how long the queue may be unused, and negative if there is no limit.
	Expires time.Duration
}

// Demand leaves out the consumers below a priority, and changes nothing.
func (q *Queue) Demand(priority int64) Demand {
	q.mu.Lock()
	defer q.mu.Unlock()
	all, tiers, n := q.consumers.all, q.consumers.tiers, &q.counters
	return Demand{
		Ready:     q.ready.len(),
		Consumed:  len(all) > 0 && all[0].takesDeliveries() && all[0].priority >= priority,
		Receptive: len(tiers) > 0 && tiers[0].priority >= priority,
		Gets:      n.Got + n.GotNoAck + n.GotEmpty,
		Expires:   q.rules.expires,
	}
}
