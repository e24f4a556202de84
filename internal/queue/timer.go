package queue

import "github.com/settmq/settmq/internal/clock"

// deadline returns when the queue next has something to do by itself.
func (q *Queue) deadline(now clock.Time) clock.Time {
	if q.step.spent() {
		return now
	}
	at := clock.Sooner(q.headExpires(), q.unusedAt())
	return clock.Sooner(clock.Sooner(at, q.parked.deadline()), clock.Sooner(q.scheduleDeadline(), q.sweepDeadline()))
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
	q.env.Committer.Throttle()
	op := &Op{Env: q.env}
	op.Begin()
	defer op.End()
	q.lock()
	defer q.unlock(op)

	q.armed = 0
	if q.deleted {
		return
	}
	if q.schedule != nil {
		q.releaseDue(op)
	}
	if q.seen != nil {
		q.seen.Sweep(op.Now, sweepKeys)
	}
	q.expire(op)
	q.advance(op)
	if at := q.parked.deadline(); at != 0 && at <= op.Now {
		q.parked.retry(op, q)
	}
	if at := q.unusedAt(); at != 0 && at <= op.Now {
		op.followUp = append(op.followUp, func(op *Op) { q.host.Expire(op, q) })
	}
}
