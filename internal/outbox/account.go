package outbox

import (
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// An outbox pays for its deliveries from when they are dispatched until they are
// written. A consumer whose outbox cannot pay is passed over, and the message stays
// in its queue, where it can be paged out.

const (
	// freeBytes are part of what any connection counts for.
	freeBytes = 16 << 10
	// chargeBytes is the least that is charged at once.
	chargeBytes = 32 << 10
)

// OpenAccount has the outbox pay from pool. evict is as for commit.Pool.Open.
func (o *Outbox) OpenAccount(pool *commit.Pool, evict func(held int64)) {
	o.account = pool.Open(func() {
		o.short.Store(false)
		o.granted.Store(true)
		o.wake()
	}, evict)
}

// Account returns the outbox's account, which may be nil.
func (o *Outbox) Account() *commit.Account { return o.account }

// afford pays for m, or reports that it has to wait. The outbox is locked.
func (o *Outbox) afford(m message.Message) bool {
	need := int64(o.bytes+o.writing+m.Size()+deliveryBytes) - freeBytes - o.charged
	if need <= 0 || o.account == nil {
		return true
	}
	need = max(need, chargeBytes)
	o.short.Store(true) // first, since the answer can come at any moment
	paid := false
	if o.bytes+o.writing > 0 {
		paid = o.account.ChargeSpare(need) // or it waits for its own write
	} else {
		paid = o.account.Charge(need)
	}
	if paid {
		o.charged += need
		o.short.Store(false)
	}
	return paid
}

// AffordGet pays for a message that bypasses the outbox, or reports that the get has to wait.
func (o *Outbox) AffordGet(m message.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.getWaits.Store(true) // first, since the answer can come at any moment
	if !o.afford(m) {
		return false
	}
	o.getWaits.Store(false)
	o.writing += m.Size()
	return true
}

// EndGet says that no get waits any more, even if it has got no message. What was
// granted for one goes back with the next write.
func (o *Outbox) EndGet() { o.getWaits.Store(false) }

// Writing says how large the write is that the connection is about to make. It has
// all that was taken from the outbox so far.
func (o *Outbox) Writing(bytes int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = bytes
}

// Written gives back what a write has cost, and reports whether Refill has anything
// to do. The caller calls Refilled afterwards.
func (o *Outbox) Written(bytes int) (refill bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writing = max(o.writing-bytes, 0)
	if spare := o.charged - max(int64(o.bytes+o.writing)-freeBytes, 0); spare > 0 {
		o.charged -= spare
		o.account.Refund(spare)
	}
	if bytes > 0 || o.bytes+o.writing == 0 { // the write that it waited for may have been withdrawn
		o.short.Store(false)
	}
	return o.refillable()
}

// Refilled gives back what was granted for a consumer that no longer wants it. It
// reports whether a get should be tried again.
func (o *Outbox) Refilled() (get bool) {
	if !o.granted.Load() && !o.getWaits.Load() {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.getWaits.Load() && !o.short.Load() && !o.refillable() {
		o.granted.Store(false)
		o.account.Forgo()
	}
	return o.getWaits.Load()
}
