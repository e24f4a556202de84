package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
)

// A log's class is the priority of its messages, or one of these.
const (
	classParked   = 256 // dead letters that no target has taken yet
	classSeen     = 257 // the list of deduplication keys
	classOutgoing = 258 // messages that only wait to be moved
	classTwins    = 259 // the generation of the keys that messages hold
	classSchedule = 512 // and up: the slots of the schedule
)

// ready is the messages that wait for a consumer, and their order.
type ready struct {
	lanes      []Lane[blocklog.Log] // highest priority first
	twoClasses bool
	turn       Turn

	// A returned message stays taken in its log, so returning it writes nothing
	// and a restart finds it in its original place.
	returned      returnedHeap
	returnedBytes int64
	returnCount   uint64
	returnedTimed bool // one of them may have a deadline

	// Messages that wait behind their keys are ready, but cannot be taken. These are
	// set aside, and the logs know those that are passed over.
	aside      int
	asideBytes int64
	// unpassFrom, if not 0, says that the messages passed over from this sequence
	// number on wait for no key any more, since the ordering has changed.
	unpassFrom uint64

	selection *selection // nil unless consumers choose, or have chosen
}

// taken is a message that has just left ready. Inserting its returned undoes that.
type taken struct {
	returned
	entry     *blocklog.Entry // valid until the queue changes
	epoch     commit.Epoch    // that its key waits for
	streamSeq uint64          // of the message that a reader's pointer stands for
}

func (r *ready) lane(priority uint8) *Lane[blocklog.Log] {
	i := 0
	for i < len(r.lanes) && r.lanes[i].Priority > priority {
		i++
	}
	if i == len(r.lanes) || r.lanes[i].Priority != priority {
		r.lanes = slices.Insert(r.lanes, i, Lane[blocklog.Log]{Priority: priority})
	}
	return &r.lanes[i]
}

func (r *ready) adopt(l *blocklog.Log) { r.lane(uint8(l.Class())).Stored = l }

// log returns the log for a new message.
func (r *ready) log(logs *blocklog.Group, priority uint8, stored bool) *blocklog.Log {
	lane := r.lane(priority)
	l := &lane.Transient
	if stored {
		l = &lane.Stored
	}
	if *l == nil {
		*l = logs.NewLog(uint16(priority), stored)
	}
	return *l
}

func (r *ready) logs(yield func(*blocklog.Log) bool) {
	for i := range r.lanes {
		lane := &r.lanes[i]
		if (lane.Stored != nil && !yield(lane.Stored)) || (lane.Transient != nil && !yield(lane.Transient)) {
			return
		}
	}
}

func (r *ready) len() int {
	n := len(r.returned) + r.aside
	for l := range r.logs {
		passed, _ := l.Passed()
		n += l.Len() + passed
	}
	return n
}

func (r *ready) passed() (n int) {
	for l := range r.logs {
		passed, _ := l.Passed()
		n += passed
	}
	return n
}

func (r *ready) bytes() int64 {
	n := r.returnedBytes + r.asideBytes
	for l := range r.logs {
		_, passed := l.Passed()
		n += l.Bytes() + passed
	}
	return n
}

