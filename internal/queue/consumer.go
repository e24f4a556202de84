package queue

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/reply"
)

// Subscription is what basic.consume asks for.
type Subscription struct {
	Tag              string
	Channel          uint16
	NoAck, Exclusive bool
	Prefetch         int // 0 for no limit
	Arguments        field.Table
}

// Consumer is a subscription to a queue. Its exported fields never change.
type Consumer struct {
	Subscription
	Queue *Queue

	limiter  *Limiter
	outbox   *Outbox
	priority int64
	timeout  atomic.Int64 // a time.Duration

	// Guarded by the queue's mutex.
	unacked    int
	started    bool
	stopped    bool
	cancelled  bool
	prev, next *Consumer // in the ring of its tier; nil while it has no room

	stalled bool // in a stall list; guarded by the outbox's mutex
}

// Timeout returns how long the queue lets a delivery go unacknowledged, or a
// negative duration if that is left to the broker.
func (c *Consumer) Timeout() time.Duration { return time.Duration(c.timeout.Load()) }

// Subscribe adds a consumer whose deliveries count against limiter and go to
// its outbox. It gets none until Start, so the reply can be sent first.
func (q *Queue) Subscribe(op *Op, s Subscription, limiter *Limiter) (*Consumer, error) {
	c := &Consumer{Subscription: s, limiter: limiter, outbox: limiter.outbox}
	if v, ok := s.Arguments.Get("x-priority"); ok {
		if c.priority, ok = v.AsInt(); !ok {
			return nil, q.invalid("x-priority", integer(v))
		}
	}
	if q.stream != nil {
		r, err := q.readerFor(op, &c.Subscription, limiter)
		if err != nil {
			return nil, err
		}
		return r.add(op, c)
	}
	for _, name := range []string{argOffset, argGroup, argFilter, argUnfiltered, argOrder} {
		if _, ok := s.Arguments.Get(name); ok {
			return nil, q.wrongType(name)
		}
	}
	if q.Type == Quorum {
		c.Exclusive = false
		if limiter.Prefetch() > 0 {
			return nil, reply.NotImplemented.Errorf("%s does not support global qos", q.Resource())
		}
	}
	return q.add(op, c)
}

func (q *Queue) add(op *Op, c *Consumer) (*Consumer, error) {
	q.lock()
	defer q.unlock(op)
	c.Queue = q
	all := q.consumers.all
	switch {
	case q.deleted:
		return nil, q.errGone()
	case c.Exclusive && (len(all) > 0 || q.rules.singleActive), len(all) > 0 && all[0].Exclusive:
		return nil, reply.AccessRefused.Errorf("%s in exclusive use", q.Resource())
	}
	c.timeout.Store(int64(q.rules.consumerTimeout))
	q.consumers.all = append(all, c)
	return c, nil
}

// Start begins deliveries.
func (c *Consumer) Start(op *Op) {
	q := c.Queue
	q.lock()
	defer q.unlock(op)
	if c.started = true; c.cancelled {
		c.notifyCancelled(op) // the queue went since Subscribe
		return
	}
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
	op.useOutbox(c.outbox)
	c.unstall()
	if q.feed != nil && q.feed.group == "" {
		op.followUp = append(op.followUp, func(op *Op) { closeReader(op, q) })
	}
	if q.rules.singleActive {
		q.elect()
		q.advance(op)
	}
	return q.AutoDelete && len(q.consumers.all) == 0
}

func (c *Consumer) notifyCancelled(op *Op) {
	op.useOutbox(c.outbox)
	c.unstall()
	if !c.stopped {
		c.outbox.push(op, Delivery{Claim: Claim{Consumer: c}})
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

// offer puts c in line for deliveries, if it may have any.
func (q *Queue) offer(c *Consumer) {
	if q.rules.singleActive {
		q.elect()
	} else if c.started && !c.cancelled {
		q.consumers.enter(c)
	}
}

// elect picks the single active consumer: of those with the highest priority,
// the first. A classic queue keeps it until it cancels. A quorum queue hands
// over to a higher one once the active one has settled all that it holds.
func (q *Queue) elect() {
	cs := &q.consumers
	best := cs.active
	if best == nil || q.Type == Quorum {
		for _, c := range cs.all {
			if c.started && !c.stopped && (best == nil || c.priority > best.priority) {
				best = c
			}
		}
	}
	if cs.active != nil && best != cs.active {
		if cs.leave(cs.active); cs.active.unacked > 0 {
			return
		}
	}
	if cs.active = best; best != nil {
		cs.enter(best)
	}
}

// consumers is a queue's consumers, and whose turn it is. Those without room
// leave their ring, so a turn costs the same however many are busy.
type consumers struct {
	all    []*Consumer // oldest first
	tiers  []tier      // highest priority first; none is empty
	active *Consumer   // under x-single-active-consumer
}

type tier struct {
	priority int64
	turn     *Consumer
}

func (cs *consumers) tierOf(c *Consumer) (int, bool) {
	i := 0
	for i < len(cs.tiers) && cs.tiers[i].priority > c.priority {
		i++
	}
	return i, i < len(cs.tiers) && cs.tiers[i].priority == c.priority
}

// enter puts c last in the ring of its priority.
func (cs *consumers) enter(c *Consumer) {
	if c.next != nil || c.stopped {
		return
	}
	i, ok := cs.tierOf(c)
	if !ok {
		c.prev, c.next = c, c
		cs.tiers = slices.Insert(cs.tiers, i, tier{c.priority, c})
		return
	}
	first := cs.tiers[i].turn
	c.prev, c.next = first.prev, first
	c.prev.next, first.prev = c, c
}

func (cs *consumers) leave(c *Consumer) {
	if c.next == nil {
		return
	}
	i, _ := cs.tierOf(c)
	if c.next == c {
		cs.tiers = slices.Delete(cs.tiers, i, i+1)
	} else if cs.tiers[i].turn == c {
		cs.tiers[i].turn = c.next
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.prev, c.next = nil, nil
}

func (cs *consumers) remove(c *Consumer) {
	cs.leave(c)
	i := slices.Index(cs.all, c)
	cs.all = slices.Delete(cs.all, i, i+1)
	if cs.active == c {
		cs.active = nil
	}
}
