package queue

import (
	"cmp"
	"slices"
)

// consumers is a queue's consumers, and whose turn it is. Those without room
// leave their ring, so a turn costs the same however many are busy.
type consumers struct {
	all    []*Consumer // oldest first
	tiers  []tier      // highest priority first; none is empty
	active *Consumer   // under x-single-active-consumer
}

type tier struct {
	priority int64
	turn     *Consumer
}

// offer puts c in line for deliveries, if it may have any.
func (q *Queue) offer(c *Consumer) {
	if q.rules.singleActive {
		q.elect()
	} else if c.started && !c.cancelled {
		q.consumers.enter(c)
	}
}

// elect picks the single active consumer: of those with the highest priority,
// the first. A classic queue keeps it until it cancels. A quorum queue hands
// over to a higher one once the active one has settled all that it holds.
func (q *Queue) elect() {
	cs := &q.consumers
	best := cs.active
	if best == nil || q.rules.preempts {
		for _, c := range cs.all {
			if c.started && !c.stopped && (best == nil || c.priority > best.priority) {
				best = c
			}
		}
	}
	if cs.active != nil && best != cs.active {
		if cs.leave(cs.active); cs.active.unacked > 0 {
			return
		}
	}
	if cs.active = best; best != nil {
		cs.enter(best)
	}
}

func (cs *consumers) tierOf(c *Consumer) (int, bool) {
	i := 0
	for i < len(cs.tiers) && cs.tiers[i].priority > c.priority {
		i++
	}
	return i, i < len(cs.tiers) && cs.tiers[i].priority == c.priority
}

// enter puts c last in the ring of its priority.
func (cs *consumers) enter(c *Consumer) {
	if c.next != nil || c.stopped {
		return
	}
	i, ok := cs.tierOf(c)
	if !ok {
		c.prev, c.next = c, c
		cs.tiers = slices.Insert(cs.tiers, i, tier{c.priority, c})
		return
	}
	first := cs.tiers[i].turn
	c.prev, c.next = first.prev, first
	c.prev.next, first.prev = c, c
}

func (cs *consumers) leave(c *Consumer) {
	if c.next == nil {
		return
	}
	i, _ := cs.tierOf(c)
	if c.next == c {
		cs.tiers = slices.Delete(cs.tiers, i, i+1)
	} else if cs.tiers[i].turn == c {
		cs.tiers[i].turn = c.next
	}
	c.prev.next, c.next.prev = c.next, c.prev
	c.prev, c.next = nil, nil
}

func (cs *consumers) remove(c *Consumer) {
	cs.leave(c)
	i := slices.Index(cs.all, c)
	cs.all = slices.Delete(cs.all, i, i+1)
	if cs.active == c {
		cs.active = nil
	}
}

// rankWithinQueues sorts the consumers of each queue by priority, among the places
// that they have in the list. Priority means nothing between queues.
func rankWithinQueues(list []*Consumer) {
	if !slices.ContainsFunc(list, func(c *Consumer) bool { return c.priority != 0 }) {
		return
	}
	ranked := map[*Queue][]*Consumer{}
	for _, c := range slices.SortedStableFunc(slices.Values(list), func(a, b *Consumer) int { return cmp.Compare(b.priority, a.priority) }) {
		ranked[c.Queue] = append(ranked[c.Queue], c)
	}
	for i, c := range list {
		list[i], ranked[c.Queue] = ranked[c.Queue][0], ranked[c.Queue][1:]
	}
}
