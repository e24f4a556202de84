package queue

import (
	"errors"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

const (
	// roundRequests is how many requests a hold takes from its inbox at a time.
	roundRequests = 256
	// requestWork is what a request or a message that it finds counts for in a chain of
	// reads. A chain is then longer than a publisher's step, so that whoever fills the
	// inbox empties it too, and is slowed by that.
	requestWork = blocklog.PostingBytes
	// clearedKeys bounds hold.cleared.
	clearedKeys = 64
)

// request is a decision or a half message. It stays in the inbox until it has had its whole
// effect, so after a crash it simply goes on.
type request struct {
	ref      blocklog.Ref
	key      blocklog.Key
	at       clock.Time
	from     uint64           // its messages that are numbered lower have been seen to
	decision message.Decision // none for a half message
	byAPI    bool
	indexed  bool // its messages are, although others are not
	found    bool
	lost     bool // it cannot be read, and stays in the store for the next start
}

// decide has op take part in the next round of the queue's hold, if there is any to do.
func (q *Queue) decide(op *Op) {
	h := q.hold
	if h.round == nil {
		q.nextRound(op)
	}
	if h.round != nil {
		h.round.join(op)
	}
}

// nextRound starts a round if it can. Where that has to wait for a commit or a block, so does a
// publisher, which would otherwise go back to filling the inbox.
func (q *Queue) nextRound(op *Op) {
	h := q.hold
	if h.refused {
		h.refused, q.unfinished = false, true // the timer gets in line for room
		if op.turnEnds == 0 {
			op.reads = append(op.reads, read{q, op.awaitRoom, func() {}})
		}
		return
	}
	if q.logs.Failing() {
		return
	}
	h.takeRequests()
	if f := q.logs.Missed(); f != nil && len(h.requests) == 0 && h.inbox.Len() > 0 {
		op.reads = append(op.reads, q.readOf(f))
	}
	switch {
	case h.indexing != nil && (len(h.requests) == 0 || !h.requests[0].indexed):
		q.nextIndexingRound()
	case len(h.requests) > 0 && !q.requestsStuck():
		h.congested = false
		q.startRound((*round).readRequests, (*round).serveRequests)
	}
}

func (op *Op) awaitRoom() int64 {
	op.Env.Committer.Throttle()
	return chainBytes / 16
}

// requestsStuck reports whether the oldest request waits for room on the disk.
func (q *Queue) requestsStuck() bool {
	return q.waits&waitingRequests != 0 || (q.hold.congested && q.stats().Moving > 0)
}

func (h *hold) takeRequests() {
	for len(h.requests) < roundRequests {
		e := h.inbox.Peek()
		if e == nil {
			return
		}
		r := request{at: e.Enqueued, decision: e.Message.Decision(), byAPI: e.Message.Exchange() == ""}
		r.key, _ = indexKey(e.Message) // routing has let in none without an id
		r.ref = h.inbox.Take()
		h.requests = append(h.requests, r)
	}
}

// readRequests reads what the oldest requests need. Others may be added meanwhile.
func (r *round) readRequests() int64 {
	h, work := r.queue.hold, 0
	searched := map[blocklog.Key]bool{}
	for i := 0; i < len(h.requests) && !r.full() && work < stepMessages; i++ {
		req := h.requests[i]
		work++
		if req.decision == message.NoDecision {
			r.readTaken(req.ref)
		}
		postings, _, _ := r.search.Postings(req.key, h.firstNumber(&req))
		if !searched[req.key] {
			searched[req.key] = true
			postings, _, _ = r.readPostings(req.key, h.firstNumber(&req))
		}
		for k, p := range postings {
			if p.Number > req.ref.Seq() || (k > 0 && r.full()) {
				break
			}
			r.readPlace(p.Place)
			work++
		}
	}
	return int64(max(work, 16)) * requestWork
}

func (h *hold) firstNumber(req *request) uint64 { return max(req.from, h.cleared[req.key]) }

// serveRequests carries out the oldest requests, as far as the round has read for them.
func (r *round) serveRequests(op *Op) {
	q, h := r.queue, r.queue.hold
	if r.damaged && !h.reindexed {
		h.reindexed = true
		q.beginIndexing()
		return
	}
	serve := r.endDelays
	if h.half != nil {
		serve = r.serveHalf
	}
	n := 0
	for ; n < len(h.requests) && (h.indexing == nil || h.requests[n].indexed) && serve(op, &h.requests[n]); n++ {
		req := &h.requests[n]
		if req.decision != message.NoDecision && !req.found {
			h.counters.Ignored++
		}
		if w := q.releaseOf(req); w != nil {
			w.Pending = false
		}
		if !req.lost {
			req.ref.Settle()
		}
	}
	h.requests = slices.Delete(h.requests, 0, n)
	if len(h.requests) == 0 {
		h.requests = nil
	}
}

// endDelays cancels or releases the messages that came before a decision, and reports
// whether it got to their end.
func (r *round) endDelays(op *Op, req *request) bool {
	q, h := r.queue, r.queue.hold
	postings, to, ok := r.search.Postings(req.key, h.firstNumber(req))
	if !ok {
		return false
	}
	for _, p := range postings {
		if p.Number > req.ref.Seq() {
			break
		}
		// One that is not there any more has fallen due, and is on its way.
		e, ok := r.find(p.Place)
		if !ok || r.work.spent() || !q.payToEnd(op, e, req.decision) {
			return false
		}
		r.work.count(0)
		h.index.Delete(req.key, p.Number)
		req.from = p.Number + 1
		if e != nil {
			r.remove(p.Place)
			q.carryOut(op, req, req.decision, e.Message)
		}
	}
	if to < req.ref.Seq() {
		req.from = to + 1
		return false
	}
	if h.cleared == nil || len(h.cleared) >= clearedKeys {
		h.cleared = map[blocklog.Key]uint64{}
	}
	h.cleared[req.key] = req.ref.Seq()
	return true
}

// carryOut does what a decision says with a message that has been removed for a request.
func (q *Queue) carryOut(op *Op, req *request, d message.Decision, m message.Message) {
	req.found = true
	q.hold.counters.Decided[d]++
	if w := q.releaseOf(req); w != nil {
		w.Count++
	}
	if d.Routes() {
		q.sendOn(op, m, 0)
	}
}

// payToEnd has op spend for what a decision does with a message, which may be nil.
func (q *Queue) payToEnd(op *Op, e *blocklog.Entry, d message.Decision) bool {
	if e == nil || !d.Routes() {
		return q.payToFree(op)
	}
	// The message's old block may stay. So on a full disk they go one by one, or they would
	// take the room that moving them needs.
	bytes := ownCost(e.Message.Size()) + 2*blocklog.PostingBytes
	q.hold.congested = q.env.Committer.Room(commit.Move) < bytes && q.stats().Moving > 0
	return !q.hold.congested && q.payInRound(op, commit.Rewrite, bytes, waitingRequests)
}

// payToFree is for removing a message and its key. A full disk does not stop that, but it
// has to keep pace with the commits.
func (q *Queue) payToFree(op *Op) bool {
	const bytes = 2 * blocklog.PostingBytes
	err := op.spend(commit.Define, bytes, bytes)
	if errors.Is(err, commit.ErrBusy) {
		q.postpone(err, bytes, 0, nil)
		q.hold.refused = true
	}
	return !errors.Is(err, commit.ErrBusy)
}

// payInRound is payFor that ends the round if it fails.
func (q *Queue) payInRound(op *Op, p commit.Purpose, bytes int64, work stalls) bool {
	paid := q.payFor(op, p, bytes, work)
	q.hold.refused = !paid
	return paid
}

// The kinds of work that only a hold has.
const (
	waitingRequests stalls = 1 << (63 - iota)
	waitingChecks
	waitingIndex
)
