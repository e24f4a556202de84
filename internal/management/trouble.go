package management

import (
	"math"
	"time"

	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/management/timeseries"
	"github.com/settmq/settmq/internal/session"
)

const (
	// growthTicks is how far back a queue's length is compared.
	growthTicks = timeseries.Tick(time.Minute / timeseries.Interval)
	// defaultOldSeconds is the age from which a message counts as old.
	defaultOldSeconds = 300
)

// troubleFilter returns the test that the parameter trouble names, or nil. A stream passes
// none, since it is meant to keep its messages.
func (s *Server) troubleFilter(r *request) (func(*session.Queue) bool, error) {
	seconds, err := r.number("older_than", defaultOldSeconds, 0, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	var has func(q *session.Queue, stats *session.QueueStats) bool
	switch name := r.URL.Query().Get("trouble"); name {
	case "":
		return nil, nil
	case "backlog":
		has = func(_ *session.Queue, stats *session.QueueStats) bool { return depthCounts(stats)[0].value > 0 }
	case "no_consumer":
		has = func(_ *session.Queue, stats *session.QueueStats) bool { return stats.Ready > 0 && stats.Consumers == 0 }
	case "growing":
		has = s.growing
	case "old":
		has = func(q *session.Queue, stats *session.QueueStats) bool {
			return stats.Ready > 0 && s.oldestAge(q, stats) >= time.Duration(seconds)*time.Second
		}
	case "held_keys":
		has = func(_ *session.Queue, stats *session.QueueStats) bool { return stats.HeldKeys > 0 }
	default:
		return nil, badRequest("trouble must be backlog, no_consumer, growing, old or held_keys, not %.40q", name)
	}
	return func(q *session.Queue) bool { return q.Type != argument.Stream && has(q, new(q.Stats())) }, nil
}

// growing reports whether more messages are ready than a minute ago.
func (s *Server) growing(q *session.Queue, stats *session.QueueStats) bool {
	const ready = 1 // its place in depthCounts
	if stats.Ready == 0 {
		return false
	}
	then := s.recorder.ofQueue(q)
	then.rewind(max(then.latest.Tick-growthTicks, then.first))
	return int64(stats.Ready) > then.count(ready)
}
