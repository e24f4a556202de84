// Package queue owns the rules of a queue: which message goes next and to whom,
// what a full queue does, and what becomes of a message that expires or is
// returned.
//
// A queue is plain state under one mutex, with no goroutine of its own. Every
// change happens in an Op, which supplies the time and carries out what must
// wait for the unlock. Package commit has the lock order.
package queue

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// Queue is a queue of any type. Its exported fields never change.
type Queue struct {
	Definition
	ID   uint64
	Type Type

	env  *Env
	host Host

	timeout atomic.Int64           // rules.consumerTimeout, for connections to read
	weight  atomic.Pointer[weight] // for routing to read
	wanted  atomic.Int64           // the bytes that the timer should reserve

	mu        sync.Mutex // guards the rest, and the state of its consumers
	rules     rules
	policy    field.Table
	logs      *blocklog.Group
	ready     ready
	consumers consumers
	getter    *Consumer // stands for every basic.get

	// Each of these is nil until the queue needs it.
	moves    *moves
	outgoing *blocklog.Log
	parked   *parked
	schedule *schedule
	seen     *blocklog.ListedKeys
	twins    *twins
	order    *order
	keyHolds *keyHolds
	history  *history.Recorder
	closes   map[uint64]uint8 // by sequence number; see takeBack
	releases []*release
	hold     *hold        // set at the start, for a delayed or a half-message exchange
	stream   *streamState // set at the start, for a stream
	feed     *feed        // set at the start, for a stream's reader

	barriers   barriers
	resent     resent
	counters   Counters
	step       step
	deleted    bool
	abandoned  bool // it is deleted once its dead letters have left
	sweeping   bool // old keys are being read
	waits      stalls
	unfinished bool // work is left for the timer
	trimming   bool // see trim
	reporting  reporting
	partBytes  int32 // as the quota has them

	unacked      int
	unackedBytes int64

	idleSince clock.Time
	changed   clock.Time // by the last operation
	timer     clock.Timer
	armed     clock.Time // when timer fires; it may be earlier than needed
}

// New returns a queue with whatever messages are stored under its id. The
// definition has passed Validate, and policy holds the keys of its policies.
func New(op *Op, host Host, id uint64, def Definition, policy field.Table) *Queue {
	return open(op, host, id, def, policy, nil)
}

func open(op *Op, host Host, id uint64, def Definition, policy field.Table, f *feed) *Queue {
	q := &Queue{Definition: def, ID: id, Type: def.DeclaredType(), env: op.Env, host: host, idleSince: op.Now, feed: f}
	if f != nil {
		f.reader = q
	}
	q.timer.Fire = q.tick
	q.logs = op.Env.Blocks.Open(id, &q.mu, q.label)

	q.lock()
	defer q.mu.Unlock()
	for _, l := range q.logs.Logs() {
		q.adopt(l, op.Now)
	}
	if q.Type == Stream {
		q.openStream()
		q.wakeReaders(op)
	}
	q.setRules(policy)
	q.openKeyHolds()
	if q.Type == Delay {
		q.openHold()
	}
	q.countParts()
	q.logs.Report()
	// Finding the first deadline reads a block, which is left to the timer so
	// that a start costs nothing per message. So is the trim of a queue that a
	// crash has given its unacknowledged messages back.
	if q.ready.expiring() || q.parked != nil || q.outgoing != nil || q.schedule != nil || q.seen != nil || q.rules.maxAge > 0 || q.overflowing() {
		q.arm(op.Now)
	}
	q.arm(q.unusedAt())
	return q
}

// adopt gives a stored log its place.
func (q *Queue) adopt(l *blocklog.Log, now clock.Time) {
	switch {
	case l.Class() == classParked:
		q.parked = &parked{log: l, retryAt: now}
	case l.Class() == classOutgoing:
		q.outgoing = l
	case l.Class() == classSeen:
		q.seen = q.logs.NewListedKeys(l)
	case l.Class() == classKeyHolds:
		q.keyHolds = &keyHolds{log: l}
	case l.Class() == classTwins:
		q.twins = &twins{set: q.logs.NewHeldKeys(l)}
	case isHoldLog(l): // see openHold
	case isSlot(l):
		q.scheduled().adopt(l)
	default:
		q.ready.adopt(l)
	}
}

// label names the owner of the queue's logs in a report of damage.
func (q *Queue) label() string {
	switch {
	case q.Type == Delay || q.Type == Cache:
		return reply.Exchange(q.VHost, q.Name).String()
	case q.feed != nil && q.feed.group != "":
		return "group '" + q.feed.group + "' of " + q.Resource().String()
	}
	return q.Resource().String()
}

func (q *Queue) lock() {
	q.mu.Lock()
	q.step = step{}
}

