package session

import (
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Tags names one delivery, or with Multiple all up to it. Multiple with 0 names all.
type Tags struct {
	Tag      uint64
	Multiple bool
}

// Settle gives a run of deliveries one outcome, at once or in the channel's
// transaction. If a tag is unknown, those before it are settled all the same.
func (ch *Channel) Settle(run []Tags, outcome Outcome) (err error) {
	s := ch.session
	taken := s.taken[:0]
	s.mu.Lock()
	for _, t := range run {
		var known bool
		taken, known = ch.unacked.take(taken, t.Tag, t.Multiple)
		if !known {
			err = reply.PreconditionFailed.Errorf("unknown delivery tag %d", t.Tag)
			break
		}
	}
	if outcome == Ack {
		ch.countAcks(taken)
	}
	s.mu.Unlock()

	if ch.tx != nil {
		if full := ch.settleIn(ch.tx, taken, Verdict{Outcome: outcome}); err == nil {
			err = full
		}
		s.keepScratch(taken)
	} else {
		s.settle(taken, Verdict{Outcome: outcome})
	}
	return err
}

// takeTags appends those of the deliveries that are unsettled, and forgets them. It needs the mutex.
func (ch *Channel) takeTags(taken []delivered, tags []uint64, outcome Outcome) []delivered {
	before := len(taken)
	for _, tag := range tags {
		taken, _ = ch.unacked.take(taken, tag, false)
	}
	if outcome == Ack {
		ch.countAcks(taken[before:])
	}
	return taken
}

// settle settles deliveries that have been taken into the session's scratch.
func (s *Session) settle(taken []delivered, v Verdict) {
	s.receipts = appendReceipts(s.receipts[:0], taken)
	s.core.settle(queue.Settlement{Receipts: s.receipts, Outcome: v.Outcome, Amendment: v.Amendment})
	clear(s.receipts)
	s.keepScratch(taken)
}

func (s *Session) keepScratch(taken []delivered) {
	clear(taken)
	s.taken = taken
	if cap(taken) > 64 {
		s.TidySoon()
	}
}

// Recover returns all the channel's unsettled deliveries to their queues. answer runs
// under the mutex, after the last of those and before any new one.
func (ch *Channel) Recover(answer func()) {
	s := ch.session
	s.mu.Lock()
	receipts := ch.unacked.takeAll()
	answer()
	s.mu.Unlock()
	s.core.settle(queue.Settlement{Receipts: receipts, Outcome: Nack})
	s.wakeWriter()
}

const never = 100 * 365 * 24 * time.Hour

func (s *Session) timeoutOf(consumer *queue.Consumer) time.Duration {
	if timeout := consumer.Timeout(); timeout >= 0 {
		return timeout
	}
	if consumer.Credited {
		return never // as in RabbitMQ, whose default is not for AMQP 1.0
	}
	return s.broker.config.ConsumerTimeout
}

// armTimeout needs the mutex. One timer serves the session, and is left to fire
// even if the delivery is long settled.
func (s *Session) armTimeout(at clock.Time) {
	if s.timeoutAt == 0 || at < s.timeoutAt {
		s.timeoutAt = at
		s.clock.Set(&s.timeout, at)
	}
}

// Overdue returns the channels that have sat on a delivery for too long. While the
// session is blocked its acks are held back, and it is not the consumer that is late:
// the protocol asks again afterwards.
func (s *Session) Overdue() []Failure {
	if s.Blocked() {
		return nil
	}
	return s.core.overdue()
}

func (s *Session) findOverdue() (failures []Failure) {
	now := s.clock.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeoutAt = 0
	for _, ch := range s.channels {
		switch first, due := ch.unacked.firstDue(s.timeoutOf); {
		case first == nil:
		case due <= now:
			failures = append(failures, Failure{ch.number, reply.PreconditionFailed.Errorf(
				"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
					"This timeout value can be configured, see consumers doc guide to learn more",
				ch.number, s.timeoutOf(first.receipt.Consumer).Milliseconds())})
		default:
			// Looking costs a pass over the deliveries, so it is not done often.
			s.armTimeout(max(due, now.Add(time.Second)))
		}
	}
	return failures
}
