package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/history"
	"github.com/settmq/settmq/internal/message"
)

// deathBytes is about what a death adds to a message's headers.
const deathBytes = 512

// discard dead-letters or drops a taken message. by is nil unless a consumer has returned it.
func (q *Queue) discard(op *Op, ref blocklog.Ref, why reason, by *Consumer) {
	q.recordDiscard(op, by, ref, why)
	q.twins.release(ref.Seq())
	if q.rules.deadLetter == nil {
		q.counters.Dropped++
	} else {
		q.counters.DeadLettered++
	}
	if q.movesToDiscard(ref, why) {
		q.startMove(op, move{ref: ref, kind: moveDeadLetter, why: why})
	} else {
		q.finish(op, ref)
	}
}

// movesToDiscard reports whether discarding a message takes a move. One whose key is to be held
// does even with nowhere to go, since the hold is made from the message and has to be paid for.
func (q *Queue) movesToDiscard(ref blocklog.Ref, why reason) bool {
	return q.rules.deadLetter != nil || q.wouldHold(ref, why)
}

// mayDiscard reports whether the queue can let go of another ready message now.
func (q *Queue) mayDiscard(branching bool) bool {
	return q.rules.deadLetter == nil || q.mayMove(branching)
}

// deadLetterRefused is discard for a message that a full queue has not taken.
func (q *Queue) deadLetterRefused(op *Op, it blocklog.Item) {
	if q.rules.deadLetter == nil {
		q.counters.Dropped++
		q.recordTurnedAway(op, history.Dropped, string(Refused), it.Message)
		return
	}
	q.counters.DeadLettered++
	q.sendLater(op, it)
}

// address returns m with the given properties, on its way to the dead-letter
// exchange.
func (r *deadLetterRule) address(m message.Message, properties []byte) message.Message {
	to := m.Envelope()
	if r.hasKey {
		to.RoutingKey, to.CC, to.BCC = r.key, nil, nil
	}
	to.Exchange, to.DeadLettered = r.exchange, true
	summary, _ := message.Scan(properties) // the broker encoded them itself
	addressed, body := message.Allocate(&to, properties, &summary, m.BodySize())
	copy(body, m.Body())
	return addressed
}

// readdress is address for a parked letter, in case a policy has changed since.
func (r *deadLetterRule) readdress(m message.Message) message.Message {
	if m.Exchange() != r.exchange || (r.hasKey && m.RoutingKey() != r.key) {
		return r.address(m, m.Properties())
	}
	return m
}

// targets returns where a dead letter goes, in the array of an empty slice, and whether
// it leaves out a queue that would close a cycle.
func (q *Queue) targets(rule *deadLetterRule, m message.Message, history deaths, into []*Queue) (targets []*Queue, cycles bool) {
	into = q.host.Route(rule.exchange, m, into)
	targets = slices.DeleteFunc(into, func(target *Queue) bool {
		return target.Type != Delay && history.cycleThrough(target.Name) // a Delay has an exchange's name
	})
	return targets, len(targets) < len(into)
}
