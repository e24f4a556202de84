package queue

import "github.com/settmq/settmq/internal/clock"

// expire discards expired messages from the head. One behind a live message
// waits until it gets there, as in RabbitMQ.
func (q *Queue) expire(op *Op) { q.expireThrough(op, op.Now) }

// headExpires returns the deadline of the next message, or 0. A stream's age
// limit applies to the messages that it already has, unlike a TTL.
func (q *Queue) headExpires() clock.Time {
	if q.rules.maxAge <= 0 {
		return q.ready.headExpires()
	}
	if head, ok := q.stream.log.Head(); ok {
		return head.Enqueued.Add(q.rules.maxAge)
	}
	return 0
}

// expireThrough reports whether the head is now clear of deadlines up to t.
func (q *Queue) expireThrough(op *Op, t clock.Time) bool {
	for {
		if expires := q.headExpires(); expires == 0 || expires > t {
			return true
		}
		if !q.discardHead(op, reasonExpired) {
			return false
		}
	}
}

// discardHead dead-letters or drops the next message, if the step has room.
func (q *Queue) discardHead(op *Op, why reason) bool {
	if q.step.spent() {
		return false
	}
	var t taken
	var ok bool
	if why == reasonMaxLength {
		t, ok = q.order.takeOldest()
	}
	if !ok {
		t, ok = q.ready.take()
	}
	if ok {
		q.step.count(t.ref.BodySize())
		q.deadLetter(op, t.entry.Message, why)
		q.finish(op, t.ref)
	}
	return ok
}

// unusedAt returns when x-expires runs out, or 0.
func (q *Queue) unusedAt() clock.Time {
	if q.rules.expires < 0 || len(q.consumers.all) > 0 {
		return 0
	}
	return q.idleSince.Add(q.rules.expires)
}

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
	q.env.Journal.Throttle()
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
