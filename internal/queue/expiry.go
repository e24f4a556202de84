package queue

import (
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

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

// expiryDeadline is headExpires, unless the head could not leave anyway.
func (q *Queue) expiryDeadline() clock.Time {
	if !q.mayDiscard(false) {
		return 0
	}
	return q.headExpires()
}

// discardHead dead-letters or drops the next message, if that can be done now.
func (q *Queue) discardHead(op *Op, why reason) bool {
	if q.step.spent() || !q.mayDiscard(op.branching) {
		return false
	}
	var t taken
	found, known := false, true
	if why == reasonMaxLength {
		t.ref, found, known = q.order.takeOldest()
	}
	if !known || (!found && !q.take(op, &t)) {
		return false
	}
	q.step.count(t.ref.BodySize())
	q.discard(op, t.ref, why, nil)
	return true
}

// unusedAt returns when the queue is to be deleted for want of use, or 0. Dead letters get
// to leave first.
func (q *Queue) unusedAt() clock.Time {
	switch {
	case (q.rules.expires < 0 && !q.abandoned) || len(q.consumers.all) > 0 || q.owesMoves():
		return 0
	case q.abandoned:
		return q.idleSince
	}
	return q.idleSince.Add(q.rules.expires)
}

// owesMoves reports whether anything waits to be moved, or would if the window had room.
func (q *Queue) owesMoves() bool {
	return q.moves.waiting() > 0 || (q.outgoing != nil && q.outgoing.Len() > 0)
}

func (q *Queue) expiryOf(m message.Message, now clock.Time) clock.Time {
	var expires clock.Time
	if q.rules.ttl >= 0 {
		expires = now.Add(q.rules.ttl)
	}
	if ms, ok := m.TTL(); ok && !q.rules.retains {
		expires = clock.Sooner(expires, now.Add(time.Duration(ms)*time.Millisecond))
	}
	return expires
}
