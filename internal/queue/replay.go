package queue

import (
	"errors"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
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

	// loose is the messages not yet looked at that are ready but have left their
	// logs: returned ones, and those that wait behind their keys.
	loose []uint64
	lanes []lane // not yet finished, highest priority first
	// The range of sequence numbers to look at, and the place in the first lane.
	first, last, next uint64

	// These last for one step.
	find    func(name string) *Queue
	batches map[*Queue]replayBatch
	routed  Routed
	op      *Op
	refused error // by the budget
}

type replayBatch struct {
	messages int
	bytes    int64
}

// Replay starts a replay of the queue's messages.
func (q *Queue) Replay(s Selection) *Replay {
	r := &Replay{from: q, selection: s, Replayed: Replayed{ByQueue: map[string]int{}}}
	q.mu.Lock()
	defer q.mu.Unlock()
	r.last, r.lanes = q.logs.LastSeq(), slices.Clone(q.ready.lanes)
	if len(s.Seqs) > 0 {
		r.first, r.last, r.wanted = slices.Min(s.Seqs), min(r.last, slices.Max(s.Seqs)), map[uint64]bool{}
		for _, seq := range s.Seqs {
			r.wanted[seq] = true
		}
	}
	loose := append(q.order.waiting(), q.ready.returned...)
	slices.SortFunc(loose, compareReturned)
	for _, m := range loose {
		r.loose = append(r.loose, m.ref.Seq())
	}
	return r
}

// Prepare comes before each Step, outside the gate. It reads what that will look at,
// so that Step does not wait for the disk, and reserves room for it. It fails if the
// disk has none.
func (r *Replay) Prepare(op *Op) error {
	q := r.from
	q.mu.Lock()
	var s step
	for _, ref := range r.looseRefs() {
		if s.spent() {
			break
		}
		s.count(ref.BodySize())
		q.loadUnlocking(ref)
	}
	if len(r.lanes) > 0 {
		for _, l := range []*blocklog.Log{r.lanes[0].stored, r.lanes[0].transient} {
			if l != nil {
				// A store that cannot be read is reported by Step.
				_ = l.BrowseUnlocking(max(r.first, r.next), func(e *blocklog.Entry, _ uint32) bool {
					s.count(int64(e.Message.Size()))
					return !s.spent() && e.Seq < r.last
				})
			}
		}
	}
	q.logs.Report()
	q.mu.Unlock()
	return op.Reserve(commit.Move, s.bytes+int64(s.messages)*ownCost(0))
}

