package queue

import (
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

const (
	// MaxUnacked is how many deliveries one channel may hold unacknowledged,
	// whatever its prefetch.
	MaxUnacked = 250_000
	// crowdedUnacked is the least that a connection holds which is Crowded, and
	// crowdedRetry how often that is looked at again.
	crowdedUnacked = 1024
	crowdedRetry   = 250 * time.Millisecond
)

// Outbox is where queues put the deliveries for one connection. It is locked for
// every call but Wake, and none may block.
type Outbox interface {
	// Full reports whether consumers have to wait for Recipient.Refill.
	Full() bool
	// Afford pays for the memory of a delivery. If it cannot, the outbox is full.
	Afford(message.Message) bool
	// Push adds a delivery for the caller to complete, and reports whether Wake has to follow.
	Push(m message.Message, after commit.Epoch) (d *Delivery, wake bool)
	// Wake is called once the operation has left the gate.
	Wake()
}

// Recipient is one connection as queues see it: its outbox, how much it holds
// unacknowledged, and which of its consumers wait for either.
type Recipient struct {
	outbox Outbox
	retry  clock.Timer // resumes crowded

	mu      *sync.Mutex // the outbox's; guards the rest, and the connection's limiters
	unacked int
	// The consumers that wait for room in the outbox, and for the broker to have fewer deliveries out.
	stalled, crowded []*Consumer
}

// NewRecipient returns the recipient for an outbox that mu guards.
func NewRecipient(outbox Outbox, mu *sync.Mutex) *Recipient {
	return &Recipient{outbox: outbox, mu: mu}
}

// push is called with the outbox locked, and its result is valid until that is unlocked.
// A delivery is completed where it lies, since copying what has just been written
// stalls the processor.
func (r *Recipient) push(op *Op, m message.Message, after commit.Epoch) *Delivery {
	d, wake := r.outbox.Push(m, after)
	if wake {
		op.wake = append(op.wake, r.outbox)
	}
	return d
}

// Waiting reports whether a consumer has found the outbox full. The outbox is locked.
func (r *Recipient) Waiting() bool { return len(r.stalled) > 0 }

// Refill resumes the consumers that found the outbox full.
func (r *Recipient) Refill(op *Op) { r.resume(op, &r.stalled) }

// resume starts with the second in the list. Whoever goes first may use up all
// the room, and stalls first again, so this passes that privilege round.
func (r *Recipient) resume(op *Op, list *[]*Consumer) {
	r.mu.Lock()
	stalled := *list
	*list = nil
	for _, c := range stalled {
		c.stalledIn = nil
	}
	r.mu.Unlock()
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
func (c *Consumer) stall(op *Op) bool {
	r := c.recipient
	switch {
	case c.stalledIn != nil:
	case r.outbox.Full():
		c.stallIn(&r.stalled)
	case c.limiter.holdsBack(c):
		c.stallIn(&c.limiter.stalled)
	case !c.NoAck && op.Env.Crowded(r.unacked):
		if len(r.crowded) == 0 {
			r.retryCrowded(op.Env)
		}
		c.stallIn(&r.crowded)
	default:
		return false
	}
	return true
}

// Crowded reports whether a connection that holds so many unacknowledged messages has to
// do without more, because the broker keeps track of too many. One client that never
// acknowledges stops at the first bound, which leaves others any usual prefetch.
func (e *Env) Crowded(unacked int) bool {
	return unacked >= crowdedUnacked && ((unacked >= 16<<10 && e.Blocks.TooManyRefs()) || e.Blocks.FarTooManyRefs())
}

func (r *Recipient) retryCrowded(env *Env) {
	if r.retry.Fire == nil {
		r.retry.Fire = func() {
			op := &Op{Env: env}
			op.Begin()
			defer op.End()
			r.resume(op, &r.crowded)
		}
	}
	env.Clock.Set(&r.retry, env.Clock.Now().Add(crowdedRetry))
}

func (c *Consumer) stallIn(list *[]*Consumer) {
	c.stalledIn, c.stalledAt = list, int32(len(*list))
	*list = append(*list, c)
}

// unstall forgets a cancelled consumer. The outbox is locked.
func (c *Consumer) unstall() {
	if c.stalledIn == nil {
		return
	}
	if last := dropLast(c.stalledIn); last != c {
		(*c.stalledIn)[c.stalledAt], last.stalledAt = last, c.stalledAt
	}
	c.stalledIn = nil
}