// takeable returns how many messages are not known to wait behind their keys.
func (r *ready) takeable() int {
	if r.unpassFrom != 0 || r.selection.inPlace() {
		return r.len() - r.aside
	}
	n := len(r.returned)
	for l := range r.logs {
		n += l.Len()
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

// older returns the log whose first message came first, or one whose first message
// has to be read before that is known. Either may be nil or empty.
func older(a, b *blocklog.Log) *blocklog.Log {
	hasA, hasB := a != nil && a.Len() > 0, b != nil && b.Len() > 0
	if hasA && hasB {
		headA, knownA := a.Head()
		headB, knownB := b.Head()
		hasA = !knownA || (knownB && headA.Seq < headB.Seq)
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
	returned := NoneLoose
	if len(r.returned) > 0 {
		returned = int(r.returned[0].priority)
	}
	return Source(r.lanes, returned, r.twoClasses, r.turn, older)
}

// headExpires returns the deadline of the next message. It returns 0 also if that
// has to be read first, and then it cannot be taken either.
func (r *ready) headExpires() clock.Time {
	if !r.expiring() || !r.unpass() {
		return 0
	}
	if r.selection.inPlace() {
		c, _ := r.first()
		return c.expires
	}
	if l := r.source(); l != nil {
		if head, known := l.Head(); known {
			return head.Expires
		}
	} else if len(r.returned) > 0 {
		return r.returned[0].expires
	}
	return 0
}

// take removes the next message, unless there is none or it has to be read first.
// It steps over those that are damaged.
func (q *Queue) take(op *Op, t *taken) bool {
	r := &q.ready
	if r.selection.inPlace() {
		return q.takeAny(op, t)
	}
	for r.unpass() {
		if l := r.source(); l != nil {
			entry := l.Peek()
			if entry == nil {
				return false
			}
			r.turn = r.turn.Next()
			l.TakeInto(&t.ref)
			t.expires, t.rank, t.priority, t.redelivered = entry.Expires, entry.Seq, uint8(l.Class()), l.Recovered(entry.Seq)
			t.entry, t.epoch, t.streamSeq = entry, 0, 0
			q.noteTaken(entry)
			return true
		}
		if len(r.returned) == 0 {
			return false
		}
		if ok, gone := q.takeReturned(op, 0, t); !gone {
			return ok
		}
	}
	return false
}

// takeReturned fails if the message has to be read first, or is gone by damage.
func (q *Queue) takeReturned(op *Op, index int, t *taken) (ok, gone bool) {
	entry, gone := q.ready.returned[index].ref.Load()
	if entry == nil && !gone {
		return false, false
	}
	*t = taken{returned: q.ready.remove(index), entry: entry}
	if gone {
		q.lose(op, t.ref)
		return false, true
	}
	q.noteTaken(entry)
	return true, false
}

// remove takes out a returned message. Only a selection can take any but the first.
func (r *ready) remove(index int) returned {
	r.returnedBytes -= r.returned[index].ref.BodySize()
	if r.selection != nil {
		return r.selection.returned.remove(index)
	}
	return r.returned.pop()
}

// firstPassed returns the oldest message that is passed over from a sequence number
// on, or nil. It is not known if a block has to be read first.
func (r *ready) firstPassed(from uint64) (in *blocklog.Log, first *blocklog.Entry, known bool) {
	for l := range r.logs {
		e, known := l.PeekPassed(from)
		if !known {
			return nil, nil, false
		}
		if e != nil && (first == nil || e.Seq < first.Seq) {
			in, first = l, e
		}
	}
	return in, first, true
}

// unpass brings back the next message that an earlier ordering has passed over, if
// its turn may have come. It reports whether the next message is known.
func (r *ready) unpass() bool {
	if r.unpassFrom == 0 || (len(r.returned) > 0 && r.returned[0].rank < r.unpassFrom) {
		return true
	}
	l, e, known := r.firstPassed(r.unpassFrom)
	switch {
	case e != nil:
		r.unpassFrom = e.Seq + 1
		m := inPlace(l.TakePassed(), e.Expires)
		r.insert(m, false)
		r.selection.noteUnadmitted(m)
	case known:
		r.unpassFrom = 0
	}
	return known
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
	if r.selection != nil {
		r.selection.returned.add(m)
	} else {
		r.returned.add(m)
	}
}

func (r *ready) purge() {
	for _, m := range r.returned {
		m.ref.Settle()
	}
	r.returned, r.returnedBytes, r.turn, r.unpassFrom = nil, 0, 0, 0
	r.selection.followReturned()
	for l := range r.logs {
		l.Purge()
	}
}
