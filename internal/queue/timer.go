package queue

import (
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
)

const (
	// readRetry is how long a queue waits after the store could not be read.
	readRetry = time.Second
	// timerTurn is how long one queue keeps the timers of all others waiting.
	timerTurn = 5 * time.Millisecond
)

// deadline returns when the queue next has something to do by itself. What waits for
// a read or for room has none: it is resumed when that has come.
func (q *Queue) deadline(now clock.Time) clock.Time {
	at := now
	if !q.unfinished && !q.step.spent() && !q.order.wantsRefill() {
		at = clock.Sooner(clock.Sooner(q.expiryDeadline(), q.unusedAt()), q.parked.deadline())
		at = clock.Sooner(at, clock.Sooner(q.scheduleDeadline(), q.sweepDeadline(now)))
	}
	switch {
	case q.logs.Failing() || (q.feed != nil && q.feed.failing):
		return now.Add(readRetry)
	case q.reading():
		return 0
	}
	return at
}

// arm only ever moves the timer forward, so a stream of messages with a TTL
// does not touch the clock's heap. A timer that fires early sets itself again.
func (q *Queue) arm(at clock.Time) {
	if at != 0 && (q.armed == 0 || at < q.armed) {
		q.armed = at
		q.env.Clock.Set(&q.timer, at)
	}
}

func (q *Queue) tick() {
	op := &Op{Env: q.env}
	// All timers wait with this one, so it gets in line only for what it has been refused.
	if bytes := q.wanted.Swap(0); bytes > 0 && op.Reserve(commit.Move, bytes) != nil {
		// It was refused the last of the disk, because of a commit that is pending.
		_ = q.env.Committer.Flush()
	}
	op.Begin()
	defer op.End()
	op.turnEnds = op.Now.Add(timerTurn)
	q.lock()
	defer q.unlock(op)

	q.armed = 0
	q.logs.Retry()
	if q.feed != nil {
		q.feed.failing = false
	}
	q.resume(op)
}

// resume takes the next step of all that the queue does by itself.
func (q *Queue) resume(op *Op) {
	q.unfinished = false
	if q.deleted {
		return
	}
	q.takeOverMoves(op)
	if q.schedule != nil {
		q.releaseDue(op)
	}
	q.sweep(op)
	q.catchUp(op)
	q.advance(op)
	if at := q.unusedAt(); at != 0 && at <= op.Now {
		op.followUp = append(op.followUp, func(op *Op) { q.host.Expire(op, q) })
	}
}
