package queue

import (
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

// Enqueue adds a run of messages under one lock, and appends to refused the
// indexes of those that a length limit turned away.
func (q *Queue) Enqueue(op *Op, run []message.Message, refused []int) []int {
	return q.enqueue(op, run, refused, false)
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
	q.stream.eachReader(op, (*Queue).poke)
	if op.Hold || q.rules.awaitCommit {
		q.hold(op)
	}
	if q.oneByOne() || q.rules.dedup != nil {
		refused = q.screen(op, run, refused, admitted)
	} else {
		for i, m := range run {
			q.accept(op, m, len(run)-1-i)
		}
	}
	q.advance(op)
	return refused
}

// oneByOne reports whether the length or the order depends on each message
// getting its chance of delivery before the next arrives.
func (q *Queue) oneByOne() bool {
	return q.rules.limited() || q.rules.maxPriority > 0 || len(q.ready.lanes) > 1
}

// screen accepts those of a run that are no duplicates and have room.
func (q *Queue) screen(op *Op, run []message.Message, refused []int, admitted bool) []int {
	oneByOne := q.oneByOne()
	for i, m := range run {
		key, newKey, duplicate := q.duplicate(op, m)
		if duplicate {
			continue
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
		if q.accept(op, m, len(run)-1-i); oneByOne {
			q.step = step{}
			q.advance(op)
		}
	}
	return refused
}

// accept adds a new message, which that many more may follow at once.
func (q *Queue) accept(op *Op, m message.Message, more int) {
	q.counters.Published++
	op.Stored = q.append(m, op.Now, q.expiryOf(m, op.Now), 0, more) || op.Stored
}

// append reports whether the message went to a durable log.
func (q *Queue) append(m message.Message, enqueued, expires clock.Time, returns uint32, more int) bool {
	stored := q.Stored() && (q.rules.storeAll || m.Persistent())
	q.ready.log(q.logs, q.rules.priorityOf(m), stored).Append(m, enqueued, expires, returns, more)
	return stored
}
