package queue

import (
	"cmp"
	"math"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// Delayed is a message that waits in a delayed or a half-message exchange.
type Delayed struct {
	Message message.Message
	Position
	// Came and Checks are a half message's.
	Came   clock.Time
	Checks int
}

// Position orders such messages.
type Position struct {
	// Due is when a half message is checked next, or 0 after its last check.
	Due clock.Time
	Seq uint64
}

func (p Position) compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Due, other.Due), cmp.Compare(p.Seq, other.Seq))
}

// listBytes bounds the bodies that one page of ListDelayed holds.
const listBytes = 32 << 20

// delayedPage gathers the first messages after a position.
type delayedPage struct {
	after  Position
	count  int
	id     string
	found  []Delayed
	size   int
	more   bool
	beyond Position // the first message that is left out, if there are more
}

func (p *delayedPage) offer(e *blocklog.Entry) {
	at := Position{e.Enqueued, e.Seq}
	if at.compare(p.after) <= 0 || (p.more && at.compare(p.beyond) > 0) || (p.id != "" && !hasID(e.Message, p.id)) {
		return
	}
	i, _ := slices.BinarySearchFunc(p.found, at, func(d Delayed, at Position) int { return d.compare(at) })
	state := halfState(e.Expires)
	p.found = slices.Insert(p.found, i, Delayed{e.Message, at, state.came(), state.checks()})
	for p.size += e.Message.Size(); len(p.found) > p.count || (p.size > listBytes && len(p.found) > 1); {
		last := dropLast(&p.found)
		p.beyond, p.more, p.size = last.Position, true, p.size-last.Message.Size()
	}
}

// ListDelayed returns up to count messages that come after a position, soonest first, and
// whether more follow. Half messages that have had their last check come before all. With an
// id, it lists only messages that have that message_id. A message that moves meanwhile can
// show twice.
func (q *Queue) ListDelayed(after Position, count int, id string) (found []Delayed, more bool) {
	p := &delayedPage{after: after, count: count, id: id}
	if q.hold != nil && id != "" && q.browseID(id, p.offer) {
		return p.found, p.more
	}
	if h := q.hold; h != nil && h.half != nil && after.Due == 0 {
		q.scanLog(h.half.unanswered, after.Seq+1, func(e *blocklog.Entry) bool {
			p.offer(e)
			return !p.more
		})
	}
	if p.more {
		return p.found, true
	}
	offer := func(e *blocklog.Entry) bool {
		p.offer(e)
		return true
	}
	// From coarse slots to fine ones and then to the heap is the way that messages move, so none is missed.
	for level := levels - 1; level >= 0; level-- {
		for _, slot := range q.slotsOf(level) {
			if ends := slot.begins + 1<<shiftOf(level); ends > after.Due && (!p.more || slot.begins <= p.beyond.Due) {
				q.scanLog(slot.log, 1, offer)
			}
		}
	}
	q.scanLog(nil, 1, offer)
	return p.found, p.more
}

// browseID visits the messages with an id by the index, outside the gate. It fails if the
// index is not whole.
func (q *Queue) browseID(id string, visit func(*blocklog.Entry)) bool {
	q.env.Blocks.AwaitMemory()
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.logs.Report()
	if q.hold.indexing != nil {
		return false
	}
	r, key := q.newRound(), keyOfID([]byte(id))
	defer r.search.Close()
	for from := q.hold.cleared[key]; ; {
		postings, to, ok := r.readPostings(key, from)
		for len(postings) > 0 && !q.logs.Failing() {
			p := postings[0]
			if r.full() {
				r.forget()
			}
			r.readPlace(p.Place)
			e, known := r.find(p.Place)
			if e != nil && p.Class != classDecided {
				visit(e)
			}
			if e != nil {
				postings = postings[1:]
				continue
			}
			// It may have moved during the read.
			postings, _, _ = r.search.Postings(key, p.Number)
			if known && len(postings) > 0 && postings[0] == p {
				postings = postings[1:]
			}
		}
		if !ok || to == 0 || to == math.MaxUint64 {
			return true
		}
		from = to + 1
	}
}

// scanLog is browseDelayed in bounded steps.
func (q *Queue) scanLog(l *blocklog.Log, from uint64, visit func(*blocklog.Entry) bool) {
	for next := from; next != 0; {
		var work step
		from, next = next, 0
		q.browseDelayed(l, from, func(e *blocklog.Entry, _ uint32) bool {
			if work.spent() {
				next = e.Seq
				return false
			}
			work.count(int64(e.Message.BodySize()))
			return visit(e)
		})
	}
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
		if q.hold != nil && q.hold.soon[m.ref.Seq()] != m.ref {
			continue
		}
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
