package queue

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/history"
)

// longestDelay is the longest that a message is delayed or waits for a retry.
const longestDelay = time.Duration(MaxDelay) * time.Millisecond

// retryRule is the x-delayed-retry-* settings.
type retryRule struct {
	failed, returned bool
	min, max         time.Duration
	multiplier       float64 // 0 for waits that grow linearly
	jitter           float64 // the share of a wait that may be left out
}

func retryRuleOf(s argument.Settings) *retryRule {
	typ, _ := s.Text("delayed-retry-type")
	r := &retryRule{
		failed: typ == "all" || typ == "failed", returned: typ == "all" || typ == "returned",
		min: s.Duration("delayed-retry-min"), max: s.Duration("delayed-retry-max"),
	}
	if r.min <= 0 || (!r.failed && !r.returned) {
		return nil
	}
	if r.max < 0 || r.max > longestDelay {
		r.max = longestDelay
	}
	multiplier, _ := s.Value("delayed-retry-multiplier")
	r.multiplier, _ = argument.NumberOf(multiplier)
	jitter, _ := s.Value("delayed-retry-jitter")
	r.jitter, _ = argument.NumberOf(jitter)
	return r
}

func (r *retryRule) covers(outcome Outcome) bool {
	return r != nil && ((outcome != Nack && r.failed) || (outcome == Nack && r.returned))
}

// wait returns how long the nth retry waits. Jitter only shortens it, so that it
// still spreads the waits that have reached the longest.
func (r *retryRule) wait(n uint32) time.Duration {
	factor := float64(n)
	if r.multiplier > 0 {
		factor = math.Pow(r.multiplier, float64(n-1))
	}
	return time.Duration(min(float64(r.min)*factor, float64(r.max)) * (1 - r.jitter*rand.Float64()))
}

// retryLater moves a returned message to the schedule. It keeps its key.
func (q *Queue) retryLater(op *Op, receipt *Receipt, returns uint32, outcome Outcome) {
	q.recordReturn(op, receipt, history.Retrying, outcome)
	q.startMove(op, move{ref: receipt.ref, kind: moveRetry, returns: returns})
}

// freeCloses is how often a channel may close in good order while a message is the
// oldest that a consumer holds. Past that, the message is what makes it close:
// many libraries close a channel whose handler has thrown.
const freeCloses = 20

// takeBack returns a message whose channel has gone. A consumer's messages come
// oldest first.
//
// With a retry rule a try is scarce, and must not be spent on messages that were
// only prefetched. So an orderly close costs none. After any other end each message
// waits, but only the oldest, which the worker was most likely at, can be out of tries.
func (q *Queue) takeBack(op *Op, receipt *Receipt, outcome Outcome) {
	c, limit := receipt.Consumer, q.rules.deliveryLimit
	oldest := !c.returning
	c.returning = c.limiter != nil // each basic.get stands alone
	returns := receipt.ref.Returns()
	switch {
	case q.rules.retry == nil:
		q.requeue(op, receipt, Lost)
	case outcome == Closed && (!oldest || q.countClose(receipt)):
		q.recordReturn(op, receipt, history.Requeued, outcome)
		q.putBack(receipt, true)
	case outcome == Closed && limit >= 0:
		q.discard(op, receipt.ref, reasonDeliveryLimit, c)
	case oldest || limit < 0 || int64(returns) < limit:
		q.requeue(op, receipt, Lost)
	case q.rules.retry.covers(Lost) && returns > 0:
		q.retryLater(op, receipt, returns, outcome)
	default:
		q.recordReturn(op, receipt, history.Requeued, outcome)
		q.putBack(receipt, true)
	}
}

// countClose reports whether the message had a free close left. The count is not
// stored: a restart only gives the message more of them.
func (q *Queue) countClose(receipt *Receipt) bool {
	if q.closes == nil {
		q.closes = map[uint64]uint8{}
	}
	n := q.closes[receipt.ref.Seq()]
	q.closes[receipt.ref.Seq()] = min(n+1, freeCloses)
	return n < freeCloses
}
