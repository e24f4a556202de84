package queue

import (
	"math"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
)

// A transaction cannot go on in later steps, so it finds out its whole cost first:
// that of its messages, and that of moving those that it rejects.

// Settlement is deliveries with what is to become of them.
type Settlement struct {
	Receipts []Receipt
	Outcome  Outcome
	// Amendment may be nil.
	Amendment *Amendment
}

// queueMove is a move that a transaction has asked for.
type queueMove struct {
	queue *Queue
	move
}

// MoveCost returns what the moves cost that a settlement will set off. It reads and
// routes their messages, and is called outside the gate.
func (op *Op) MoveCost(s Settlement) (bytes int64) {
	if s.Outcome == Ack {
		return 0
	}
	reached := map[*Queue]bool{}
	var targets []*Queue
	for i := range s.Receipts {
		receipt := &s.Receipts[i]
		q := receipt.Consumer.Queue
		e, rule, holds := q.toBeMoved(receipt, &s)
		if e.Message.IsZero() {
			continue
		}
		bytes += ownCost(e.Message.Size())
		if s.Amendment != nil {
			bytes += s.Amendment.Bytes
		}
		if holds {
			bytes += ownCost(keyHoldBytes)
		}
		if rule != nil {
			dead := rule.address(e.Message, e.Message.Properties())
			targets = q.host.Route(rule.exchange, dead, targets[:0])
			recording, _ := historyCost(dead, targets)
			bytes += deathBytes + int64(len(targets))*blocklog.CopyBytes + recording
			for _, target := range targets {
				reached[target] = true
			}
		}
		op.Env.Blocks.AwaitMemory()
	}
	return bytes + int64(len(reached))*blocklog.LogBytes
}

// toBeMoved returns the message of a receipt if settling it will move it, the rule
// if that is as a dead letter, and whether its key will be held.
func (q *Queue) toBeMoved(receipt *Receipt, s *Settlement) (entry blocklog.Entry, rule *deadLetterRule, holds bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.logs.Report()
	r, outcome := &q.rules, s.Outcome
	if outcome == Reject || r.outOfTries(receipt.ref.Returns()+1) {
		rule, holds = r.deadLetter, r.holdsKeys
	}
	if rule == nil && !holds && (outcome == Reject || (r.retry == nil && !r.returnToBack && s.Amendment == nil)) {
		return entry, nil, false
	}
	if e := q.loadUnlocking(receipt.ref); e != nil {
		entry = *e
	}
	return entry, rule, holds
}

// AdmitTransaction is Admit for a transaction, whose settlements have the given
// MoveCost. No consumer sees its messages before it is synced.
func (op *Op) AdmitTransaction(r *Routed, moveCost int64) (Admitted, error) {
	purpose := commit.Publish
	if len(r.items) == 0 {
		purpose = commit.Move
	}
	if err := op.Reserve(purpose, r.cost+moveCost); err != nil {
		return Admitted{}, err
	}
	a := op.beginWith(r)
	op.prepaid -= moveCost
	op.awaitCommit, op.atomic = true, true
	return a, nil
}

// moveForced carries out the first few moves of a transaction, which are paid for.
func (op *Op) moveForced() {
	q := op.forced[0].queue
	var moves []move
	for _, m := range op.forced[:min(len(op.forced), 256)] {
		if m.queue != q {
			break
		}
		moves = append(moves, m.move)
	}
	c := newCarrier(q, op.Now)
	defer c.release()
	q.lock()
	c.load(moves, 0, func(ref blocklog.Ref) (*blocklog.Entry, bool) {
		e := q.loadNow(ref)
		return e, e == nil
	})
	q.unlock(op)
	c.route(math.MaxInt64)
	op.forced = op.forced[len(c.letters):]
	if len(op.forced) == 0 {
		op.forced = nil
	}
	c.send(op)
	q.lock()
	defer q.unlock(op)
	if !q.deleted {
		q.completeMoves(op, c)
	}
}
