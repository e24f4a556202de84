package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// run is one pass of a workload on one broker, over fresh connections.
type run struct {
	Workload
	config   Config
	topology topology
	process  *process

	// ctx ends with the first failure as its cause, and closes every socket.
	ctx  context.Context
	fail context.CancelCauseFunc
	// publishing ends when a timed run's time is up.
	publishing context.Context
	goroutines sync.WaitGroup

	// These are fixed before the first message is sent.
	publishers  []*publisher
	consumers   []*consumer
	templates   []template
	firstFrame  int
	noise       noise
	keySalt     uint64
	sampleEvery uint64
	began       time.Time

	published, confirmed, delivered atomic.Int64
	// awaited is the number of deliveries at which arrived gets a token.
	awaited   atomic.Int64
	arrived   chan struct{}
	measuring atomic.Bool
	leaving   atomic.Bool
}

// measure runs t's workload once. It returns the result of PhaseFlow, or those
// of both PhaseFill and PhaseDrain.
func measure(ctx context.Context, config Config, t topology, p *process) (map[Phase]Result, error) {
	r := &run{
		Workload: t.workload, config: config, topology: t, process: p,
		noise: newNoise(t.workload.BodySize), keySalt: rand.Uint64(), sampleEvery: 1,
		arrived: make(chan struct{}, 1),
	}
	if r.BodySize < 256 && r.Rate == 0 && r.Unconfirmed != 1 {
		r.sampleEvery = 61 // a prime, so that samples do not favour some queues
	}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	results, err := r.execute()
	r.fail(err)
	r.goroutines.Wait()
	if err != nil {
		return nil, context.Cause(r.ctx)
	}
	if result, ok := results[PhaseFlow]; ok {
		var all []*reservoir
		for _, c := range r.consumers {
			all = append(all, &c.latencies)
		}
		result.Latency = percentiles(all)
		results[PhaseFlow] = result
	}
	return results, nil
}

func (r *run) execute() (map[Phase]Result, error) {
	if err := r.connect(); err != nil {
		return nil, err
	}
	var readers sync.WaitGroup
	read := func(loop func() error) {
		readers.Add(1)
		r.goroutines.Go(func() {
			defer readers.Done()
			if err := loop(); !errors.Is(err, errClosed) || !r.leaving.Load() {
				r.fail(err)
			}
		})
	}
	r.began = time.Now()
	r.goroutines.Go(r.watch)
	for _, c := range r.consumers {
		read(c.consume)
	}
	for _, p := range r.publishers {
		if !p.readsInline() {
			read(p.listen)
		}
	}

	steps := r.flow
	if r.Phase != PhaseFlow {
		steps = r.fillAndDrain
	} else if r.DueRate > 0 {
		steps = r.fallDue
	}
	results, err := steps()
	if err != nil {
		return nil, err
	}

	// Reading on until the broker answers goodbye catches a late repeat.
	r.leaving.Store(true)
	for _, p := range r.publishers {
		if p.readsInline() {
			read(p.listen)
		}
		_ = p.conn.write(goodbye()) // a failure shows on the reading side
	}
	for _, c := range r.consumers {
		_ = c.conn.write(goodbye())
	}
	readers.Wait()
	if got, want := r.delivered.Load(), r.expected(); got != want {
		return nil, fmt.Errorf("got %d deliveries, want %d", got, want)
	}
	return results, r.ctx.Err()
}

func (r *run) connect() error {
	for id := range r.Publishers {
		p, err := r.newPublisher(id)
		if err != nil {
			return err
		}
		r.publishers = append(r.publishers, p)
	}
	for first := range min(r.Queues, consumerConnections) {
		c, err := r.newConsumer(first)
		if err != nil {
			return err
		}
		r.consumers = append(r.consumers, c)
	}
	r.templates, r.firstFrame = templates(r.topology, r.publishers[0].conn.frameMax)
	return nil
}

