package queue

import (
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
)

// Forecast is what a queue would lose as soon as it got another policy. A new TTL is
// not part of it, since that holds only for later messages.
type Forecast struct {
	// Excess is how many ready messages a length limit would push out. Under a limit in
	// bytes they are taken to be of one size, and Estimated is set.
	Excess    int
	Estimated bool
	// DeadLetters says that they would go to a dead-letter exchange.
	DeadLetters bool
	// Aged says that a stream has messages past the new max-age.
	Aged bool
	// Expires says that the queue has no consumer, and would be deleted unless it is used.
	Expires bool
}

// Forecast changes nothing. It may read the store.
func (q *Queue) Forecast(policy field.Table, now clock.Time) (f Forecast) {
	s := argument.Settings{Type: q.Type, Arguments: q.Arguments, Policy: policy}
	r := streamRules(s)
	if q.stream == nil {
		r = q.queueRules(s)
	}
	stats := q.Stats()
	f.Expires = r.expires >= 0 && stats.Consumers == 0
	if r.maxAge > 0 && stats.Ready > 0 {
		oldest := q.Oldest()
		f.Aged = oldest != 0 && now.Sub(oldest) > r.maxAge
	}
	if r.overflow != dropHead || !r.exceeded(stats.Ready, stats.ReadyBytes) {
		return f
	}
	kept := stats.Ready
	if r.maxBytes >= 0 && stats.ReadyBytes > r.maxBytes {
		kept, f.Estimated = int(float64(stats.Ready)*float64(r.maxBytes)/float64(stats.ReadyBytes)), true
	}
	if r.maxLength >= 0 {
		kept = int(min(int64(kept), r.maxLength))
	}
	f.Excess, f.DeadLetters = stats.Ready-kept, r.deadLetter != nil
	return f
}
