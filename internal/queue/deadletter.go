package queue

import (
	"slices"

	"github.com/settmq/settmq/internal/message"
)

// letter is a message that has left its queue for the dead-letter exchange, or
// with no rule for the delayed exchange that kept it. It exists only inside an
// Op, so no cut sees the message in neither place.
type letter struct {
	from    *Queue
	rule    *deadLetterRule
	message message.Message
	why     reason
}

func (q *Queue) deadLetter(op *Op, m message.Message, why reason) {
	rule := q.rules.deadLetter
	if rule == nil {
		q.counters.Dropped++
		return
	}
	q.counters.DeadLettered++
	if !rule.atLeastOnce {
		op.letters = append(op.letters, letter{q, rule, m, why})
		return
	}
	if q.parked == nil {
		q.parked = &parked{log: q.logs.NewLog(classParked, true)}
	}
	q.parked.log.Append(rule.address(m, recordDeath(m, q.Name, why, op.Now)), op.Now, 0, 0, 0)
	if q.parked.log.Len() == 1 {
		op.followUp = append(op.followUp, q.forwardParked)
	}
}

func (l *letter) send(op *Op) {
	if l.rule == nil {
		l.sendDelayed(op)
		return
	}
	m := l.rule.address(l.message, recordDeath(l.message, l.from.Name, l.why, op.Now))
	for _, target := range l.from.targets(op, l.rule, m) {
		target.Enqueue(op, []message.Message{m}, nil)
	}
}

// address returns m with the given properties, on its way to the dead-letter
// exchange.
func (r *deadLetterRule) address(m message.Message, properties []byte) message.Message {
	to := m.Envelope()
	if r.hasKey {
		to = message.Envelope{RoutingKey: r.key}
	}
	to.Exchange, to.DeadLettered = r.exchange, true
	summary, _ := message.Scan(properties) // the broker encoded them itself
	addressed, body := message.Allocate(to, properties, &summary, m.BodySize())
	copy(body, m.Body())
	return addressed
}

// targets returns where a dead letter goes. It is valid until op routes again.
func (q *Queue) targets(op *Op, rule *deadLetterRule, m message.Message) []*Queue {
	op.routes = q.host.Route(rule.exchange, m, op.routes[:0])
	if len(op.routes) == 0 {
		return nil
	}
	history := deathsOf(m)
	return slices.DeleteFunc(op.routes, func(target *Queue) bool {
		return target.Type != Delay && history.cycleThrough(target.Name) // a Delay has an exchange's name
	})
}
