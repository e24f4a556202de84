package bench

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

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

// fillAndDrain measures the confirms of a backlog, and then its deliveries.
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

// read notes the time, a counter, and what the broker has used so far.
func (r *run) read(counter *atomic.Int64) reading {
	used, err := r.process.usage()
	if err != nil {
		r.fail(err)
	}
	return reading{time.Now(), counter.Load(), used}
}
