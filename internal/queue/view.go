package queue

import (
	"cmp"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
)

// This file and Source are all that the operators' tools in package backlog have of a queue.

// View is the ready messages of a locked queue. They lie in its lanes or are loose.
type View struct{ queue *Queue }

// Loose is a ready message that has left its log: it was returned, or waits behind its key.
type Loose struct {
	Ref         blocklog.Ref
	Priority    uint8
	Rank        uint64 // within its priority
	Redelivered bool
}

// Compare orders loose messages as they are delivered.
func (m Loose) Compare(other Loose) int {
	return cmp.Or(cmp.Compare(other.Priority, m.Priority), cmp.Compare(m.Rank, other.Rank))
}

// Look calls look with the queue locked, for a caller outside the gate. The lock is given
// up for each read of the store, so the queue can change meanwhile.
func (q *Queue) Look(look func(View) error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.deleted {
		return q.errGone()
	}
	defer q.logs.Report() // a loose message may be paged in
	return look(View{q})
}

// Lanes returns the logs by priority, the highest first. The slice is the queue's own.
func (v View) Lanes() []Lane[blocklog.Log] { return v.queue.ready.lanes }

// Turn returns the turn of the next delivery.
func (v View) Turn() Turn { return v.queue.ready.turn }

// TwoClasses reports whether the lanes take turns; see Source.
func (v View) TwoClasses() bool { return v.queue.ready.twoClasses }

// CountsReturns reports whether deliveries say how often their message has come back.
func (v View) CountsReturns() bool { return v.queue.rules.countReturns }

// LastSeq returns the sequence number of the newest message.
func (v View) LastSeq() uint64 { return v.queue.logs.LastSeq() }

// Loose returns the loose messages, in no order.
func (v View) Loose() (all []Loose) {
	for _, m := range append(v.queue.order.waiting(), v.queue.ready.returned...) {
		all = append(all, Loose{m.ref, m.priority, m.rank, m.redelivered})
	}
	return all
}

// LoadUnlocking returns a loose message, or nil if it cannot be read. It is for Look only.
func (v View) LoadUnlocking(m Loose) *blocklog.Entry { return v.queue.loadUnlocking(m.Ref) }

// ResendCost is what Resend spends on a message of the given size, if its target keeps no history.
func ResendCost(size int) int64 { return ownCost(size) }

// Resending takes ready messages out of a locked queue and sends them to others.
type Resending struct {
	View
	op     *Op
	routed Routed
	loose  map[uint64]bool // that were sent
}

// Resend calls choose with the queue locked, and then enqueues what that has sent, all
// within op. Neither a length limit nor deduplication turns those messages away.
func (q *Queue) Resend(op *Op, method string, choose func(*Resending)) error {
	r := &Resending{View: View{q}, op: op, loose: map[uint64]bool{}}
	if err := r.takeOut(method, choose); err != nil {
		return err
	}
	op.again, op.origin = true, origin{reason: "replayed", queue: q}
	Admitted{op, &r.routed}.enqueue(nil)
	op.origin = origin{}
	return nil
}

func (r *Resending) takeOut(method string, choose func(*Resending)) error {
	q := r.queue
	q.lock()
	defer q.unlock(r.op)
	if q.deleted {
		return q.errGone()
	}
	if err := q.CheckTaking(method); err != nil {
		return err
	}
	choose(r)
	if len(r.loose) > 0 {
		var refs []blocklog.Ref
		q.withdraw(func(m returned) bool {
			sent := r.loose[m.ref.Seq()]
			if sent {
				refs = append(refs, m.ref)
			}
			return sent
		})
		slices.SortFunc(refs, func(a, b blocklog.Ref) int { return cmp.Compare(a.Seq(), b.Seq()) })
		for _, ref := range refs {
			q.finish(r.op, ref)
		}
	}
	q.advance(r.op) // a key may have passed on, or a live message come to the head
	return nil
}

// Send has m go to a queue in place of the ready message e, unless the budget refuses. If
// e is not loose, the caller removes it from its log before choose returns.
func (r *Resending) Send(e *blocklog.Entry, loose bool, m message.Message, to *Queue) error {
	cost := ResendCost(e.Message.Size())
	if rule := to.weight.Load().history; rule != nil {
		cost += rule.Cost(m, history.Whole)
	}
	if err := r.op.spend(commit.Move, cost, cost); err != nil {
		return err
	}
	r.queue.noteTaken(e)
	r.queue.twins.release(e.Seq)
	r.queue.recordReplay(r.op, e, to)
	r.routed.Add(m, []*Queue{to})
	if loose {
		r.loose[e.Seq] = true
	}
	return nil
}
