package queue

import (
	"errors"
	"runtime"

	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/reply"
)

// ErrNoMemory says that a get has to be tried again once its outbox is woken.
var ErrNoMemory = errors.New("the memory for deliveries is in use")

// Get takes the next message, as basic.get does, and returns how many are left.
// The delivery has no message if the queue is empty. Its memory is paid for by
// afford, unless that is nil. The operation is not begun.
func (q *Queue) Get(op *Op, noAck bool, afford func(message.Message) bool) (d Delivery, left int, err error) {
	for {
		op.Begin()
		d, left, again, err := q.get(op, noAck, afford)
		reads := len(op.reads) > 0
		op.End()
		if !again {
			if reads { // they may have shown that the next messages have expired
				left = min(left, q.length())
			}
			return d, left, err
		}
		// The next message has to be read first, or more lies before it than one step clears.
		q.env.Committer.Throttle()
		runtime.Gosched()
	}
}

func (q *Queue) get(op *Op, noAck bool, afford func(message.Message) bool) (d Delivery, left int, again bool, err error) {
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return d, 0, false, q.errGone()
	}
	if err := q.CheckTaking("basic.get"); err != nil {
		return d, 0, false, err
	}
	if q.Type == Quorum && q.rules.singleActive {
		return d, 0, false, reply.ResourceLocked.Errorf(`cannot obtain access to locked %s. `+
			`basic.get operations are not supported by <<"quorum">> queues with single active consumer`, q.Resource())
	}
	q.idleSince = op.Now
	q.dropOverflow(op)
	if q.order.wantsRefill() {
		q.refill(op)
	}
	var t taken
	if q.moves.waiting() >= moveBacklog || !q.next(op, op.Now, &t) {
		again = q.makesProgress(op)
		if !again {
			q.counters.GotEmpty++
		}
		return d, 0, again, nil
	}
	if afford != nil && !afford(t.entry.Message) {
		q.ready.insert(t.returned, false)
		return d, 0, false, ErrNoMemory
	}
	if q.getter == nil || q.getter.NoAck != noAck {
		q.getter = &Consumer{Subscription: Subscription{NoAck: noAck}, Queue: q}
	}
	d = Delivery{Message: t.entry.Message, Epoch: q.visibleAfter(&t)}
	q.deliver(op, q.getter, &t, &d)
	if noAck {
		q.recordBy(op, q.getter, t.ref, history.Acked, "")
		q.finish(op, t.ref)
		q.dispatch(op) // its key may have passed on
	}
	q.expire(op)
	return d, q.ready.len(), false, nil
}

// makesProgress reports whether a get that found nothing may find something once op
// has ended, and has op do its part for that.
func (q *Queue) makesProgress(op *Op) bool {
	switch {
	case q.ready.len() == 0 || q.logs.Failing():
		return false
	case q.logs.Missed() != nil:
		op.reads = append(op.reads, q.readOf(q.logs.Missed()))
		return true
	case q.order != nil && q.order.scanning != nil:
		op.reads = append(op.reads, *q.order.scanning)
		return true
	case !q.mayDiscard(false) && !q.movesStuck():
		q.takeOverMoves(op)
		return true
	}
	return q.step.spent() || q.order.wantsRefill()
}
