package queue

import (
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/persistence"
)

const (
	// roundBytes bounds the blocks that a round reads and keeps.
	roundBytes = 2 << 20
	// roundPostings is how many messages of one id a round looks up.
	roundPostings = 1024
)

// round is one step of a hold's work. It first reads what it will need, outside the gate,
// and then acts inside. Messages go on moving in between. The index entries that it has
// read follow them, and a block that is no longer good leaves the rest to the next round.
//
// Its methods need the queue's lock, and those that read give it up meanwhile.
type round struct {
	queue    *Queue
	search   *blocklog.Search
	excerpts map[uint16]*blocklog.Excerpt // by class
	taken    map[uint64]*blocklog.Entry   // of messages that have a Ref
	removed  map[uint16][]uint64          // by class
	bytes    int64                        // read so far
	work     step
	damaged  bool // the index is

	read   func() int64
	act    func(*Op)
	joined []*Op
}

func (q *Queue) newRound() *round {
	r := &round{queue: q, search: q.hold.index.NewSearch(), removed: map[uint16][]uint64{}}
	r.forget()
	return r
}

// forget drops the blocks that have been read.
func (r *round) forget() {
	r.excerpts, r.taken, r.bytes = map[uint16]*blocklog.Excerpt{}, map[uint64]*blocklog.Entry{}, 0
}

// startRound makes a round the hold's. read returns what it counts for in a chain of reads.
func (q *Queue) startRound(read func(*round) int64, act func(*round, *Op)) {
	r := q.newRound()
	r.read = sync.OnceValue(func() int64 {
		q.mu.Lock()
		defer q.mu.Unlock()
		defer q.logs.Report()
		return read(r)
	})
	r.act = func(op *Op) { act(r, op) }
	q.hold.round = r
}

// join has op wait for the round's reads, or do them. The first that is back acts.
func (r *round) join(op *Op) {
	if slices.Contains(r.joined, op) {
		return
	}
	r.joined = append(r.joined, op)
	q := r.queue
	op.reads = append(op.reads, read{q, r.read, func() {
		if q.hold.round != r {
			return
		}
		q.hold.round = nil
		defer r.search.Close()
		if !q.deleted {
			r.act(op)
			r.commitRemovals()
		}
	}})
}

func (r *round) full() bool {
	return r.bytes >= roundBytes || r.queue.logs.Failing() || r.queue.deleted
}

// readPostings reads the postings of an id from a number on.
func (r *round) readPostings(key blocklog.Key, from uint64) (postings []blocklog.Posting, to uint64, ok bool) {
	to = math.MaxUint64
	if r.queue.hold.half != nil {
		to = 0
	}
	err := r.search.ReadUnlocking(key, from, to, roundPostings)
	r.damaged = r.damaged || errors.Is(err, persistence.ErrDamaged)
	return r.search.Postings(key, from)
}

// excerpt returns nil if the queue has no such log.
func (r *round) excerpt(class uint16) *blocklog.Excerpt {
	if r.excerpts[class] == nil {
		if l := r.queue.logOf(class); l != nil {
			r.excerpts[class] = l.Excerpt()
		}
	}
	return r.excerpts[class]
}

// readPlace reads what find needs.
func (r *round) readPlace(p blocklog.Place) {
	if ref, ok := r.queue.hold.soon[p.Seq]; ok {
		r.readTaken(ref)
	} else if x := r.excerpt(p.Class); x != nil {
		r.bytes += x.ReadUnlocking(p.Seq)
	}
}

// readTaken reads what load needs.
func (r *round) readTaken(ref blocklog.Ref) {
	if e := r.queue.loadUnlocking(ref); e != nil {
		r.taken[ref.Seq()] = new(*e)
		r.bytes += ref.BodySize()
	}
}

// find returns the message that waits in a place, or nil. It fails if that is not known.
func (r *round) find(p blocklog.Place) (e *blocklog.Entry, ok bool) {
	if ref, ok := r.queue.hold.soon[p.Seq]; ok {
		return r.load(ref)
	}
	if x := r.excerpt(p.Class); x != nil {
		return x.Find(p.Seq)
	}
	return nil, true
}

// load is find for a taken message.
func (r *round) load(ref blocklog.Ref) (e *blocklog.Entry, ok bool) {
	if e := r.taken[ref.Seq()]; e != nil {
		return e, true
	}
	e, gone := ref.Load()
	return e, e != nil || gone
}

// remove takes away a message that find has returned. The caller sees to the index.
func (r *round) remove(p blocklog.Place) {
	q := r.queue
	if ref, ok := q.hold.soon[p.Seq]; ok {
		q.schedule.removeSoon(ref)
		return
	}
	r.removed[p.Class] = append(r.removed[p.Class], p.Seq)
	if p.Class >= classSchedule {
		q.schedule.pending--
	}
}

// commitRemovals changes each block once, however many of its messages go.
func (r *round) commitRemovals() {
	for _, class := range slices.Sorted(maps.Keys(r.removed)) {
		slices.Sort(r.removed[class])
		r.excerpts[class].Remove(r.removed[class])
	}
}
