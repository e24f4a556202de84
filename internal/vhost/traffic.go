package vhost

import "sync/atomic"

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

// Meter is a Traffic that is added to once for a whole run.
type Meter struct{ published, returned, dropped atomic.Uint64 }

// Add adds t to m.
func (m *Meter) Add(t Traffic) {
	m.published.Add(t.Published)
	if t.Returned+t.Dropped > 0 {
		m.returned.Add(t.Returned)
		m.dropped.Add(t.Dropped)
	}
}

// Read returns the counts, which for nil are 0.
func (m *Meter) Read() Traffic {
	if m == nil {
		return Traffic{}
	}
	// In this order no more are unroutable than were published.
	returned, dropped := m.returned.Load(), m.dropped.Load()
	return Traffic{m.published.Load(), returned, dropped}
}

// lastMeter remembers the meter of the exchange that a session last used.
type lastMeter struct {
	meter   *Meter
	name    string
	deletes uint64
}

// TrafficOfRun counts a run that has been routed.
func TrafficOfRun(run []Publication) Traffic {
	t := Traffic{Published: uint64(len(run))}
	for i := range run {
		if p := &run[i]; p.Unroutable && p.Mandatory {
			t.Returned++
		} else if p.Unroutable {
			t.Dropped++
		}
	}
	return t
}

// account counts a run that has been routed, and notes what was unroutable.
func (s *Session) account(run []Publication) {
	for len(run) > 0 {
		name := run[0].Message.Exchange()
		n := 1
		for n < len(run) && run[n].Message.Exchange() == name {
			n++
		}
		t := TrafficOfRun(run[:n])
		s.vhost.traffic.Add(t)
		s.meterOf(name).Add(t)
		if t.Returned+t.Dropped > 0 {
			s.noteUnroutable(run[:n], int(t.Returned+t.Dropped))
		}
		run = run[n:]
	}
}

func (s *Session) meterOf(name string) *Meter {
	v, last := s.vhost, &s.metered
	if last.meter != nil && last.name == name && last.deletes == v.exchangeDeletes.Load() {
		return last.meter
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	x := v.exchanges.Get(name)
	if x == nil {
		return new(Meter)
	}
	m, ok := v.meters.Load(x)
	if !ok {
		m, _ = v.meters.LoadOrStore(x, new(Meter))
	}
	*last = lastMeter{m.(*Meter), x.Name, v.exchangeDeletes.Load()}
	return last.meter
}
