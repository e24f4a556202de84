package commit

import "sync/atomic"

// room is the part of the next cut that publishers have spoken for.
type room struct {
	reserved atomic.Int64
	waiting  atomic.Int64
	turn     chan struct{} // full while the first of those waiting watches for room
}

// Throttle waits while the next cut is full. Whoever adds messages calls it
// before Enter, which is how a slow disk slows publishers.
func (c *Committer) Throttle() {
	if c.unwritten.Load() < fullBytes {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.unwritten.Load() >= fullBytes && c.err == nil {
		c.progress.Wait()
	}
}

// Reserve waits, first come first served, until the next cut is not full, and
// counts bytes towards it until Release. Throttle alone lets all who wait go at
// once, and their messages together can be more than the disk has left.
//
// The caller holds neither the gate nor another reservation, and waits for no
// socket before it releases this one.
func (c *Committer) Reserve(bytes int64) {
	r := &c.room
	if r.waiting.Load() == 0 && c.tryReserve(bytes) {
		return
	}
	r.waiting.Add(1)
	defer r.waiting.Add(-1)
	r.turn <- struct{}{}
	defer func() { <-r.turn }()

	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.tryReserve(bytes) {
		if c.err != nil {
			r.reserved.Add(bytes)
			return
		}
		c.progress.Wait()
	}
}

func (c *Committer) tryReserve(bytes int64) bool {
	for {
		reserved := c.room.reserved.Load()
		if reserved+c.unwritten.Load() >= fullBytes {
			return false
		}
		if c.room.reserved.CompareAndSwap(reserved, reserved+bytes) {
			return true
		}
	}
}

// Release ends a reservation, once Grow has counted what came of it.
func (c *Committer) Release(bytes int64) {
	reserved := c.room.reserved.Add(-bytes)
	if c.room.waiting.Load() > 0 && reserved+c.unwritten.Load() < fullBytes {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.progress.Broadcast()
	}
}
