package commit

import (
	"fmt"
	"time"
)

// run is the committer. It keeps no schedule: it takes all that gathered during
// the last sync, so an idle broker answers at once and a busy one shares each
// sync among many messages.
func (c *Committer) run() {
	defer close(c.ended)
	cut := Cut{budget: &c.budget}
	var err error
	for err == nil {
		<-c.wake
		c.awaitDrain()
		last := c.take(&cut)
		if err = c.commit(&cut); err == nil {
			c.finish(&cut)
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

// take fills cut with all that changed, and reports whether it is the last.
func (c *Committer) take(cut *Cut) (last bool) {
	c.gate.Lock()
	defer c.gate.Unlock()

	c.mu.Lock()
	cut.ticket = Ticket(c.gathering.Add(1) - 1)
	cut.commit.Writes = append(cut.commit.Writes, c.records...)
	cut.writers, c.writers = c.writers, cut.writers
	c.records = nil
	c.budget.writing.Store(c.unwritten.Load())
	c.unwritten.Store(0)
	c.budget.express.Store(0)
	c.drain.sparedLast = c.drain.spared.Swap(0)
	if c.lazySet {
		c.lazy.Stop()
	}
	c.wanted, c.lazySet, last = false, false, c.closing
	c.serveLine()
	c.mu.Unlock()

	for _, w := range cut.writers {
		w.Cut(cut)
	}
	return last
}

func (c *Committer) commit(cut *Cut) error {
	cut.commit.Number = c.store.Last() + 1
	// A step may add steps.
	for i := 0; i < len(cut.later); i++ {
		if err := cut.later[i](); err != nil {
			return fmt.Errorf("preparing commit %d: %w", cut.commit.Number, err)
		}
	}
	if len(cut.commit.Writes) == 0 {
		return nil
	}
	start := time.Now()
	if err := c.store.Apply(&cut.commit); err != nil {
		return fmt.Errorf("writing commit %d: %w", cut.commit.Number, err)
	}
	if c.observe != nil {
		c.observe(time.Since(start))
	}
	return nil
}

// finish releases what waited on cut.
func (c *Committer) finish(cut *Cut) {
	c.mu.Lock()
	c.done.Store(uint64(cut.ticket))
	c.budget.writing.Store(0)
	c.serveLine()
	waiting := c.waiters[:0]
	for _, w := range c.waiters {
		if w.ticket <= cut.ticket {
			cut.after = append(cut.after, w.notify)
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(c.waiters[len(waiting):])
	c.waiters = waiting
	c.progress.Broadcast()
	c.mu.Unlock()

	for _, f := range cut.after {
		f()
	}
	cut.reset()
}