// looseRefs returns the messages of loose that are still ready, in its order.
func (r *Replay) looseRefs() (refs []blocklog.Ref) {
	if len(r.loose) == 0 {
		return nil
	}
	bySeq := map[uint64]blocklog.Ref{}
	for _, m := range append(r.from.order.waiting(), r.from.ready.returned...) {
		bySeq[m.ref.Seq()] = m.ref
	}
	for _, seq := range r.loose {
		if ref, ok := bySeq[seq]; ok && (r.wanted == nil || r.wanted[seq]) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Step moves a bounded number of messages, all within op, and reports whether
// the replay is over. The caller waits for a commit before the next step.
//
// The queues that find returns must not be deleted meanwhile. A step looks at a
// target's length while it holds the source's lock, which nothing else does, so
// the caller lets only one step run at a time among queues that can meet.
func (r *Replay) Step(op *Op, find func(name string) *Queue) (done bool, err error) {
	r.op, r.find, r.batches = op, find, map[*Queue]replayBatch{}
	done, err = r.take(op)
	op.again = true
	Admitted{op, &r.routed}.enqueue(nil)
	r.routed.Reset()
	r.op, r.find, r.batches = nil, nil, nil
	if done {
		for _, seq := range slices.Sorted(maps.Keys(r.wanted)) {
			r.skip(seq, "no such message is ready in the queue")
		}
	}
	if errors.Is(r.refused, commit.ErrNoRoom) {
		err = r.refused
	}
	return done, err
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
	defer q.advance(op) // a key may have passed on, or a live message come to the head
	var s step
	if !r.takeLoose(op, &s) {
		return r.satisfied(), nil
	}
	for ; len(r.lanes) > 0; r.lanes, r.next = r.lanes[1:], 0 {
		if finished, err := r.takeLane(r.lanes[0], &s); !finished {
			return r.satisfied(), err
		}
	}
	return true, nil
}

func (r *Replay) takeLoose(op *Op, s *step) (finished bool) {
	if len(r.loose) == 0 {
		return true
	}
	q, refs := r.from, r.looseRefs()
	var moved []blocklog.Ref
	gone := map[uint64]bool{}
	for ; len(refs) > 0 && !s.spent() && !r.satisfied(); refs = refs[1:] {
		ref, v := refs[0], stays
		s.count(ref.BodySize())
		if e := q.loadNow(ref); e != nil {
			v = r.judge(e)
		}
		if v == waits {
			break
		}
		if v == goes {
			gone[ref.Seq()], moved = true, append(moved, ref)
		}
	}
	r.loose = r.loose[:0]
	for _, ref := range refs {
		r.loose = append(r.loose, ref.Seq())
	}
	q.withdraw(func(m returned) bool { return gone[m.ref.Seq()] })
	for _, ref := range moved {
		q.finish(op, ref)
	}
	return len(r.loose) == 0
}

// takeLane goes through the two logs of one priority, merged by sequence number.
func (r *Replay) takeLane(l lane, s *step) (finished bool, err error) {
	from := max(r.first, r.next)
	stored, transient := &previewLog{log: l.stored, from: from}, &previewLog{log: l.transient, from: from}
	moved := map[*previewLog][]uint64{}
	defer func() {
		for source, log := range map[*previewLog]*blocklog.Log{stored: l.stored, transient: l.transient} {
			if log != nil {
				log.Remove(moved[source])
			}
		}
	}()
	for p := (&preview{browse: (*blocklog.Log).Browse}); !s.spent() && !r.satisfied(); {
		source := p.older(stored, transient)
		if p.err != nil {
			return false, reply.InternalError.Errorf("%s: stored messages cannot be read: %v", r.from.Resource(), p.err)
		}
		if source == nil || source.ahead[0].Seq > r.last {
			return true, nil
		}
		e := &source.ahead[0].Entry
		s.count(int64(e.Message.Size()))
		switch r.judge(e) {
		case goes:
			moved[source] = append(moved[source], e.Seq)
		case waits:
			return false, nil
		}
		r.next, source.ahead = e.Seq+1, source.ahead[1:]
	}
	return false, nil
}

type verdict uint8

const (
	stays verdict = iota
	goes
	waits // for the next step, when its target or the budget may have room
)

// judge decides about a message. One that moves is in its batch afterwards.
func (r *Replay) judge(e *blocklog.Entry) verdict {
	named := r.wanted[e.Seq]
	if r.wanted != nil && !named {
		return stays
	}
	var death field.Value
	if all := deathsOf(e.Message); len(all) > 0 {
		death = all[0]
	}
	_, claimsDeath := e.Message.Header("x-death")
	name, why := argument.StringOf(deathField(death, "queue")), argument.StringOf(deathField(death, "reason"))
	target, size := r.find(name), int64(e.Message.BodySize())
	b := r.batches[target]

	fault := ""
	switch s := &r.selection; {
	case (s.Queue != "" && s.Queue != name) || (s.Reason != "" && s.Reason != why):
		if !named {
			return stays
		}
		fault = "its latest x-death does not match the filter"
	case claimsDeath && !e.Message.DeadLettered():
		fault = "its x-death header was set by its publisher"
	case name == "":
		fault = "it has no x-death header that names a queue"
	case target == nil:
		fault = "the queue where it died, '" + name + "', no longer exists"
	case target == r.from:
		fault = "it is in the queue where it died"
	case target.hasRoom(b.messages+1, b.bytes+size):
		cost := ownCost(e.Message.Size())
		r.refused = r.op.spend(commit.Move, cost, cost)
		if r.refused != nil {
			return waits
		}
	case b.messages > 0:
		return waits
	default:
		fault = "the queue where it died, '" + name + "', is full"
	}
	delete(r.wanted, e.Seq)
	if fault != "" {
		r.skip(e.Seq, fault)
		return stays
	}
	r.from.noteTaken(e)
	r.from.twins.release(e.Seq)
	r.routed.Add(revived(e.Message, death), []*Queue{target})
	r.batches[target] = replayBatch{b.messages + 1, b.bytes + size}
	r.Count++
	r.ByQueue[target.Name]++
	return goes
}

func (r *Replay) skip(seq uint64, why string) {
	r.SkippedCount++
	if len(r.Skipped) < maxSkips {
		r.Skipped = append(r.Skipped, Skip{seq, why})
	}
}

// revived returns m with the exchange and keys that it had before it died. Its
// history stays, so a further death counts on.
func revived(m message.Message, death field.Value) message.Message {
	to := m.Envelope()
	if keys, _ := deathField(death, "routing-keys").AsArray(); len(keys) > 0 {
		to.Exchange, to.RoutingKey, to.CC = argument.StringOf(deathField(death, "exchange")), argument.StringOf(keys[0]), nil
		for _, key := range keys[1:] {
			to.CC = append(to.CC, argument.StringOf(key))
		}
	}
	summary, _ := message.Scan(m.Properties()) // validated when published
	back, body := message.Allocate(to, m.Properties(), &summary, m.BodySize())
	copy(body, m.Body())
	return back
}
