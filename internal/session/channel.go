package session

import (
	"github.com/settmq/settmq/internal/queue"
)

// Channel is a part of a session that has its own delivery tags, confirms, credit and
// transaction. A protocol without channels opens one.
type Channel struct {
	session *Session
	number  uint16
	limiter *queue.Limiter
	counts  counts

	// The reader's own.
	replyConsumer *queue.Consumer
	released      bool
	halfSent      int64 // the size of the message that is on its way in

	// Written by the reader under the session's mutex.
	prefetch int // for each consumer started from now on
	tx       *transaction

	// Guarded by the session's mutex.
	consumers map[string]*queue.Consumer
	lastTag   uint64
	unacked   unacked
	unsent    []Delivery // see Return
	confirms  confirms
}

// OpenChannel opens a channel under a number that is not in use, unless the user or the
// broker has as many as it may.
func (s *Session) OpenChannel(number uint16) (*Channel, error) {
	ch := &Channel{session: s, number: number, limiter: s.outbox.NewLimiter()}
	err := s.core.openChannel(ch, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		ch.counts.serial = s.retired.count
		s.channels[number] = ch
	})
	if err != nil {
		return nil, err
	}
	return ch, nil
}

// Number returns the number that the channel was opened under.
func (ch *Channel) Number() uint16 { return ch.number }

// Release ends the channel's work, and returns every message that it holds to its
// queue. outcome is Closed or Lost.
func (ch *Channel) Release(outcome Outcome) {
	s := ch.session
	s.run.dropBlocked(ch)
	consumers := ch.stopConsumers()
	ch.rollback()

	s.mu.Lock()
	unsent := ch.withdraw(func(consumer *queue.Consumer) bool { return consumer.Channel == ch.number })
	receipts := ch.unacked.takeAll()
	for _, consumer := range consumers {
		ch.forget(consumer)
	}
	ch.consumers = nil
	ch.dropConfirms()
	s.mu.Unlock()

	s.core.settle(queue.Settlement{Receipts: receipts, Outcome: outcome})
	s.undeliver(unsent)
	s.core.cancel(consumers...)
	if !ch.released {
		ch.released = true
		s.core.releaseChannel(ch)
	}
}

// Close frees the number of a channel that has been released.
func (ch *Channel) Close() {
	s := ch.session
	s.core.closeChannel(ch)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.channels, ch.number)
	s.retired.add(ch)
}
