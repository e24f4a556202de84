// Package outbox holds the deliveries that queues have given to a connection until its
// writer may send them, and pays for their memory meanwhile.
package outbox

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// maxBytes bounds what waits for one connection's writer. A consumer
	// that does not read holds this much, one more message, and no more.
	maxBytes = 512 << 10
	// deliveryBytes is what a delivery costs beyond its message.
	deliveryBytes = 128
)

// Outbox holds the deliveries that one connection has yet to write.
type Outbox struct {
	wake      func()
	account   *commit.Account
	recipient *queue.Recipient

	short    atomic.Bool // its account could not pay
	getWaits atomic.Bool // for a get
	granted  atomic.Bool // and has been given credit since

	mu     sync.Mutex // guards the rest, and the recipient
	items  []queue.Delivery
	latest commit.Epoch     // that any delivery has had to wait for
	behind []queue.Delivery // that wait for their keys, and that later ones have passed
	bytes  int              // of both

	writing int // bytes that have left items and are not yet written
	charged int64
}

// New returns an outbox that calls wake, which must not block, when it
// stops being empty or may be refilled.
func New(wake func()) *Outbox {
	o := &Outbox{wake: wake}
	o.recipient = queue.NewRecipient((*inlet)(o), &o.mu)
	return o
}

// inlet is an Outbox as queues see it. It implements queue.Outbox.
type inlet Outbox

func (in *inlet) Full() bool { return (*Outbox)(in).full() }

func (in *inlet) Afford(m message.Message) bool { return (*Outbox)(in).afford(m) }

func (in *inlet) Push(m message.Message, after commit.Epoch) (d *queue.Delivery, wake bool) {
	in.items, in.latest = append(in.items, queue.Delivery{}), max(in.latest, after)
	d = &in.items[len(in.items)-1]
	d.Message, d.Epoch = m, after
	in.bytes += cost(d)
	return d, len(in.items) == 1
}

func (in *inlet) Wake() { in.wake() }

func cost(d *queue.Delivery) int { return d.Message.Size() + deliveryBytes }

// Take removes the deliveries that may be written now, and keeps the array of
// spare for the next ones. If others have to wait, it returns what for.
func (o *Outbox) Take(j *commit.Committer, spare []queue.Delivery) (due []queue.Delivery, wait commit.Epoch) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.behind) == 0 && j.Done(o.latest) {
		due, o.items, o.bytes, o.writing = o.items, spare[:0], 0, o.writing+o.bytes
		return due, 0
	}
	due = spare[:0]
	taken := func(d queue.Delivery) bool {
		if !j.Done(d.Epoch) {
			wait = min(cmp.Or(wait, d.Epoch), d.Epoch)
			return false
		}
		due, o.bytes, o.writing = append(due, d), o.bytes-cost(&d), o.writing+cost(&d)
		return true
	}
	o.behind = slices.DeleteFunc(o.behind, taken)
	n := 0
	for _, d := range o.items {
		if d.Message.IsZero() && len(o.behind) > 0 {
			break // a cancel comes after all of its consumer's deliveries
		}
		if !taken(d) {
			if !d.OfKey {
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
func (o *Outbox) Withdraw(pick func(*queue.Consumer) bool) (withdrawn []queue.Delivery) {
	o.mu.Lock()
	defer o.mu.Unlock()
	withdraw := func(d queue.Delivery) bool {
		if !pick(d.Consumer) {
			return false
		}
		o.bytes -= cost(&d)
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

func (o *Outbox) refillable() bool { return o.recipient.Waiting() && !o.full() }

func (o *Outbox) full() bool { return o.bytes >= maxBytes || o.short.Load() }

// NewLimiter returns a limiter for a channel of the outbox's connection.
func (o *Outbox) NewLimiter() *queue.Limiter { return o.recipient.NewLimiter() }

// Refill resumes the consumers that found the outbox full.
func (o *Outbox) Refill(op *queue.Op) { o.recipient.Refill(op) }
