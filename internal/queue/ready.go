package queue

import (
	"container/heap"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
)

// A log's class is the priority of its messages, or one of these.
const (
	classParked   = 256 // dead letters that no target has taken yet
	classSeen     = 257 // deduplication keys
	classSchedule = 512 // and up: the slots of the schedule
)

// ready is the messages that wait for a consumer, and their order.
type ready struct {
	lanes      []lane // highest priority first
	twoClasses bool
	turn       uint8 // counts takes round three, for twoClasses

	// A returned message stays taken in its log, so returning it writes nothing
	// and a restart finds it in its original place.
	returned      returnedHeap
	returnedBytes int64
	returnCount   uint64
	returnedTimed bool // one of them may have a deadline

	// Messages that wait behind their keys are ready, but cannot be taken.
	aside      int
	asideBytes int64
}

// lane is the messages of one priority. Stored and transient ones lie in two
// logs, which their sequence numbers merge.
type lane struct {
	priority          uint8
	stored, transient *blocklog.Log
}

// taken is a message that has just left ready.
type taken struct {
	ref         blocklog.Ref
	entry       *blocklog.Entry // valid until the queue changes
	redelivered bool
	ticket      commit.Ticket // that its key waits for
}

func (r *ready) lane(priority uint8) *lane {
	i := 0
	for i < len(r.lanes) && r.lanes[i].priority > priority {
		i++
	}
	if i == len(r.lanes) || r.lanes[i].priority != priority {
		r.lanes = slices.Insert(r.lanes, i, lane{priority: priority})
	}
	return &r.lanes[i]
}

func (r *ready) adopt(l *blocklog.Log) { r.lane(uint8(l.Class())).stored = l }

// log returns the log for a new message.
func (r *ready) log(logs *blocklog.Group, priority uint8, stored bool) *blocklog.Log {
	lane := r.lane(priority)
	l := &lane.transient
	if stored {
		l = &lane.stored
	}
	if *l == nil {
		*l = logs.NewLog(uint16(priority), stored)
	}
	return *l
}

func (r *ready) logs(yield func(*blocklog.Log) bool) {
	for i := range r.lanes {
		lane := &r.lanes[i]
		if (lane.stored != nil && !yield(lane.stored)) || (lane.transient != nil && !yield(lane.transient)) {
			return
		}
	}
}

func (r *ready) len() int {
	n := len(r.returned) + r.aside
	for l := range r.logs {
		n += l.Len()
	}
	return n
}

func (r *ready) bytes() int64 {
	n := r.returnedBytes + r.asideBytes
	for l := range r.logs {
		n += l.Bytes()
	}
	return n
}

func (r *ready) expiring() bool {
	for l := range r.logs {
		if l.Expiring() {
			return true
		}
	}
	return r.returnedTimed && len(r.returned) > 0
}

// older returns the log whose first message came first. Either may be nil or
// empty.
func older(a, b *blocklog.Log) *blocklog.Log {
	hasA, hasB := a != nil && a.Len() > 0, b != nil && b.Len() > 0
	if hasA && hasB {
		var headA, headB blocklog.Entry
		headA, hasA = a.Head()
		headB, hasB = b.Head()
		hasA = hasA && (!hasB || headA.Seq < headB.Seq)
	}
	switch {
	case hasA:
		return a
	case hasB:
		return b
	}
	return nil
}

// source returns the log that the next message comes from. If that is nil, it
// is the first returned message, if there is one.
func (r *ready) source() *blocklog.Log {
	for i := range r.lanes {
		lane := &r.lanes[i]
		if len(r.returned) > 0 && r.returned[0].priority >= lane.priority {
			break
		}
		if l := older(lane.stored, lane.transient); l != nil {
			if r.twoClasses && r.turn == 2 && i+1 < len(r.lanes) {
				return older(l, r.lanes[i+1].stored)
			}
			return l
		}
	}
	return nil
}

// headExpires returns the deadline of the next message, or 0.
func (r *ready) headExpires() clock.Time {
	if !r.expiring() {
		return 0
	}
	if l := r.source(); l != nil {
		head, _ := l.Head()
		return head.Expires
	}
	if len(r.returned) > 0 {
		return r.returned[0].expires
	}
	return 0
}

// take removes the next message. It steps over those that are damaged.
func (r *ready) take() (taken, bool) {
	for {
		if l := r.source(); l != nil {
			entry := l.Peek()
			if entry == nil && l.Len() == 0 {
				continue
			}
			if entry == nil {
				return taken{}, false
			}
			r.turn = (r.turn + 1) % 3
			ref := l.Take()
			return taken{ref: ref, entry: entry, redelivered: ref.Recovered()}, true
		}
		if len(r.returned) == 0 {
			return taken{}, false
		}
		first := r.returned.pop()
		r.returnedBytes -= first.ref.BodySize()
		if entry := first.ref.Load(); entry != nil {
			return taken{ref: first.ref, entry: entry, redelivered: first.redelivered}, true
		}
		first.ref.Settle()
	}
}

// insert adds a message that is taken in its log. Among those of its priority it
// goes by its rank, or with inOrder behind those that came back before it.
func (r *ready) insert(m returned, inOrder bool) {
	if inOrder {
		r.returnCount++
		m.rank = r.returnCount
	}
	r.returnedTimed = m.expires != 0 || (r.returnedTimed && len(r.returned) > 0)
	r.returnedBytes += m.ref.BodySize()
	r.returned = append(r.returned, m)
	heap.Fix(&r.returned, len(r.returned)-1)
}

func (r *ready) purge() {
	for _, m := range r.returned {
		m.ref.Settle()
	}
	r.returned, r.returnedBytes, r.turn = nil, 0, 0
	for l := range r.logs {
		l.Purge()
	}
}
