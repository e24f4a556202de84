package queue

import (
	"math"
	"time"
)

// longestDelay is the longest that a message is delayed or waits for a retry.
const longestDelay = 366 * 24 * time.Hour

// retryRule is the x-delayed-retry-* settings.
type retryRule struct {
	failed, returned bool
	min, max         time.Duration
	multiplier       float64 // 0 for waits that grow linearly
}

func retryRuleOf(s settings) *retryRule {
	typ, _ := s.text("delayed-retry-type")
	r := &retryRule{
		failed: typ == "all" || typ == "failed", returned: typ == "all" || typ == "returned",
		min: s.duration("delayed-retry-min"), max: s.duration("delayed-retry-max"),
	}
	if r.min <= 0 || (!r.failed && !r.returned) {
		return nil
	}
	if r.max < 0 || r.max > longestDelay {
		r.max = longestDelay
	}
	multiplier, _ := s.value("delayed-retry-multiplier")
	r.multiplier, _ = numberOf(multiplier)
	return r
}

func (r *retryRule) covers(outcome Outcome) bool {
	return r != nil && ((outcome == Requeue && r.failed) || (outcome == Nack && r.returned))
}

// wait returns how long the nth retry waits.
func (r *retryRule) wait(n uint32) time.Duration {
	factor := float64(n)
	if r.multiplier > 0 {
		factor = math.Pow(r.multiplier, float64(n-1))
	}
	return time.Duration(min(float64(r.min)*factor, float64(r.max)))
}

// retryLater moves a returned message to the schedule. It keeps its key.
func (q *Queue) retryLater(op *Op, claim *Claim, returns uint32) {
	if e := claim.ref.Load(); e != nil {
		q.order.suspend(claim.ref)
		q.scheduled().add(e.Message, op.Now, op.Now.Add(q.rules.retry.wait(returns)), e.Expires, returns, claim.ref.Log().Durable())
	}
	q.finish(op, claim.ref)
}
