package vhost

import (
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// unroutableKept is how many groups of unroutable messages a vhost remembers.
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

// Unroutable is the latest of a group of messages that reached no queue. They have all but
// their headers, sizes, connections and times in common.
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
	First, At        clock.Time
	Count            uint64
}

// unroutableGroup is what the messages of a group have in common.
type unroutableGroup struct {
	origin                            Origin
	cause                             queue.Cause
	exchange, routingKey, queue, user string
	mandatory                         bool
}

// unroutables keeps the groups that have had a message most lately. Its slots keep their
// buffers, so that a flood of unroutable messages allocates nothing.
type unroutables struct {
	mu     sync.Mutex
	seed   maphash.Seed
	hashes []uint64 // of each slot's group
	slots  []unroutableSlot
	turns  uint64
	// quietUntil is when the next loss may be logged.
	quietUntil clock.Time
}

type unroutableSlot struct {
	Unroutable
	turn uint64 // of its latest message
}

// add needs the mutex, and returns the group's slot for the caller to complete.
func (r *unroutables) add(g unroutableGroup, m message.Message, now clock.Time) *Unroutable {
	if r.slots == nil {
		r.seed = maphash.MakeSeed()
	}
	g.routingKey = m.RoutingKey()
	hash := maphash.Comparable(r.seed, g)
	i := slices.Index(r.hashes, hash)
	if i < 0 {
		i = r.vacate()
		u := &r.slots[i].Unroutable
		r.hashes[i], *u = hash, Unroutable{
			Origin: g.origin, Cause: g.cause, Queue: g.queue, User: g.user, Mandatory: g.mandatory, First: now,
			Exchange: append(u.Exchange[:0], g.exchange...), RoutingKey: append(u.RoutingKey[:0], g.routingKey...), Headers: u.Headers,
		}
	}
	headers := m.RawHeaders()
	if len(headers) > unroutableHeaderBytes {
		headers = nil
	}
	r.turns++
	slot := &r.slots[i]
	slot.Headers, slot.BodySize, slot.At, slot.turn = append(slot.Headers[:0], headers...), m.BodySize(), now, r.turns
	slot.Count++
	return &slot.Unroutable
}

// vacate returns a new slot, or else the one that has gone longest without a message.
func (r *unroutables) vacate() (oldest int) {
	if len(r.slots) < unroutableKept {
		r.slots, r.hashes = append(r.slots, unroutableSlot{}), append(r.hashes, 0)
		return len(r.slots) - 1
	}
	for i := range r.slots {
		if r.slots[i].turn < r.slots[oldest].turn {
			oldest = i
		}
	}
	return oldest
}

func (a *Access) noteUnroutable(run []Publication) {
	groups := &a.vhost.unroutables
	groups.mu.Lock()
	defer groups.mu.Unlock()
	for i := range run {
		p := &run[i]
		if !p.Unroutable || p.Duplicate {
			continue
		}
		group := unroutableGroup{origin: FromPublisher, cause: queue.NoRoute, exchange: p.Message.Exchange(), user: a.userName, mandatory: p.Mandatory}
		groups.add(group, p.Message, a.op.Now).Connection = a.op.Actor.Connection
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

	groups := &v.unroutables
	groups.mu.Lock()
	groups.add(unroutableGroup{origin: origin, cause: l.Cause, exchange: l.Exchange, queue: l.Queue}, l.Message, now)
	logs := now >= groups.quietUntil
	if logs {
		groups.quietUntil = now.Add(lossLogPause)
	}
	groups.mu.Unlock()
	if logs {
		v.registry.config.Logger.Warn().Str("vhost", v.Name).Str("origin", string(origin)).Str("queue", l.Queue).Str("exchange", l.Exchange).
			Str("routing_key", l.Message.RoutingKey()).Str("reason", string(l.Cause)).Uint64("since_start", v.traffic.Read().Lost).
			Msg("a message reached no queue and is dropped; settmq list unroutable shows the latest")
	}
}

// Unroutable returns the latest groups of unroutable messages, latest first.
func (v *VHost) Unroutable() (latest []Unroutable) {
	groups := &v.unroutables
	groups.mu.Lock()
	defer groups.mu.Unlock()
	for _, slot := range slices.SortedFunc(slices.Values(groups.slots), func(a, b unroutableSlot) int { return cmp.Compare(b.turn, a.turn) }) {
		u := slot.Unroutable
		u.Exchange, u.RoutingKey, u.Headers = slices.Clone(u.Exchange), slices.Clone(u.RoutingKey), slices.Clone(u.Headers)
		latest = append(latest, u)
	}
	return latest
}
