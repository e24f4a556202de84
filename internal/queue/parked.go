package queue

import (
	"time"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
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
	log *blocklog.Log
	// taken are stuck, or on their way as moves.
	taken      int
	takenBytes int64
	stuck      []blocklog.Ref // tried, and waiting for the next retry
	retryAt    clock.Time
	backoff    time.Duration
}

func (p *parked) size() (n int, bytes int64) {
	if p == nil {
		return 0, 0
	}
	return p.log.Len() + p.taken, p.log.Bytes() + p.takenBytes
}

func (p *parked) deadline() clock.Time {
	if p == nil {
		return 0
	}
	return p.retryAt
}

func (p *parked) purge() int {
	if p == nil {
		return 0
	}
	n := p.log.Len() + len(p.stuck)
	for _, ref := range p.stuck {
		p.forget(ref)
		ref.Settle()
	}
	p.stuck = nil
	p.log.Purge()
	return n
}

func (p *parked) forget(ref blocklog.Ref) {
	p.taken, p.takenBytes = p.taken-1, p.takenBytes-ref.BodySize()
}

func (q *Queue) park(op *Op, it blocklog.Item) {
	if q.parked == nil {
		q.parked = &parked{log: q.logs.NewLog(classParked, true)}
	}
	q.parked.log.Append(it, op.Now, 0, 0, 0)
}

// forwardParked tries the dead letters that are due again, and new ones while the
// window has room.
func (q *Queue) forwardParked(op *Op) {
	p := q.parked
	if p.retryAt != 0 && p.retryAt <= op.Now {
		for _, ref := range p.stuck {
			q.startMove(op, move{ref: ref, kind: moveParked})
		}
		p.stuck, p.retryAt = nil, 0
	}
	for p.taken < parkedWindow && p.log.Len() > 0 && p.log.Peek() != nil {
		ref := p.log.Take()
		p.taken, p.takenBytes = p.taken+1, p.takenBytes+ref.BodySize()
		q.startMove(op, move{ref: ref, kind: moveParked})
	}
}

// tried takes the result of forwarding a letter.
func (p *parked) tried(now clock.Time, l *letter) {
	switch {
	case l.gone:
		p.forget(l.ref)
	case l.sent:
		p.forget(l.ref)
		l.ref.Settle()
		p.backoff = 0
	default:
		p.stuck = append(p.stuck, l.ref)
		if p.retryAt == 0 {
			p.backoff = min(max(2*p.backoff, firstRetry), slowestRetry)
			p.retryAt = now.Add(p.backoff)
		}
	}
}
