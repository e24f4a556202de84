package commit

import (
	"fmt"
	"time"

	"github.com/settmq/settmq/persistence"
)

// This file is the way of a change to the disk, in the order of its functions:
//
//  1. next wakes because somebody waits, or because changes have gathered.
//  2. take closes the gate, and has each Writer that was touched Collect its changes into
//     the batch. For messages that is blocklog.Group.Collect.
//  3. encode runs the steps that the writers have left, with the gate open again.
//  4. begin gives the commit to the store, which writes and syncs it.
//  5. finish marks the batch's epoch as done, and wakes those who wait for it.
//
// A Pipelined store does step 4 in the background, and later batches then go through steps 1
// to 4 while earlier ones are in flight. One goroutine takes every step, and batches finish
// in order. A writer notices nothing of that unless it asks to, by Encode and Release.

// MaxInFlight is the most batches that have been taken and are not yet done.
const MaxInFlight = 3

// Pipelined is a store that takes the next commit before the last is synced.
type Pipelined interface {
	// Begin is Apply without the wait. It calls done, which does not block, with the result,
	// and has no more use for c then. Results come in order, and none succeeds after a failure.
	// Reads and Last show only commits that have succeeded.
	Begin(c *persistence.Commit, done func(error))
}

// pipeline is the state of the committer's goroutine.
type pipeline struct {
	*Committer
	inFlight []*Batch   // oldest first; the oldest is with the store
	results  chan error // of those that are with the store
	idle     []*Batch
	number   uint64 // of the last commit that was begun
	failure  error
}

// run is the committer. It keeps no schedule: it takes all that has gathered, so an idle
// broker answers at once and a busy one shares each sync among many messages.
func (c *Committer) run() {
	defer close(c.ended)
	p := &pipeline{Committer: c, results: make(chan error, MaxInFlight)}
	for last := false; !last && p.next(); {
		batch := p.newBatch()
		last = p.take(batch)
		if p.encode(batch) {
			p.begin(batch)
		}
	}
	p.drain()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.err, c.waiters = p.failure, nil
	if c.err == nil {
		c.err = ErrClosed
	}
	c.lazy.Stop()
	if c.budget.poll != nil {
		c.budget.poll.Stop()
	}
	c.serveLine()
	c.progress.Broadcast()
}

// next finishes batches until another is due, and reports false after a failure.
func (p *pipeline) next() bool {
	for wanted := false; p.failure == nil; {
		switch {
		case len(p.results) > 0 || wanted && !p.mayOverlap():
			p.receive(<-p.results)
		case wanted && len(p.inFlight) == 0:
			p.postpone()
			return true
		case wanted:
			return true
		default:
			select {
			case <-p.wake:
				wanted = true
			case result := <-p.results:
				p.receive(result)
			}
		}
	}
	return false
}

// mayOverlap reports whether the next batch can be taken before those in flight are done.
func (p *pipeline) mayOverlap() bool {
	if len(p.inFlight) == 0 {
		return true
	}
	// What is leaving its queue meanwhile need not be written at all.
	leaving := 2*p.postponement.spared.Load() > p.unwritten.Load()
	exclusive := len(p.inFlight[len(p.inFlight)-1].after) > 0
	return len(p.inFlight) < MaxInFlight && p.budget.writing.Load() < p.budget.CommitBytes && !leaving && !exclusive
}

func (p *pipeline) newBatch() *Batch {
	if n := len(p.idle); n > 0 {
		batch := p.idle[n-1]
		p.idle = p.idle[:n-1]
		return batch
	}
	return &Batch{pipeline: p}
}

// take fills batch with all that changed, and reports whether it is the last.
func (c *Committer) take(batch *Batch) (last bool) {
	c.gate.Lock()
	defer c.gate.Unlock()

	c.mu.Lock()
	batch.epoch = Epoch(c.gathering.Add(1) - 1)
	batch.commit.Writes = append(batch.commit.Writes, c.records...)
	batch.writers, c.writers = c.writers, batch.writers
	c.records = nil
	batch.bytes = c.unwritten.Load()
	c.budget.writing.Add(batch.bytes)
	c.unwritten.Store(0)
	c.budget.express.Store(0)
	c.postponement.sparedLast = c.postponement.spared.Swap(0)
	if c.lazySet {
		c.lazy.Stop()
	}
	c.wanted, c.lazySet, last = false, false, c.closing
	c.serveLine()
	c.mu.Unlock()

	for _, w := range batch.writers {
		w.Collect(batch)
	}
	return last
}

// encode reports false after a failure.
func (p *pipeline) encode(batch *Batch) bool {
	if len(p.inFlight) == 0 {
		p.number = p.store.Last()
	}
	batch.commit.Number = p.number + 1
	// A step may add steps.
	for i := 0; i < len(batch.steps) && p.failure == nil; i++ {
		if err := batch.steps[i](); err != nil && p.failure == nil {
			p.failure = fmt.Errorf("preparing commit %d: %w", batch.commit.Number, err)
		}
	}
	return p.failure == nil
}

func (p *pipeline) begin(batch *Batch) {
	p.inFlight = append(p.inFlight, batch)
	if len(batch.commit.Writes) == 0 {
		p.finishEmpty()
		return
	}
	p.number, batch.begun = batch.commit.Number, time.Now()
	if store, ok := p.store.(Pipelined); ok {
		store.Begin(&batch.commit, func(err error) { p.results <- err })
	} else {
		p.receive(p.store.Apply(&batch.commit))
	}
}

// drain waits until nothing is in flight.
func (p *pipeline) drain() {
	for len(p.inFlight) > 0 {
		p.receive(<-p.results)
	}
}

// receive takes the result of the oldest batch.
func (p *pipeline) receive(result error) {
	batch := p.inFlight[0]
	if result != nil && p.failure == nil {
		p.failure = fmt.Errorf("writing commit %d: %w", batch.commit.Number, result)
	}
	if result == nil && p.observe != nil {
		p.observe(time.Since(batch.begun))
	}
	p.finish()
	p.finishEmpty()
}

// finishEmpty finishes the batches that wrote nothing, and only waited for their turn.
func (p *pipeline) finishEmpty() {
	for len(p.inFlight) > 0 && len(p.inFlight[0].commit.Writes) == 0 {
		p.finish()
	}
}

// finish releases what waited on the oldest batch. After a failure nothing is released.
func (p *pipeline) finish() {
	batch := p.inFlight[0]
	p.inFlight = append(p.inFlight[:0], p.inFlight[1:]...)
	if p.failure != nil {
		return
	}
	p.mu.Lock()
	p.done.Store(uint64(batch.epoch))
	p.budget.writing.Add(-batch.bytes)
	p.serveLine()
	due := append(batch.after, batch.releases...)
	waiting := p.waiters[:0]
	for _, w := range p.waiters {
		if w.epoch <= batch.epoch {
			due = append(due, w.notify)
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(p.waiters[len(waiting):])
	p.waiters = waiting
	p.progress.Broadcast()
	p.mu.Unlock()

	for _, f := range due {
		f()
	}
	batch.after = due // for its array
	batch.reset()
	p.idle = append(p.idle, batch)
}
