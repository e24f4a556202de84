package queue

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/quota"
)

// Env is what the queues of one broker share.
type Env struct {
	Committer *commit.Committer
	Clock     *clock.Clock
	Blocks    *blocklog.Store
	History   *history.Store
	// NewID returns a queue id that was never used. It is called inside the gate.
	NewID func() uint64
	// TimeoutChanged, if it is given a Fire, fires after the consumer timeout has
	// changed for deliveries that are out.
	TimeoutChanged clock.Timer
	Changes        Changes

	stopping atomic.Bool
}

// StopDeliveries ends all delivery, so that what one closing connection
// returns is not handed to the next, which is about to close too.
func (e *Env) StopDeliveries() { e.stopping.Store(true) }

// Stopping reports whether StopDeliveries has been called.
func (e *Env) Stopping() bool { return e.stopping.Load() }

// Host is the vhost, as its queues need it.
type Host interface {
	// Route appends the queues that m goes to from an exchange. The caller holds no
	// lock but the gate.
	Route(exchange string, m message.Message, into []*Queue) []*Queue
	// Sift is Route for good, where that has named caches: passes says whether m gets
	// past each. The caller holds Sifting until m is enqueued.
	Sift(exchange string, m message.Message, into []*Queue, passes func(cache *Queue) bool) []*Queue
	Sifting() *sync.Mutex
	// Onward is Sift, or with a nil passes Route, for a message that has waited in the exchange.
	Onward(exchange string, m message.Message, into []*Queue, passes func(cache *Queue) bool) []*Queue
	// Judged returns the work that selectors have done in all those calls so far.
	Judged() int64
	// Named returns the queue of that name, or nil, under the same locks.
	Named(name string) *Queue
	// Lost is told of a message that the broker could not pass on, with no lock but the gate.
	Lost(l Loss, now clock.Time)
	// Expire deletes q if x-expires has still run out, under the same locks.
	Expire(op *Op, q *Queue)
	// Tenant returns the vhost's part of the broker's quota.
	Tenant() *quota.Tenant
}

// Op is one operation with its effects, such as the dead-lettering that it sets
// off. It holds the committer's gate from Begin to End, so a crash keeps all of it
// or none, and of the moves that follow it each one whole or not at all. One goroutine can use an Op again and again.
//
// An operation is bounded. What it cannot pay for from its share stays where it is,
// and the queue's timer carries on from there.
type Op struct {
	Env *Env
	// Client is asked for the consumers and groups that the operation adds.
	Client quota.Client
	// Actor is who a history names for the operation, or nil for the broker itself.
	Actor *history.Actor
	// Now is the time of the whole operation.
	Now clock.Time
	// Resent says that consumers may have had the messages, from a leader that did not commit them.
	Resent bool
	// Duplicates counts the drops of duplicates, over all uses of the Op.
	Duplicates int

	reservation commit.Reservation
	prepaid     int64 // reserved, and not yet spent
	share       int64 // of work left
	judged      int64 // the work that selectors have done
	// turnEnds, if not 0, is when a timer's operation leaves the rest to the next.
	turnEnds clock.Time

	amendment *Amendment // of the messages that are being settled

	stored bool // a message has entered a durable log; see Stored

	lookups     []blocklog.Lookup
	lookedUpFor *Queue // whose next moves they are for

	// These say how the operation enqueues.
	origin      origin
	awaitCommit bool // consumers see the messages only once they are committed
	again       bool // they have been in their queues before, so none is a duplicate
	branching   bool // they are dead letters that multiply; see moves
	atomic      bool // it is a transaction

	// The effects, which wait for the queue's lock to be released.
	forced   []queueMove
	followUp []func(*Op)
	movers   byDepth[*Queue]
	wake     []Outbox
	reads    []read
	sync     bool
}

// Begin starts an operation that has reserved nothing.
func (op *Op) Begin() {
	op.Env.Committer.Enter()
	op.Now, op.share, op.judged = op.Env.Clock.Now(), op.Env.Committer.StepBytes(), 0
	op.stored, op.awaitCommit, op.again, op.atomic = false, false, false, false
}

// Reserve waits for room in the next commit, ahead of Begin. It fails if the disk
// has none. End releases the room.
func (op *Op) Reserve(p commit.Purpose, bytes int64) (err error) {
	op.reservation, err = op.Env.Committer.Reserve(p, bytes)
	op.prepaid = op.reservation.Bytes()
	return err
}

// spend pays for something that grows memory or the store, without waiting. It
// fails with commit.ErrBusy once the operation has had its share.
func (op *Op) spend(p commit.Purpose, bytes, work int64) error {
	if op.share <= 0 {
		return commit.ErrBusy
	}
	if bytes > op.prepaid {
		more := bytes - op.prepaid
		if err := op.Env.Committer.Extend(&op.reservation, p, more); err != nil {
			return err
		}
		op.prepaid += more
	}
	op.prepaid, op.share = op.prepaid-bytes, op.share-work
	return nil
}

// End carries out the effects and finishes the operation. Then it reads the blocks
// that queues have asked for. The caller holds no lock.
func (op *Op) End() {
	op.leave()
	if len(op.reads) > 0 {
		op.readAll()
	}
}

func (op *Op) leave() {
	for op.nextEffect() {
	}
	op.Env.Committer.Leave()
	op.reservation.Release()
	op.prepaid = 0
	if op.lookups != nil || op.lookedUpFor != nil {
		op.releaseLookups()
	}

	op.wakeOutboxes()
	if op.sync {
		op.sync = false
		op.Env.Committer.Sync()
	}
}

func (op *Op) wakeOutboxes() {
	for i, o := range op.wake {
		o.Wake()
		op.wake[i] = nil
	}
	op.wake = op.wake[:0]
}

// nextEffect carries out one effect, and reports whether there was any.
func (op *Op) nextEffect() bool {
	switch {
	case len(op.followUp) > 0:
		followUp := op.followUp
		op.followUp = nil
		for _, f := range followUp {
			f(op)
		}
	case op.movers.len() > 0:
		op.giveWay()
		depth := op.movers.deepest()
		if !op.movers.at(depth)[0].moveSome(op, depth) {
			op.movers.drop(depth, 1)
		}
	case len(op.forced) > 0:
		op.moveForced()
	default:
		return false
	}
	return true
}

// giveWay lets a waiting committer take its batch between two rounds of moves. Those
// that remain lie in their queues, so the state is one that a crash may leave.
func (op *Op) giveWay() {
	const longestHold = time.Millisecond
	now := op.Env.Clock.Now()
	if now.Sub(op.Now) < longestHold || len(op.forced) > 0 {
		return
	}
	op.Env.Committer.Leave()
	op.wakeOutboxes()
	op.Env.Committer.Enter()
	op.Now = op.Env.Clock.Now()
	if op.turnIsOver() {
		op.share = 0
	}
}

func (op *Op) turnIsOver() bool { return op.turnEnds != 0 && op.Now > op.turnEnds }
