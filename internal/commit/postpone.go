package commit

import (
	"sync/atomic"
	"time"
)

const (
	// bulkBytes is the size from which a commit costs more for its bytes than
	// for its sync. A smaller one is never put off.
	bulkBytes = 128 << 10
	// writeTimePerByte is about what a store takes: 250 MB a second.
	writeTimePerByte = 4 * time.Nanosecond
	// longestPostponement bounds what postponing adds to the wait for any answer.
	longestPostponement = 20 * time.Millisecond
	// lull is how long a batch is put off with nothing leaving. Whatever was earned,
	// the rest may have no consumer, or one that Throttle has stopped.
	lull = 4 * time.Millisecond
)

// postponement counts the bytes of messages that leave their queues before their batch,
// and so are never written.
type postponement struct {
	spared     atomic.Int64  // of the next batch
	sparedLast int64         // of the batch before it; the committer's own
	small      chan struct{} // the next batch may have shrunk below bulkBytes
}

// Shrink counts bytes that Grow counted for the next batch, and that it need not
// write after all. The caller holds the gate.
func (c *Committer) Shrink(bytes int64) {
	if spared := c.postponement.spared.Add(bytes); c.unwritten.Load()-spared < bulkBytes {
		select {
		case c.postponement.small <- struct{}{}:
		default:
		}
	}
}

// postpone puts off a large batch while consumers empty it faster than the store
// would write it.
//
// Each byte that leaves during the wait earns the time that writing it would
// have taken. Those that left just before are an advance on that, so a backlog,
// which nothing leaves unwritten, never waits.
func (c *Committer) postpone() {
	d := &c.postponement
	began, before := time.Now(), d.spared.Load()
	advance := min(d.sparedLast+before, c.unwritten.Load()-before)
	for {
		spared := d.spared.Load()
		earned := time.Duration(advance+spared-before) * writeTimePerByte
		patience := min(earned, longestPostponement) - time.Since(began)
		if patience <= 0 || c.unwritten.Load()-spared < bulkBytes {
			return
		}
		select {
		case <-d.small:
		case <-time.After(min(patience, lull)):
			if d.spared.Load() == spared {
				return
			}
		}
	}
}
