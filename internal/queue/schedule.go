package queue

import (
	"container/heap"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// schedule holds messages until they are due: those of a delayed exchange, and
// those that wait for a retry. A nil *schedule is empty.
//
// It is a timing wheel whose slots are block logs, so it is durable and paged
// like any queue. A slot of level 0 spans about a second, and each level's are
// 16 times as long as the last's. A message goes to the finest level that reaches
// its time. One span before a slot begins, its messages move on to finer slots,
// or from level 0 into a heap. So memory holds about two seconds' worth, and a
// message is written once for each level that it passes.
//
// An entry's Enqueued is the time it is due. A slot is used again when the
// wheel has turned, and needs no state of its own: its first message tells.
type schedule struct {
	logs    *blocklog.Group
	slots   map[slotID]*blocklog.Log
	soon    dueHeap
	pending int

	// When the first slot opens and begins; 0 if all are empty.
	opens, begins clock.Time
	restUntil     clock.Time // paces the moves from slot to slot
}

type slotID struct {
	class   uint16
	durable bool
}

const (
	finestShift = 20 // a slot of level 0 spans 2^20 µs
	levelShift  = 4
	levels      = 8
	reach       = 2 << levelShift // how many slots of a level lie ahead
	wheelSlots  = 2 * reach

	// unsurveyed stands for the times of slots that have not been read yet.
	unsurveyed clock.Time = 1

	// soonLimit bounds the heap. Past it, messages due within the same second
	// can leave in the order they came instead of exactly by time.
	soonLimit = 1 << 18
	// moveRest follows a step of moving, if the slot has that much time to spare.
	// Moved all at once, it would fill the commits that due messages wait for.
	moveRest = 20 * time.Millisecond
)

func shiftOf(level int) int { return finestShift + level*levelShift }

func levelOf(l *blocklog.Log) int { return int(l.Class()-classSchedule) / wheelSlots }

func isSlot(l *blocklog.Log) bool {
	return l.Class() >= classSchedule && l.Class() < classSchedule+levels*wheelSlots
}

// slotTimes returns when the slot that holds due at a level opens and begins.
func slotTimes(due clock.Time, level int) (opens, begins clock.Time) {
	shift := shiftOf(level)
	begins = due >> shift << shift
	return begins - 1<<shift, begins
}

// scheduled returns the queue's schedule, making it if need be.
func (q *Queue) scheduled() *schedule {
	if q.schedule == nil {
		q.schedule = &schedule{logs: q.logs, slots: map[slotID]*blocklog.Log{}}
	}
	return q.schedule
}

// adopt takes a stored slot. Its times are read by the first advance.
func (s *schedule) adopt(l *blocklog.Log) {
	l.KeepCold()
	s.slots[slotID{l.Class(), true}] = l
	if s.pending += l.Len(); l.Len() > 0 {
		s.opens, s.begins = unsurveyed, unsurveyed
	}
}

func (s *schedule) len() int {
	if s == nil {
		return 0
	}
	return s.pending
}

func (s *schedule) add(m message.Message, now, due, expires clock.Time, returns uint32, durable bool) {
	if s.begins == unsurveyed {
		s.survey(now)
	}
	// A wheel that is behind, as after a long stop, counts from where it stands.
	// Counted from now, two turns would meet in one slot.
	now = clock.Sooner(now, s.begins)
	level := 0
	for level < levels-1 && due>>shiftOf(level)-now>>shiftOf(level) >= reach {
		level++
	}
	id := slotID{classSchedule + uint16(level*wheelSlots) + uint16(due>>shiftOf(level)%wheelSlots), durable}
	l := s.slots[id]
	if l == nil {
		l = s.logs.NewLog(id.class, durable)
		l.KeepCold()
		s.slots[id] = l
	}
	l.Append(m, due, expires, returns, 0)
	s.pending++
	opens, begins := slotTimes(due, level)
	s.opens, s.begins = clock.Sooner(s.opens, opens), clock.Sooner(s.begins, begins)
}

// survey sets opens and begins, and returns the open slot that begins first.
func (s *schedule) survey(now clock.Time) (first *blocklog.Log) {
	s.opens, s.begins, s.pending = 0, 0, len(s.soon)
	var firstBegins clock.Time
	for _, l := range s.slots {
		head, ok := l.Head()
		if s.pending += l.Len(); !ok {
			continue
		}
		opens, begins := slotTimes(head.Enqueued, levelOf(l))
		s.opens, s.begins = clock.Sooner(s.opens, opens), clock.Sooner(s.begins, begins)
		if opens <= now && (first == nil || begins < firstBegins || (begins == firstBegins && l.Class() > first.Class())) {
			first, firstBegins = l, begins
		}
	}
	return first
}

// advance moves one step's worth of messages out of the slots that have opened.
func (s *schedule) advance(now clock.Time) {
	if at := s.moveAt(); at == 0 || at > now {
		return
	}
	var work step
	l := s.survey(now)
	for ; l != nil && !work.spent() && len(s.soon) < soonLimit; l = s.survey(now) {
		for level := levelOf(l); !work.spent() && len(s.soon) < soonLimit; {
			e := l.Peek()
			if e == nil {
				break
			}
			if opens, _ := slotTimes(e.Enqueued, level); opens > now {
				break
			}
			entry, ref := *e, l.Take()
			if level == 0 {
				work.count(ref.BodySize())
				s.soon = append(s.soon, dueMessage{entry.Enqueued, ref})
				heap.Fix(&s.soon, len(s.soon)-1)
				continue
			}
			work.count(4 * ref.BodySize()) // it is written again
			s.add(entry.Message, now, entry.Enqueued, entry.Expires, ref.Returns(), l.Durable())
			ref.Settle()
		}
	}
	rest := moveRest
	if l != nil {
		head, _ := l.Head()
		_, begins := slotTimes(head.Enqueued, levelOf(l))
		steps := 1 + l.Len()/max(work.messages, 1)
		rest = min(rest, begins.Sub(now)/time.Duration(4*steps))
	}
	s.restUntil = now.Add(rest)
}

// moveAt returns when advance next has something to do. It does not rest once a
// slot has begun.
func (s *schedule) moveAt() clock.Time {
	if s.opens == 0 || len(s.soon) >= soonLimit {
		return 0
	}
	return min(max(s.opens, s.restUntil), s.begins)
}

// dueAt returns when take next has a message, or 0. None leaves while a slot
// that has not been moved could hold an earlier one.
func (s *schedule) dueAt() clock.Time {
	if len(s.soon) == 0 || (s.begins != 0 && s.soon[0].at >= s.begins && len(s.soon) < soonLimit/2) {
		return 0
	}
	return s.soon[0].at
}

// take returns the next message that is due, to be settled by the caller.
func (s *schedule) take(now clock.Time) (blocklog.Ref, bool) {
	if at := s.dueAt(); at == 0 || at > now {
		return blocklog.Ref{}, false
	}
	s.pending--
	return s.soon.remove(0).ref, true
}

func (s *schedule) purge() int {
	n := s.len()
	if s == nil {
		return 0
	}
	for _, m := range s.soon {
		m.ref.Settle()
	}
	for _, l := range s.slots {
		l.Purge()
	}
	s.soon, s.pending, s.opens, s.begins = nil, 0, 0, 0
	return n
}

type dueMessage struct {
	at  clock.Time
	ref blocklog.Ref
}

type dueHeap []dueMessage

func (h dueHeap) Len() int      { return len(h) }
func (h dueHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h dueHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].ref.Seq() < h[j].ref.Seq())
}

