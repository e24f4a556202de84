package vhost

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/queue"
)

// Traffic counts the messages that clients have published.
type Traffic struct {
	Published uint64
	// Returned and Dropped are the unroutable ones, mandatory or not.
	Returned, Dropped uint64
	// Duplicates are those that a deduplicating exchange has kept from every queue.
	Duplicates uint64
	// Lost counts the dead letters and delayed messages that reached no queue. They are
	// not among the others.
	Lost uint64
}

func (t *Traffic) add(other Traffic) {
	t.Published += other.Published
	t.Returned += other.Returned
	t.Dropped += other.Dropped
	t.Duplicates += other.Duplicates
	t.Lost += other.Lost
}

// Meter is a Traffic that is added to once for a whole run.
type Meter struct{ published, returned, dropped, duplicates, lost atomic.Uint64 }

// Add adds t to m.
func (m *Meter) Add(t Traffic) {
	m.published.Add(t.Published)
	if t != (Traffic{Published: t.Published}) {
		m.duplicates.Add(t.Duplicates)
		m.lost.Add(t.Lost)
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
	returned, dropped, duplicates := m.returned.Load(), m.dropped.Load(), m.duplicates.Load()
	return Traffic{m.published.Load(), returned, dropped, duplicates, m.lost.Load()}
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
		switch p := &run[i]; {
		case !p.Unroutable:
		case p.Duplicate:
			t.Duplicates++
		case p.Mandatory:
			t.Returned++
		default:
			t.Dropped++
		}
	}
	return t
}

// account counts a run that has been routed, and notes what was unroutable.
func (a *Access) account(run []Publication, routed *queue.Routed) {
	published := &a.registry.published[a.protocol]
	published.add(run, routed)
	for len(run) > 0 {
		name := run[0].Message.Exchange()
		n := 1
		for n < len(run) && run[n].Message.Exchange() == name {
			n++
		}
		t := TrafficOfRun(run[:n])
		a.vhost.traffic.Add(t)
		a.meterOf(name).Add(t)
		if t.Returned+t.Dropped > 0 {
			published.addUnroutable(t)
			a.noteUnroutable(run[:n])
		}
		run = run[n:]
	}
}

func (a *Access) meterOf(name string) *Meter {
	v, last := a.vhost, &a.metered
	if last.meter != nil && last.name == name && last.deletes == v.exchangeDeletes.Load() {
		return last.meter
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	x := v.exchanges.Get(name)
	if x == nil {
		return new(Meter)
	}
	*last = lastMeter{v.meter(x), x.Name, v.exchangeDeletes.Load()}
	return last.meter
}

// meter needs the vhost's lock.
func (v *VHost) meter(x *Exchange) *Meter {
	m, ok := v.meters.Load(x)
	if !ok {
		m, _ = v.meters.LoadOrStore(x, new(Meter))
	}
	return m.(*Meter)
}
