package queue

import (
	"strings"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/selector"
	"github.com/settmq/settmq/internal/stream"
)

// argPriority is the consume argument that ranks a consumer among the others.
const argPriority = argument.ConsumerPriority

// Subscription is what basic.consume asks for.
type Subscription struct {
	Tag              string
	Channel          uint16
	NoAck, Exclusive bool
	Prefetch         int // 0 for no limit
	Arguments        field.Table
	// Selector chooses the consumer's messages. With none, x-selector in Arguments does.
	Selector *selector.Selector
	// Discards says that the queue is there only for this consumer, so that what its
	// selector does not want is dropped, and not left to pile up.
	Discards bool
	// Filters is what a protocol has made the Selector from, for a leader on another node.
	Filters []byte
	// Replies says that it is for direct reply-to, which no prefetch holds up.
	Replies bool
	// Credited says that it is sent only what it is granted; see Grant.
	Credited bool
}

// Consumer is a subscription to a queue. Its exported fields never change.
type Consumer struct {
	Subscription
	Queue *Queue

	limiter   *Limiter
	recipient *Recipient
	priority  int64
	shares    bool // its channel's global prefetch applies to it

	// Guarded by the queue's mutex.
	actor       *history.Actor // see actorIn
	unacked     int
	used, limit uint64 // of its credit
	draining    bool
	started     bool
	stopped     bool
	cancelled   bool
	view        *view     // of its selector
	idle        bool      // nothing that it wants is ready
	returning   bool      // its channel has gone, and its oldest delivery is back
	place       int32     // among the candidates
	serial      uint64    // rises with each consumer of the queue
	prev, next  *Consumer // in the ring of its tier; nil while it has no room

	// Guarded by the outbox's mutex.
	stalledIn *[]*Consumer
	stalledAt int32
}

// Timeout returns how long the queue lets a delivery go unacknowledged, or a
// negative duration if that is left to the broker.
func (c *Consumer) Timeout() time.Duration { return time.Duration(c.Queue.timeout.Load()) }

// Subscribe adds a consumer whose deliveries count against limiter and go to
// its outbox. It gets none until Start, so the reply can be sent first. The operation
// is not begun.
func (q *Queue) Subscribe(op *Op, s Subscription, limiter *Limiter) (*Consumer, error) {
	c := &Consumer{Subscription: s, limiter: limiter, recipient: limiter.recipient}
	if v, ok := s.Arguments.Get(argPriority); ok {
		if c.priority, ok = v.AsInt(); !ok {
			return nil, q.declaration().Invalid(argPriority, argument.Integer(v))
		}
	}
	var err error
	c.Selector, err = q.selectorOf(&s)
	if err != nil {
		return nil, err
	}
	if err := op.Client.Check(quota.Clients, c.cost(), "add a consumer to "+q.Resource().String()); err != nil {
		return nil, err
	}
	if q.stream != nil {
		return q.subscribeReader(op, c)
	}
	for _, name := range []string{stream.OffsetHeader, argGroup, argFilter, argUnfiltered, argOrder} {
		if _, ok := s.Arguments.Get(name); ok {
			return nil, q.declaration().WrongType(name)
		}
	}
	if q.Type == Quorum {
		c.Exclusive = false
		if limiter.Prefetch() > 0 {
			return nil, reply.NotImplemented.Errorf("%s does not support global qos", q.Resource())
		}
	}
	c.shares = q.Type == Classic && !s.Replies
	op.Begin()
	defer op.End()
	return q.add(op, c)
}

func (c *Consumer) cost() int64 {
	return quota.ConsumerBytes + quota.Size(c.Arguments, c.Tag) + c.Selector.Size()
}

func (q *Queue) add(op *Op, c *Consumer) (*Consumer, error) {
	q.lock()
	defer q.unlock(op)
	c.Queue, c.actor = q, op.Actor
	all := q.consumers.all
	switch {
	case q.deleted:
		return nil, q.errGone()
	case c.Exclusive && (len(all) > 0 || q.rules.singleActive), len(all) > 0 && all[0].Exclusive:
		return nil, reply.AccessRefused.Errorf("%s in exclusive use", q.Resource())
	}
	q.consumers.add(c)
	q.joinView(c)
	q.host.Tenant().Add(quota.Clients, c.cost())
	return c, nil
}

// Start begins deliveries.
func (c *Consumer) Start(op *Op) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	c.started = true
	if c.cancelled {
		c.notifyCancelled(op) // the queue went since Subscribe
		return
	}
	q.consumers.rank(c)
	q.expire(op)
	q.offer(c)
	q.advance(op)
}

// Stop ends deliveries to a consumer whose channel is closing, but keeps its
// place until Cancel. So nobody takes over from a single active or an exclusive
// consumer before what it held is back in the queue.
func (c *Consumer) Stop(op *Op) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	if !c.cancelled {
		c.stopped = true
		q.consumers.leave(c)
		q.consumers.setDraining(c, false)
		q.consumers.rank(c)
	}
}

// Cancel ends deliveries. Those already made stay open to be settled. It
// reports whether that leaves an auto-delete queue to be deleted.
func (c *Consumer) Cancel(op *Op) (abandoned bool) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	if c.cancelled {
		return false
	}
	c.stopped, c.cancelled, q.idleSince = true, true, op.Now
	q.consumers.remove(c)
	q.leaveView(c)
	q.host.Tenant().Add(quota.Clients, -c.cost())
	c.recipient.mu.Lock()
	c.unstall()
	c.recipient.mu.Unlock()
	if q.feed.lone() {
		op.followUp = append(op.followUp, func(op *Op) { q.closeReader(op) })
	}
	if q.rules.singleActive {
		q.elect()
		q.advance(op)
	}
	return q.AutoDelete && len(q.consumers.all) == 0
}

// byTag is the order in which RabbitMQ cancels the consumers of a deleted queue.
func byTag(a, b *Consumer) int { return strings.Compare(a.Tag, b.Tag) }

func (c *Consumer) notifyCancelled(op *Op) {
	c.recipient.mu.Lock()
	defer c.recipient.mu.Unlock()
	c.unstall()
	if !c.stopped {
		c.recipient.push(op, message.Message{}, 0).Consumer = c
	}
}

// resume lets c have deliveries again after its outbox or channel was full.
func (c *Consumer) resume(op *Op) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	q.offer(c)
	q.advance(op)
}
