package queue

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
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
	purges  int
	hold    *hold // nil in the schedule of retries
	// removed is how many in soon have been cancelled or decided. None of them is its first.
	removed int
	// topFrom, if known, is a time before which nothing in the top level is due.
	topFrom clock.Time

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
	s.pending += l.Len()
	if l.Len() > 0 {
		s.opens, s.begins = unsurveyed, unsurveyed
	}
	if l.Len() > 0 && levelOf(l) == levels-1 {
		s.topFrom = unsurveyed
	}
}

func (s *schedule) len() int {
	if s == nil {
		return 0
	}
	return s.pending
}

func (s *schedule) sortedSlots() []*blocklog.Log {
	return slices.SortedFunc(maps.Values(s.slots), func(a, b *blocklog.Log) int { return cmp.Compare(a.Class(), b.Class()) })
}

func (s *schedule) add(it blocklog.Item, now, due, expires clock.Time, returns uint32, durable bool) {
	// A wheel that is behind, as after a long stop, counts from where it stands.
	// Counted from now, two turns would meet in one slot.
	level, from := 0, clock.Sooner(now, s.begins)
	for level < levels-1 && due>>shiftOf(level)-from>>shiftOf(level) >= reach {
		level++
	}
	// Just after a start, where it stands has yet to be read. The top level reaches any time,
	// and its slots are always open, so the message moves on from there once that is known.
	if s.begins == unsurveyed {
		level = levels - 1
	}
	if level == levels-1 {
		s.topFrom = clock.Sooner(s.topFrom, due)
	}
	id := slotID{classSchedule + uint16(level*wheelSlots) + uint16(due>>shiftOf(level)%wheelSlots), durable}
	l := s.slots[id]
	if l == nil {
		l = s.logs.NewLog(id.class, durable)
		l.KeepCold()
		s.slots[id] = l
	}
	l.Append(it, due, expires, returns, 0)
	s.pending++
	if s.hold != nil {
		s.hold.post(l, &blocklog.Entry{Message: it.Message, Seq: s.logs.LastSeq(), Expires: expires})
	}
	opens, begins := s.times(due, level)
	s.opens, s.begins = clock.Sooner(s.opens, opens), clock.Sooner(s.begins, begins)
}

// times is slotTimes for a slot that has messages. One of the top level began years ago, and
// counted from there its messages would be written again for every level.
func (s *schedule) times(due clock.Time, level int) (opens, begins clock.Time) {
	opens, begins = slotTimes(due, level)
	if level == levels-1 {
		begins = max(begins, s.topFrom)
	}
	return opens, begins
}

// survey sets opens and begins, and returns the open slot that begins first.
func (s *schedule) survey(now clock.Time) (first *blocklog.Log) {
	s.opens, s.begins, s.pending = 0, 0, len(s.soon)-s.removed
	var firstBegins clock.Time
	unread := false
	for _, l := range s.slots {
		s.pending += l.Len()
		if l.Len() == 0 {
			continue
		}
		// Any message that a slot has had at its head tells its times.
		head, _ := l.Head()
		if head.Enqueued == 0 {
			unread = true
			continue
		}
		opens, begins := s.times(head.Enqueued, levelOf(l))
		s.opens, s.begins = clock.Sooner(s.opens, opens), clock.Sooner(s.begins, begins)
		if opens <= now && (first == nil || begins < firstBegins || (begins == firstBegins && l.Class() > first.Class())) {
			first, firstBegins = l, begins
		}
	}
	if unread {
		s.opens, s.begins = unsurveyed, unsurveyed
		return nil
	}
	return first
}

// advance moves one step's worth of messages out of the slots that have opened. pay
// is asked before one is written again, and moved is told after.
func (s *schedule) advance(now clock.Time, pay func(bytes int64) bool, moved func(e *blocklog.Entry, durable bool)) {
	if at := s.moveAt(); at == 0 || at > now {
		return
	}
	var work step
	l := s.survey(now)
	for going := true; l != nil && going; l = s.survey(now) {
		going = s.empty(l, now, &work, pay, moved)
	}
	rest := moveRest
	if l != nil {
		head, _ := l.Head()
		_, begins := s.times(head.Enqueued, levelOf(l))
		steps := 1 + l.Len()/max(work.messages, 1)
		rest = min(rest, begins.Sub(now)/time.Duration(4*steps))
	}
	s.restUntil = now.Add(rest)
}

// empty moves the messages out of a slot, and reports whether it got to their end.
func (s *schedule) empty(l *blocklog.Log, now clock.Time, work *step, pay func(bytes int64) bool, moved func(e *blocklog.Entry, durable bool)) bool {
	for level := levelOf(l); l.Len() > 0; {
		e := l.Peek()
		if e == nil || work.spent() || len(s.soon) >= soonLimit {
			return false
		}
		if opens, _ := slotTimes(e.Enqueued, level); opens > now {
			break
		}
		if level > 0 && !pay(ownCost(e.Message.Size())+s.hold.postingCost(e.Message)) {
			return false
		}
		entry, ref := *e, l.Take()
		if level == 0 {
			work.count(ref.BodySize())
			s.soon = append(s.soon, dueMessage{entry.Enqueued, ref})
			heap.Fix(&s.soon, len(s.soon)-1)
			if s.hold != nil {
				s.hold.noteSoon(ref, &entry)
			}
			continue
		}
		work.count(4 * ref.BodySize()) // it is written again
		s.add(blocklog.Item{Message: entry.Message}, now, entry.Enqueued, s.hold.carried(&entry), ref.Returns(), l.Durable())
		moved(&entry, l.Durable())
		ref.Settle()
	}
	return true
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

// due returns the next message that is due, and leaves it for take.
func (s *schedule) due(now clock.Time) (blocklog.Ref, bool) {
	if at := s.dueAt(); at == 0 || at > now {
		return blocklog.Ref{}, false
	}
	return s.soon[0].ref, true
}

func (s *schedule) take() {
	s.pending--
	m := s.soon.remove(0)
	if s.hold != nil {
		delete(s.hold.soon, m.ref.Seq())
		s.dropRemoved()
	}
}

// removeSoon settles a message from anywhere in a hold's heap. Its place there is given up
// when it comes to the top.
func (s *schedule) removeSoon(ref blocklog.Ref) {
	delete(s.hold.soon, ref.Seq())
	ref.Settle()
	s.pending--
	s.removed++
	s.dropRemoved()
}

func (s *schedule) dropRemoved() {
	if len(s.hold.soon) == 0 {
		s.soon, s.hold.soon, s.removed = nil, nil, 0
	}
	for ; s.removed > 0; s.removed-- {
		if _, waits := s.hold.soon[s.soon[0].ref.Seq()]; waits {
			return
		}
		s.soon.remove(0)
	}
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
	s.purges++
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
