package simulation

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

// overlap is a disk that has several commits in flight. The committer stops at a brake when it
// has taken a batch and when it has finished one, so it moves only between two steps.
type overlap struct {
	*disk
	brake           brake
	touched, braked atomic.Bool

	mu      sync.Mutex
	begun   []begun
	failure error
	count   int
	written chan struct{} // closed when the last commit that ran freely is done
}

type begun struct {
	commit  *persistence.Commit
	done    func(error)
	written bool
}

func (o *overlap) Begin(c *persistence.Commit, done func(error)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.failure != nil:
		done(o.failure)
	case !o.stepping.Load():
		// When it runs freely, each commit takes a moment after the one before.
		before, written := o.written, make(chan struct{})
		o.written = written
		go func() {
			defer close(written)
			if before != nil {
				<-before
			}
			for range 20 {
				runtime.Gosched()
			}
			done(o.disk.write(c))
		}()
	default:
		o.count += min(len(o.begun), 1)
		o.begun = append(o.begun, begun{commit: c, done: done})
	}
}

func (o *overlap) Collect(batch *commit.Batch) {
	o.touched.Store(false)
	stop := func() {
		o.braked.Store(true)
		<-o.brake
	}
	batch.Encode(func() error { stop(); return nil })
	batch.Release(stop)
}

// turn lets the committer go on to its next stop. The oldest commit succeeds first, if that
// is asked for or if the committer waits for it.
func (o *overlap) turn(c *commit.Committer, succeed bool) {
	if !o.touched.Swap(true) {
		c.Touch(o)
	}
	c.Sync()
	braked := o.braked.Swap(false)
	if len(o.begun) > 0 && (succeed || !braked) {
		o.write(1)
		oldest := o.begun[0]
		o.begun = o.begun[1:]
		oldest.done(nil)
	}
	if braked {
		o.brake <- struct{}{}
	}
	awaitBatch()
}

// write has the first n commits reach the disk, and tells nobody.
func (o *overlap) write(n int) {
	for i := range n {
		if b := &o.begun[i]; !b.written {
			b.written = true
			check(o.disk.write(b.commit))
		}
	}
}

// settle ends all that is in flight.
func (o *overlap) settle(failure error) {
	o.mu.Lock()
	if failure == nil {
		o.write(len(o.begun))
	} else {
		o.failure = failure
	}
	for _, b := range o.begun {
		b.done(failure)
	}
	o.begun = nil
	o.mu.Unlock()
}

func TestCommitsOverlapInTheSimulation(t *testing.T) {
	w := newWorld(2, newQueues())
	if err := simulate(t, w); err != nil || w.overlaps == 0 {
		t.Fatalf("%d commits overlapped, and the run ended with %v", w.overlaps, err)
	}
}
