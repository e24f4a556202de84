package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
)

// move is a message that has to be written somewhere else: a dead letter, a delayed
// message that is due, or one that has come back.
//
// That takes room, and no room means wait in place. The message stays taken in its
// own log until an operation has paid for the move, and then leaves that log and
// enters the others within one batch. After a crash it is simply there again.
type move struct {
	ref       blocklog.Ref
	kind      moveKind
	why       reason // of a dead letter
	returns   uint32 // of one that has come back
	atOnce    bool   // a retry that is only for its amendment
	amendment *Amendment
}

type moveKind uint8

const (
	moveDeadLetter moveKind = iota // to the dead-letter exchange, or to be parked
	moveParked                     // from there to all its targets at once
	moveDue                        // through a delayed exchange
	moveRetry                      // into the schedule
	moveToBack                     // to the back of its queue
)

// bySettlement reports whether a consumer's answer asked for the move.
func (m *move) bySettlement() bool {
	return m.kind == moveRetry || m.kind == moveToBack || m.why == reasonRejected || m.why == reasonDeliveryLimit
}

const (
	// moveWindow and moveWindowBytes bound what a queue takes up to be moved. The
	// rest stays in its logs, where it costs no memory.
	moveWindow, moveWindowBytes = 4096, 32 << 20
	// moveBacklog is how many waiting moves stop deliveries, since each delivery can
	// come back as one more. It bounds a cascade too.
	moveBacklog = 16 * moveWindow
	// moveWork is what a move counts for in an operation's share, beyond its size.
	moveWork = 2 << 10
	maxDepth = 31
)

// moves is the moves that wait in one queue. A nil *moves is empty.
//
// Dead letters can multiply: each goes to several queues, where it dies again or
// pushes others out. Taken in order, the widest generation of such a cascade would
// exist all at once. So those that have died most often go first, which keeps it
// about as small as it is deep. Parked letters go before all, and other moves have
// depth 0. Those of one depth keep their order.
type moves struct {
	byDepth[move]
	bytes int64
	// answered is how many of depth 0 lie up to the last dead letter that a consumer asked for.
	answered int
	// running says that an operation is carrying out the first few of one depth, and
	// skipped that another has left the rest to it.
	running, skipped bool
}

func (ms *moves) waiting() int {
	if ms == nil {
		return 0
	}
	return ms.len()
}

func (ms *moves) push(depth int, m move) {
	ms.add(depth, m)
	ms.bytes += m.ref.BodySize()
	if m.kind == moveDeadLetter && m.bySettlement() {
		ms.answered = len(ms.at(0))
	}
}

// mayMove reports whether the queue should take up another message to be moved.
func (q *Queue) mayMove(branching bool) bool {
	switch n := q.moves.waiting(); {
	case n < 64:
		return n == 0 || q.moves.bytes < moveWindowBytes
	case q.env.Blocks.TooManyRefs():
		return false
	case branching:
		return n < moveBacklog
	default:
		return n < moveWindow && q.moves.bytes < moveWindowBytes
	}
}

// startMove has op carry out a move once the queue is unlocked, if it can.
func (q *Queue) startMove(op *Op, m move) {
	if m.bySettlement() {
		m.amendment = op.amendment
	}
	if op.atomic && m.bySettlement() {
		op.forced = append(op.forced, queueMove{q, m})
		return
	}
	depth := 0
	if m.kind == moveParked {
		depth = maxDepth // never behind those that wait to be parked
	}
	if op.branching && m.kind == moveDeadLetter {
		if e, _ := m.ref.Load(); e != nil {
			depth = min(len(deathsOf(e.Message)), maxDepth-1)
		}
	}
	if q.moves == nil {
		q.moves = new(moves)
	}
	q.moves.push(depth, m)
	op.addMover(q, depth)
}

func (op *Op) addMover(q *Queue, depth int) {
	if movers := op.movers.at(depth); len(movers) == 0 || movers[len(movers)-1] != q {
		op.movers.add(depth, q)
	}
}

// takeOverMoves has op go on with all the moves that wait.
func (q *Queue) takeOverMoves(op *Op) {
	if q.moves.waiting() == 0 {
		return
	}
	for depth, list := range q.moves.lists {
		if len(list) > 0 {
			op.addMover(q, depth)
		}
	}
}

// moveSome carries out the oldest few moves of one depth, and reports whether it is
// worth calling again. The caller holds no lock but the gate.
func (q *Queue) moveSome(op *Op, depth int) (more bool) {
	c := newCarrier(q, op.Now)
	defer c.release()
	if !q.beginMoves(op, depth, c) {
		return false
	}
	// When room is short a move is small, so that it can take its turn from the last of it.
	committer := op.Env.Committer
	c.route(min(op.share, max(committer.Room(commit.Move), committer.StepBytes()/16)))
	var err error
	var worthRetrying func() bool
	waits := c.lookUpFirst(op)
	if !waits {
		worthRetrying, err = c.payForMoves(op)
	}
	if !waits && err == nil {
		c.send(op)
	}

	q.lock()
	defer q.unlock(op)
	if q.deleted {
		return false
	}
	ms := q.moves
	ms.running = false
	if ms.skipped {
		ms.skipped = false
		q.takeOverMoves(op)
	}
	if waits {
		return false
	}
	if err != nil {
		q.postpone(err, c.cost(), movesAt(depth), worthRetrying)
		return false
	}
	for _, m := range ms.at(depth)[:len(c.letters)] {
		ms.bytes -= m.ref.BodySize()
	}
	ms.drop(depth, len(c.letters))
	if depth == 0 {
		ms.answered = max(ms.answered-len(c.letters), 0)
	}
	q.completeMoves(op, c)
	return len(ms.at(depth)) > 0
}

