package queue

import (
	"sync/atomic"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/message"
)

// Env is what the queues of one broker share.
type Env struct {
	Committer *commit.Committer
	Clock     *clock.Clock
	Blocks    *blocklog.Store
	// NewID returns a queue id that was never used. It is called inside the gate.
	NewID func() uint64
	// TimeoutChanged, if it is given a Fire, fires after the consumer timeout has
	// changed for deliveries that are out.
	TimeoutChanged clock.Timer

	stopping atomic.Bool
}

// StopDeliveries ends all delivery, so that what one closing connection
// returns is not handed to the next, which is about to close too.
func (e *Env) StopDeliveries() { e.stopping.Store(true) }

// Host is the vhost, as its queues need it. It is called inside the gate with
// no other lock held.
type Host interface {
	// Route appends the queues that m goes to from an exchange.
	Route(exchange string, m message.Message, into []*Queue) []*Queue
	// Expire deletes q if x-expires has still run out.
	Expire(op *Op, q *Queue)
}

// Op is one operation with all its effects, such as the dead-lettering that it
// sets off. It holds the committer's gate from Begin to End, so a crash keeps all
// of it or none. One goroutine can use an Op again and again.
type Op struct {
	Env *Env
	// Now is the time of the whole operation.
	Now clock.Time
	// Stored is set once a message has entered a durable log, so that a confirm
	// has to wait for the commit.
	Stored bool
	// Hold, set after Begin, keeps all that the operation enqueues from
	// consumers until it is committed.
	Hold bool
	// Again, set after Begin, says that the messages enqueued have been in their
	// queues before, so none is a duplicate.
	Again bool

	outbox   *Outbox // locked, while a queue fills it
	wake     []*Outbox
	letters  []letter
	followUp []func(*Op)
	routes   []*Queue
	sync     bool
}

// Begin starts the operation.
func (op *Op) Begin() {
	op.Env.Committer.Enter()
	op.Now, op.Stored, op.Hold, op.Again = op.Env.Clock.Now(), false, false, false
}

// End carries out the effects and finishes the operation. The caller holds no
// lock.
func (op *Op) End() {
	for len(op.letters) > 0 || len(op.followUp) > 0 {
		letters, followUp := op.letters, op.followUp
		op.letters, op.followUp = nil, nil
		for i := range letters {
			letters[i].send(op)
		}
		for _, f := range followUp {
			f(op)
		}
	}
	op.Env.Committer.Leave()

	for i, o := range op.wake {
		o.wake()
		op.wake[i] = nil
	}
	op.wake = op.wake[:0]
	if op.sync {
		op.sync = false
		op.Env.Committer.Sync()
	}
}

// useOutbox locks o and keeps it locked for as long as deliveries go to it.
func (op *Op) useOutbox(o *Outbox) {
	if op.outbox != o {
		op.releaseOutbox()
		o.mu.Lock()
		op.outbox = o
	}
}

func (op *Op) releaseOutbox() {
	if op.outbox != nil {
		op.outbox.mu.Unlock()
		op.outbox = nil
	}
}
