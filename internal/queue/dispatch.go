package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// Claim is the duty to settle a delivered message, exactly once. It does not
// keep the message in memory.
type Claim struct {
	Consumer *Consumer
	ref      blocklog.Ref
	expires  clock.Time
}

// BodySize returns the size of the message's body.
func (c Claim) BodySize() int64 { return c.ref.BodySize() }

// Delivery is a message on its way to a consumer. One with no message says
// that the broker has cancelled the consumer.
type Delivery struct {
	Claim
	Message message.Message
	// Ticket must be done before the consumer may see the message.
	Ticket commit.Ticket
	// Returns, if not 0, is the value of x-delivery-count.
	Returns     uint32
	Redelivered bool
}

// dispatch moves messages to outboxes while both last. That it happens under
// the queue's lock is what keeps a consumer's deliveries in order.
func (q *Queue) dispatch(op *Op) {
	if len(q.consumers.tiers) == 0 || q.env.stopping.Load() {
		return
	}
	// Most queues have nothing to look at between two messages.
	plain := q.feed == nil && q.order == nil && !q.ready.expiring()
	for n := q.ready.len(); n > q.ready.aside || q.feed != nil; {
		c := q.consumerWithRoom(op)
		if c == nil {
			return
		}
		var t taken
		var ok bool
		if plain {
			t, ok = q.ready.take()
			if n--; n == 0 {
				n = q.ready.len() // paging in corrects a count that damage left too low
			}
		} else {
			t, ok = q.next(op, op.Now-1)
			n = q.ready.len()
		}
		if !ok {
			return
		}
		q.consumers.tiers[0].turn = c.next
		if !c.NoAck {
			c.limiter.unacked++
		}
		c.outbox.push(op, q.deliver(c, t))
	}
}

// next takes the next message that may be delivered, discarding on the way those
// that expired by the given time.
func (q *Queue) next(op *Op, expiredBy clock.Time) (taken, bool) {
	q.order.scan(q.schedule)
	for {
		if q.ready.expiring() && !q.expireThrough(op, expiredBy) {
			return taken{}, false
		}
		if q.order.full() && len(q.ready.returned) == 0 {
			return taken{}, false
		}
		t, ok := q.ready.take()
		switch {
		case ok && (q.order == nil || q.order.admit(&t)):
			op.sync = op.sync || !op.Env.Committer.Done(t.ticket)
			return t, true
		case ok:
			q.step.count(t.ref.BodySize())
		case q.feed == nil || q.ready.len() > q.ready.aside || !q.feed.pull(op):
			return taken{}, false
		}
		if q.step.spent() {
			return taken{}, false
		}
	}
}

// consumerWithRoom returns the consumer whose turn it is, with its outbox locked.
func (q *Queue) consumerWithRoom(op *Op) *Consumer {
	for len(q.consumers.tiers) > 0 {
		c := q.consumers.tiers[0].turn
		if c.NoAck || c.Prefetch == 0 || c.unacked < c.Prefetch {
			if op.useOutbox(c.outbox); !c.stall() {
				return c
			}
		}
		q.consumers.leave(c)
	}
	return nil
}

func (q *Queue) deliver(c *Consumer, t taken) Delivery {
	d := Delivery{
		Claim:       Claim{Consumer: c, ref: t.ref, expires: t.entry.Expires},
		Message:     t.entry.Message,
		Ticket:      max(t.ticket, q.holds.ticketFor(t.ref.Seq())),
		Redelivered: t.redelivered,
	}
	if q.rules.countReturns {
		d.Returns = t.ref.Returns()
		d.Redelivered = d.Redelivered || d.Returns > 0
	}
	if !c.NoAck {
		c.unacked++
		q.unacked++
		q.unackedBytes += t.ref.BodySize()
	}
	q.counters.CountDelivery(c, d.Redelivered)
	return d
}

// advance does all that is due after messages or consumers have come. A message
// with a TTL of 0 is not expired for dispatch, and is for expire, which gives it
// its one chance.
func (q *Queue) advance(op *Op) {
	q.dispatch(op)
	q.dropOverflow(op) // first: what is both too much and too late dies as maxlen
	q.expire(op)
}
