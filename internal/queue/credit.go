package queue

import (
	"math"
	"slices"

	"github.com/settmq/settmq/internal/message"
)

// Credit is the general form of flow control: a consumer is sent messages until it has
// had as many as it was granted. A prefetch is credit that settling gives back. A consumer
// that is Credited gets more only by Grant, whatever it settles.

// Grant is a consumer's new credit.
type Grant struct {
	// Limit counts from the consumer's first delivery, so those that are on their way
	// while it is granted count against it.
	Limit uint64
	// Drain has the credit used up if there are not enough messages, and then reported.
	Drain bool
	// Echo has it reported in any case.
	Echo bool
}

// CreditReport answers a drain or an echo, behind the deliveries that it counts.
type CreditReport struct {
	// Used is the deliveries so far, with the credit that drains have used up.
	Used uint64
	// Available is how many messages are ready.
	Available uint32
}

// Report returns the report that a delivery with no message stands for, if it is one.
func (d *Delivery) Report() (CreditReport, bool) {
	return CreditReport{Used: d.streamSeq, Available: d.Returns}, d.reports
}

// room returns how many more deliveries c may have.
func (c *Consumer) room() uint64 {
	switch {
	case c.Credited:
		return c.limit - min(c.used, c.limit)
	case c.NoAck || c.Prefetch == 0:
		return math.MaxUint64
	}
	return uint64(max(c.Prefetch-c.unacked, 0))
}

// Grant replaces the credit of a consumer that is Credited.
func (c *Consumer) Grant(op *Op, g Grant) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	if c.stopped || c.cancelled {
		return
	}
	c.limit = g.Limit
	q.consumers.setDraining(c, g.Drain)
	q.expire(op)
	q.offer(c)
	q.advance(op)
	if g.Echo && (!g.Drain || c.draining) {
		q.report(op, c)
	}
}

func (cs *consumers) setDraining(c *Consumer, draining bool) {
	switch {
	case draining && !c.draining:
		cs.draining = append(cs.draining, c)
	case !draining && c.draining:
		cs.draining = slices.DeleteFunc(cs.draining, func(other *Consumer) bool { return other == c })
	}
	c.draining = draining
}

// finishDrains follows a dispatch. A drain ends when the credit is spent, or when the
// queue has nothing for the consumer. It goes on while messages only wait to be read, or
// the consumer for its connection, since either ends with another dispatch.
func (q *Queue) finishDrains(op *Op) {
	cs := &q.consumers
	busy := q.reading() || q.step.spent() || op.judged >= opJudging || q.moves.waiting() >= moveBacklog
	cs.draining = slices.DeleteFunc(cs.draining, func(c *Consumer) bool {
		standsBy := q.rules.singleActive && cs.active != c
		if c.room() > 0 && !standsBy && !c.idle && (busy || c.next == nil) {
			return false
		}
		c.used, c.draining = max(c.used, c.limit), false
		q.report(op, c)
		return true
	})
}

func (q *Queue) report(op *Op, c *Consumer) {
	c.recipient.mu.Lock()
	defer c.recipient.mu.Unlock()
	d := c.recipient.push(op, message.Message{}, 0)
	d.Consumer, d.reports, d.streamSeq = c, true, c.used
	d.Returns = uint32(min(int64(q.ready.len()), math.MaxUint32))
}

// Pause holds back all the channel's consumers, whatever their credit, until Unpause.
func (l *Limiter) Pause() {
	l.recipient.mu.Lock()
	defer l.recipient.mu.Unlock()
	l.paused = true
}

// Unpause ends a pause. Resume follows, and may come later.
func (l *Limiter) Unpause() {
	l.recipient.mu.Lock()
	defer l.recipient.mu.Unlock()
	l.paused = false
}

// Resume offers messages to the consumers that the channel has held back.
func (l *Limiter) Resume(op *Op) { l.recipient.resume(op, &l.stalled) }
