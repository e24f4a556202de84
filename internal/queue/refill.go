package queue

import (
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/blocklog"
)

// refills finds messages that an order has passed over. One round reads on from the
// first that any empty key may have, until each of those keys has its fill. Other
// keys take theirs on the way, so keys that advance together are read for once.
type refills struct {
	empty   []*key // with no holder, and messages that are passed over
	served  []*key // by the present round
	filling int    // how many of those still want more

	round        uint32
	from, cursor uint64 // where the round began, and where it stands
}

func (o *order) wantsRefill() bool { return o != nil && (o.filling > 0 || len(o.empty) > 0) }

func (o *order) pass(k *key, ref blocklog.Ref) {
	seq := ref.Seq()
	if k.passedTo == 0 {
		k.passedFrom = seq
	}
	k.passedFrom, k.passedTo = min(k.passedFrom, seq), max(k.passedTo, seq)
	if seq < o.cursor {
		o.skip(k)
	}
	o.queue.twins.forget(seq)
	ref.Pass()
}

// skip takes a key out of the present round, which has left a message of it behind.
func (o *order) skip(k *key) {
	k.skippedIn = o.round
	if k.filling && !k.held {
		o.empty = append(o.empty, k)
	}
	o.filled(k)
}

func (o *order) filled(k *key) {
	if k.filling {
		k.filling = false
		o.filling--
	}
}

func (o *order) beginRound() bool {
	o.round++
	o.served, o.empty, o.from = o.empty, nil, 1<<64-1
	for _, k := range o.served {
		if !k.held && k.passedTo != 0 && !k.filling {
			k.filling, o.from = true, min(o.from, k.passedFrom)
			o.filling++
		}
	}
	if o.filling == 0 {
		o.served, o.from = nil, 0
	}
	o.cursor = o.from
	return o.filling > 0
}

// endRound comes after the last message. What the keys still miss has been removed.
func (o *order) endRound() {
	for _, k := range o.served {
		if k.filling {
			k.passedTo = 0
			o.filled(k)
			if !k.held {
				o.free(k)
			}
		}
	}
}

// refill takes one step of finding messages for the keys that are empty.
func (q *Queue) refill(op *Op) {
	o := q.order
	for work := (step{}); !work.spent() && (o.filling > 0 || o.beginRound()); {
		l, e, known := q.ready.firstPassed(o.cursor)
		if !known {
			return
		}
		if e == nil || (q.ready.unpassFrom != 0 && e.Seq >= q.ready.unpassFrom) {
			o.endRound()
			continue
		}
		target, state := q.feed.target(op, e)
		if state == notRead {
			return
		}
		o.cursor = e.Seq + 1
		if state == gone {
			work.count(0)
			q.feed.skip(op, l.TakePassed(), e)
			continue
		}
		work.count(int64(target.Message.BodySize()))
		o.offer(o.keyOf(target.Message), l, e)
	}
}

// offer gives a key the message that the round has come to, if it is the key's next
// and there is room for it.
func (o *order) offer(k *key, l *blocklog.Log, e *blocklog.Entry) {
	if k.passedTo != 0 && (k.passedFrom < o.from || k.skippedIn == o.round) {
		return
	}
	if k.held && !o.hasRoom(k) {
		k.passedFrom, k.passedTo = e.Seq, max(k.passedTo, e.Seq)
		o.skip(k)
		return
	}
	k.passedFrom = e.Seq + 1
	if e.Seq >= k.passedTo {
		k.passedTo = 0
		o.filled(k)
	}
	o.queue.noteTaken(e)
	if m := inPlace(l.TakePassed(), e.Expires); k.held {
		o.setAside(k, m)
	} else {
		o.promote(k, m)
	}
}

// knowsRetries reports whether the order knows which keys wait for a retry or a dead letter.
// After a start or a new policy it first has the schedule read, and nothing leaves meanwhile.
func (q *Queue) knowsRetries(op *Op) bool {
	o := q.order
	switch {
	case o == nil:
		return true
	case q.keyHolds != nil && !q.takeKeyHolds():
		return false
	case !o.unscanned:
		return true
	case q.schedule.len() == 0:
		o.unscanned = false
		return true
	case o.scanning == nil:
		o.scanning = &read{q, sync.OnceValue(func() int64 { return q.scanRetries(o) }), func() { o.unscanned, o.scanning = false, nil }}
		op.reads = append(op.reads, *o.scanning)
	}
	return false
}

func (q *Queue) scanRetries(o *order) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.logs.Report()
	s := q.schedule
	if s == nil {
		return 0
	}
	purges := s.purges
	mark := func(e *blocklog.Entry, _ uint32) bool {
		if q.order != o || s.purges != purges {
			return false
		}
		if k := o.keyOf(e.Message); k != nil {
			k.held = true
			o.setRetrying(k, true)
		}
		return true
	}
	for _, l := range s.sortedSlots() {
		_ = l.BrowseUnlocking(0, mark) // a store that cannot be read is reported when the slot opens
	}
	for _, m := range slices.Clone(s.soon) {
		if e := q.loadUnlocking(m.ref); e != nil {
			mark(e, 0)
		}
	}
	return 0
}
