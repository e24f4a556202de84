package queue

import (
	"bytes"
	"cmp"
	"container/heap"
	"runtime"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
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
func (q *Queue) ListDelayed(after Position, count int, id string) (found []Delayed, more bool) {
	var beyond Position // the first message that is left out, if there are more
	size := 0
	_ = q.scanDelayed(func(begins, ends clock.Time) bool {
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
	}, nil) // with nothing to remove it cannot fail
	return found, more
}

// Ended is what EndDelay has done.
type Ended struct {
	// Count is how many messages it found. Of those that it released, Routed have reached
	// a queue or are duplicates, and Unroutable are lost. The rest wait for room.
	Count, Routed, Unroutable int
}

// release counts what becomes of the messages that one EndDelay has released.
type release struct {
	Ended
	id string
}

// EndDelay removes every delayed message with a message_id, and with route sends it on
// at once. It fails if the disk has no room for that. It reads all that wait. The
// operation is not begun.
func (q *Queue) EndDelay(op *Op, id string, route bool) (Ended, error) {
	r := &release{id: id}
	q.mu.Lock()
	q.releases = append(q.releases, r)
	q.mu.Unlock()
	err := q.scanDelayed(nil, func(e *blocklog.Entry) bool { return hasID(e.Message, id) }, func(slot *blocklog.Log, seqs []uint64, bytes int64) error {
		if !route {
			bytes = 0
		}
		if err := op.Reserve(commit.Move, bytes); err != nil {
			return err
		}
		op.Begin()
		defer op.End()
		op.prepaid -= bytes
		q.lock()
		defer q.unlock(op)
		q.removeDelayed(slot, seqs, func(m message.Message) {
			r.Count++
			if route {
				q.sendLater(op, blocklog.Item{Message: m})
			}
		})
		return nil
	})
	for route && q.releasing(r) {
		q.tick()
		runtime.Gosched()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.releases = slices.DeleteFunc(q.releases, func(other *release) bool { return other == r })
	return r.Ended, err
}

// releasing reports whether some of r's messages have yet to be sent on, and can be.
func (q *Queue) releasing(r *release) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return r.Routed+r.Unroutable < r.Count && q.stats().Moving > 0 && !q.movesStuck() && !q.logs.Failing()
}

func (q *Queue) tallyRelease(l *letter) {
	if l.ref.Log() != q.outgoing {
		return
	}
	i := slices.IndexFunc(q.releases, func(r *release) bool { return r.Routed+r.Unroutable < r.Count && hasID(l.entry.Message, r.id) })
	if i >= 0 && l.sent {
		q.releases[i].Routed++
	} else if i >= 0 {
		q.releases[i].Unroutable++
	}
}

// removeDelayed removes those of the messages that are still in a slot, or with a nil
// slot in the heap. They have just been read, so the disk is not waited for.
func (q *Queue) removeDelayed(slot *blocklog.Log, seqs []uint64, removed func(message.Message)) {
	s := q.schedule
	if s == nil {
		return
	}
	if slot == nil {
		s.soon = slices.DeleteFunc(s.soon, func(m dueMessage) bool {
			if _, chosen := slices.BinarySearch(seqs, m.ref.Seq()); !chosen {
				return false
			}
			e := q.loadNow(m.ref)
			if e != nil {
				removed(e.Message)
				m.ref.Settle()
				s.pending--
			}
			return e != nil
		})
		heap.Init(&s.soon)
		return
	}
	var present []uint64
	// A store that cannot be read is reported when the slot opens.
	_ = slot.Browse(seqs[0], func(e *blocklog.Entry, _ uint32) bool {
		if _, chosen := slices.BinarySearch(seqs, e.Seq); chosen {
			present = append(present, e.Seq)
			removed(e.Message)
		}
		return e.Seq < seqs[len(seqs)-1]
	})
	slot.Remove(present)
	s.pending -= len(present)
}

func hasID(m message.Message, id string) bool {
	if !bytes.Contains(m.Properties(), []byte(id)) {
		return false // spares decoding nearly all of them
	}
	p, _ := message.DecodeProperties(m.Properties())
	return p.MessageID.Present && p.MessageID.Value == id
}

// scanDelayed shows every message to choose, outside the gate and in bounded steps.
// After each step it hands those that were chosen to remove, with what they would cost
// to write again. It goes from coarse slots to fine ones and then to the heap, the way
// that messages move, so it misses none. A slot is left out if skip holds for the times
// that it spans.
func (q *Queue) scanDelayed(
	skip func(begins, ends clock.Time) bool, choose func(*blocklog.Entry) bool, remove func(slot *blocklog.Log, seqs []uint64, bytes int64) error,
) error {
	scan := func(slot *blocklog.Log) error {
		for next := uint64(1); next != 0; {
			var work step
			var chosen []uint64
			var bytes int64
			from := next
			next = 0
			q.browseDelayed(slot, from, func(e *blocklog.Entry, _ uint32) bool {
				if work.spent() {
					next = e.Seq
					return false
				}
				work.count(int64(e.Message.BodySize()))
				if choose(e) {
					chosen, bytes = append(chosen, e.Seq), bytes+ownCost(e.Message.Size())
				}
				return true
			})
			if len(chosen) == 0 {
				continue
			}
			if err := remove(slot, chosen, bytes); err != nil {
				return err
			}
		}
		return nil
	}
	for level := levels - 1; level >= 0; level-- {
		for _, slot := range q.slotsOf(level) {
			if skip != nil && skip(slot.begins, slot.begins+1<<shiftOf(level)) {
				continue
			}
			if err := scan(slot.log); err != nil {
				return err
			}
		}
	}
	return scan(nil)
}

// browseDelayed visits the messages of a slot, or with a nil slot of the heap, from a
// sequence number on.
func (q *Queue) browseDelayed(slot *blocklog.Log, from uint64, visit func(*blocklog.Entry, uint32) bool) {
	q.env.Blocks.AwaitMemory()
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.logs.Report()
	if slot != nil {
		_ = slot.BrowseUnlocking(from, visit) // a store that cannot be read is reported when the slot opens
		return
	}
	if q.schedule == nil {
		return
	}
	soon := slices.DeleteFunc(slices.Clone(q.schedule.soon), func(m dueMessage) bool { return m.ref.Seq() < from })
	slices.SortFunc(soon, func(a, b dueMessage) int { return cmp.Compare(a.ref.Seq(), b.ref.Seq()) })
	for _, m := range soon {
		if e := q.loadUnlocking(m.ref); e != nil && !visit(e, 0) {
			return
		}
	}
}

type timedSlot struct {
	log    *blocklog.Log
	begins clock.Time
}

// slotsOf returns the slots of a level that hold messages, soonest first.
func (q *Queue) slotsOf(level int) (slots []timedSlot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.schedule == nil {
		return nil
	}
	for _, l := range q.schedule.sortedSlots() {
		if levelOf(l) != level {
			continue
		}
		head, ok := l.KnownHead()
		if !ok {
			head, ok = firstWaiting(l)
		}
		if _, begins := slotTimes(head.Enqueued, level); ok {
			slots = append(slots, timedSlot{l, begins})
		}
	}
	slices.SortFunc(slots, func(a, b timedSlot) int { return cmp.Compare(a.begins, b.begins) })
	return slots
}
