package queue

import "github.com/settmq/settmq/internal/message"

// Amendment is what a consumer adds to a message that it gives back. It takes effect where
// the message is written again: as a dead letter, or in a queue that counts returns, where
// it goes through the schedule as a retry that is due at once. So it is paid for and
// stored like any other move. Other queues take a message back in place, and as it was.
type Amendment struct {
	// Apply is called with no lock held but the gate.
	Apply func(message.Message) message.Message
	// Bytes is the most that Apply adds.
	Bytes int64
	// Source is what the protocol has made Apply from, for a leader on another node.
	Source []byte
}

// Apply is Settle for a settlement.
func (op *Op) Apply(s Settlement) {
	op.amendment = s.Amendment
	op.Settle(s.Receipts, s.Outcome)
	op.amendment = nil
}

// ApplyInSteps is SettleInSteps for a settlement.
func (op *Op) ApplyInSteps(s Settlement) {
	op.amendment = s.Amendment
	op.SettleInSteps(s.Receipts, s.Outcome)
	op.amendment = nil
}

// keepingKeys returns the message of a letter. One that stays in the queue goes without an
// amendment that would change a key by which the queue knows it.
func (q *Queue) keepingKeys(l *letter) message.Message {
	m := l.entry.Message
	if l.unamended.IsZero() || l.kind == moveDeadLetter {
		return m
	}
	changes := func(header string) bool { return headerText(m, header) != headerText(l.unamended, header) }
	if changes(message.DeduplicationHeader) || (q.order != nil && changes(q.order.header)) {
		return l.unamended
	}
	return m
}
