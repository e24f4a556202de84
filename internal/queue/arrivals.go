package queue

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
)

// arrival is a message that was set aside.
type arrival struct {
	key *key
	seq uint64
}

func (a arrival) left() bool {
	_, found := slices.BinarySearchFunc(a.key.waiting, a.seq, func(m returned, seq uint64) int { return cmp.Compare(m.rank, seq) })
	return !found
}

// arrivals is a heap that finds the oldest message which is set aside.
type arrivals []arrival

func (h arrivals) Len() int           { return len(h) }
func (h arrivals) Less(i, j int) bool { return h[i].seq < h[j].seq }
func (h arrivals) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *arrivals) Push(x any)        { *h = append(*h, x.(arrival)) }
func (h *arrivals) Pop() any          { return dropLast((*[]arrival)(h)) }

// add first forgets those that have left, if they are most. present is the others.
func (h *arrivals) add(a arrival, present int) {
	if len(*h) > 2*present+64 {
		*h = slices.DeleteFunc(*h, arrival.left)
		heap.Init(h)
	}
	*h = append(*h, a)
	heap.Fix(h, len(*h)-1)
}

// oldestAside returns the key whose first waiting message is the oldest, or nil.
func (o *order) oldestAside() *key {
	for o != nil && len(o.arrivals) > 0 {
		if first := o.arrivals[0]; !first.left() {
			return first.key
		}
		heap.Pop(&o.arrivals)
	}
	return nil
}

// takeOldest gives up the message that has waited longest behind its key, for a
// length limit. Whether there is one is not known if a block has to be read first.
func (o *order) takeOldest() (ref blocklog.Ref, found, known bool) {
	if o == nil {
		return ref, false, true
	}
	l, passed, known := o.ready.firstPassed(0)
	switch k := o.oldestAside(); {
	case !known:
		return ref, false, false
	case k != nil && (passed == nil || k.waiting[0].rank < passed.Seq):
		return o.pop(k).ref, true, true
	case passed != nil:
		o.queue.noteTaken(passed)
		return l.TakePassed(), true, true
	}
	return ref, false, true
}
