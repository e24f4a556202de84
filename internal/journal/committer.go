package journal

import (
	"fmt"
	"time"
)

// run is the committer. It keeps no schedule: it takes all that gathered during
// the last sync, so an idle broker answers at once and a busy one shares each
// sync among many messages.
func (j *Journal) run() {
	defer close(j.ended)
	var cut Cut
	var err error
	for err == nil {
		<-j.wake
		j.awaitDrain()
		last := j.take(&cut)
		if err = j.commit(&cut); err == nil {
			j.finish(&cut)
			if last {
				err = ErrClosed
			}
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err, j.waiters = err, nil
	j.lazy.Stop()
	j.progress.Broadcast()
}

// take fills cut with all that changed, and reports whether it is the last.
func (j *Journal) take(cut *Cut) (last bool) {
	j.gate.Lock()
	defer j.gate.Unlock()

	j.mu.Lock()
	cut.ticket = Ticket(j.gathering.Add(1) - 1)
	cut.commit.Writes = append(cut.commit.Writes, j.records...)
	cut.writers, j.writers = j.writers, cut.writers
	j.records = nil
	j.unwritten.Store(0)
	j.drain.sparedLast = j.drain.spared.Swap(0)
	if j.lazySet {
		j.lazy.Stop()
	}
	j.wanted, j.lazySet, last = false, false, j.closing
	j.progress.Broadcast()
	j.mu.Unlock()

	for _, w := range cut.writers {
		w.Cut(cut)
	}
	return last
}

func (j *Journal) commit(cut *Cut) error {
	cut.commit.Number = j.store.Last() + 1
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
	if err := j.store.Apply(&cut.commit); err != nil {
		return fmt.Errorf("writing commit %d: %w", cut.commit.Number, err)
	}
	if j.observe != nil {
		j.observe(time.Since(start))
	}
	return nil
}

// finish releases what waited on cut.
func (j *Journal) finish(cut *Cut) {
	j.mu.Lock()
	j.done.Store(uint64(cut.ticket))
	waiting := j.waiters[:0]
	for _, w := range j.waiters {
		if w.ticket <= cut.ticket {
			cut.after = append(cut.after, w.notify)
		} else {
			waiting = append(waiting, w)
		}
	}
	clear(j.waiters[len(waiting):])
	j.waiters = waiting
	j.progress.Broadcast()
	j.mu.Unlock()

	for _, f := range cut.after {
		f()
	}
	cut.reset()
}
