package queue

import (
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/commit"
)

// indexing is a pass that puts a hold's messages in its index: those that were stored before
// there was one, or all of them after damage. Requests wait for it. A message that moves
// meanwhile is indexed by that, so one pass over the logs misses none. A start begins an
// unfinished pass again.
type indexing struct {
	logs  []*blocklog.Log // that are left
	from  uint64          // in the first of them
	until uint64          // newer entries are indexed already
	// only, if not nil, is the keys of the waiting requests. On a full disk there is no
	// room for a whole index, and a cancel may be what makes room.
	only map[blocklog.Key]bool
}

func (q *Queue) beginIndexing() {
	h, pass := q.hold, &indexing{until: q.logs.LastSeq()}
	for _, l := range q.logs.Logs() {
		if l.Len() > 0 && (isSlot(l) || l.Class() == classUnanswered || l.Class() == classDecided) {
			pass.logs = append(pass.logs, l)
		}
	}
	h.indexing, h.cleared = pass, nil
	q.endPass(pass)
}

func (q *Queue) nextIndexingRound() {
	h := q.hold
	cramped := q.waits&waitingIndex != 0
	if cramped && h.picking == nil && len(h.requests) > 0 {
		h.picking = new(*h.indexing)
		h.picking.only = map[blocklog.Key]bool{}
		for _, req := range h.requests {
			h.picking.only[req.key] = true
		}
	}
	pass := h.picking
	if pass == nil && !cramped {
		pass = h.indexing
	}
	if pass != nil {
		q.startRound(pass.read, pass.act)
	}
}

// read reads the next few blocks of the first log.
func (x *indexing) read(r *round) int64 {
	excerpt := r.excerpt(x.logs[0].Class())
	for from, n := x.from, 0; n < stepMessages && !r.full(); {
		r.bytes += excerpt.ReadUnlocking(from)
		next, ok := excerpt.Visit(from, func(*blocklog.Entry) bool {
			n++
			return true
		})
		if !ok || next == 0 || next > x.until {
			break
		}
		from = next
	}
	return max(r.bytes, chainBytes/64)
}

func (x *indexing) act(r *round, op *Op) {
	q, l := r.queue, x.logs[0]
	for !r.work.spent() {
		paid := true
		next, ok := r.excerpt(l.Class()).Visit(x.from, func(e *blocklog.Entry) bool {
			r.work.count(0)
			paid = x.post(q, op, l, e)
			if paid {
				x.from = e.Seq + 1
			}
			return paid
		})
		if !ok || !paid {
			return
		}
		x.from = next
		if next == 0 || next > x.until {
			x.logs, x.from = x.logs[1:], 0
			q.endPass(x)
			return
		}
	}
}

// post indexes an entry if it is wanted, and reports whether the pass can go on.
func (x *indexing) post(q *Queue, op *Op, l *blocklog.Log, e *blocklog.Entry) bool {
	key, ok := indexKey(e.Message)
	if l.Class() == classDecided {
		key, ok = rulingOf(e.Message).key, true
	}
	switch {
	case !ok, x.only != nil && !x.only[key]:
		return true
	case x.only != nil && !q.payToFree(op), x.only == nil && !q.payInRound(op, commit.Publish, blocklog.PostingBytes, waitingIndex):
		return false
	}
	q.hold.index.Put(key, blocklog.Posting{Number: q.hold.numberOf(e), Place: blocklog.Place{Class: l.Class(), Seq: e.Seq}})
	return true
}

// endPass ends a pass if it has no log left.
func (q *Queue) endPass(x *indexing) {
	h := q.hold
	switch {
	case len(x.logs) > 0:
	case x.only == nil:
		h.indexing = nil
		h.index.MarkComplete()
	default:
		h.picking = nil
		for i := range h.requests {
			h.requests[i].indexed = h.requests[i].indexed || x.only[h.requests[i].key]
		}
	}
}
