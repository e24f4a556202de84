package journal

import "sync/atomic"

// room is the part of the next cut that publishers have spoken for.
type room struct {
	reserved atomic.Int64
	waiting  atomic.Int64
	turn     chan struct{} // full while the first of those waiting watches for room
}

// Throttle waits while the next cut is full. Whoever adds messages calls it
// before Enter, which is how a slow disk slows publishers.
func (j *Journal) Throttle() {
	if j.unwritten.Load() < fullBytes {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.unwritten.Load() >= fullBytes && j.err == nil {
		j.progress.Wait()
	}
}

// Reserve waits, first come first served, until the next cut is not full, and
// counts bytes towards it until Release. Throttle alone lets all who wait go at
// once, and their messages together can be more than the disk has left.
//
// The caller holds neither the gate nor another reservation, and waits for no
// socket before it releases this one.
func (j *Journal) Reserve(bytes int64) {
	r := &j.room
	if r.waiting.Load() == 0 && j.tryReserve(bytes) {
		return
	}
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	r.turn <- struct{}{}
	defer func() { <-r.turn }()

	j.mu.Lock()
	defer j.mu.Unlock()
	for !j.tryReserve(bytes) {
		if j.err != nil {
			r.reserved.Add(bytes)
			return
		}
		j.progress.Wait()
	}
}

func (j *Journal) tryReserve(bytes int64) bool {
	for {
		reserved := j.room.reserved.Load()
		if reserved+j.unwritten.Load() >= fullBytes {
			return false
		}
		if j.room.reserved.CompareAndSwap(reserved, reserved+bytes) {
			return true
		}
	}
}

// Release ends a reservation, once Grow has counted what came of it.
func (j *Journal) Release(bytes int64) {
	reserved := j.room.reserved.Add(-bytes)
	if j.room.waiting.Load() > 0 && reserved+j.unwritten.Load() < fullBytes {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.progress.Broadcast()
	}
}