// beginMoves loads the carrier, and reports whether it has anything.
func (q *Queue) beginMoves(op *Op, depth int, c *carrier) bool {
	q.lock()
	defer q.unlock(op)
	ms := q.moves
	switch {
	case ms == nil || len(ms.at(depth)) == 0 || q.waits&movesAt(depth) != 0:
	case ms.running:
		ms.skipped = true
	case op.share <= 0:
		q.unfinished = true
	default:
		ms.running = c.load(ms.at(depth), depth, blocklog.Ref.Load)
		return ms.running
	}
	return false
}

// completeMoves does what is left once the other queues have their copies.
func (q *Queue) completeMoves(op *Op, c *carrier) {
	due := false
	for i := range c.letters {
		l := &c.letters[i]
		due = due || l.atOnce
		it := blocklog.Item{Message: q.keepingKeys(l)}
		switch {
		case l.kind == moveParked:
			if l.sent {
				q.recordSent(op, c, l)
			}
			q.parked.tried(op.Now, l)
			continue
		case l.gone:
			q.lose(op, l.ref)
			continue
		case l.kind == moveDue:
			q.counters.DeliveredNoAck++
			if !l.sent {
				q.counters.Dropped++
			}
			q.sentOn(l)
		case l.kind == moveDeadLetter && c.parks():
			q.park(op, it)
			q.recordRewrite(op, l, 0, true)
		case l.kind == moveDeadLetter:
			q.recordSent(op, c, l)
		case l.kind == moveRetry:
			q.order.suspend(l.ref)
			q.twins.forget(l.ref.Seq())
			at, durable := q.retryAt(op.Now, &l.move), l.ref.Log().Durable()
			q.scheduled().add(it, op.Now, at, l.entry.Expires, l.returns, durable)
			q.recordRewrite(op, l, at, durable)
		case l.kind == moveToBack:
			q.twins.forget(l.ref.Seq())
			durable := q.append(it, l.entry.Enqueued, l.entry.Expires, l.returns, 0)
			q.recordRewrite(op, l, 0, durable)
		}
		q.finish(op, l.ref)
	}
	if due && q.schedule != nil {
		q.releaseDue(op)
	}
	q.catchUp(op)
	q.advance(op)
	if q.Type == Delay && q.schedule != nil {
		q.releaseDue(op)
	}
}

func (q *Queue) retryAt(now clock.Time, m *move) clock.Time {
	if m.atOnce || q.rules.retry == nil { // a policy may have ended retries while the move waited
		return now
	}
	return now.Add(q.rules.retry.wait(m.returns))
}

// purgeMoves drops the moves that wait, unless they are dead letters or under way.
func (q *Queue) purgeMoves(op *Op) (n int) {
	if q.outgoing != nil && q.Type == Delay {
		q.outgoing.Purge()
	}
	ms := q.moves
	if ms == nil || ms.running {
		return 0
	}
	all := ms.lists
	*ms = moves{}
	for depth, list := range all {
		for _, m := range list {
			if m.kind == moveDeadLetter {
				ms.push(depth, m)
				continue
			}
			if m.kind == moveParked {
				q.parked.forget(m.ref)
			}
			q.record(op, m.ref, history.Event{Kind: history.Purged, Final: true, By: op.Actor})
			q.finish(op, m.ref)
			n++
		}
	}
	return n
}

// sendLater keeps a message that has no place in the queue until it can be moved: one
// that a full queue refused.
func (q *Queue) sendLater(op *Op, it blocklog.Item) {
	if q.outgoing == nil {
		q.outgoing = q.logs.NewLog(classOutgoing, q.Stored())
	}
	q.outgoing.Append(it, op.Now, 0, 0, 0)
	if q.history != nil {
		q.recordArrival(op, history.Event{Kind: history.Rejected, Reason: string(Refused)}, it.Message, q.Stored())
	}
	q.takeOutgoing(op)
}

func (q *Queue) takeOutgoing(op *Op) {
	m := move{kind: moveDeadLetter, why: reasonMaxLength}
	if q.Type == Delay {
		m = move{kind: moveDue}
	}
	for q.outgoing.Len() > 0 && q.mayMove(op.branching) && q.outgoing.Peek() != nil {
		m.ref = q.outgoing.Take()
		q.startMove(op, m)
	}
}
