package queue

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// lookAhead is how many messages may wait behind their keys, or hold a key while
// they wait for a retry. With that many waiting, the queue hands out nothing
// further back until some have gone.
const lookAhead = 100_000

// order is x-message-group-header: of the messages that share a key, only the
// oldest, the key's holder, can be delivered. The others are set aside as the
// queue reaches them. They stay in their logs, so nothing here is stored: after
// a restart the queue reaches them again in the same order. A nil *order lets
// every message through.
type order struct {
	header  string
	ready   *ready
	keys    map[string]*key
	holders map[uint64]*key // by sequence number

	arrivals []arrival // of the messages set aside, oldest first; some have left since
	cooling  []freed   // keys whose last ack may not be committed yet
	retrying int       // how many keys are

	// unscanned says that the schedule may hold retries that keys does not know.
	unscanned bool
}

type key struct {
	name     string
	held     bool
	retrying bool          // the holder is in the schedule
	ticket   commit.Ticket // of the cut that has the last holder's ack
	waiting  []returned
}

type freed struct {
	key    *key
	ticket commit.Ticket
}

type arrival struct {
	key *key
	seq uint64
}

func (a arrival) left() bool {
	_, found := slices.BinarySearchFunc(a.key.waiting, a.seq, func(m returned, seq uint64) int { return cmp.Compare(m.rank, seq) })
	return !found
}

// setOrder begins, ends or changes the ordering.
func (q *Queue) setOrder(header string) {
	if old := q.order; old != nil && old.header != header {
		for _, k := range old.keys {
			for len(k.waiting) > 0 {
				q.ready.insert(old.pop(k), false)
			}
		}
		q.order = nil
	}
	if q.order == nil && header != "" {
		q.order = &order{header: header, ready: &q.ready, keys: map[string]*key{}, holders: map[uint64]*key{}, unscanned: true}
	}
}

func (o *order) keyOf(m message.Message) *key {
	name := headerText(m, o.header)
	if name == "" {
		return nil
	}
	if len(name) >= sha256.Size {
		sum := sha256.Sum256([]byte(name))
		name = string(sum[:])
	}
	k := o.keys[name]
	if k == nil {
		k = &key{name: name}
		o.keys[name] = k
	}
	return k
}

// scan finds the keys whose holders wait for a retry.
func (o *order) scan(s *schedule) {
	if o == nil || !o.unscanned {
		return
	}
	if o.unscanned = false; s == nil {
		return
	}
	mark := func(e *blocklog.Entry, _ uint32) bool {
		if k := o.keyOf(e.Message); k != nil {
			k.held = true
			o.setRetrying(k, true)
		}
		return true
	}
	for _, l := range s.slots {
		_ = l.Browse(0, mark) // a store that cannot be read is reported when the slot opens
	}
	for _, m := range s.soon {
		if e := m.ref.Load(); e != nil {
			mark(e, 0)
		}
	}
}

func (o *order) setRetrying(k *key, retrying bool) {
	if retrying && !k.retrying {
		o.retrying++
	} else if !retrying && k.retrying {
		o.retrying--
	}
	k.retrying = retrying
}

// full reports whether the look-ahead is used up.
func (o *order) full() bool { return o != nil && o.ready.aside+o.retrying >= lookAhead }

// admit reports whether a message may be delivered, and otherwise sets it aside.
func (o *order) admit(t *taken) bool {
	seq := t.ref.Seq()
	k := o.holders[seq]
	if k == nil {
		if k = o.keyOf(t.entry.Message); k == nil {
			return true
		}
		if k.held {
			o.setAside(k, returned{ref: t.ref, expires: t.entry.Expires, rank: seq, redelivered: t.redelivered})
			return false
		}
		k.held, o.holders[seq] = true, k
	}
	t.ticket = k.ticket
	return true
}

