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
