package queue

import "sync"

// Changes is the set of queues that have changed since it was last taken, so that whoever
// samples their counts need not look at the idle ones. A queue reports only its first
// change after a Take, and its deletion. The set holds no deleted queue.
type Changes struct {
	mu      sync.Mutex // comes after a queue's lock
	changed map[*Queue]bool
	deleted []uint64
	vhosts  map[string]bool
}

// Changed is what a Take finds.
type Changed struct {
	// Queues has a stream in the place of its readers, and no queue that only serves an exchange.
	Queues []*Queue
	// Deleted is the ids of queues that have gone, of those that an earlier Take has returned.
	Deleted []uint64
	// VHosts has the vhosts in which a queue has changed or gone, by name.
	VHosts map[string]bool
}

// reporting is where a queue stands with Changes.
type reporting uint8

const (
	neverReported reporting = iota
	firstReported           // it is in the set, for the first time
	reported                // it is in the set again
	sampled                 // it has been in the set
	reportedGone
)

// reportChange needs the queue's lock.
func (q *Queue) reportChange() {
	was := q.reporting
	switch {
	case was == reportedGone:
		return
	case q.deleted:
		q.reporting = reportedGone
	case was == neverReported:
		q.reporting = firstReported
	case was == sampled:
		q.reporting = reported
	default:
		return
	}
	c := &q.env.Changes
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.changed == nil {
		c.changed, c.vhosts = map[*Queue]bool{}, map[string]bool{}
	}
	c.vhosts[q.VHost] = true
	if !q.deleted {
		c.changed[q] = true
		return
	}
	delete(c.changed, q)
	if was != neverReported && was != firstReported {
		c.deleted = append(c.deleted, q.ID)
	}
}

// Report has the queue count as changed.
func (q *Queue) Report() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reportChange()
}

// Take empties the set. Counts that are read afterwards include every change that it had.
func (c *Changes) Take() Changed {
	c.mu.Lock()
	changed, found := c.changed, Changed{Deleted: c.deleted, VHosts: c.vhosts}
	c.changed, c.deleted, c.vhosts = nil, nil, nil
	c.mu.Unlock()
	for q := range changed {
		if q.feed != nil && q.markTaken() {
			q = q.feed.stream
		}
		if q.markTaken() && q.Type != Delay && q.Type != Cache {
			found.Queues = append(found.Queues, q)
		}
	}
	return found
}

// markTaken has the queue report its next change, unless it is deleted.
func (q *Queue) markTaken() (exists bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.deleted {
		q.reporting = sampled
	}
	return !q.deleted
}
