package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
)

// Routed is messages sorted by the queues that they go to, and what they cost. It
// is the only way into a queue, and gets there only as Admitted. The zero Routed is
// empty.
type Routed struct {
	items   []blocklog.Item
	fates   []fate // of each item
	batches []batch
	byQueue map[*Queue]int

	shared []sharedRun
	open   map[uint64]int // the last of shared for each set of queues

	cost  int64
	work  int64 // beyond cost: the dead letters that the copies may push out
	floor int64 // what the first message's logs cost, which no smaller step would save

	abridged abridged

	keyed  bool   // a queue deduplicates
	caches Host   // set if a queue is a cache
	via    string // the exchange that routed them, if not their own
}

// fate is what has become of a message.
type fate struct {
	queues, refusals int32
	duplicate        bool // an exchange has stopped it
}

// batch is what one queue gets, as indexes of items.
type batch struct {
	queue   *Queue
	indexes []int32
}

// sharedRun is messages that all go to the same queues, and so are stored once.
type sharedRun struct {
	indexes []int32
	bytes   int64
	queues  int
}

// runBytes is what a run costs of its own, or else the copies that it would save.
const runBytes = 2 << 10

// Add adds a message with the queues that it goes to, which may be none.
func (r *Routed) Add(m message.Message, queues []*Queue) {
	index := int32(len(r.items))
	extend(&r.items).Message = m // Reset has cleared the rest
	r.fates = append(r.fates, fate{queues: int32(len(queues))})
	if len(queues) == 0 {
		return
	}
	r.cost += int64(m.Size())
	var set uint64
	recorded := false
	for k, q := range queues {
		var b *batch
		if k < len(r.batches) && r.batches[k].queue == q {
			b = &r.batches[k] // most messages go where the first one went
		} else {
			b = r.batchOf(q)
		}
		b.indexes = append(b.indexes, index)
		weight := q.weight.Load()
		r.cost += int64(weight.cost)
		recorded = recorded || weight.history != nil
		r.work += int64(weight.work)
		set += scatter(q.ID)
	}
	if recorded {
		r.payForHistories(m, queues)
	}
	if index == 0 {
		r.floor = int64(len(queues)) * blocklog.LogBytes
	}
	if len(queues) > 1 {
		r.share(index, set, len(queues))
	}
}

// scatter makes the sums of different sets of ids differ. Two sets that meet all the
// same only share a run, which keeps some messages in the store for longer.
func scatter(id uint64) uint64 {
	id *= 0x9E3779B97F4A7C15
	return (id ^ id>>29) * 0xBF58476D1CE4E5B9
}

func (r *Routed) batchOf(q *Queue) *batch {
	i, ok := r.byQueue[q]
	if !ok {
		if r.byQueue == nil {
			r.byQueue = map[*Queue]int{}
		}
		i = len(r.batches)
		r.byQueue[q] = i
		extend(&r.batches).queue = q
		r.cost += blocklog.LogBytes
		if q.weight.Load().history != nil {
			r.cost += history.CommitBytes
		}
		r.keyed = r.keyed || q.weight.Load().dedup != nil
		if q.Type == Cache {
			r.caches = q.host
		}
	}
	return &r.batches[i]
}

// extend adds an element, and keeps whatever an earlier use has left in it.
func extend[T any](s *[]T) *T {
	if n := len(*s); n < cap(*s) {
		*s = (*s)[:n+1]
	} else {
		*s = append(*s, *new(T))
	}
	return &(*s)[len(*s)-1]
}

func (r *Routed) share(index int32, set uint64, queues int) {
	m := r.items[index].Message
	if m.Persistent() {
		set = ^set // a transient message must not be stored for its neighbour's sake
	}
	i, ok := r.open[set]
	if !ok || !blocklog.FitsRun(len(r.shared[i].indexes), r.shared[i].bytes, m) {
		if r.open == nil {
			r.open = map[uint64]int{}
		}
		i = len(r.shared)
		r.open[set] = i
		extend(&r.shared).queues = queues
		r.cost += min(runBytes, int64(m.Size()*(queues-1)))
	} else if r.shared[i].bytes < runBytes {
		r.cost += min(runBytes, int64(m.Size()*(queues-1)))
	}
	run := &r.shared[i]
	run.indexes, run.bytes = append(run.indexes, index), run.bytes+int64(m.Size())
}

// Cost returns what the messages will take in memory and in the store.
func (r *Routed) Cost() int64 { return r.cost }

