package vhost

import (
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Publication is an accepted message, and after publishing what became of it.
type Publication struct {
	Message   message.Message
	Mandatory bool
	// Destination, if set, is the queue that a moved message goes to unrouted.
	Destination string

	Unroutable bool
	// Refused says that a full queue turned it away. Others may have it.
	Refused bool
}

// Publish routes and enqueues a run of messages, with one lock for each queue.
// It reports whether confirming them has to wait for a commit.
func (s *Session) Publish(run []Publication) (stored bool) {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()

	s.registry.Env.Committer.Throttle()
	s.op.Begin()
	sorted.sort(s.vhost, run)
	for i := range sorted.batches {
		b := &sorted.batches[i]
		for _, k := range b.queue.Enqueue(&s.op, b.messages, nil) {
			run[b.indexes[k]].Refused = true
		}
	}
	s.op.End()
	s.account(run)
	return s.op.Stored
}

// Settlement is deliveries with what is to become of them.
type Settlement struct {
	Claims  []queue.Claim
	Outcome queue.Outcome
}

// Commit carries out a transaction as one operation, so a crash keeps all of it
// or none, and no consumer sees its messages before it is synced. If a full
// queue refuses a message, nothing at all is done. Sync comes before the answer.
func (s *Session) Commit(run []Publication, settlements []Settlement) error {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()

	s.registry.Env.Committer.Throttle()
	s.op.Begin()
	defer s.op.End()
	s.op.Hold, s.owed = true, true
	sorted.sort(s.vhost, run)
	for i := range sorted.batches {
		if b := &sorted.batches[i]; !b.queue.Admits(b.messages...) {
			return reply.PreconditionFailed.Errorf("partial tx completion")
		}
	}
	for i := range sorted.batches {
		b := &sorted.batches[i]
		b.queue.EnqueueAdmitted(&s.op, b.messages...)
	}
	s.account(run)
	for _, settlement := range settlements {
		s.op.Settle(settlement.Claims, settlement.Outcome)
	}
	return nil
}
