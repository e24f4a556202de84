package queue

import (
	"slices"
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/message"
)

const (
	// parkedWindow is how many dead letters can be stuck before those behind
	// them have to wait too.
	parkedWindow = 256
	firstRetry   = 100 * time.Millisecond
	slowestRetry = 30 * time.Second
)

// parked holds the dead letters of an at-least-once queue until every target
// has taken them. A nil *parked is empty.
type parked struct {
	log     *blocklog.Log
	stuck   []blocklog.Ref // tried, and waiting for the next retry
	due     []blocklog.Ref // to be tried again by this operation
	retryAt clock.Time
	backoff time.Duration
}

func (p *parked) size() (n int, bytes int64) {
	if p == nil {
		return 0, 0
	}
	for _, ref := range p.stuck {
		bytes += ref.BodySize()
	}
	return p.log.Len() + len(p.stuck), p.log.Bytes() + bytes
}

func (p *parked) deadline() clock.Time {
	if p == nil {
		return 0
	}
	return p.retryAt
}

func (p *parked) purge() int {
	n, _ := p.size()
	if p != nil {
		for _, ref := range p.stuck {
			ref.Settle()
		}
		p.stuck = nil
		p.log.Purge()
	}
	return n
}

func (p *parked) retry(op *Op, q *Queue) {
	p.due, p.stuck, p.retryAt = append(p.due, p.stuck...), nil, 0
	op.followUp = append(op.followUp, q.forwardParked)
}

// forwardParked tries the dead letters that are due, and new ones while the
// window has room.
func (q *Queue) forwardParked(op *Op) {
	var s step
	for {
		ref, m, rule, ok := q.nextParked(op, &s)
		if !ok {
			return
		}
		sent := rule == nil || q.sendAll(op, rule, m)

		q.lock()
		switch p := q.parked; {
		case p == nil:
		case sent:
			ref.Settle()
			p.backoff = 0
		default:
			p.stuck = append(p.stuck, ref)
		}
		q.unlock(op)
	}
}

// nextParked returns the next dead letter to try, or sets the time to go on.
func (q *Queue) nextParked(op *Op, s *step) (ref blocklog.Ref, m message.Message, rule *deadLetterRule, ok bool) {
	q.lock()
	defer q.unlock(op)
	p := q.parked
	for p != nil {
		switch {
		case len(p.due) > 0:
			ref, p.due = p.due[0], p.due[1:]
		case len(p.stuck) >= parkedWindow || p.log.Peek() == nil:
			if len(p.stuck) > 0 && p.retryAt == 0 {
				p.backoff = min(max(2*p.backoff, firstRetry), slowestRetry)
				p.retryAt = op.Now.Add(p.backoff)
			}
			return ref, m, nil, false
		case s.spent():
			p.retryAt = op.Now
			return ref, m, nil, false
		default:
			ref = p.log.Take()
			s.count(ref.BodySize())
		}
		if e := ref.Load(); e != nil {
			return ref, e.Message, q.rules.deadLetter, true
		}
		ref.Settle()
	}
	return ref, m, nil, false
}

// sendAll gives m to all its targets, unless it has none or one is full.
func (q *Queue) sendAll(op *Op, rule *deadLetterRule, m message.Message) bool {
	if m.Exchange() != rule.exchange || (rule.hasKey && m.RoutingKey() != rule.key) {
		m = rule.address(m, m.Properties()) // a policy has changed since
	}
	targets := q.targets(op, rule, m)
	if slices.ContainsFunc(targets, func(t *Queue) bool { return !t.Admits(m) }) {
		return false
	}
	for _, t := range targets {
		t.EnqueueAdmitted(op, m)
	}
	return len(targets) > 0
}
