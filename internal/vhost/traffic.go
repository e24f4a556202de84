package vhost

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
)

// Traffic counts the messages that clients have published.
type Traffic struct {
	Published uint64
	// Returned and Dropped are the unroutable ones, mandatory or not.
	Returned, Dropped uint64
}

func (t *Traffic) add(other Traffic) {
	t.Published += other.Published
	t.Returned += other.Returned
	t.Dropped += other.Dropped
}

// meter is a Traffic that is added to once for a whole run.
type meter struct{ published, returned, dropped atomic.Uint64 }

func (m *meter) add(t Traffic) {
	if m.published.Add(t.Published); t.Returned+t.Dropped > 0 {
		m.returned.Add(t.Returned)
		m.dropped.Add(t.Dropped)
	}
}

func (m *meter) read() Traffic {
	if m == nil {
		return Traffic{}
	}
	// In this order no more are unroutable than were published.
	returned, dropped := m.returned.Load(), m.dropped.Load()
	return Traffic{m.published.Load(), returned, dropped}
}

// lastMeter remembers the meter of the exchange that a session last used.
type lastMeter struct {
	meter   *meter
	name    string
	deletes uint64
}

// account counts a run that has been routed, and notes what was unroutable.
func (s *Session) account(run []Publication) {
	for len(run) > 0 {
		name := run[0].Message.Exchange()
		var t Traffic
		n := 0
		for ; n < len(run) && run[n].Message.Exchange() == name; n++ {
			if p := &run[n]; p.Unroutable && p.Mandatory {
				t.Returned++
			} else if p.Unroutable {
				t.Dropped++
			}
		}
		t.Published = uint64(n)
		s.vhost.traffic.add(t)
		s.meterOf(name).add(t)
		if t.Returned+t.Dropped > 0 {
			s.noteUnroutable(run[:n], int(t.Returned+t.Dropped))
		}
		run = run[n:]
	}
}

func (s *Session) meterOf(name string) *meter {
	v, last := s.vhost, &s.metered
	if last.meter != nil && last.name == name && last.deletes == v.exchangeDeletes.Load() {
		return last.meter
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	x := v.exchanges.Get(name)
	if x == nil {
		return new(meter)
	}
	m, ok := v.meters.Load(x)
	if !ok {
		m, _ = v.meters.LoadOrStore(x, new(meter))
	}
	*last = lastMeter{m.(*meter), x.Name, v.exchangeDeletes.Load()}
	return last.meter
}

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

// Totals is the sums over one vhost or several. Its counters include deleted
// queues, so they never go down.
type Totals struct {
	queue.Stats
	Traffic           Traffic
	Queues, Exchanges int
}

// Add adds other to t.
func (t *Totals) Add(other *Totals) {
	t.addQueue(&other.Stats)
	t.Traffic.add(other.Traffic)
	t.Queues += other.Queues
	t.Exchanges += other.Exchanges
}

func (t *Totals) addQueue(s *queue.Stats) {
	t.Counters.Add(&s.Counters)
	t.Ready += s.Ready
	t.Unacked += s.Unacked
	t.Scheduled += s.Scheduled
	t.ReadyBytes += s.ReadyBytes
	t.UnackedBytes += s.UnackedBytes
	t.Consumers += s.Consumers
}

// Totals sums the vhost's queues. A queue that is deleted meanwhile keeps its
// counters, so it is counted exactly once.
func (v *VHost) Totals() (t Totals) {
	v.mu.RLock()
	t.Counters, t.Traffic = v.retired, v.traffic.read()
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
		if t.addQueue(&stats); !isReplyAddress(q.Name) {
			t.Queues++
		}
	}
	return t
}

// Totals sums all vhosts, with the counters of deleted ones.
func (r *Registry) Totals() Totals {
	r.mu.RLock()
	t := r.retired
	vhosts := make([]*VHost, 0, len(r.vhosts))
	for _, v := range r.vhosts {
		vhosts = append(vhosts, v)
	}
	r.mu.RUnlock()
	for _, v := range vhosts {
		t.Add(new(v.Totals()))
	}
	return t
}
