package queue

import (
	"container/heap"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue/blocklog"
	"github.com/settmq/settmq/internal/reply"
)

// Selection says which ready messages of a queue to replay. All that is set
// must hold; the zero Selection is all of them.
type Selection struct {
	Seqs []uint64
	// Count, if not 0, is how many to replay at most.
	Count int
	// Reason and Queue are compared with the latest x-death.
	Reason, Queue string
}

// Skip is a selected message that stayed where it was.
type Skip struct {
	Seq    uint64
	Reason string
}

// maxSkips is how many skips a Replayed lists.
const maxSkips = 100

// Replayed is what a replay has done so far.
type Replayed struct {
	Count        int
	ByQueue      map[string]int
	Skipped      []Skip
	SkippedCount int
}

// Replay moves dead letters back to the queues where they died, in steps. It
// covers the messages that were ready at its start, so it ends even if what it
// replays dies again at once.
type Replay struct {
	Replayed
	from      *Queue
	selection Selection
	wanted    map[uint64]bool // the Seqs not yet met; nil if there are none

	returned []uint64             // the returned messages not yet looked at, in order
	lanes    [][]*blocklog.Sifter // highest priority first

	// These last for one step.
	find    func(name string) *Queue
	batches map[*Queue]*replayBatch
}

type replayBatch struct {
	messages []message.Message
	bytes    int64
}

// Replay starts a replay of the queue's messages.
func (q *Queue) Replay(s Selection) *Replay {
	r := &Replay{from: q, selection: s, Replayed: Replayed{ByQueue: map[string]int{}}}
	q.mu.Lock()
	defer q.mu.Unlock()
	last := q.logs.LastSeq()
	if len(s.Seqs) > 0 {
		last, r.wanted = min(last, slices.Max(s.Seqs)), map[uint64]bool{}
		for _, seq := range s.Seqs {
			r.wanted[seq] = true
		}
	}
	for _, m := range slices.SortedFunc(slices.Values(q.ready.returned), compareReturned) {
		r.returned = append(r.returned, m.ref.Seq())
	}
	for _, lane := range q.ready.lanes {
		var sifters []*blocklog.Sifter
		for _, l := range []*blocklog.Log{lane.stored, lane.transient} {
			if l != nil {
				sifters = append(sifters, l.Sift(last))
			}
		}
		r.lanes = append(r.lanes, sifters)
	}
	return r
}

// Step moves a bounded number of messages, all within op, and reports whether
// the replay is over. The caller waits for a commit before the next step.
//
// The queues that find returns must not be deleted meanwhile. A step looks at a
// target's length while it holds the source's lock, which nothing else does, so
// the caller lets only one step run at a time among queues that can meet.
func (r *Replay) Step(op *Op, find func(name string) *Queue) (done bool, err error) {
	r.find, r.batches = find, map[*Queue]*replayBatch{}
	done, err = r.take(op)
	for target, b := range r.batches {
		target.enqueueReplayed(op, b.messages)
	}
	r.find, r.batches = nil, nil
	if done {
		for _, seq := range slices.Sorted(maps.Keys(r.wanted)) {
			r.skip(seq, "no such message is ready in the queue")
		}
	}
	return done, err
}

// enqueueReplayed adds messages that come back from a dead-letter queue.
func (q *Queue) enqueueReplayed(op *Op, run []message.Message) {
	op.Again = true
	q.EnqueueAdmitted(op, run...)
}

func (r *Replay) satisfied() bool {
	return (r.wanted != nil && len(r.wanted) == 0) || (r.selection.Count > 0 && r.Count == r.selection.Count)
}

func (r *Replay) take(op *Op) (done bool, err error) {
	q := r.from
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return false, q.errGone()
	}
	if err := q.CheckTaking("replay"); err != nil {
		return false, err
	}
	var s step
	if !r.takeReturned(op, &s) {
		return r.satisfied(), nil
	}
	for ; len(r.lanes) > 0; r.lanes = r.lanes[1:] {
		if finished, err := r.takeLane(r.lanes[0], &s); !finished {
			return r.satisfied(), err
		}
	}
	return true, nil
}

