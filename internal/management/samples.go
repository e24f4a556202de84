package management

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// rateWindow is the least time that a rate is averaged over, once a counter
	// has been watched for that long.
	rateWindow = 2 * time.Second
	// staleAfter is the age past which a sample says nothing about the present.
	staleAfter = 15 * time.Second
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

// sample keeps its values as varints, since there is one for each channel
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

// change is how a count has moved.
type change struct {
	rate rate
	// A count that is recorded has a place in a past, and may be a length.
	past   *past
	index  int
	length bool
	// Any other has only the two points that its rate was found from.
	before, now point
}

// shown returns the rate, with samples if they are asked for.
func (c change) shown(wanted spans) value {
	span := wanted.rates
	if c.length {
		span = wanted.lengths
	}
	switch {
	case c.past != nil && span.age > 0:
		return withSamples(c.rate, c.past.points(c.index, span))
	case c.past != nil || !wanted.any:
		return c.rate
	case c.before.at.Before(c.now.at):
		return withSamples(c.rate, []point{c.now, c.before})
	}
	return withSamples(c.rate, []point{c.now})
}

// rateOf rounds to tenths.
func rateOf(growth int64, seconds float64) rate {
	if tenths := math.Round(float64(growth) / seconds * 10); tenths != 0 { // or it might be -0
		return rate(tenths / 10)
	}
	return 0
}

// changesSince returns how each count has moved since base, which may be zero.
func (s *sampler) changesSince(base sample, counts []count, now time.Duration) []change {
	changes, at, seconds := make([]change, len(counts)), s.started.Add(now), (now - base.at).Seconds()
	for i, c := range counts {
		changes[i] = change{before: point{c.value, at}, now: point{c.value, at}}
		if len(base.values) == 0 || seconds <= 0 {
			continue
		}
		before, size := binary.Varint(base.values)
		base.values = base.values[size:]
		changes[i].before, changes[i].rate = point{before, s.started.Add(base.at)}, rateOf(c.value-before, seconds)
	}
	return changes
}

type series struct{ older, newer sample }

// sampler works out rates from what earlier requests saw. It is for the counts of connections,
// channels and the node, which the recorder could follow only by asking every connection.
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
// against. first says that this is the one just taken, and that anything was counted.
func (s *sampler) observe(of subject, now time.Duration) (base sample, first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now-s.swept > staleAfter {
		s.swept = now
		maps.DeleteFunc(s.series, func(_ any, e series) bool { return now-e.newer.at > staleAfter })
	}
	switch e, known := s.series[of.key]; {
	case !known || now-e.newer.at > staleAfter:
		base = sampleOf(of.counts, now)
		s.series[of.key] = series{base, base}
		return base, slices.ContainsFunc(of.counts, func(c count) bool { return c.value != 0 })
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

// and returns the counts of both.
func (r rated) and(more rated) rated {
	return rated{slices.Concat(r.counts, more.counts), slices.Concat(r.changes, more.changes)}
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
