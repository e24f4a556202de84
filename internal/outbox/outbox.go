package queue

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/clock"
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
	// crowdedUnacked is the least that a connection holds which is Crowded, and
	// crowdedRetry how often that is looked at again.
	crowdedUnacked = 1024
	crowdedRetry   = 250 * time.Millisecond
)

// Outbox holds the deliveries that one connection has yet to write.
type Outbox struct {
	wake    func()
	account *commit.Account
	retry   clock.Timer // resumes crowded

	short    atomic.Bool // its account could not pay
	getWaits atomic.Bool // for a get
	granted  atomic.Bool // and has been given credit since

	mu      sync.Mutex // guards the rest, and the connection's limiters
	items   []Delivery
	latest  commit.Epoch // that any delivery has had to wait for
	behind  []Delivery   // that wait for their keys, and that later ones have passed
	bytes   int          // of both
	unacked int
	// The consumers that wait for room here, and for the broker to have fewer deliveries out.
	stalled, crowded []*Consumer

	writing int // bytes that have left items and are not yet written
	charged int64
}

// NewOutbox returns an outbox that calls wake, which must not block, when it
// stops being empty or may be refilled.
func NewOutbox(wake func()) *Outbox { return &Outbox{wake: wake} }

func (d *Delivery) cost() int { return d.Message.Size() + deliveryBytes }

func (o *Outbox) push(op *Op, d Delivery) {
	if len(o.items) == 0 {
		op.wake = append(op.wake, o)
	}
	o.items, o.latest = append(o.items, d), max(o.latest, d.Epoch)
	o.bytes += d.cost()
}

// Take removes the deliveries that may be written now, and keeps the array of
// spare for the next ones. If others have to wait, it returns what for.
func (o *Outbox) Take(j *commit.Committer, spare []Delivery) (due []Delivery, wait commit.Epoch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.behind) == 0 && j.Done(o.latest) {
		due, o.items, o.bytes, o.writing = o.items, spare[:0], 0, o.writing+o.bytes
		return due, 0
	}
	due = spare[:0]
	taken := func(d Delivery) bool {
		if !j.Done(d.Epoch) {
			wait = min(cmp.Or(wait, d.Epoch), d.Epoch)
			return false
		}
		due, o.bytes, o.writing = append(due, d), o.bytes-d.cost(), o.writing+d.cost()
		return true
	}
	o.behind = slices.DeleteFunc(o.behind, taken)
	n := 0
	for _, d := range o.items {
		if d.Message.IsZero() && len(o.behind) > 0 {
			break // a cancel comes after all of its consumer's deliveries
		}
		if !taken(d) {
			if !d.ofKey {
				break
			}
			o.behind = append(o.behind, d)
		}
		n++
	}
	o.items = slices.Delete(o.items, 0, n)
	return due, wait
}

// Withdraw removes the deliveries that pick chooses, which were never written.
func (o *Outbox) Withdraw(pick func(*Consumer) bool) (withdrawn []Delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	withdraw := func(d Delivery) bool {
		if !pick(d.Consumer) {
			return false
		}
		o.bytes -= d.cost()
		withdrawn = append(withdrawn, d)
		return true
	}
	o.behind = slices.DeleteFunc(o.behind, withdraw)
	o.items = slices.DeleteFunc(o.items, withdraw)
	return withdrawn
}

// Release gives up the memory of an empty outbox.
func (o *Outbox) Release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.items)+len(o.behind) == 0 {
		o.items, o.behind = nil, nil
	}
}

// Stalled reports whether Refill has anything to do.
func (o *Outbox) Stalled() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.refillable()
}

func (o *Outbox) refillable() bool { return len(o.stalled) > 0 && !o.full() }

func (o *Outbox) full() bool { return o.bytes >= outboxBytes || o.short.Load() }

// Refill resumes the consumers that found the outbox full.
func (o *Outbox) Refill(op *Op) { o.resume(op, &o.stalled) }

// resume starts with the second in the list. Whoever goes first may use up all
// the room, and stalls first again, so this passes that privilege round.
func (o *Outbox) resume(op *Op, list *[]*Consumer) {
	o.mu.Lock()
	stalled := *list
	*list = nil
	for _, c := range stalled {
		c.stalledIn = nil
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
func (c *Consumer) stall(op *Op) bool {
	o := c.outbox
	switch {
	case c.stalledIn != nil:
	case o.full():
		c.stallIn(&o.stalled)
	case c.limiter.holdsBack(c):
		c.stallIn(&c.limiter.stalled)
	case !c.NoAck && op.Env.Crowded(o.unacked):
		if len(o.crowded) == 0 {
			o.retryCrowded(op.Env)
		}
		c.stallIn(&o.crowded)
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

func (o *Outbox) retryCrowded(env *Env) {
	if o.retry.Fire == nil {
		o.retry.Fire = func() {
			op := &Op{Env: env}
			op.Begin()
			defer op.End()
			o.resume(op, &o.crowded)
		}
	}
	env.Clock.Set(&o.retry, env.Clock.Now().Add(crowdedRetry))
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