// Outcome reports, once a message has been enqueued, whether it had any queue to go to,
// and whether an exchange took it for a duplicate.
func (r *Routed) Outcome(index int) (routed, duplicate bool) {
	return r.fates[index].queues > 0, r.fates[index].duplicate
}

// Fills reports whether the messages are as much as a step of the given size takes. For
// very many queues a step is larger, or most of it would be spent on their logs.
func (r *Routed) Fills(stepBytes int64) bool {
	if 2*r.floor > stepBytes {
		stepBytes = min(2*r.floor, 4*stepBytes)
	}
	return r.cost+r.work-r.floor >= stepBytes
}

// Reset empties r and keeps its memory.
func (r *Routed) Reset() {
	for i := range r.batches {
		b := &r.batches[i]
		delete(r.byQueue, b.queue)
		*b = batch{indexes: b.indexes[:0]}
	}
	for i := range r.shared {
		r.shared[i] = sharedRun{indexes: r.shared[i].indexes[:0]}
	}
	clear(r.items)
	clear(r.open)
	*r = Routed{items: r.items[:0], fates: r.fates[:0], batches: r.batches[:0], byQueue: r.byQueue, shared: r.shared[:0], open: r.open}
}

func (r *Routed) makeRuns() {
	for i := range r.shared {
		s := &r.shared[i]
		if !blocklog.WorthSharing(s.bytes, s.queues) {
			continue
		}
		messages := make([]message.Message, len(s.indexes))
		for k, index := range s.indexes {
			messages[k] = r.items[index].Message
		}
		run := blocklog.NewRun(messages)
		for k, index := range s.indexes {
			r.items[index].Run, r.items[index].Index = run, uint16(k)
		}
	}
}

// Admitted is routed messages that an operation has reserved room for.
type Admitted struct {
	op     *Op
	routed *Routed
}

// Admit waits for room for a publisher's messages, and begins the operation. If the
// disk has none it fails, and nothing has begun.
func (op *Op) Admit(r *Routed) (Admitted, error) {
	if err := op.Reserve(commit.Publish, r.cost); err != nil {
		return Admitted{}, err
	}
	return op.beginWith(r), nil
}

func (op *Op) beginWith(r *Routed) Admitted {
	op.lookUp(r.wantedKeys())
	op.Begin()
	op.prepaid -= r.cost
	// A publisher sees to the dead letters that its own messages push out.
	op.share += 2 * r.work
	return Admitted{op, r}
}

// Enqueue gives each queue its messages under one lock. It calls refused with the
// index of a message for each queue that is too full to take it.
func (a Admitted) Enqueue(refused func(index int)) {
	s := a.sift()
	a.enqueue(func(i int) {
		a.routed.fates[i].refusals++
		refused(i)
	})
	s.end(true, refused)
}

// EnqueueWhole enqueues the messages only if every queue's length limit has room for
// all of its own, and reports whether it did. No queue then refuses, even if that now
// takes it past its limit, which is how several queues get all or nothing.
// If it did, the caller carries out the settlements next, in the same operation.
func (a Admitted) EnqueueWhole(settlements ...Settlement) bool {
	s := a.sift()
	fits := !slices.ContainsFunc(a.routed.batches, func(b batch) bool { return !b.queue.fits(a.routed.items, b.indexes) })
	if fits {
		if a.routed.keyed {
			a.op.releaseTwins(settlements)
		}
		a.enqueue(nil)
	}
	s.end(fits, nil)
	return fits
}

func (a Admitted) enqueue(refused func(index int)) {
	a.routed.makeRuns()
	a.op.origin.abridged = a.routed.abridged
	for i := range a.routed.batches {
		b := &a.routed.batches[i]
		b.queue.enqueue(a.op, a.routed.items, b.indexes, refused)
	}
	a.op.origin.abridged = nil
}

// weight is what a copy of a message counts for in one queue, and which of its keys
// has to be read.
type weight struct {
	cost, work int32
	dedup      *dedupRule
	history    *history.Rule
}

func (r *rules) weight() *weight {
	w := weight{cost: blocklog.CopyBytes, dedup: r.dedup, history: r.history}
	if r.dedup != nil {
		w.cost += 3 * commit.KeyBytes
	}
	if r.maxPriority > 0 {
		w.cost += blocklog.LogBytes / 8 // some open a log of their own
	}
	if r.deadLetter != nil && (r.limited() || r.ttl == 0) {
		w.work = moveWork
	}
	if w == plainWeight {
		return &plainWeight
	}
	return &w
}

// plainWeight saves most queues an allocation. It never changes.
var plainWeight = weight{cost: blocklog.CopyBytes}
