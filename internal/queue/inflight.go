package queue

import "github.com/settmq/settmq/internal/clock"

// This file is for a protocol that delivers exactly once. It names a message to its client
// by the message's sequence number, so that number must be on disk before the client sees it.

// Seq returns the message's sequence number in its queue, which a restart keeps.
func (c Receipt) Seq() uint64 { return c.ref.Seq() }

// SkipTo has the next message numbered past seq. A restart may otherwise use the number of one that has gone.
func (q *Queue) SkipTo(seq uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.logs.SkipTo(seq)
}

// Expires returns when the message's time in its queue is up, or 0.
func (c Receipt) Expires() clock.Time { return c.expires }

// AwaitCommit keeps the messages from consumers until they are committed. It comes before Enqueue.
func (a Admitted) AwaitCommit() { a.op.awaitCommit = true }

// Stored reports whether a confirm of what the last operation enqueued has to wait for a commit.
func (op *Op) Stored() bool { return op.stored }

// AddCost has the operation reserve for what it stores beside the messages.
func (r *Routed) AddCost(bytes int64) { r.cost += bytes }
