package queue

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/journal"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue/blocklog"
)

// Enqueue adds a run of messages under one lock, and appends to refused the
// indexes of those that a length limit turned away.
func (q *Queue) Enqueue(op *Op, run []message.Message, refused []int) []int {
	return q.enqueue(op, run, refused, false)
}

// Admits reports whether a length limit has room for the whole run. An empty
// queue with a consumer waiting is taken to have room for any run it can start.
func (q *Queue) Admits(run ...message.Message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.len() == 0 && len(q.consumers.tiers) > 0 {
		return !slices.ContainsFunc(run, func(m message.Message) bool { return q.refuses(1, int64(m.BodySize())) })
	}
	var bytes int64
	for _, m := range run {
		bytes += int64(m.BodySize())
	}
	return !q.refuses(len(run), bytes)
}

// EnqueueAdmitted adds all of a run that Admits has accepted, even if that now
// takes the queue past its limit. It is how several queues get all or nothing.
func (q *Queue) EnqueueAdmitted(op *Op, run ...message.Message) { q.enqueue(op, run, nil, true) }

func (q *Queue) enqueue(op *Op, run []message.Message, refused []int, admitted bool) []int {
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return refused
	}
	if q.Type == Delay {
		q.delay(op, run)
		return refused
	}
	if q.stream != nil {
		q.stream.eachReader(op, func(op *Op, r *Queue) { r.poke(op) })
	}
	if op.Hold || q.rules.awaitCommit {
		q.hold(op)
	}
	// Where the length or the order depends on it, each message gets its chance
	// of delivery before the next arrives.
	oneByOne := q.rules.limited() || q.rules.maxPriority > 0 || len(q.ready.lanes) > 1
	for i, m := range run {
		var key blocklog.Key
		var newKey, duplicate bool
		if q.rules.dedup != nil && !op.Again {
			if key, newKey, duplicate = q.duplicate(op, m); duplicate {
				continue
			}
		}
		if oneByOne && !admitted && q.refuses(1, int64(m.BodySize())) {
			refused = append(refused, i)
			if q.rules.overflow == rejectPublishDLX {
				q.deadLetter(op, m, reasonMaxLength)
			}
			continue
		}
		if newKey {
			q.seen.Add(key, op.Now, op.Now.Add(q.rules.dedup.window))
		}
		q.counters.Published++
		op.Stored = q.append(m, op.Now, q.expiryOf(m, op.Now), 0, len(run)-1-i) || op.Stored
		if oneByOne {
			q.step = step{}
			q.advance(op)
		}
	}
	q.advance(op)
	return refused
}

// advance does all that is due after messages or consumers have come. A message
// with a TTL of 0 is not expired for dispatch, and is for expire, which gives it
// its one chance.
func (q *Queue) advance(op *Op) {
	q.dispatch(op)
	q.dropOverflow(op) // first: what is both too much and too late dies as maxlen
	q.expire(op)
}

// append reports whether the message went to a durable log.
func (q *Queue) append(m message.Message, enqueued, expires clock.Time, returns uint32, more int) bool {
	stored := q.Stored() && (q.rules.storeAll || m.Persistent())
	q.ready.log(q.logs, q.rules.priorityOf(m), stored).Append(m, enqueued, expires, returns, more)
	return stored
}

func (q *Queue) expiryOf(m message.Message, now clock.Time) clock.Time {
	var expires clock.Time
	if q.rules.ttl >= 0 {
		expires = now.Add(q.rules.ttl)
	}
	if ms, ok := m.TTL(); ok && q.stream == nil {
		expires = clock.Sooner(expires, now.Add(time.Duration(ms)*time.Millisecond))
	}
	return expires
}

func (q *Queue) refuses(messages int, bytes int64) bool {
	if q.rules.overflow == dropHead {
		return false
	}
	parked, parkedBytes := q.parked.size()
	return q.rules.exceeded(q.ready.len()+parked+messages, q.ready.bytes()+parkedBytes+bytes)
}

// overflowing leaves a stream its last message, however large, for its readers.
func (q *Queue) overflowing() bool {
	return q.rules.limited() && q.rules.overflow == dropHead && (q.stream == nil || q.ready.len() > 1) &&
		q.rules.exceeded(q.ready.len(), q.ready.bytes())
}

func (q *Queue) dropOverflow(op *Op) {
	for q.overflowing() && q.discardHead(op, reasonMaxLength) {
	}
}

// holds remembers from which message on a queue has to wait for which commit.
// Two are enough, since only one cut is gathering and one being written.
//
// A held message is dispatched like any other, and waits in the outbox. That
// way it does not count against a length limit or run out of time meanwhile.
type holds [2]struct {
	from   uint64
	ticket journal.Ticket
}

// hold makes what is enqueued from now until the next cut wait for that cut.
func (q *Queue) hold(op *Op) {
	if t := op.Env.Journal.Gathering(); q.holds[0].ticket != t {
		q.holds[1] = q.holds[0]
		q.holds[0].from, q.holds[0].ticket = q.logs.LastSeq()+1, t
	}
	op.sync = true
}

func (h *holds) ticketFor(seq uint64) journal.Ticket {
	for i := range h {
		if seq >= h[i].from {
			return h[i].ticket
		}
	}
	return 0
}
