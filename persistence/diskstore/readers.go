package diskstore

import (
	"sync"

	"github.com/settmq/settmq/persistence"
)

// view is the state after one whole commit: Badger at a timestamp, and over it
// the layers that it does not have yet.
type view struct {
	ts         uint64
	generation uint32
	layers     [2]layerView // the active one, then the frozen one if there is any
	movedBytes int64        // of the layers, by a batch that has not finished
}

// layerView is a layer as of one commit.
type layerView struct {
	*layer
	changes *Overlay
}

func (l *layer) view() layerView { return layerView{l, l.overlay.Clone()} }

// readers knows which views are being read, so that neither reclaim nor Close
// takes one away.
type readers struct {
	mu        sync.Mutex
	current   view
	open      map[uint64]int // readers by timestamp
	allClosed chan struct{}  // not nil once closed
}

func (r *readers) update(edit func(*view)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.current)
}

// peek returns the current view without keeping what it refers to.
func (r *readers) peek() view {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current
}

// enter returns the current view, which the caller must leave.
func (r *readers) enter() (view, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.allClosed != nil {
		return view{}, persistence.ErrClosed
	}
	if r.open == nil {
		r.open = make(map[uint64]int)
	}
	r.open[r.current.ts]++
	r.current.count(1)
	return r.current, nil
}

func (v *view) count(readers int32) {
	for _, l := range v.layers {
		if l.layer != nil {
			l.readers.Add(readers)
		}
	}
}

func (r *readers) leave(v view) {
	r.mu.Lock()
	defer r.mu.Unlock()
	v.count(-1)
	r.open[v.ts]--
	if r.open[v.ts] == 0 {
		delete(r.open, v.ts)
	}
	if len(r.open) == 0 && r.allClosed != nil {
		close(r.allClosed)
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

// close refuses new readers and waits for the others.
func (r *readers) close() {
	r.mu.Lock()
	r.allClosed = make(chan struct{})
	busy := len(r.open) > 0
	r.mu.Unlock()
	if busy {
		<-r.allClosed
	}
}
