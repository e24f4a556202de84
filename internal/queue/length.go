package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
)

// fits reports whether a length limit has room for all the items that indexes name.
// An empty queue with a consumer waiting is taken to have room for any that it can
// start on.
func (q *Queue) fits(items []blocklog.Item, indexes []int32) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.len() == 0 && len(q.consumers.tiers) > 0 && !q.hasSelectors() {
		return !slices.ContainsFunc(indexes, func(i int32) bool { return q.refuses(1, int64(items[i].Message.BodySize())) })
	}
	var bytes int64
	for _, i := range indexes {
		bytes += int64(items[i].Message.BodySize())
	}
	return !q.refuses(len(indexes), bytes)
}

func (q *Queue) refuses(messages int, bytes int64) bool {
	if q.rules.overflow == dropHead {
		return false
	}
	parked, parkedBytes := q.parked.size()
	return q.rules.exceeded(q.ready.len()+parked+messages, q.ready.bytes()+parkedBytes+bytes)
}

func (q *Queue) overflowing() bool {
	return q.rules.limited() && q.rules.overflow == dropHead && (!q.rules.retains || q.ready.len() > 1) &&
		q.rules.exceeded(q.ready.len(), q.ready.bytes()) && !q.handingOver()
}

// handingOver reports whether a quorum queue's single active consumer is closing. What
// it returns is offered to the next, as to any consumer, before the limit applies.
func (q *Queue) handingOver() bool {
	return q.Type == Quorum && q.consumers.active != nil && q.consumers.active.stopped
}

func (q *Queue) dropOverflow(op *Op) {
	for q.overflowing() && q.discardHead(op, reasonMaxLength) {
	}
}

// trim is dropOverflow for an excess that consumers have no claim to, such as that of
// a lowered limit. If it has to wait, it still comes first when the queue goes on.
func (q *Queue) trim(op *Op) {
	q.dropOverflow(op)
	q.trimming = q.overflowing()
}

// catchUp does what was due before anything more is delivered, and had to wait.
func (q *Queue) catchUp(op *Op) {
	if q.trimming {
		q.trim(op)
	}
	q.expireThrough(op, op.Now-1)
}

// HasRoom reports whether the length limit has room for more. That holds also under
// drop-head, or a replay would push out live messages.
func (q *Queue) HasRoom(messages int, bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.rules.exceeded(q.ready.len()+messages, q.ready.bytes()+bytes) && !q.refuses(messages, bytes)
}

func (q *Queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.ready.len()
}
