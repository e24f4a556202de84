package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

// dueLimit is how many returned messages a queue may have before retries that
// are due are left in the schedule, where they cost no memory.
const dueLimit = 1 << 16

// takesDue reports whether the queue has room for another message that is due.
func (q *Queue) takesDue() bool {
	if q.Type == Delay {
		return q.mayMove(false) && q.waits&waitingChecks == 0 && q.hold.lets(q.schedule.dueAt())
	}
	return len(q.ready.returned) < dueLimit
}

// releaseDue takes what is due from the schedule: a retry to the front of the
// queue, a delayed message to its exchange, a half message to its check.
func (q *Queue) releaseDue(op *Op) {
	if !q.knowsRetries(op) {
		return
	}
	if q.hold != nil {
		defer q.decide(op)
		q.hold.takeRequests()
		q.forgetRulings(op)
	}
	s := q.schedule
	pay := func(bytes int64) bool { return q.payToRewrite(op, bytes) }
	s.advance(op.Now, pay, func(e *blocklog.Entry, durable bool) { q.recordRescheduled(op, e, durable) })
	for work := (step{}); !work.spent() && q.takesDue(); {
		ref, ok := s.due(op.Now)
		if !ok {
			return
		}
		work.count(ref.BodySize())
		if q.hold != nil && q.hold.half != nil {
			if !q.check(op, ref) {
				return
			}
			continue
		}
		if q.hold != nil {
			s.take()
			q.startMove(op, move{ref: ref, kind: moveDue})
			continue
		}
		e, gone := ref.Load()
		if e == nil && !gone {
			return
		}
		s.take()
		if e != nil {
			q.order.resume(ref, e.Message)
			q.ready.insert(returned{ref: ref, expires: e.Expires, priority: q.rules.priorityOf(ref.Priority()), redelivered: true}, true)
		}
	}
}

func (q *Queue) scheduleDeadline() (at clock.Time) {
	if q.schedule == nil {
		return 0
	}
	if q.waits&waitingRewrites == 0 {
		at = q.schedule.moveAt()
	}
	if q.takesDue() {
		at = clock.Sooner(at, q.schedule.dueAt())
	}
	return clock.Sooner(at, q.hold.forgetAt())
}
