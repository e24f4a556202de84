package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/stream"
)

// Receipt is the duty to settle a delivered message, exactly once. It does not
// keep the message in memory.
type Receipt struct {
	Consumer *Consumer
	// Remote is 0 unless the consumer is from StandIn.
	Remote  uint64
	ref     blocklog.Ref
	expires clock.Time
}

// BodySize returns the size of the message's body, or 0 for a stream's.
func (c Receipt) BodySize() int64 { return c.ref.BodySize() }

// Delivery is a message on its way to a consumer. One with no message says
// that the broker has cancelled the consumer, unless it is a Report.
type Delivery struct {
	Receipt
	Message message.Message
	// Tag is given by the session, once the delivery leaves the outbox.
	Tag uint64
	// Epoch must be done before the consumer may see the message.
	Epoch commit.Epoch
	// streamSeq, if not 0, is one more than the message's offset.
	streamSeq uint64
	// Returns, if not 0, is the value of x-delivery-count.
	Returns     uint32
	Redelivered bool
	// OfKey says that Epoch is that of its key's last ack, for which the deliveries
	// after it need not wait.
	OfKey bool
	// reports says that streamSeq and Returns hold a CreditReport.
	reports bool
}

// Offset returns the message's offset, if it comes from a stream.
func (d *Delivery) Offset() (offset uint64, ok bool) { return d.streamSeq - 1, d.streamSeq != 0 }

// Properties returns the message's properties with the headers that are this
// delivery's own. Only if it has any does it use, and maybe grow, scratch.
func (d *Delivery) Properties(scratch *[]byte) []byte {
	properties := d.Message.Properties()
	if d.streamSeq == 0 && d.Returns == 0 {
		return properties
	}
	b := (*scratch)[:0]
	if d.streamSeq != 0 {
		b = message.AppendWithHeader(b, properties, stream.OffsetHeader, field.Int(int64(d.streamSeq-1)))
		properties = b
	}
	if d.Returns != 0 {
		start := len(b)
		b = message.AppendWithHeader(b, properties, "x-delivery-count", field.Int(int64(d.Returns)))
		properties = b[start:]
	}
	*scratch = b
	return properties
}

// dispatch moves messages to outboxes while both last. That it happens under
// the queue's lock is what keeps a consumer's deliveries in order.
func (q *Queue) dispatch(op *Op) {
	if q.ready.selection != nil && q.selecting() {
		q.dispatchSelected(op)
		return
	}
	if len(q.consumers.tiers) == 0 || q.env.stopping.Load() || q.moves.waiting() >= moveBacklog {
		return
	}
	// Most queues have nothing to look at between two messages.
	plain := q.feed == nil && q.order == nil && !q.ready.expiring()
	var t taken
	var lock outboxLock
	defer lock.release()
	for n := q.ready.takeable(); n > 0 || q.feed != nil; {
		c := q.consumerWithRoom(op, &lock)
		if c == nil || (plain && !q.take(op, &t)) || (!plain && !q.next(op, op.Now-1, &t)) {
			return
		}
		if !q.send(op, c, &t) {
			continue
		}
		n--
		if n == 0 || !plain {
			n = q.ready.takeable()
		}
	}
}

// send ends the turn of a consumer whose outbox is locked. If that cannot pay for the
// message, the message goes back.
func (q *Queue) send(op *Op, c *Consumer, t *taken) bool {
	if !c.recipient.outbox.Afford(t.entry.Message) {
		q.ready.insert(t.returned, false)
		c.stall(op)
		q.consumers.leave(c)
		return false
	}
	q.consumers.tiers[0].turn = c.next
	if !c.NoAck {
		c.limiter.unacked++
		c.recipient.unacked++
	}
	q.deliver(op, c, t, c.recipient.push(op, t.entry.Message, q.visibleAfter(t)))
	return true
}

// next takes the next message that may be delivered, discarding on the way those
// that expired by the given time.
func (q *Queue) next(op *Op, expiredBy clock.Time, t *taken) bool {
	for q.knowsRetries(op) && !q.step.spent() {
		if q.ready.expiring() && !q.expireThrough(op, expiredBy) {
			return false
		}
		if q.order.full() && len(q.ready.returned) == 0 {
			return false
		}
		if !q.take(op, t) {
			if q.feed == nil || q.ready.takeable() > 0 || !q.feed.pull(op) {
				return false
			}
			continue
		}
		switch q.feed.resolve(op, t) {
		case notRead:
			q.ready.insert(t.returned, false)
			return false
		case gone:
			q.step.count(0)
			continue
		}
		if q.order == nil || q.order.admit(t) {
			op.sync = op.sync || !op.Env.Committer.Done(t.epoch)
			return true
		}
		q.step.count(int64(t.entry.Message.BodySize()))
	}
	return false
}

// outboxLock keeps an outbox locked for as long as deliveries go to it.
type outboxLock struct{ locked *Recipient }

func (l *outboxLock) moveTo(r *Recipient) {
	if l.locked != r {
		l.release()
		r.mu.Lock()
		l.locked = r
	}
}

func (l *outboxLock) release() {
	if l.locked != nil {
		l.locked.mu.Unlock()
		l.locked = nil
	}
}

// consumerWithRoom returns the consumer whose turn it is, with its outbox locked.
func (q *Queue) consumerWithRoom(op *Op, lock *outboxLock) *Consumer {
	for len(q.consumers.tiers) > 0 {
		c := q.consumers.tiers[0].turn
		if c.room() > 0 {
			lock.moveTo(c.recipient)
			if !c.stall(op) {
				return c
			}
		}
		q.consumers.leave(c)
	}
	return nil
}

// visibleAfter returns the epoch that a delivery has to wait for.
func (q *Queue) visibleAfter(t *taken) commit.Epoch {
	return max(t.epoch, q.barriers.epochFor(t.ref.Seq()))
}

// deliver completes d, which has its message and its epoch.
func (q *Queue) deliver(op *Op, c *Consumer, t *taken, d *Delivery) {
	d.Consumer, d.ref, d.expires, d.streamSeq = c, t.ref, t.expires, t.streamSeq
	d.Redelivered = t.redelivered || q.resent.has(t.ref.Seq())
	d.OfKey = t.epoch != 0 && t.epoch == d.Epoch
	if q.rules.countReturns {
		d.Returns = t.ref.Returns()
		d.Redelivered = d.Redelivered || d.Returns > 0
	}
	c.used++
	if !c.NoAck {
		c.unacked++
		q.unacked++
		q.unackedBytes += t.ref.BodySize()
	} else {
		q.twins.release(t.ref.Seq()) // the consumer may send it again before it is settled
	}
	q.counters.CountDelivery(c, d.Redelivered)
	if q.history != nil {
		q.recordEntry(op, t.ref.Seq(), t.entry, t.ref.Log().Durable(), history.Event{Kind: history.Delivered, By: c.actorIn(op)})
	}
}

// advance does all that is due after messages or consumers have come. A message
// with a TTL of 0 is not expired for dispatch, and is for expire, which gives it
// its one chance.
func (q *Queue) advance(op *Op) {
	if q.order.wantsRefill() {
		q.refill(op)
	}
	q.dispatch(op)
	if len(q.consumers.draining) > 0 {
		q.finishDrains(op)
	}
	q.dropOverflow(op) // first: what is both too much and too late dies as maxlen
	q.expire(op)
	if q.outgoing != nil {
		q.takeOutgoing(op)
	}
	if q.parked != nil {
		q.forwardParked(op)
	}
	if q.stream != nil {
		q.wakeReaders(op)
	}
}