func (r *Replay) takeReturned(op *Op, s *step) (finished bool) {
	if len(r.returned) == 0 {
		return true
	}
	ready := &r.from.ready
	var moved []blocklog.Ref
	refs := make(map[uint64]blocklog.Ref, len(ready.returned))
	for _, m := range ready.returned {
		refs[m.ref.Seq()] = m.ref
	}
	for ; len(r.returned) > 0 && !s.spent() && !r.satisfied(); r.returned = r.returned[1:] {
		ref, ok := refs[r.returned[0]]
		if !ok || (r.wanted != nil && !r.wanted[ref.Seq()]) {
			continue
		}
		s.count(ref.BodySize())
		v := stays
		if e := ref.Load(); e != nil {
			v = r.judge(e)
		}
		if v == waits {
			break
		}
		if v == moves {
			delete(refs, ref.Seq())
			ready.returnedBytes -= ref.BodySize()
			moved = append(moved, ref)
		}
	}
	ready.returned = slices.DeleteFunc(ready.returned, func(m returned) bool {
		_, stays := refs[m.ref.Seq()]
		return !stays
	})
	heap.Init(&ready.returned)
	for _, ref := range moved {
		r.from.finish(op, ref)
	}
	return len(r.returned) == 0
}

// blockCost is what reading a block counts as in a step.
const blockCost = 16 << 10

// takeLane merges the logs of one priority by sequence number.
func (r *Replay) takeLane(sifters []*blocklog.Sifter, s *step) (finished bool, err error) {
	for _, f := range sifters {
		defer f.Pause()
	}
	for !s.spent() && !r.satisfied() {
		var first *blocklog.Entry
		var from *blocklog.Sifter
		reading := false
		for _, f := range sifters {
			e, more, err := f.Peek()
			if err != nil {
				return false, reply.InternalError.Errorf("%s: %v", r.from.Resource(), err)
			}
			reading = reading || (e == nil && more)
			if e != nil && (first == nil || e.Seq < first.Seq) {
				first, from = e, f
			}
		}
		if reading {
			s.count(blockCost)
			continue
		}
		if first == nil {
			return true, nil
		}
		s.count(int64(first.Message.Size()))
		switch r.judge(first) {
		case stays:
			from.Keep()
		case moves:
			from.Remove()
		case waits:
			return false, nil
		}
	}
	return false, nil
}

type verdict uint8

const (
	stays verdict = iota
	moves
	waits // for the next step, when its target's consumers may have made room
)

// judge decides about a message. One that moves is in its batch afterwards.
func (r *Replay) judge(e *blocklog.Entry) verdict {
	named := r.wanted[e.Seq]
	if r.wanted != nil && !named {
		return stays
	}
	// A client's x-death counts too: a message moved from another broker has one.
	header, _ := e.Message.Header("x-death")
	var death field.Value
	if all, _ := header.AsArray(); len(all) > 0 {
		death = all[0]
	}
	name, why := stringOf(deathField(death, "queue")), stringOf(deathField(death, "reason"))
	target, size := r.find(name), int64(e.Message.BodySize())
	b := r.batches[target]
	if b == nil {
		b = &replayBatch{}
	}

	fault := ""
	switch s := &r.selection; {
	case (s.Queue != "" && s.Queue != name) || (s.Reason != "" && s.Reason != why):
		if !named {
			return stays
		}
		fault = "its latest x-death does not match the filter"
	case name == "":
		fault = "it has no x-death header that names a queue"
	case target == nil:
		fault = "the queue where it died, '" + name + "', no longer exists"
	case target == r.from:
		fault = "it is in the queue where it died"
	case target.hasRoom(len(b.messages)+1, b.bytes+size):
	case len(b.messages) > 0:
		return waits
	default:
		fault = "the queue where it died, '" + name + "', is full"
	}
	if delete(r.wanted, e.Seq); fault != "" {
		r.skip(e.Seq, fault)
		return stays
	}
	b.messages, b.bytes = append(b.messages, revived(e.Message, death)), b.bytes+size
	r.batches[target] = b
	r.Count++
	r.ByQueue[target.Name]++
	return moves
}

func (r *Replay) skip(seq uint64, why string) {
	if r.SkippedCount++; len(r.Skipped) < maxSkips {
		r.Skipped = append(r.Skipped, Skip{seq, why})
	}
}

// hasRoom holds also under drop-head, or a replay would push out live messages.
func (q *Queue) hasRoom(messages int, bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.rules.exceeded(q.ready.len()+messages, q.ready.bytes()+bytes) && !q.refuses(messages, bytes)
}

// revived returns m with the exchange and keys that it had before it died. Its
// history stays, so a further death counts on.
func revived(m message.Message, death field.Value) message.Message {
	to := m.Envelope()
	if keys, _ := deathField(death, "routing-keys").AsArray(); len(keys) > 0 {
		to.Exchange, to.RoutingKey, to.CC = stringOf(deathField(death, "exchange")), stringOf(keys[0]), nil
		for _, key := range keys[1:] {
			to.CC = append(to.CC, stringOf(key))
		}
	}
	summary, _ := message.Scan(m.Properties()) // validated when published
	back, body := message.Allocate(to, m.Properties(), &summary, m.BodySize())
	copy(body, m.Body())
	return back
}
