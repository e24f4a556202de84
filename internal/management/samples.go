package management

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/session"
)

const (
	// rateWindow is the least time that a rate is averaged over, once a counter
	// has been watched for that long.
	rateWindow = 2 * time.Second
	// staleAfter is the age past which a sample says nothing about the present.
	staleAfter = 2 * time.Minute
	// firstWindow is how long a request watches counters that have no sample.
	firstWindow = 100 * time.Millisecond

	// detailsSuffix makes the name of a count that of its rate.
	detailsSuffix = "_details"
)

// count is a number with its name in the API.
type count struct {
	name  string
	value int64
}

// rate is a change per second, which the API shows as {"rate":…}.
type rate float64

// subject is something whose counts are sampled. The key is any comparable
// value that does not keep the thing itself in memory.
type subject struct {
	key    any
	counts []count
}

// sample keeps its values as varints, since there is one for each queue in use
// and most of them are zero.
type sample struct {
	at     time.Duration // since the sampler's start
	values []byte
}

func sampleOf(counts []count, at time.Duration) sample {
	values := make([]byte, 0, 128)
	for _, c := range counts {
		values = binary.AppendVarint(values, c.value)
	}
	return sample{at, slices.Clone(values)}
}

// change is how a count has moved between two samples.
type change struct {
	rate            rate
	before, now     int64
	beforeAt, nowAt int64 // milliseconds since 1970
}

// withSamples is the form that a request for history gets. These two samples
// are all the history that there is.
func (c change) withSamples() object {
	samples := []object{{"sample": c.now, "timestamp": c.nowAt}}
	if c.beforeAt < c.nowAt {
		samples = append(samples, object{"sample": c.before, "timestamp": c.beforeAt})
	}
	return object{"rate": float64(c.rate), "avg_rate": float64(c.rate), "avg": float64(c.before+c.now) / 2, "samples": samples}
}

// changesSince returns how each count has moved since base, which may be zero.
func (s *sampler) changesSince(base sample, counts []count, now time.Duration) []change {
	changes, at, seconds := make([]change, len(counts)), s.started.Add(now).UnixMilli(), (now - base.at).Seconds()
	for i, c := range counts {
		changes[i] = change{before: c.value, now: c.value, beforeAt: at, nowAt: at}
		if len(base.values) == 0 || seconds <= 0 {
			continue
		}
		before, size := binary.Varint(base.values)
		base.values = base.values[size:]
		changes[i].before, changes[i].beforeAt = before, at-(now-base.at).Milliseconds()
		if tenths := math.Round(float64(c.value-before) / seconds * 10); tenths != 0 { // or it might be -0
			changes[i].rate = rate(tenths / 10)
		}
	}
	return changes
}

type series struct{ older, newer sample }

// sampler works out rates from what earlier requests saw, so that nothing is
// sampled while nobody looks. What has only ever counted zero has no entry.
type sampler struct {
	started time.Time

	mu     sync.Mutex
	series map[any]series
	swept  time.Duration
}

func newSampler() *sampler { return &sampler{started: time.Now(), series: map[any]series{}} }

func (s *sampler) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.series = map[any]series{}
}

// observe records a subject's counts, and returns the sample to measure them
// against. first says that this is the one just taken.
func (s *sampler) observe(of subject, now time.Duration) (base sample, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now-s.swept > staleAfter {
		s.swept = now
		maps.DeleteFunc(s.series, func(_ any, e series) bool { return now-e.newer.at > staleAfter })
	}
	switch e, known := s.series[of.key]; {
	case !known && !slices.ContainsFunc(of.counts, func(c count) bool { return c.value != 0 }):
		return sample{}, false
	case !known || now-e.newer.at > staleAfter:
		base = sampleOf(of.counts, now)
		s.series[of.key] = series{base, base}
		return base, true
	case now-e.newer.at >= rateWindow:
		s.series[of.key] = series{e.newer, sampleOf(of.counts, now)}
		return e.newer, false
	default:
		return e.older, false
	}
}

// watch makes sure that each item has an earlier sample, so that even a single
// request gets true rates. It waits once, briefly, if any had none.
func watch[T any](s *sampler, r *request, items []T, subjectOf func(T) subject) {
	wait := false
	for _, item := range items {
		_, first := s.observe(subjectOf(item), time.Since(s.started))
		wait = wait || first
	}
	if wait && !r.flag("disable_stats") {
		select {
		case <-time.After(firstWindow):
		case <-r.Context().Done():
		}
	}
}

// rated is an object with each count under its name, and its rate under name_details.
type rated struct {
	counts  []count
	changes []change
}

func (s *sampler) rated(of subject) rated { return s.ratedAt(of, time.Now()) }

// ratedAt is for counts that were read at an earlier time.
func (s *sampler) ratedAt(of subject, read time.Time) rated {
	now := read.Sub(s.started)
	base, _ := s.observe(of, now)
	return rated{of.counts, s.changesSince(base, of.counts, now)}
}

// cut returns the first n counts, and the rest.
func (r rated) cut(n int) (first, rest rated) {
	return rated{r.counts[:n], r.changes[:n]}, rated{r.counts[n:], r.changes[n:]}
}

func (r rated) member(name string) (value, bool) {
	name, details := strings.CutSuffix(name, detailsSuffix)
	switch i := slices.IndexFunc(r.counts, func(c count) bool { return c.name == name }); {
	case i < 0:
		return nil, false
	case details:
		return r.changes[i], true
	default:
		return r.counts[i].value, true
	}
}

func (r rated) members(yield func(string, value) bool) {
	for i, c := range r.counts {
		if !yield(c.name, c.value) || !yield(c.name+detailsSuffix, r.changes[i]) {
			return
		}
	}
}

func (r rated) addTo(o object) { maps.Insert(o, r.members) }

// depths is the number of counts that depthCounts gives.
const depths = 3

func depthCounts(s *session.QueueStats) []count {
	return []count{{"messages", int64(s.Ready + s.Unacked + s.Scheduled + s.Moving)}, {"messages_ready", int64(s.Ready)}, {"messages_unacknowledged", int64(s.Unacked)}}
}

// flowCounts is message_stats, given what counts as published.
func flowCounts(n *session.Counters, published uint64) []count {
	return []count{
		{"publish", int64(published)},
		{"deliver_get", int64(n.Delivered + n.DeliveredNoAck + n.Got + n.GotNoAck)},
		{"deliver", int64(n.Delivered)}, {"deliver_no_ack", int64(n.DeliveredNoAck)},
		{"get", int64(n.Got)}, {"get_no_ack", int64(n.GotNoAck)}, {"get_empty", int64(n.GotEmpty)},
		{"redeliver", int64(n.Redelivered)}, {"ack", int64(n.Acked)},
	}
}

// lossCounts is what message_stats has beyond RabbitMQ's.
func lossCounts(n *session.Counters) []count {
	return []count{{"dead_letter", int64(n.DeadLettered)}, {"drop", int64(n.Dropped)}, {"duplicate", int64(n.Duplicates)}}
}

// publisherCounts is what message_stats has where it is about publishers.
func publisherCounts(t session.Traffic, confirmed int64) []count {
	return []count{{"confirm", confirmed}, {"return_unroutable", int64(t.Returned)}, {"drop_unroutable", int64(t.Dropped + t.Lost)}}
}
