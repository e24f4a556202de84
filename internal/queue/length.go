package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/message"
)

// Admits reports whether a length limit has room for the whole run. An empty
// queue with a consumer waiting is taken to have room for any run it can start.
func (q *Queue) Admits(run ...message.Message) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.len() == 0 && len(q.consumers.tiers) > 0 {
		return !slices.ContainsFunc(run, func(m message.Message) bool { return q.refuses(1, int64(m.BodySize())) })
	}
	var bytes int64
	for _, m := range run {
		bytes += int64(m.BodySize())
	}
	return !q.refuses(len(run), bytes)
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
		q.rules.exceeded(q.ready.len(), q.ready.bytes())
}

func (q *Queue) dropOverflow(op *Op) {
	for q.overflowing() && q.discardHead(op, reasonMaxLength) {
	}
}

// hasRoom holds also under drop-head, or a replay would push out live messages.
func (q *Queue) hasRoom(messages int, bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.rules.exceeded(q.ready.len()+messages, q.ready.bytes()+bytes) && !q.refuses(messages, bytes)
}
