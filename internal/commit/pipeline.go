package commit

import (
	"fmt"
	"time"
)

// This file is the way of a change to the disk, in the order of its functions:
//
//  1. run wakes because somebody waits, or because changes have gathered.
//  2. take closes the gate, and has each Writer that was touched Collect its changes into
//     the batch. For messages that is blocklog.Group.Collect.
//  3. commit runs what the writers left for Later, which is their encoding, with the gate
//     open again. Then persistence.Store.Apply writes and syncs.
//  4. finish marks the batch's epoch as done, and wakes those who wait for it.

// run is the committer. It keeps no schedule: it takes all that gathered during
// the last sync, so an idle broker answers at once and a busy one shares each
// sync among many messages.
func (c *Committer) run() {
	defer close(c.ended)
	batch := Batch{budget: &c.budget}
	var err error
	for err == nil {
		<-c.wake
		c.postpone()
		last := c.take(&batch)
		if err = c.commit(&batch); err == nil {
			c.finish(&batch)
			if last {
				err = ErrClosed
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err, c.waiters = err, nil
	c.lazy.Stop()
	if c.budget.poll != nil {
		c.budget.poll.Stop()
	}
	c.serveLine()
	c.progress.Broadcast()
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
	c.budget.writing.Store(c.unwritten.Load())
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

func (c *Committer) commit(batch *Batch) error {
	batch.commit.Number = c.store.Last() + 1
	// A step may add steps.
	for i := 0; i < len(batch.later); i++ {
		if err := batch.later[i](); err != nil {
			return fmt.Errorf("preparing commit %d: %w", batch.commit.Number, err)
		}
	}
	if len(batch.commit.Writes) == 0 {
		return nil
	}
	start := time.Now()
	if err := c.store.Apply(&batch.commit); err != nil {
		return fmt.Errorf("writing commit %d: %w", batch.commit.Number, err)
	}
	if c.observe != nil {
		c.observe(time.Since(start))
	}
	return nil
}

// finish releases what waited on batch.
func (c *Committer) finish(batch *Batch) {
	c.mu.Lock()
	c.done.Store(uint64(batch.epoch))
	c.budget.writing.Store(0)
	c.serveLine()
	waiting := c.waiters[:0]
	for _, w := range c.waiters {
		if w.epoch <= batch.epoch {
			batch.after = append(batch.after, w.notify)
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(c.waiters[len(waiting):])
	c.waiters = waiting
	c.progress.Broadcast()
	c.mu.Unlock()

	for _, f := range batch.after {
		f()
	}
	batch.reset()
}
