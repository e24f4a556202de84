package queue

import (
	"runtime"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
)

// Outcome is what became of a delivery.
type Outcome uint8

// The outcomes.
const (
	// Ack removes the message.
	Ack Outcome = iota
	// Reject dead-letters it.
	Reject
	// Requeue returns it as failed, flagged as redelivered: basic.reject.
	Requeue
	// Nack is Requeue by basic.nack or basic.recover, which a retry rule can
	// tell from a failure.
	Nack
	// Closed returns it from a channel that was closed in good order, and Lost
	// from one that ended in any other way.
	Closed
	Lost
	// unsent returns one that was never written, so it has no new history.
	unsent
	unsentRedelivered
)

// Untried returns a delivery flagged as redelivered, and does not count it as failed.
const Untried = unsentRedelivered

// Settle settles receipts, which may be on several queues, in order. Any outcome
// but Ack can set off moves; see SettleInSteps.
func (op *Op) Settle(receipts []Receipt, outcome Outcome) {
	var freed *Limiter
	if outcome == Requeue || outcome == Nack {
		freed = freeUncontended(receipts)
	}
	for rest := receipts; len(rest) > 0; {
		q, n := rest[0].Consumer.Queue, 1
		for n < len(rest) && rest[n].Consumer.Queue == q {
			n++
		}
		q.settle(op, rest[:n], outcome)
		rest = rest[n:]
	}
	// The channel's room is freed last, and goes to its consumers in turn. Were
	// it freed first, the queue that was acked would always take it.
	var limiter *Limiter
	n := 0
	for i := range receipts {
		c := receipts[i].Consumer
		if c.NoAck || c.limiter == nil || c.limiter == freed {
			continue
		}
		if c.limiter != limiter && n > 0 {
			limiter.release(op, n)
			n = 0
		}
		limiter, n = c.limiter, n+1
	}
	if n > 0 {
		limiter.release(op, n)
	}
	if freed != nil {
		freed.release(op, 0) // for those who have come to wait meanwhile
	}
}

// SettleInSteps is Settle as operations of its own, each of a size whose moves fit
// its share. It returns once their dead letters have left, or wait for the disk.
func (op *Op) SettleInSteps(receipts []Receipt, outcome Outcome) {
	for len(receipts) > 0 {
		n := len(receipts)
		if outcome != Ack {
			op.Env.Committer.Throttle()
			n = 0
			for work := op.Env.Committer.StepBytes() / 2; n < len(receipts) && work > 0; n++ {
				work -= receipts[n].BodySize() + moveWork
			}
		}
		op.Begin()
		op.Settle(receipts[:n], outcome)
		op.End()
		for i := 0; outcome != Ack && i < n; i++ {
			if q := receipts[i].Consumer.Queue; i == 0 || q != receipts[i-1].Consumer.Queue {
				q.sendAnswered(op)
			}
		}
		receipts = receipts[n:]
	}
}

// sendAnswered goes on with the dead letters that consumers have asked for. Left to the
// timer, they would be lost to a delete that the same client sends next.
func (q *Queue) sendAnswered(op *Op) {
	for q.owesAnswered() && op.Reserve(commit.Move, q.wanted.Swap(0)) == nil {
		op.Begin()
		q.lock()
		q.takeOverMoves(op)
		q.unlock(op)
		op.End()
		runtime.Gosched() // another operation may be at them
	}
}

func (q *Queue) owesAnswered() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.moves != nil && q.moves.answered > 0 && q.waits&movesAt(0) == 0 && !q.logs.Failing()
}

// Undeliver returns deliveries that were never written, once their consumers
// are cancelled.
func (op *Op) Undeliver(deliveries []Delivery) {
	for i := range deliveries {
		if d := &deliveries[i]; d.Redelivered {
			op.Settle([]Receipt{d.Receipt}, unsentRedelivered)
		} else if !d.Message.IsZero() {
			op.Settle([]Receipt{d.Receipt}, unsent)
		}
	}
}

func (q *Queue) settle(op *Op, receipts []Receipt, outcome Outcome) {
	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return
	}
	for i := range receipts {
		receipt := &receipts[i]
		c := receipt.Consumer
		if !c.NoAck {
			c.unacked--
			q.unacked--
			q.unackedBytes -= receipt.BodySize()
		}
		switch outcome {
		case Ack:
			if !c.NoAck {
				q.counters.Acked++
			}
			if q.history != nil {
				q.recordBy(op, c, receipt.ref, history.Acked, "")
			}
			q.finish(op, receipt.ref)
		case Reject:
			q.discard(op, receipt.ref, reasonRejected, c)
		case Requeue, Nack:
			q.requeue(op, receipt, outcome)
		case Closed, Lost:
			q.takeBack(op, receipt, outcome)
		default:
			q.record(op, receipt.ref, history.Event{Kind: history.Unsent})
			q.putBack(receipt, outcome == unsentRedelivered)
		}
		if c.next == nil && (i+1 == len(receipts) || receipts[i+1].Consumer != c) {
			q.offer(c)
		}
	}
	if outcome != Ack {
		// What came back is held to the TTL before anybody gets it again, and in
		// a classic queue to the length limit too.
		if q.Type != Quorum {
			q.trim(op)
		}
		q.expire(op)
	}
	q.advance(op)
}

// finish settles a message that leaves the queue for good.
func (q *Queue) finish(op *Op, ref blocklog.Ref) {
	q.lose(op, ref)
	ref.Settle()
}

// lose lets go of a message that cannot be read. It stays in the store, where the
// next start finds it again.
func (q *Queue) lose(op *Op, ref blocklog.Ref) {
	if q.order != nil {
		q.order.release(op, ref)
	}
	q.twins.release(ref.Seq())
	if q.closes != nil {
		delete(q.closes, ref.Seq())
	}
}

// putBack makes a message ready again: in its original place, or in a quorum
// queue at the front.
func (q *Queue) putBack(receipt *Receipt, redelivered bool) {
	ref := receipt.ref
	m := inPlace(ref, receipt.expires)
	m.redelivered = redelivered
	if q.rules.returnInOrder {
		m.priority = 255
	} else if isSlot(ref.Log()) {
		m.priority = q.rules.priorityOf(ref.Priority())
	}
	q.ready.insert(m, q.rules.returnInOrder)
}

func (q *Queue) requeue(op *Op, receipt *Receipt, outcome Outcome) {
	if q.rules.dropReturns {
		q.finish(op, receipt.ref)
		return
	}
	if !q.rules.countReturns {
		q.recordReturn(op, receipt, history.Requeued, outcome)
		q.putBack(receipt, true)
		return
	}
	returns := receipt.ref.Returns() + 1
	switch {
	case q.rules.outOfTries(returns):
		q.discard(op, receipt.ref, reasonDeliveryLimit, receipt.Consumer)
	case q.rules.retry.covers(outcome):
		q.retryLater(op, receipt, returns, outcome)
	case q.rules.returnToBack && outcome != Lost:
		// What a channel leaves behind goes to the front all the same.
		q.recordReturn(op, receipt, history.Requeued, outcome)
		q.startMove(op, move{ref: receipt.ref, kind: moveToBack, returns: returns})
	case op.amendment != nil:
		q.recordReturn(op, receipt, history.Requeued, outcome)
		q.startMove(op, move{ref: receipt.ref, kind: moveRetry, returns: returns, atOnce: true})
	default:
		q.recordReturn(op, receipt, history.Requeued, outcome)
		receipt.ref.SetReturns(returns)
		q.putBack(receipt, true)
	}
}
