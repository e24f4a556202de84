package management

import (
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/settmq/settmq/internal/management/timeseries"
	"github.com/settmq/settmq/internal/session"
)

// vhostKey is a vhost, or if it is zero the whole broker.
type vhostKey = weak.Pointer[session.VHost]

// recording is the history of depths and message counts, from its first tick on.
type recording struct {
	queues    *timeseries.Store[uint64]
	exchanges *timeseries.Store[session.ExchangeKey]
	vhosts    *timeseries.Store[vhostKey]
	first     timeseries.Tick
	// latest and previous are the last two ticks that are complete.
	latest, previous tick
}

// tick has the time at which its counts were read, which is a little after its own.
type tick struct {
	timeseries.Tick
	read time.Time
}

// recorder adds to the recording at each tick. It looks only at the queues that have changed
// and at their vhosts, so an idle broker pays for a look at each vhost's counter of publishes.
type recorder struct {
	admin  *session.Admin
	budget int
	// recording is replaced at each tick, and shares its stores with the last.
	recording atomic.Pointer[recording]

	mu      sync.Mutex // guards the rest, and changes to the stores
	totals  map[*session.VHost]*session.Totals
	counts  []int64
	timer   *time.Timer
	stopped bool
}

// newRecorder gives the history a sixty-fourth of the memory limit, within bounds.
func newRecorder(admin *session.Admin, memoryLimit int64) *recorder {
	const least, most = 2 << 20, 64 << 20
	r := &recorder{admin: admin, budget: most}
	if memoryLimit > 0 {
		r.budget = int(min(max(memoryLimit/64, least), most))
	}
	r.reset()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(untilNextTick(time.Now()), r.tick)
	return r
}

func untilNextTick(now time.Time) time.Duration { return (timeseries.TickAt(now) + 1).Time().Sub(now) }

// stop returns once the recorder no longer uses the broker.
func (r *recorder) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.timer.Stop()
}

// reset forgets the history.
func (r *recorder) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begin(time.Now())
}

func (r *recorder) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.record(time.Now())
		r.timer.Reset(untilNextTick(time.Now()))
	}
}

// begin starts a recording with every queue's counts.
func (r *recorder) begin(now time.Time) {
	at := tick{timeseries.TickAt(now), now}
	h := &recording{
		queues: timeseries.NewStore[uint64](r.budget * 3 / 4), exchanges: timeseries.NewStore[session.ExchangeKey](r.budget / 8),
		vhosts: timeseries.NewStore[vhostKey](r.budget / 8), first: at.Tick, latest: at, previous: at,
	}
	r.totals = map[*session.VHost]*session.Totals{}
	r.sample(h, r.admin.TakeChanges(true))
}

func (r *recorder) record(now time.Time) {
	h, at := *r.recording.Load(), tick{timeseries.TickAt(now), now}
	switch {
	case at.Tick < h.latest.Tick: // the clock was set back
		r.begin(now)
	case at.Tick > h.latest.Tick:
		h.previous, h.latest = h.latest, at
		r.sample(&h, r.admin.TakeChanges(false))
	}
}

// sample completes the latest tick of h, and makes that the recording.
func (r *recorder) sample(h *recording, changes session.Changes) {
	at := h.latest.Tick
	for _, id := range changes.Deleted {
		h.queues.Delete(id)
	}
	var counts []count
	for _, q := range changes.Queues {
		counts = appendQueueCounts(counts[:0], new(q.Stats()))
		h.queues.Record(q.ID, at, r.values(counts))
	}

	vhosts, all := r.admin.VHostsAndRetired()
	present := make(map[*session.VHost]*session.Totals, len(vhosts))
	for _, v := range vhosts {
		totals := r.totals[v]
		published := totals == nil || totals.Traffic != v.Traffic()
		if published || changes.VHosts[v.Name] {
			totals = new(v.Totals())
			h.vhosts.Record(weak.Make(v), at, r.values(totalCounts(totals)))
		}
		if published {
			for _, x := range v.UsedExchanges() {
				h.exchanges.Record(x.Key(), at, r.values(exchangeCounts(x)))
			}
		}
		present[v] = totals
		all.Add(totals)
	}
	h.vhosts.Record(vhostKey{}, at, r.values(totalCounts(&all)))

	for v := range r.totals {
		if present[v] == nil {
			h.vhosts.Delete(weak.Make(v))
		}
	}
	r.totals = present
	if at%sweepTicks == 0 {
		h.forgetExchanges()
	}
	r.recording.Store(h)
}

// sweepTicks is how often the series of deleted exchanges are looked for.
const sweepTicks = 12

func (h *recording) forgetExchanges() {
	for _, key := range h.exchanges.Keys() {
		if key.Gone() {
			h.exchanges.Delete(key)
		}
	}
}

// values returns a slice that the next call uses again.
func (r *recorder) values(counts []count) []int64 {
	r.counts = r.counts[:0]
	for _, c := range counts {
		r.counts = append(r.counts, c.value)
	}
	return r.counts
}
