package queue

import (
	"bytes"
	"cmp"
	"container/heap"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// Delayed is a message that waits in a delayed exchange.
type Delayed struct {
	Message message.Message
	Position
}

// Position orders delayed messages.
type Position struct {
	Due clock.Time
	Seq uint64
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Due, other.Due), cmp.Compare(p.Seq, other.Seq))
}

// listBytes bounds the bodies that one page of ListDelayed holds.
const listBytes = 32 << 20

// ListDelayed returns up to count messages that come after a position, soonest
// first, and whether more follow. With an id, it lists only messages that have
// that message_id. A message that moves to a finer slot meanwhile can show twice.
func (q *Queue) ListDelayed(op *Op, after Position, count int, id string) (found []Delayed, more bool) {
	var beyond Position // the first message that is left out, if there are more
	size := 0
	q.scanDelayed(op, func(begins, ends clock.Time) bool {
		return ends <= after.Due || (more && begins > beyond.Due)
	}, func(e *blocklog.Entry) bool {
		at := Position{e.Enqueued, e.Seq}
		if at.compare(after) <= 0 || (more && at.compare(beyond) > 0) || (id != "" && !hasID(e.Message, id)) {
			return false
		}
		i, _ := slices.BinarySearchFunc(found, at, func(d Delayed, at Position) int { return d.compare(at) })
		found = slices.Insert(found, i, Delayed{e.Message, at})
		for size += e.Message.Size(); len(found) > count || (size > listBytes && len(found) > 1); {
			last := dropLast(&found)
			beyond, more, size = last.Position, true, size-last.Message.Size()
		}
		return false
	})
	return found, more
}

// EndDelay removes every delayed message with a message_id, and with release
// routes it at once. It returns how many there were. It reads all that wait.
func (q *Queue) EndDelay(op *Op, id string, release bool) (n int) {
	q.scanDelayed(op, nil, func(e *blocklog.Entry) bool {
		if !hasID(e.Message, id) {
			return false
		}
		if n++; release {
			q.routeDelayed(op, e.Message)
		}
		return true
	})
	return n
}

func hasID(m message.Message, id string) bool {
	if !bytes.Contains(m.Properties(), []byte(id)) {
		return false // spares decoding nearly all of them
	}
	p, _ := message.DecodeProperties(m.Properties())
	return p.MessageID.Present && p.MessageID.Value == id
}

// scanDelayed shows every message to visit, which says whether to remove it. It
// takes bounded steps, each an operation of its own, and goes from coarse slots
// to fine ones and then to the heap, the way that messages move, so it misses
// none. A slot is left out if skip holds for the times that it spans.
func (q *Queue) scanDelayed(op *Op, skip func(begins, ends clock.Time) bool, visit func(*blocklog.Entry) bool) {
	inStep := func(do func(s *schedule)) {
		q.env.Committer.Throttle()
		op.Begin()
		defer op.End()
		q.lock()
		defer q.unlock(op)
		if q.schedule != nil {
			do(q.schedule)
		}
	}
	inSteps := func(scan func(s *schedule, from uint64) (next uint64)) {
		for next := uint64(1); next != 0; {
			from := next
			next = 0
			inStep(func(s *schedule) { next = scan(s, from) })
		}
	}
	for level := levels - 1; level >= 0; level-- {
		var slots []*blocklog.Log
		inStep(func(s *schedule) { slots = s.slotsOf(level) })
		for _, l := range slots {
			inSteps(func(s *schedule, from uint64) uint64 { return s.scanSlot(l, from, skip, visit) })
		}
	}
	inSteps(func(s *schedule, from uint64) uint64 { return s.scanSoon(from, visit) })
}

// scanSoon is scanSlot for the heap.
func (s *schedule) scanSoon(from uint64, visit func(*blocklog.Entry) bool) (next uint64) {
	slices.SortFunc(s.soon, func(a, b dueMessage) int { return cmp.Compare(a.ref.Seq(), b.ref.Seq()) })
	var bytes int64
	s.soon = slices.DeleteFunc(s.soon, func(m dueMessage) bool {
		if bytes >= stepBytes && next == 0 {
			next = m.ref.Seq()
		}
		if m.ref.Seq() < from || next != 0 {
			return false
		}
		bytes += m.ref.BodySize()
		if e := m.ref.Load(); e == nil || !visit(e) {
			return false
		}
		m.ref.Settle()
		s.pending--
		return true
	})
	heap.Init(&s.soon)
	return next
}

// slotsOf returns the slots of a level that hold messages, soonest first.
func (s *schedule) slotsOf(level int) []*blocklog.Log {
	slots := slices.DeleteFunc(slices.Collect(maps.Values(s.slots)), func(l *blocklog.Log) bool {
		return levelOf(l) != level || l.Len() == 0
	})
	slices.SortFunc(slots, func(a, b *blocklog.Log) int {
		x, _ := a.Head()
		y, _ := b.Head()
		return cmp.Compare(x.Enqueued, y.Enqueued)
	})
	return slots
}

// scanSlot takes one step, and returns where the next begins, or 0 at the end.
func (s *schedule) scanSlot(l *blocklog.Log, from uint64, skip func(begins, ends clock.Time) bool, visit func(*blocklog.Entry) bool) (next uint64) {
	head, ok := l.Head()
	if _, begins := slotTimes(head.Enqueued, levelOf(l)); !ok || (skip != nil && skip(begins, begins+1<<shiftOf(levelOf(l)))) {
		return 0
	}
	var work step
	var removed []uint64
	// A store that cannot be read is reported when the slot opens.
	_ = l.Browse(from, func(e *blocklog.Entry, _ uint32) bool {
		if work.spent() {
			next = e.Seq
			return false
		}
		if work.count(int64(e.Message.BodySize())); visit(e) {
			removed = append(removed, e.Seq)
		}
		return true
	})
	l.Remove(removed)
	s.pending -= len(removed)
	return next
}
