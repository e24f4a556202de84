package persistence

import (
	"sync"
	"time"
)

// view is the state after one whole commit.
type view struct {
	ts         uint64
	generation uint32
}

// readers knows which views are being read, so that neither compaction nor
// Close takes one away.
type readers struct {
	mu      sync.Mutex
	current view
	open    map[uint64]int // readers by timestamp
	closed  bool
	drained chan struct{} // not nil while new readers are held back
}

func (r *readers) advance(v view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = v
}

// enter returns the current view, which the caller must leave.
func (r *readers) enter() (view, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if drained := r.drained; drained != nil && !r.closed {
		r.mu.Unlock()
		<-drained
		r.mu.Lock()
	}
	return r.enterLocked()
}

// enterAtOnce is enter for a commit, which drain must not delay.
func (r *readers) enterAtOnce() (view, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.enterLocked()
}

func (r *readers) enterLocked() (view, error) {
	if r.closed {
		return view{}, errClosed
	}
	if r.open == nil {
		r.open = make(map[uint64]int)
	}
	r.open[r.current.ts]++
	return r.current, nil
}

func (r *readers) leave(v view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[v.ts]--; r.open[v.ts] == 0 {
		delete(r.open, v.ts)
	}
	if len(r.open) == 0 {
		r.admitLocked()
	}
}

func (r *readers) admitLocked() {
	if r.drained != nil {
		close(r.drained)
		r.drained = nil
	}
}

// oldest returns the lowest timestamp that is read now or may be later.
func (r *readers) oldest() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	oldest := r.current.ts
	for ts := range r.open {
		oldest = min(oldest, ts)
	}
	return oldest
}

// drain holds new readers back until there is none or limit fires, and reports
// whether there was none. Only one goroutine may call it at a time.
func (r *readers) drain(limit <-chan time.Time) bool {
	r.mu.Lock()
	if len(r.open) == 0 {
		r.mu.Unlock()
		return true
	}
	drained := make(chan struct{})
	r.drained = drained
	r.mu.Unlock()
	select {
	case <-drained:
		return true
	case <-limit:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.admitLocked()
		return false
	}
}

// close refuses new readers and waits for the others.
func (r *readers) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.drain(nil)
}
