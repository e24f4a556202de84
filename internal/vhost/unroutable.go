package vhost

import (
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/clock"
)

const (
	// unroutableKept is how many unroutable publishes a vhost remembers.
	unroutableKept = 100
	// unroutableHeaderBytes is the size of the largest headers that it keeps.
	unroutableHeaderBytes = 4 << 10
)

// Unroutable is a publish that reached no queue.
type Unroutable struct {
	Exchange, RoutingKey []byte
	// Headers is the encoded table, or nothing if that is too large.
	Headers          []byte
	BodySize         int
	Mandatory        bool
	User, Connection string
	At               clock.Time
}

// unroutables is a ring whose slots keep their buffers, so that a flood of
// unroutable messages allocates nothing.
type unroutables struct {
	mu    sync.Mutex
	slots []Unroutable
	count int
}

func (s *Session) noteUnroutable(run []Publication, left int) {
	if s.clientName == "" && s.client != nil {
		s.clientName = s.client.Name()
	}
	ring := &s.vhost.unroutables
	ring.mu.Lock()
	defer ring.mu.Unlock()
	if ring.slots == nil {
		ring.slots = make([]Unroutable, unroutableKept)
	}
	for i := range run {
		p := &run[i]
		if !p.Unroutable {
			continue
		}
		if left--; left >= unroutableKept {
			continue
		}
		headers := p.Message.RawHeaders()
		if len(headers) > unroutableHeaderBytes {
			headers = nil
		}
		u := &ring.slots[ring.count%unroutableKept]
		*u = Unroutable{
			append(u.Exchange[:0], p.Message.Exchange()...), append(u.RoutingKey[:0], p.Message.RoutingKey()...),
			append(u.Headers[:0], headers...), p.Message.BodySize(), p.Mandatory, s.userName, s.clientName, s.op.Now,
		}
		ring.count++
	}
}

// Unroutable returns the latest unroutable publishes, latest first.
func (v *VHost) Unroutable() (latest []Unroutable) {
	ring := &v.unroutables
	ring.mu.Lock()
	defer ring.mu.Unlock()
	for i := ring.count - 1; i >= max(ring.count-unroutableKept, 0); i-- {
		u := ring.slots[i%unroutableKept]
		u.Exchange, u.RoutingKey, u.Headers = slices.Clone(u.Exchange), slices.Clone(u.RoutingKey), slices.Clone(u.Headers)
		latest = append(latest, u)
	}
	return latest
}