func (h *dueHeap) Push(x any) { *h = append(*h, x.(dueMessage)) }
func (h *dueHeap) Pop() any   { return dropLast((*[]dueMessage)(h)) }

func (h *dueHeap) remove(i int) dueMessage {
	h.Swap(i, len(*h)-1)
	m := dropLast((*[]dueMessage)(h))
	if i < len(*h) {
		heap.Fix(h, i)
	}
	return m
}

// dueLimit is how many returned messages a queue may have before retries that
// are due are left in the schedule, where they cost no memory.
const dueLimit = 1 << 16

// releaseDue takes what is due from the schedule: a retry to the front of the
// queue, a delayed message to its exchange.
func (q *Queue) releaseDue(op *Op) {
	q.order.scan(q.schedule)
	q.schedule.advance(op.Now)
	for work := (step{}); !work.spent() && len(q.ready.returned) < dueLimit; {
		ref, ok := q.schedule.take(op.Now)
		if !ok {
			return
		}
		work.count(ref.BodySize())
		switch e := ref.Load(); {
		case e == nil:
			ref.Settle()
		case q.Type == Delay:
			q.routeDelayed(op, e.Message)
			ref.Settle()
		default:
			q.order.resume(ref, e.Message)
			q.ready.insert(returned{ref: ref, expires: e.Expires, priority: q.rules.priorityOf(e.Message), redelivered: true}, true)
		}
	}
}

func (q *Queue) scheduleDeadline() clock.Time {
	switch {
	case q.schedule == nil:
		return 0
	case len(q.ready.returned) >= dueLimit:
		return q.schedule.moveAt()
	}
	return clock.Sooner(q.schedule.moveAt(), q.schedule.dueAt())
}
