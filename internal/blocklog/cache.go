package blocklog

import (
	"sync"
	"unsafe"
	"weak"
)

// runCache finds a stored run that is in memory already, so that a thousand queues
// or readers which reach it together read it once. It keeps nothing alive. Two runs
// that meet in one slot are only read more often.
type runCache [256]cachedRun

type cachedRun struct {
	mu   sync.Mutex // held during a read, so that others wait for its result
	area *area
	body bodyRef
	run  weak.Pointer[Run]
	// A large message outlives its run in the outboxes of consumers.
	bytes weak.Pointer[byte]
}

func (c *runCache) slot(body bodyRef) *cachedRun {
	return &c[(body.commit*31+body.index)%uint64(len(c))]
}

func (c *cachedRun) get(a *area, body bodyRef) (run *Run, bytes []byte) {
	if c.area != a || c.body != body {
		return nil, nil
	}
	if first := c.bytes.Value(); first != nil {
		bytes = unsafe.Slice(first, body.size)
	}
	return c.run.Value(), bytes
}

func (c *cachedRun) set(a *area, body bodyRef, r *Run) {
	c.area, c.body, c.run, c.bytes = a, body, weak.Make(r), weak.Pointer[byte]{}
	if r.large() {
		c.bytes = weak.Make(&r.messages[0].Bytes()[0])
	}
}

// offer remembers a run that has just been written, unless a read has the slot.
func (c *runCache) offer(a *area, body bodyRef, r *Run) {
	slot := c.slot(body)
	if slot.mu.TryLock() {
		defer slot.mu.Unlock()
		slot.set(a, body, r)
	}
}
