package vhost

import (
	"strings"
	"sync/atomic"

	"github.com/settmq/settmq/internal/queue"
)

// Protocols are the names under which what clients do is counted. As in RabbitMQ, the first
// also stands for the HTTP API and for the broker's own clients.
var Protocols = [...]string{"amqp091", "amqp10", "mqtt310", "mqtt311", "mqtt50", "stomp"}

// protocolIndex takes the Protocol of a Description.
func protocolIndex(described string) uint8 {
	described = strings.TrimPrefix(described, "Web ")
	for i, prefix := range [len(Protocols)]string{"AMQP 0", "AMQP 1", "MQTT 3-1$", "MQTT 3-1-1", "MQTT 5", "STOMP"} {
		if strings.HasPrefix(described+"$", prefix) {
			return uint8(i)
		}
	}
	return 0
}

// QueueTypes are those by which Taken counts.
var QueueTypes = [...]queue.Type{queue.Classic, queue.Quorum, queue.Stream}

// Taken counts deliveries, gets and acks by the type of their queue.
type Taken [len(QueueTypes)]queue.Counters

// From returns the counters for the type of q.
func (t *Taken) From(q *queue.Queue) *queue.Counters {
	switch q.Type {
	case queue.Quorum:
		return &t[1]
	case queue.Stream:
		return &t[2]
	}
	return &t[0]
}

func (t *Taken) add(other *Taken) {
	for i := range t {
		t[i].Add(&other[i])
	}
}

// SizeBounds are the largest bodies in each class of Flow.Sizes but the last.
var SizeBounds = [...]int{100, 1e3, 1e4, 1e5, 1e6, 1e7, 5e7, 1e8}

// Flow is what the clients of one protocol have done since the start.
type Flow struct {
	// Sizes counts the published messages by the size of their bodies, which are Bytes in all.
	Sizes [len(SizeBounds) + 1]uint64
	Bytes uint64
	// Routed counts each copy.
	Routed, Returned, Dropped uint64
	// Confirmable counts the publishes that have asked for a confirm.
	Confirmable, Confirmed int64
	Taken                  Taken
	// Connections is how many there have been.
	Connections int64
	// Publishers and Consumers are the present ones.
	Publishers, Consumers int
}

// Published returns the sum of Sizes.
func (f *Flow) Published() (n uint64) {
	for _, count := range f.Sizes {
		n += count
	}
	return n
}

func (f *Flow) addClient(d *Description) {
	f.Connections++
	f.Confirmable += d.Confirmed + int64(d.Unconfirmed)
	f.Confirmed += d.Confirmed
	f.Taken.add(&d.Taken)
}

// publishMeter is the part of a Flow that is added to once for a whole run.
type publishMeter struct {
	sizes                            [len(SizeBounds) + 1]atomic.Uint64
	bytes, routed, returned, dropped atomic.Uint64
}

// add counts a run that has been enqueued.
func (m *publishMeter) add(run []Publication, routed *queue.Routed) {
	var sizes [len(m.sizes)]uint64
	var bytes, copies int
	for i := range run {
		size, class := run[i].Message.BodySize(), 0
		for class < len(SizeBounds) && size > SizeBounds[class] {
			class++
		}
		sizes[class]++
		bytes, copies = bytes+size, copies+routed.Copies(i)
	}
	for class, n := range sizes {
		if n > 0 {
			m.sizes[class].Add(n)
		}
	}
	m.bytes.Add(uint64(bytes))
	m.routed.Add(uint64(copies))
}

func (m *publishMeter) addUnroutable(t Traffic) {
	m.returned.Add(t.Returned)
	m.dropped.Add(t.Dropped)
}

// Flows returns that of each of the Protocols.
func (r *Registry) Flows() [len(Protocols)]Flow {
	r.mu.RLock()
	flows := r.departedFlows
	sessions := make([]*Access, 0, len(r.sessions))
	for s := range r.sessions {
		sessions = append(sessions, s)
	}
	r.mu.RUnlock()
	for _, s := range sessions {
		d := s.client.Describe()
		f := &flows[protocolIndex(d.Protocol)]
		f.addClient(&d)
		f.Publishers, f.Consumers = f.Publishers+d.Publishers, f.Consumers+d.Consumers
	}
	for i := range flows {
		f, m := &flows[i], &r.published[i]
		// In this order no more are unroutable than were published.
		f.Returned, f.Dropped, f.Routed, f.Bytes = m.returned.Load(), m.dropped.Load(), m.routed.Load(), m.bytes.Load()
		for class := range f.Sizes {
			f.Sizes[class] = m.sizes[class].Load()
		}
	}
	return flows
}

// CountTaken is for a session that has no client to describe it.
func (a *Access) CountTaken(t *Taken) {
	r := a.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	r.departedFlows[a.protocol].Taken.add(t)
}
