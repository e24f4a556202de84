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

// measure runs t's workload once. It returns the result of its phase, or those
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
	switch {
	case r.Phase == PhaseIdle:
		steps = r.fillIdle
	case r.Phase != PhaseFlow:
		steps = r.fillAndDrain
	case r.DueRate > 0:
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
		p.conn.sayGoodbye()
	}
	for _, c := range r.consumers {
		c.conn.sayGoodbye()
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
	if r.topology.endpoint.mqtt {
		r.templates = mqttTemplates(r.topology)
		return nil
	}
	if r.topology.endpoint.stomp {
		r.templates = stompTemplates(r.topology)
		return nil
	}
	r.templates, r.firstFrame = templates(r.topology, r.publishers[0].conn.frameMax)
	return nil
}
