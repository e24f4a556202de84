package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
)

// enqueue adds the items that indexes name, under one lock. With a nil refused, a
// length limit turns none away.
func (q *Queue) enqueue(op *Op, items []blocklog.Item, indexes []int32, refused func(index int)) {
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return
	}
	if q.Type == Delay {
		q.keep(op, items, indexes)
		return
	}
	if op.awaitCommit || q.rules.awaitCommit {
		q.addBarrier(op)
	} else if op.Resent {
		q.expectResent()
		defer q.endResent()
	}
	if q.oneByOne() || q.rules.dedup != nil || q.dropsArrivals() {
		q.screen(op, items, indexes, refused)
	} else {
		for k, i := range indexes {
			q.accept(op, items[i], len(indexes)-1-k)
		}
	}
	q.advance(op)
}

// oneByOne reports whether the length or the order depends on each message
// getting its chance of delivery before the next arrives.
func (q *Queue) oneByOne() bool {
	return q.rules.limited() || q.rules.maxPriority > 0 || len(q.ready.lanes) > 1
}

// dropsArrivals reports whether a policy has given a TTL of 0 to a queue whose backlog
// nobody takes. A new message would only wait behind that to be dropped, and RabbitMQ's
// classic queues do not count it.
func (q *Queue) dropsArrivals() bool {
	return q.rules.ttl == 0 && q.Type == Classic && q.rules.deadLetter == nil && len(q.consumers.tiers) == 0 && q.ready.len() > 0 &&
		!q.hasSelectors()
}

// screen accepts the items that are no duplicates and have room.
func (q *Queue) screen(op *Op, items []blocklog.Item, indexes []int32, refused func(index int)) {
	oneByOne, drops := q.oneByOne(), q.dropsArrivals()
	for k, i := range indexes {
		m := items[i].Message
		key, newKey, duplicate := q.duplicate(op, m)
		if duplicate {
			q.recordTurnedAway(op, history.Duplicate, "", m)
			continue
		}
		if oneByOne && refused != nil && q.refuses(1, int64(m.BodySize())) && q.awaiting(op, m) == nil {
			refused(int(i))
			if q.rules.overflow == rejectPublishDLX {
				q.deadLetterRefused(op, items[i])
			} else {
				q.recordTurnedAway(op, history.Dropped, string(Refused), m)
			}
			continue
		}
		if drops {
			q.counters.Published++
			q.counters.Dropped++
			q.recordTurnedAway(op, history.Expired, "", m)
			continue
		}
		if newKey {
			q.remember(key, m, op.Now)
		}
		more := len(indexes) - 1 - k
		if q.rules.maxPriority > 0 {
			more = 0 // they may all go to other logs
		}
		q.accept(op, items[i], more)
		if oneByOne {
			q.step = step{}
			q.advance(op)
		}
	}
}

// accept adds a new message, which that many more may follow at once.
func (q *Queue) accept(op *Op, it blocklog.Item, more int) {
	q.counters.Published++
	if q.keyHolds == nil || !q.takeAwaited(op, it) {
		stored := q.append(it, op.Now, q.expiryOf(it.Message, op.Now), 0, more)
		op.stored = op.stored || (stored && (!q.Kept || q.promises(it.Message)))
	}
	if q.history != nil {
		q.recordArrival(op, history.Event{Kind: history.Enqueued}, it.Message, q.stores(it.Message))
	}
}

// promises reports whether a confirm says that m is stored.
func (q *Queue) promises(m message.Message) bool {
	return q.Stored() && (q.rules.storeAll || m.Persistent())
}

func (q *Queue) stores(m message.Message) bool { return q.Kept || q.promises(m) }

// append reports whether the message went to a durable log.
func (q *Queue) append(it blocklog.Item, enqueued, expires clock.Time, returns uint32, more int) bool {
	stored := q.stores(it.Message)
	q.ready.log(q.logs, q.rules.priorityOf(it.Message.Priority()), stored).Append(it, enqueued, expires, returns, more)
	return stored
}