// flow measures from the first publish to the last delivery of a counted run,
// and from the end of the warm-up to the end of publishing of a timed one.
func (r *run) flow() (map[Phase]Result, error) {
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	var stop context.CancelFunc
	r.publishing, stop = context.WithCancel(r.ctx)
	defer stop()
	r.measuring.Store(r.Count > 0)
	from, to := r.read(&r.delivered), reading{}
	done := r.startPublishers()
	if r.Count == 0 {
		r.pause(r.config.WarmUp)
		r.measuring.Store(true)
		from = r.read(&r.delivered)
		r.pause(r.config.Duration)
		to = r.read(&r.delivered)
		r.measuring.Store(false)
		stop()
	}
	done.Wait()
	r.awaitDeliveries()
	if r.Count > 0 {
		to = r.read(&r.delivered)
	}
	return map[Phase]Result{PhaseFlow: between(from, to)}, r.ctx.Err()
}

func (r *run) fillAndDrain() (map[Phase]Result, error) {
	r.publishing = r.ctx
	from := r.read(&r.confirmed)
	r.startPublishers().Wait()
	fill := between(from, r.read(&r.confirmed))

	from = r.read(&r.delivered)
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	r.awaitDeliveries()
	return map[Phase]Result{PhaseFill: fill, PhaseDrain: between(from, r.read(&r.delivered))}, r.ctx.Err()
}

func (r *run) subscribe() error {
	for _, c := range r.consumers {
		if err := c.subscribe(); err != nil {
			return err
		}
	}
	for _, c := range r.consumers {
		select {
		case <-c.subscribed:
		case <-r.ctx.Done():
		}
	}
	return r.ctx.Err()
}

func (r *run) startPublishers() *sync.WaitGroup {
	var done sync.WaitGroup
	start := time.Now()
	for _, p := range r.publishers {
		p.started = start
		done.Go(func() {
			if err := p.publish(); err != nil {
				r.fail(err)
			}
		})
	}
	return &done
}

func (r *run) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
}

// expected is the number of deliveries that the publishes so far must lead to.
func (r *run) expected() int64 {
	if r.DueRate > 0 {
		return r.dueCount()
	}
	return r.published.Load() * int64(r.copies())
}

func (r *run) awaitDeliveries() {
	r.awaited.Store(r.expected())
	if r.delivered.Load() < r.expected() {
		select {
		case <-r.arrived:
		case <-r.ctx.Done():
		}
	}
}

func (r *run) addDelivered(n int64) {
	total := r.delivered.Add(n)
	if awaited := r.awaited.Load(); total >= awaited && total-n < awaited {
		r.arrived <- struct{}{} // only one consumer can cross the mark
	}
	if r.Unconfirmed == 0 && r.windowRoom() > 0 {
		for _, p := range r.publishers {
			p.nudge()
		}
	}
}

// windowRoom returns how many messages may be sent without confirms. It is 0
// until a good part of the window is free, or a broker that delivers in small
// writes would have to share its cores with a stream of small publishes.
func (r *run) windowRoom() uint64 {
	delivered := r.delivered.Load() / int64(r.copies())
	window := r.window(delivered)
	free := window - (r.published.Load() - delivered)
	if free <= window/16 {
		return 0
	}
	return uint64(free)
}

// watch shows progress, and fails the run when the broker has confirmed and
// delivered nothing for too long.
func (r *run) watch() {
	patience := r.topology.endpoint.patience
	ticker := time.NewTicker(min(time.Second, patience))
	defer ticker.Stop()
	var answers int64
	moved := r.began
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-ticker.C:
		}
		published, confirmed, delivered := r.published.Load(), r.confirmed.Load(), r.delivered.Load()
		counts := grouped(published) + " published, "
		if r.Unconfirmed > 0 {
			counts += grouped(confirmed) + " confirmed, "
		}
		counts += grouped(delivered) + " of " + grouped(r.expected()) + " delivered"
		if confirmed+delivered != answers || (r.DueRate > 0 && time.Since(r.began) < r.firstDue()) {
			answers, moved = confirmed+delivered, time.Now()
		} else if time.Since(moved) >= patience {
			r.fail(fmt.Errorf("stalled: no confirm or delivery for %v, with %s", patience, counts))
			return
		}
		r.config.progress("  %3.0fs  %s", time.Since(r.began).Seconds(), counts)
	}
}

// read notes the time, a counter, and what the broker has used so far.
func (r *run) read(counter *atomic.Int64) reading {
	used, err := r.process.usage()
	if err != nil {
		r.fail(err)
	}
	return reading{time.Now(), counter.Load(), used}
}
