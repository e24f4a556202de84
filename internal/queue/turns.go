package queue

import (
	"cmp"
	"container/heap"
	"slices"
)

// consumers is a queue's consumers, and whose turn it is. Those without room
// leave their ring, so a turn costs the same however many are busy.
type consumers struct {
	all    candidates
	added  uint64
	tiers  []tier    // highest priority first; none is empty
	active *Consumer // under x-single-active-consumer

	draining []*Consumer
}

type tier struct {
	priority int64
	turn     *Consumer
}

// candidates is a heap whose first is the best single active consumer: of those that
// take deliveries and have the highest priority, the oldest.
type candidates []*Consumer

func (c *Consumer) takesDeliveries() bool { return c.started && !c.stopped }

func (h candidates) Len() int { return len(h) }

func (h candidates) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.takesDeliveries() != b.takesDeliveries() {
		return a.takesDeliveries()
	}
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.serial, b.serial)) < 0
}

func (h candidates) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = int32(i), int32(j)
}

func (h *candidates) Push(x any) {
	c := x.(*Consumer)
	c.place, *h = int32(len(*h)), append(*h, c)
}

func (h *candidates) Pop() any { return dropLast((*[]*Consumer)(h)) }

func (cs *consumers) add(c *Consumer) {
	cs.added++
	c.serial = cs.added
	heap.Push(&cs.all, c)
}

// rank follows a change in whether c takes deliveries.
func (cs *consumers) rank(c *Consumer) { heap.Fix(&cs.all, int(c.place)) }

// offer puts c in line for deliveries, if it may have any.
func (q *Queue) offer(c *Consumer) {
	if q.rules.singleActive {
		q.elect()
	} else if c.started && !c.cancelled {
		q.consumers.enter(c)
	}
}

// elect picks the single active consumer. A classic queue keeps it until it cancels.
// A quorum queue hands over to a higher one once the active one has settled all that
// it holds.
func (q *Queue) elect() {
	cs := &q.consumers
	best := cs.active
	if len(cs.all) > 0 && cs.all[0].takesDeliveries() {
		if first := cs.all[0]; best == nil || (q.rules.preempts && first.priority > best.priority) {
			best = first
		}
	}
	if cs.active != nil && best != cs.active {
		cs.leave(cs.active)
		if cs.active.unacked > 0 {
			return
		}
	}
	cs.active = best
	if best != nil {
		cs.enter(best)
	}
}

func (cs *consumers) tierOf(c *Consumer) (int, bool) {
	return slices.BinarySearchFunc(cs.tiers, c.priority, func(t tier, priority int64) int { return cmp.Compare(priority, t.priority) })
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
	cs.setDraining(c, false)
	heap.Remove(&cs.all, int(c.place))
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
