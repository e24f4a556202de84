package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// Result is what one run measured. Its messages are deliveries, except in
// PhaseFill and PhaseIdle, where they are confirms.
type Result struct {
	Messages int64    `json:"messages"`
	Seconds  float64  `json:"seconds"`
	Rate     float64  `json:"messages_per_second"`
	Latency  *Latency `json:"latency,omitempty"`
	Cost     *Cost    `json:"per_message,omitempty"`
	Memory   *Memory  `json:"anonymous_memory,omitempty"`
}

// Latency is the time from handing a message to the socket to reading its
// delivery, in microseconds. Unless the workload is paced, most of it is the
// wait behind the other messages in flight.
type Latency struct {
	Samples int     `json:"samples"`
	P50     float64 `json:"p50_us"`
	P95     float64 `json:"p95_us"`
	P99     float64 `json:"p99_us"`
	P999    float64 `json:"p999_us"`
	Max     float64 `json:"max_us"`
}

// Cost is what the broker's process used for each message.
type Cost struct {
	CPUMicroseconds float64 `json:"cpu_us"`
	DiskBytes       float64 `json:"disk_bytes"`
}

type reading struct {
	at       time.Time
	messages int64
	used     *usage
}

func between(from, to reading) Result {
	r := Result{Messages: to.messages - from.messages, Seconds: to.at.Sub(from.at).Seconds()}
	if r.Messages <= 0 || r.Seconds <= 0 {
		return r
	}
	n := float64(r.Messages)
	r.Rate = n / r.Seconds
	if from.used != nil && to.used != nil {
		r.Cost = &Cost{
			CPUMicroseconds: (to.used.cpuSeconds - from.used.cpuSeconds) * 1e6 / n,
			DiskBytes:       float64(to.used.diskBytes-from.used.diskBytes) / n,
		}
	}
	return r
}

// reservoir keeps a uniform sample of latencies, in bounded memory.
type reservoir struct {
	kept []time.Duration
	seen uint64
	max  time.Duration
}

const reservoirSize = 1 << 16

func (r *reservoir) add(d time.Duration) {
	r.seen++
	r.max = max(r.max, d)
	if len(r.kept) < reservoirSize {
		r.kept = append(r.kept, d)
	} else if i := rand.Uint64N(r.seen); i < reservoirSize {
		r.kept[i] = d
	}
}

// percentiles weighs the reservoirs alike, since consumers share the load evenly.
func percentiles(reservoirs []*reservoir) *Latency {
	var all []time.Duration
	var worst time.Duration
	for _, r := range reservoirs {
		all, worst = append(all, r.kept...), max(worst, r.max)
	}
	if len(all) == 0 {
		return nil
	}
	slices.Sort(all)
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	at := func(permille float64) float64 { return micros(all[int(math.Ceil(permille*float64(len(all))/1000))-1]) }
	return &Latency{len(all), at(500), at(950), at(990), at(999), micros(worst)}
}
