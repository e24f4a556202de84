package queue

import (
	"slices"
	"sync"

	"github.com/settmq/settmq/internal/commit"
)

const (
	// outboxBytes bounds what waits for one connection's writer. A consumer
	// that does not read holds this much, one more message, and no more.
	outboxBytes = 512 << 10
	// deliveryBytes is what a delivery costs beyond its message.
	deliveryBytes = 128
	// MaxUnacked is how many deliveries one channel may hold unacknowledged,
	// whatever its prefetch.
	MaxUnacked = 250_000
)

// Outbox holds the deliveries that one connection has yet to write.
type Outbox struct {
	wake func()

	mu      sync.Mutex // guards the rest, and the connection's limiters
	items   []Delivery
	bytes   int
	stalled []*Consumer
}

// NewOutbox returns an outbox that calls wake, which must not block, when it
// stops being empty.
func NewOutbox(wake func()) *Outbox { return &Outbox{wake: wake} }

func (d *Delivery) cost() int { return d.Message.Size() + deliveryBytes }

func (o *Outbox) push(op *Op, d Delivery) {
	if len(o.items) == 0 {
		op.wake = append(op.wake, o)
	}
	o.items = append(o.items, d)
	o.bytes += d.cost()
}

// Take removes the deliveries that may be written now, and keeps the array of
// spare for the next ones. If others have to wait, it returns what for.
func (o *Outbox) Take(j *commit.Committer, spare []Delivery) (due []Delivery, wait commit.Ticket) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var done commit.Ticket
	for i := range o.items {
		t := o.items[i].Ticket
		if t <= done {
			continue
		}
		if j.Done(t) {
			done = t
			continue
		}
		if i == 0 {
			return spare[:0], t
		}
		all := o.items
		due, o.items = all[:i], append(spare[:0], all[i:]...)
		clear(all[i:])
		for k := range due {
			o.bytes -= due[k].cost()
		}
		return due, t
	}
	due, o.items, o.bytes = o.items, spare[:0], 0
	return due, 0
}

// Withdraw removes the deliveries that pick chooses, which were never written.
func (o *Outbox) Withdraw(pick func(*Consumer) bool) (withdrawn []Delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.items = slices.DeleteFunc(o.items, func(d Delivery) bool {
		if !pick(d.Consumer) {
			return false
		}
		o.bytes -= d.cost()
		withdrawn = append(withdrawn, d)
		return true
	})
	return withdrawn
}

// Release gives up the memory of an empty outbox.
func (o *Outbox) Release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.items) == 0 {
		o.items = nil
	}
}

// Stalled reports whether Refill has anything to do.
func (o *Outbox) Stalled() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.stalled) > 0 && o.bytes < outboxBytes
}

// Refill resumes the consumers that found the outbox full.
func (o *Outbox) Refill(op *Op) { o.resume(op, &o.stalled) }

// resume starts with the second in the list. Whoever goes first may use up all
// the room, and stalls first again, so this passes that privilege round.
func (o *Outbox) resume(op *Op, list *[]*Consumer) {
	o.mu.Lock()
	stalled := *list
	*list = nil
	for _, c := range stalled {
		c.stalled = false
	}
	o.mu.Unlock()
	if len(stalled) > 1 {
		stalled = append(stalled[1:], stalled[0])
		rankWithinQueues(stalled)
	}
	for _, c := range stalled {
		c.resume(op)
	}
}

// stall reports whether c's channel or outbox is full, and if so has c resumed
// when that ends. The outbox is locked.
func (c *Consumer) stall() bool {
	var list *[]*Consumer
	switch {
	case c.stalled:
		return true
	case c.outbox.bytes >= outboxBytes:
		list = &c.outbox.stalled
	case c.limiter.holdsBack(c):
		list = &c.limiter.stalled
	default:
		return false
	}
	c.stalled, *list = true, append(*list, c)
	return true
}

// unstall forgets a cancelled consumer. The outbox is locked.
func (c *Consumer) unstall() {
	if c.stalled {
		isC := func(other *Consumer) bool { return other == c }
		c.outbox.stalled = slices.DeleteFunc(c.outbox.stalled, isC)
		c.limiter.stalled = slices.DeleteFunc(c.limiter.stalled, isC)
		c.stalled = false
	}
}