func (o *order) setAside(k *key, m returned) {
	i := len(k.waiting)
	for i > 0 && k.waiting[i-1].rank > m.rank {
		i-- // it was out when the ordering began
	}
	k.waiting = slices.Insert(k.waiting, i, m)
	o.ready.aside++
	o.ready.asideBytes += m.ref.BodySize()
	if len(o.arrivals) > 2*o.ready.aside+64 {
		o.arrivals = slices.DeleteFunc(o.arrivals, arrival.left)
	}
	o.arrivals = append(o.arrivals, arrival{k, m.rank})
}

func (o *order) pop(k *key) returned {
	m := k.waiting[0]
	k.waiting[0] = returned{}
	k.waiting = k.waiting[1:]
	if o.ready.aside--; o.ready.aside == 0 {
		o.arrivals = nil
	}
	o.ready.asideBytes -= m.ref.BodySize()
	return m
}

// waiting returns the messages that are set aside, in no order.
func (o *order) waiting() (all []returned) {
	if o != nil {
		for _, k := range o.keys {
			all = append(all, k.waiting...)
		}
	}
	return all
}

// oldest returns when the message that has waited longest was enqueued, or 0.
func (o *order) oldest() clock.Time {
	for o != nil && len(o.arrivals) > 0 {
		if first := o.arrivals[0]; !first.left() {
			if e := first.key.waiting[0].ref.Load(); e != nil {
				return e.Enqueued
			}
			break
		}
		o.arrivals = o.arrivals[1:]
	}
	return 0
}

// takeOldest gives up the message that has waited longest, for a length limit.
func (o *order) takeOldest() (taken, bool) {
	for o != nil && len(o.arrivals) > 0 {
		first := o.arrivals[0]
		if o.arrivals = o.arrivals[1:]; first.left() {
			continue
		}
		m := o.pop(first.key)
		if e := m.ref.Load(); e != nil {
			return taken{ref: m.ref, entry: e}, true
		}
		m.ref.Settle()
	}
	return taken{}, false
}

// release passes a key on when its holder leaves the queue for good.
func (o *order) release(op *Op, ref blocklog.Ref) {
	k := o.holders[ref.Seq()]
	if k == nil {
		return
	}
	delete(o.holders, ref.Seq())
	if ref.Log().Durable() {
		k.ticket = op.Env.Committer.Gathering()
	}
	if len(k.waiting) > 0 {
		next := o.pop(k)
		o.holders[next.rank] = k
		o.ready.insert(next, false)
		return
	}
	o.free(k)
	for len(o.cooling) > 0 && op.Env.Committer.Done(o.cooling[0].ticket) {
		if k := o.cooling[0].key; !k.held && k.ticket == o.cooling[0].ticket && o.keys[k.name] == k {
			delete(o.keys, k.name)
		}
		o.cooling[0] = freed{}
		o.cooling = o.cooling[1:]
	}
}

// free leaves a key known until its last ack is committed.
func (o *order) free(k *key) {
	k.held, k.waiting = false, nil
	o.cooling = append(o.cooling, freed{k, k.ticket})
}

// suspend keeps a key held while its holder is in the schedule, where it gets
// another sequence number.
func (o *order) suspend(ref blocklog.Ref) {
	if o == nil {
		return
	}
	if k := o.holders[ref.Seq()]; k != nil {
		delete(o.holders, ref.Seq())
		o.setRetrying(k, true)
	}
}

// resume makes a retry that is due its key's holder again.
func (o *order) resume(ref blocklog.Ref, m message.Message) {
	if o == nil {
		return
	}
	if k := o.keyOf(m); k != nil && (k.retrying || !k.held) {
		k.held, o.holders[ref.Seq()] = true, k
		o.setRetrying(k, false)
	}
}

// purge drops what waits, and frees every key but those out with a consumer.
func (o *order) purge() {
	if o == nil {
		return
	}
	for _, m := range o.ready.returned {
		delete(o.holders, m.ref.Seq())
	}
	out := make(map[*key]bool, len(o.holders))
	for _, k := range o.holders {
		out[k] = true
	}
	for _, k := range o.keys {
		for len(k.waiting) > 0 {
			o.pop(k).ref.Settle()
		}
		if o.setRetrying(k, false); k.held && !out[k] {
			o.free(k)
		}
	}
}