// unlock ends a change: it sets the timer, leaves op what has to be read, and reports
// to the committer.
func (q *Queue) unlock(op *Op) {
	q.changed = op.Now
	q.reportChange()
	q.countParts()
	if !q.deleted {
		q.arm(q.deadline(op.Now))
	}
	if q.feed != nil {
		q.feed.run = nil
	}
	q.handOverFetches(op)
	if q.history != nil {
		q.history.Report()
	}
	q.logs.SetIdle(q.unread())
	q.logs.Report()
	q.mu.Unlock()
}

// unread reports whether nobody is about to take the queue's messages.
func (q *Queue) unread() bool {
	if q.stream != nil {
		return len(q.stream.readers) == 0
	}
	return len(q.consumers.all) == 0 && q.getter == nil && !q.rules.limited() && q.rules.ttl < 0
}

// SetPolicy replaces the keys that policies give the queue. A lower limit
// applies at once, and the period of x-expires starts again.
func (q *Queue) SetPolicy(op *Op, policy field.Table) {
	q.lock()
	defer q.unlock(op)
	if q.deleted || policy.Equal(q.policy) {
		return
	}
	q.twins.follow(q.rules.dedup)
	q.setRules(policy)
	q.twins.follow(q.rules.dedup)
	q.idleSince = op.Now
	q.trim(op)
	q.advance(op)
	if s := q.stream; s != nil {
		inherited := s.inherited
		s.eachReader(op, func(r *Queue, op *Op) { r.SetPolicy(op, inherited) })
	}
}

// Touch renews the lease that x-expires gives, and returns the counts that
// queue.declare-ok carries.
func (q *Queue) Touch(op *Op) (messages, consumers int) {
	if q.stream != nil {
		stats := q.Stats()
		return stats.Ready, stats.Consumers
	}
	q.lock()
	defer q.unlock(op)
	q.idleSince = op.Now
	q.expire(op)
	return q.ready.len(), len(q.consumers.all)
}

// Redeclare is Touch by a client that means to use the queue.
func (q *Queue) Redeclare(op *Op) (messages, consumers int) {
	q.mu.Lock()
	q.abandoned = false
	q.mu.Unlock()
	return q.Touch(op)
}

// Purge drops every message that no consumer holds, and returns how many there
// were. Dead letters that wait for room stay, as with room they would be gone.
// It leaves a stream alone; see CheckTaking.
func (q *Queue) Purge(op *Op) int {
	if q.stream != nil {
		return 0
	}
	q.lock()
	defer q.unlock(op)
	return q.purge(op)
}

func (q *Queue) purge(op *Op) int {
	n := q.purgeMoves(op) + q.ready.len()
	q.recordPurge(op)
	q.purgeTwins()
	q.closes = nil
	q.order.purge()
	q.ready.purge()
	return n + q.parked.purge() + q.schedule.purge()
}

// Condition restricts Delete.
type Condition struct {
	IfUnused, IfEmpty bool
	// IfExpired asks that x-expires has run out.
	IfExpired bool
	// Abandoned says that the queue only goes with its owner or its last consumer. If dead
	// letters wait in it, the delete fails, and the queue expires once they have left.
	Abandoned bool
}

// Delete drops every message, cancels the consumers, and returns how many
// messages were ready.
func (q *Queue) Delete(op *Op, when Condition) (int, error) {
	// A stream's consumers are its readers', whose locks come first.
	read := when.IfUnused && q.stream != nil && q.Stats().Consumers > 0
	q.lock()
	defer q.unlock(op)
	n := q.ready.len()
	switch unusedAt := q.unusedAt(); {
	case q.deleted:
		return 0, nil
	case when.IfEmpty && n+q.schedule.len()+q.moves.waiting() > 0:
		return 0, reply.PreconditionFailed.Errorf("%s not empty", q.Resource())
	case read, when.IfUnused && len(q.consumers.all) > 0, when.IfExpired && (unusedAt == 0 || unusedAt > op.Now):
		return 0, reply.PreconditionFailed.Errorf("%s in use", q.Resource())
	case when.Abandoned && q.owesMoves():
		q.abandoned = true
		return 0, reply.PreconditionFailed.Errorf("%s not empty", q.Resource())
	}
	q.deleted = true
	for _, c := range slices.SortedFunc(slices.Values(q.consumers.all), byTag) {
		q.host.Tenant().Add(quota.Clients, -c.cost())
		c.cancelled = true
		if c.started {
			c.notifyCancelled(op)
		}
	}
	q.consumers, q.ready, q.keyHolds = consumers{}, ready{}, nil
	q.moves, q.outgoing, q.parked, q.schedule, q.seen, q.twins, q.order = nil, nil, nil, nil, nil, nil, nil
	q.stream.closeReaders(op)
	q.setHistory(nil)
	q.logs.Delete()
	q.env.Clock.Stop(&q.timer)
	return n, nil
}

// SaveDelivered prepares the queue for a clean stop.
func (q *Queue) SaveDelivered(op *Op) {
	q.lock()
	defer q.unlock(op)
	q.logs.SaveDelivered()
	q.stream.eachReader(op, (*Queue).SaveDelivered)
}

func (q *Queue) errGone() error { return reply.NotFound.Errorf("no %s", q.Resource()) }
