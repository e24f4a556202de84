package management

import (
	"maps"
	"sync"
	"time"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/session"
)

// headsKept is how long a figure that nobody asks for is kept, at least.
const headsKept = 2 * time.Minute

// headCache remembers a figure about the first messages of queues, since finding
// it may read the disk.
type headCache struct {
	// mu is held while a message is read, so that only one is in memory at a time.
	mu      sync.Mutex
	byQueue map[uint64]head
	swept   time.Time
}

type head struct {
	version uint64 // of the queue when figure was found
	figure  int64
	used    bool // since the last sweep
}

// get calls find unless the queue's version is that of the last call.
func (c *headCache) get(q *session.Queue, version uint64, find func() (figure int64, found bool)) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.swept) > headsKept {
		c.sweep()
	}
	h, known := c.byQueue[q.ID]
	if !known || h.version != version {
		h.figure, known = find()
	}
	if known {
		c.byQueue[q.ID] = head{version, h.figure, true}
	}
	return h.figure
}

func (c *headCache) sweep() {
	if c.byQueue == nil {
		c.byQueue = map[uint64]head{}
	}
	c.swept = time.Now()
	maps.DeleteFunc(c.byQueue, func(_ uint64, h head) bool { return !h.used })
	for id, h := range c.byQueue {
		h.used = false
		c.byQueue[id] = h
	}
}

// departures changes with every way out of a queue's ready messages, and back in.
func departures(stats *session.QueueStats) uint64 {
	return stats.Published - uint64(stats.Ready) + (stats.Delivered+stats.DeliveredNoAck+stats.Got+stats.GotNoAck)<<32
}

// oldestAge returns how long the oldest ready message has been in its queue.
func (s *Server) oldestAge(q *session.Queue, stats *session.QueueStats) time.Duration {
	if stats.Ready == 0 {
		return 0
	}
	enqueued := s.oldest.get(q, departures(stats), func() (int64, bool) {
		at := q.Oldest()
		return int64(at), at != 0
	})
	if enqueued == 0 {
		return 0
	}
	return max(s.admin.Now().Sub(clock.Time(enqueued)), 0)
}

// headTimestamp returns the timestamp property of the next message, or nil.
func (s *Server) headTimestamp(q *session.Queue, stats *session.QueueStats, highPriority int) value {
	const none = -1
	if stats.Ready == 0 {
		return nil
	}
	// A message of higher priority goes to the front though none has left.
	seconds := s.timestamps.get(q, departures(stats)+uint64(highPriority)<<16, func() (int64, bool) {
		p, found := q.Head()
		if !found {
			return none, false
		}
		if !p.Timestamp.Present {
			return none, true
		}
		return int64(p.Timestamp.Value), true
	})
	if seconds == none {
		return nil
	}
	return uint64(seconds)
}
