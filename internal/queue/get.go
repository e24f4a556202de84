package queue

import "github.com/settmq/settmq/internal/reply"

// Get takes the next message, as basic.get does, and returns how many are left.
// The delivery has no message if the queue is empty.
func (q *Queue) Get(op *Op, noAck bool) (d Delivery, left int, err error) {
	for again := true; again; {
		d, left, again, err = q.get(op, noAck)
		if again {
			// More has expired than one step may hold.
			op.End()
			q.env.Committer.Throttle()
			op.Begin()
		}
	}
	return d, left, err
}

func (q *Queue) get(op *Op, noAck bool) (d Delivery, left int, again bool, err error) {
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
	t, ok := q.next(op, op.Now)
	if !ok && q.step.spent() {
		return d, 0, true, nil
	}
	if !ok {
		q.counters.GotEmpty++
		return d, 0, false, nil
	}
	if q.getter == nil || q.getter.NoAck != noAck {
		q.getter = &Consumer{Subscription: Subscription{NoAck: noAck}, Queue: q}
	}
	d = q.deliver(q.getter, t)
	if noAck {
		q.finish(op, t.ref)
		q.dispatch(op) // its key may have passed on
	}
	q.expire(op)
	return d, q.ready.len(), false, nil
}
