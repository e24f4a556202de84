package management

import (
	"slices"
	"strconv"
	"time"
	"weak"

	"github.com/settmq/settmq/internal/management/timeseries"
	"github.com/settmq/settmq/internal/session"
)

// maxSamples is RabbitMQ's limit on an age divided by its increment.
const maxSamples = 500

// span is how far back a request wants samples, and how far apart. The zero span is none.
type span struct{ age, increment time.Duration }

// spans is what a request wants of each kind of count.
type spans struct {
	lengths, rates span
	// any says that some span is given, if only one for counts that are not recorded.
	any bool
}

// readSpans passes over a span that is not two numbers, as RabbitMQ does.
func (r *request) readSpans() (s spans, err error) {
	if r.URL.RawQuery == "" {
		return s, nil
	}
	query := r.URL.Query()
	for _, kind := range []struct {
		name string
		into *span
	}{{"lengths", &s.lengths}, {"msg_rates", &s.rates}, {"data_rates", new(span)}, {"node_stats", new(span)}} {
		age, ageErr := strconv.ParseInt(query.Get(kind.name+"_age"), 10, 32)
		increment, incrementErr := strconv.ParseInt(query.Get(kind.name+"_incr"), 10, 32)
		if ageErr != nil || incrementErr != nil {
			continue
		}
		if age <= 0 || increment <= 0 || age > maxSamples*increment {
			return s, badRequest("Invalid range parameters: age %d, incr %d", age, increment)
		}
		*kind.into, s.any = span{time.Duration(age) * time.Second, time.Duration(increment) * time.Second}, true
	}
	return s, nil
}

// past is the recorded history of something: the sum of some series.
type past struct {
	*recording
	series []timeseries.Series
}

func (r *recorder) ofQueue(q *session.Queue) *past {
	h := r.recording.Load()
	return &past{h, []timeseries.Series{h.queues.Get(q.ID)}}
}

func (r *recorder) ofExchange(x session.Exchange) *past {
	h := r.recording.Load()
	return &past{h, []timeseries.Series{h.exchanges.Get(x.Key())}}
}

// ofVHosts takes a nil vhost for the whole broker.
func (r *recorder) ofVHosts(vhosts ...*session.VHost) *past {
	p := &past{recording: r.recording.Load()}
	for _, v := range vhosts {
		p.series = append(p.series, p.vhosts.Get(weak.Make(v)))
	}
	return p
}

// rewind returns the last tick, up to the given one, at which the sum is known, and goes back to it.
func (p *past) rewind(wanted timeseries.Tick) (known timeseries.Tick) {
	for known = wanted + 1; known != wanted; {
		known = wanted
		for _, s := range p.series {
			wanted = max(s.Known(wanted, p.latest.Tick), p.first)
		}
	}
	for i, s := range p.series {
		p.series[i] = s.Until(known)
	}
	return known
}

func (p *past) count(index int) (sum int64) {
	for _, s := range p.series {
		sum += s.Count(index)
	}
	return sum
}

// rated gives rates to the present counts, of which the first are lengths and the others only
// go up. A rate is the average since the tick before the latest, so the shortest burst shows
// for a whole tick, and a client that asks as often does not miss it.
func (p *past) rated(counts []count, lengths int) rated {
	then := past{p.recording, slices.Clone(p.series)}
	then.rewind(p.previous.Tick)
	seconds := max(time.Since(p.previous.read), firstWindow).Seconds()
	changes := make([]change, len(counts))
	for i, c := range counts {
		growth := c.value - then.count(i)
		if i >= lengths {
			growth = max(growth, 0)
		}
		changes[i] = change{rate: rateOf(growth, seconds), past: p, index: i, length: i < lengths}
	}
	return rated{counts, changes}
}

// point is a count at a time.
type point struct {
	value int64
	at    time.Time
}

// points returns a count's values, latest first. They stand at the multiples of the increment,
// or at fewer times where the history is coarser, and begin with the recording.
func (p *past) points(index int, wanted span) (all []point) {
	then := past{p.recording, slices.Clone(p.series)}
	step := wanted.increment.Milliseconds()
	newest := p.latest.Time().UnixMilli() / step * step
	for ms := newest; ms >= newest-wanted.age.Milliseconds(); ms -= step {
		tick := then.rewind(max(timeseries.TickAt(time.UnixMilli(ms)), p.first))
		if p.latest.Tick-tick > timeseries.Day {
			break
		}
		if len(all) == 0 || tick.Time().Before(all[len(all)-1].at) {
			all = append(all, point{then.count(index), tick.Time()})
		}
	}
	return all
}

// withSamples is the form that RabbitMQ gives a rate when history is asked for.
func withSamples(present rate, points []point) object {
	samples, sum := make([]object, len(points)), 0.0
	for i, p := range points {
		samples[i], sum = object{"sample": p.value, "timestamp": p.at.UnixMilli()}, sum+float64(p.value)
	}
	o := object{"rate": float64(present), "samples": samples, "avg": sum / float64(max(len(points), 1)), "avg_rate": 0.0}
	if len(points) > 1 {
		newest, oldest := points[0], points[len(points)-1]
		o["avg_rate"] = float64(newest.value-oldest.value) / newest.at.Sub(oldest.at).Seconds()
	}
	return o
}
