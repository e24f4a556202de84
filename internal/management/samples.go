package management

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/queue"
)

const (
	// rateWindow is the least time that a rate is averaged over, once a counter
	// has been watched for that long.
	rateWindow = 2 * time.Second
	// staleAfter is the age past which a sample says nothing about the present.
	staleAfter = 2 * time.Minute
	// firstWindow is how long a request watches counters that have no sample.
	firstWindow = 100 * time.Millisecond
)

// count is a number with its name in the API.
type count struct {
	name  string
	value int64
}

// subject is something whose counts are sampled. The key is any comparable
// value that does not keep the thing itself in memory.
type subject struct {
	key    any
	counts []count
}

type sample struct {
	at     time.Time
	values []int64
}

func sampleOf(counts []count, at time.Time) sample {
	s := sample{at, make([]int64, len(counts))}
	for i, c := range counts {
		s.values[i] = c.value
	}
	return s
}

type series struct{ older, newer sample }

type oldestMessage struct {
	departures uint64 // when enqueued was read
	enqueued   clock.Time
	used       time.Time
}

// sampler works out rates from what earlier requests saw, so that nothing is
// sampled while nobody looks. What has only ever counted zero has no entry.
type sampler struct {
	mu     sync.Mutex
	series map[any]*series
	oldest map[uint64]oldestMessage // by queue
	swept  time.Time
}

func (s *sampler) sweep(now time.Time) {
	if s.series == nil {
		s.series, s.oldest = map[any]*series{}, map[uint64]oldestMessage{}
	}
	if now.Sub(s.swept) > staleAfter {
		s.swept = now
		maps.DeleteFunc(s.series, func(_ any, e *series) bool { return now.Sub(e.newer.at) > staleAfter })
		maps.DeleteFunc(s.oldest, func(_ uint64, o oldestMessage) bool { return now.Sub(o.used) > staleAfter })
	}
}

// observe records a subject's counts, and returns the sample to measure them
// against. first says that this is the one just taken.
func (s *sampler) observe(of subject, now time.Time) (base sample, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep(now)
	switch e := s.series[of.key]; {
	case e == nil && !slices.ContainsFunc(of.counts, func(c count) bool { return c.value != 0 }):
		return sample{}, false
	case e == nil || now.Sub(e.newer.at) > staleAfter:
		base = sampleOf(of.counts, now)
		s.series[of.key] = &series{base, base}
		return base, true
	case now.Sub(e.newer.at) >= rateWindow:
		e.older, e.newer = e.newer, sampleOf(of.counts, now)
		return e.older, false
	default:
		return e.older, false
	}
}

// watch makes sure that each item has an earlier sample, so that even a single
// request gets true rates. It waits once, briefly, if any had none.
func watch[T any](s *sampler, r *request, items []T, subjectOf func(T) subject) {
	wait := false
	for _, item := range items {
		_, first := s.observe(subjectOf(item), time.Now())
		wait = wait || first
	}
	if wait && !r.flag("disable_stats") {
		select {
		case <-time.After(firstWindow):
		case <-r.Context().Done():
		}
	}
}

// rated returns each count under its name, and its rate under name_details.
func (s *sampler) rated(of subject) object {
	now := time.Now()
	base, _ := s.observe(of, now)
	o := make(object, 2*len(of.counts))
	for i, c := range of.counts {
		rate := 0.0
		if seconds := now.Sub(base.at).Seconds(); base.values != nil && seconds > 0 {
			rate = math.Round(float64(c.value-base.values[i])/seconds*10) / 10
		}
		o[c.name], o[c.name+"_details"] = c.value, object{"rate": rate}
	}
	return o
}

// oldestAge returns how long the oldest ready message has been in its queue.
// Finding it may read the disk, so it is remembered until a message leaves.
func (s *sampler) oldestAge(q *queue.Queue, stats *queue.Stats, now clock.Time) time.Duration {
	if stats.Ready == 0 {
		return 0
	}
	// Every way out of ready, and back into it, changes this sum.
	departures := stats.Published - uint64(stats.Ready) + (stats.Delivered+stats.DeliveredNoAck+stats.Got+stats.GotNoAck)<<32
	s.mu.Lock()
	s.sweep(time.Now())
	o, known := s.oldest[q.ID]
	s.mu.Unlock()
	if !known || o.departures != departures || o.enqueued == 0 {
		o = oldestMessage{departures: departures, enqueued: q.Oldest()}
	}
	o.used = time.Now()
	s.mu.Lock()
	s.oldest[q.ID] = o
	s.mu.Unlock()
	if o.enqueued == 0 {
		return 0
	}
	return max(now.Sub(o.enqueued), 0)
}

func depthCounts(s *queue.Stats) []count {
	return []count{{"messages", int64(s.Ready + s.Unacked + s.Scheduled)}, {"messages_ready", int64(s.Ready)}, {"messages_unacknowledged", int64(s.Unacked)}}
}

// flowCounts is message_stats, given what counts as published.
func flowCounts(n *queue.Counters, published uint64) []count {
	return []count{
		{"publish", int64(published)},
		{"deliver_get", int64(n.Delivered + n.DeliveredNoAck + n.Got + n.GotNoAck)},
		{"deliver", int64(n.Delivered)}, {"deliver_no_ack", int64(n.DeliveredNoAck)},
		{"get", int64(n.Got)}, {"get_no_ack", int64(n.GotNoAck)}, {"get_empty", int64(n.GotEmpty)},
		{"redeliver", int64(n.Redelivered)}, {"ack", int64(n.Acked)},
		{"dead_letter", int64(n.DeadLettered)}, {"drop", int64(n.Dropped)}, {"duplicate", int64(n.Duplicates)},
	}
}

// splitDepths moves the members of depthCounts out of rated.
func splitDepths(rated object) object {
	depths := object{}
	for _, c := range depthCounts(&queue.Stats{}) {
		for _, name := range []string{c.name, c.name + "_details"} {
			depths[name] = rated[name]
			delete(rated, name)
		}
	}
	return depths
}
