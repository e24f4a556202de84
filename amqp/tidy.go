package amqp

import "time"

// tidyDelay is how long a connection keeps its large buffers. A busy one simply
// takes them again.
const tidyDelay = time.Second

func (c *connection) tidySoon() {
	e := &c.events
	if e.tidying.Load() || e.tidying.Swap(true) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tidy = time.AfterFunc(tidyDelay, func() { c.post(eventTidy) })
}

func (e *events) stopTidy() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.tidy != nil {
		e.tidy.Stop()
	}
}

// tidy gives up what a burst of deliveries has left.
func (c *connection) tidy() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spare = nil
	c.outbox.Release()
	for _, ch := range c.channels {
		ch.unacked.shrink()
	}
}
