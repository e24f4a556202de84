package vhost

import (
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// unroutableKept is how many unroutable messages a vhost remembers.
	unroutableKept = 100
	// unroutableHeaderBytes is the size of the largest headers that it keeps.
	unroutableHeaderBytes = 4 << 10
	// lossLogPause is the least time between two losses that a vhost logs.
	lossLogPause = time.Minute
)

// Origin is who sent a message on its way.
type Origin string

// The origins.
const (
	FromPublisher  Origin = "publish"
	FromDelay      Origin = "delay"
	FromCommit     Origin = "commit"
	FromDeadLetter Origin = "dead_letter"
)

// Unroutable is a message that reached no queue.
type Unroutable struct {
	Origin Origin
	Cause  queue.Cause
	// Queue is where a dead letter died.
	Queue string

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
	// quietUntil is when the next loss may be logged.
	quietUntil clock.Time
}

// add needs the mutex, and returns the slot for the caller to complete.
func (r *unroutables) add(exchange string, m message.Message, now clock.Time) *Unroutable {
	if r.slots == nil {
		r.slots = make([]Unroutable, unroutableKept)
	}
	headers := m.RawHeaders()
	if len(headers) > unroutableHeaderBytes {
		headers = nil
	}
	u := &r.slots[r.count%unroutableKept]
	*u = Unroutable{
		Exchange: append(u.Exchange[:0], exchange...), RoutingKey: append(u.RoutingKey[:0], m.RoutingKey()...),
		Headers: append(u.Headers[:0], headers...), BodySize: m.BodySize(), At: now,
	}
	r.count++
	return u
}

func (a *Access) noteUnroutable(run []Publication, left int) {
	ring := &a.vhost.unroutables
	ring.mu.Lock()
	defer ring.mu.Unlock()
	for i := range run {
		p := &run[i]
		if !p.Unroutable || p.Duplicate {
			continue
		}
		left--
		if left >= unroutableKept {
			continue
		}
		u := ring.add(p.Message.Exchange(), p.Message, a.op.Now)
		u.Origin, u.Cause, u.Mandatory, u.User, u.Connection = FromPublisher, queue.NoRoute, p.Mandatory, a.userName, a.op.Actor.Connection
	}
}

// Lost counts and lists a message whose publisher cannot be told any more.
func (h *host) Lost(l queue.Loss, now clock.Time) {
	v, origin := (*VHost)(h), FromDeadLetter
	if l.Committed {
		origin = FromCommit
	} else if l.Queue == "" {
		origin = FromDelay
	}
	v.traffic.Add(Traffic{Lost: 1})
	v.mu.RLock()
	if x := v.exchanges.Get(l.Exchange); x != nil {
		v.meter(x).Add(Traffic{Lost: 1})
	}
	v.mu.RUnlock()

	ring := &v.unroutables
	ring.mu.Lock()
	u := ring.add(l.Exchange, l.Message, now)
	u.Origin, u.Cause, u.Queue = origin, l.Cause, l.Queue
	logs := now >= ring.quietUntil
	if logs {
		ring.quietUntil = now.Add(lossLogPause)
	}
	ring.mu.Unlock()
	if logs {
		v.registry.config.Logger.Warn().Str("vhost", v.Name).Str("origin", string(origin)).Str("queue", l.Queue).Str("exchange", l.Exchange).
			Str("routing_key", l.Message.RoutingKey()).Str("reason", string(l.Cause)).Uint64("since_start", v.traffic.Read().Lost).
			Msg("a message reached no queue and is dropped; settmq list unroutable shows the latest")
	}
}

// Unroutable returns the latest unroutable messages, latest first.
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
