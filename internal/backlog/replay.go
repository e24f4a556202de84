package backlog

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Selection says which ready messages of a queue to replay. All that is set
// must hold; the zero Selection is all of them.
type Selection struct {
	Seqs []uint64
	// From, if not 0, is the id of the queue in which Seqs were seen.
	From uint64
	// Count, if not 0, is how many to replay at most.
	Count int
	// Reason and Queue are compared with the latest x-death.
	Reason, Queue string
}

// ErrOtherQueue refuses sequence numbers that may stand for other messages by now.
var ErrOtherQueue = reply.PreconditionFailed.Errorf("nothing was replayed: the queue was declared anew, or the broker restarted, since the messages were chosen")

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
	from      *queue.Queue
	selection Selection
	wanted    map[uint64]bool // the Seqs not yet met; nil if there are none

	// What is not yet looked at: loose messages first, and then lanes, highest priority first.
	loose []uint64
	lanes []queue.Lane[blocklog.Log]
	// The range of sequence numbers to look at, and the place in the first lane.
	first, last, next uint64
}

// Targets is the queues that a replay sends to.
type Targets struct {
	// Find returns the named queue, or nil. It is called with Lock held, which keeps
	// that queue from being deleted.
	Find func(name string) *queue.Queue
	Lock sync.Locker
}

// NewReplay starts a replay of a queue's messages.
func NewReplay(q *queue.Queue, s Selection) *Replay {
	r := &Replay{from: q, selection: s, Replayed: Replayed{ByQueue: map[string]int{}}}
	var loose []queue.Loose
	_ = q.Look(func(v queue.View) error { // a queue that is gone is reported by Step
		r.last, r.lanes, loose = v.LastSeq(), slices.Clone(v.Lanes()), v.Loose()
		return nil
	})
	if len(s.Seqs) > 0 {
		r.first, r.last, r.wanted = slices.Min(s.Seqs), min(r.last, slices.Max(s.Seqs)), map[uint64]bool{}
		for _, seq := range s.Seqs {
			r.wanted[seq] = true
		}
	}
	slices.SortFunc(loose, queue.Loose.Compare)
	for _, m := range loose {
		if r.wanted == nil || r.wanted[m.Ref.Seq()] {
			r.loose = append(r.loose, m.Ref.Seq())
		}
	}
	return r
}

// errStale says that blocks were paged in or out between a step's read and its operation.
var errStale = errors.New("the queue has changed since it was read")

// Step reads a bounded number of messages outside the gate, moves them in one operation,
// and reports whether the replay is over. It fails if the disk has no room. The operation
// is not begun, and the caller waits for a commit before the next step.
//
// A step looks at a target's length while it holds the source's lock, which nothing else
// does, so the caller lets only one step run at a time among queues that can meet.
func (r *Replay) Step(op *queue.Op, to Targets) (done bool, err error) {
	for range 3 {
		done, err = r.try(op, to)
		if !errors.Is(err, errStale) {
			return done, err
		}
	}
	return false, nil
}

func (r *Replay) try(op *queue.Op, to Targets) (done bool, err error) {
	var read stretch
	if err := r.from.Look(func(v queue.View) error { return r.read(v, &read) }); err != nil {
		return false, err
	}
	if err := op.Reserve(commit.Move, read.cost); err != nil {
		return false, err
	}
	op.Begin()
	defer op.End()
	to.Lock.Lock()
	defer to.Lock.Unlock()
	gone := r.from.Resend(op, "replay", func(out *queue.Resending) {
		done, err = r.move(&read, &sender{out: out, find: to.Find, sent: map[*queue.Queue]load{}})
	})
	if gone != nil {
		return false, gone
	}
	if done {
		for _, seq := range slices.Sorted(maps.Keys(r.wanted)) {
			r.skip(seq, "no such message is ready in the queue")
		}
	}
	return done, err
}

func (r *Replay) satisfied() bool {
	return (r.wanted != nil && len(r.wanted) == 0) || (r.selection.Count > 0 && r.Count == r.selection.Count)
}

// sender is what one step sends.
type sender struct {
	out     *queue.Resending
	find    func(name string) *queue.Queue
	sent    map[*queue.Queue]load
	refused error // by the budget
}

type load struct {
	messages int
	bytes    int64
}

// move goes through those of the messages that are still ready.
func (r *Replay) move(read *stretch, s *sender) (done bool, err error) {
	ready, known := read.stillReady(s.out.View)
	if !known {
		return false, errStale
	}
	moved := map[*blocklog.Excerpt][]uint64{}
	rest, lanes := read.letters, r.lanes
	for ; len(rest) > 0 && !r.satisfied(); rest = rest[1:] {
		l, v := &rest[0], stays
		if ready[l.place()] && !l.Message.IsZero() {
			v = r.judge(l, s)
		}
		if v == waits {
			break
		}
		if l.in == nil {
			r.loose = r.loose[1:]
			continue
		}
		r.lanes, r.next = lanes[l.lane:], l.Seq+1
		if v == goes {
			moved[l.in] = append(moved[l.in], l.Seq)
		}
	}
	for _, x := range read.excerpts {
		x.Remove(moved[x])
	}
	switch {
	case errors.Is(s.refused, commit.ErrNoRoom):
		return false, s.refused
	case r.satisfied() || len(rest) > 0:
		return r.satisfied(), nil
	}
	return read.toEnd, read.err
}

type verdict uint8

const (
	stays verdict = iota
	goes
	waits // for the next step, when its target or the budget may have room
)

// judge decides about a message, and sends one that goes.
func (r *Replay) judge(l *letter, s *sender) verdict {
	named := r.wanted[l.Seq]
	if r.wanted != nil && !named {
		return stays
	}
	death := queue.LastDeath(l.Message)
	_, claimsDeath := l.Message.Header("x-death")
	target, size := s.find(death.Queue), int64(l.Message.BodySize())
	sent := s.sent[target]

	fault := ""
	switch only := &r.selection; {
	case (only.Queue != "" && only.Queue != death.Queue) || (only.Reason != "" && only.Reason != death.Reason):
		if !named {
			return stays
		}
		fault = "its latest x-death does not match the filter"
	case claimsDeath && !l.Message.DeadLettered():
		fault = "its x-death header was set by its publisher"
	case death.Queue == "":
		fault = "it has no x-death header that names a queue"
	case target == nil:
		fault = "the queue where it died, '" + death.Queue + "', no longer exists"
	case target == r.from:
		fault = "it is in the queue where it died"
	case target.HasRoom(sent.messages+1, sent.bytes+size) || target.Awaits(l.Message):
		s.refused = s.out.Send(&l.Entry, l.in == nil, revived(l.Message, death), target)
		if s.refused != nil {
			return waits
		}
	case sent.messages > 0:
		return waits
	default:
		fault = "the queue where it died, '" + death.Queue + "', is full"
	}
	delete(r.wanted, l.Seq)
	if fault != "" {
		r.skip(l.Seq, fault)
		return stays
	}
	s.sent[target] = load{sent.messages + 1, sent.bytes + size}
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
func revived(m message.Message, death queue.Death) message.Message {
	to := m.Envelope()
	if len(death.Keys) > 0 {
		to.Exchange, to.RoutingKey, to.CC = death.Exchange, death.Keys[0], death.Keys[1:]
	}
	summary, _ := message.Scan(m.Properties()) // validated when published
	back, body := message.Allocate(&to, m.Properties(), &summary, m.BodySize())
	copy(body, m.Body())
	return back
}
