package queue

import (
	"container/heap"
	"slices"

	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/clock"
)

type returned struct {
	ref         blocklog.Ref
	expires     clock.Time
	rank        uint64
	priority    uint8
	redelivered bool
}

// inPlace returns a message of a lane as it goes back to where it was taken from.
func inPlace(ref blocklog.Ref, expires clock.Time) returned {
	return returned{ref: ref, expires: expires, rank: ref.Seq(), priority: uint8(ref.Log().Class()), redelivered: ref.Recovered()}
}

// returnedHeap grows and shrinks by heap.Fix, because heap.Push and heap.Pop
// would allocate for each message.
type returnedHeap []returned

func (h returnedHeap) Len() int { return len(h) }

func (h returnedHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h returnedHeap) Less(i, j int) bool {
	if h[i].priority != h[j].priority {
		return h[i].priority > h[j].priority
	}
	return h[i].rank < h[j].rank
}

func (h *returnedHeap) Push(x any) { *h = append(*h, x.(returned)) }

func (h *returnedHeap) Pop() any { return dropLast((*[]returned)(h)) }

func (h *returnedHeap) add(m returned) {
	*h = append(*h, m)
	heap.Fix(h, len(*h)-1)
}

func (h *returnedHeap) pop() returned {
	h.Swap(0, len(*h)-1)
	first := dropLast((*[]returned)(h))
	if len(*h) > 0 {
		heap.Fix(h, 0)
	}
	return first
}

// dropLast gives up a large array once it is empty.
func dropLast[T any](h *[]T) T {
	s := *h
	last := s[len(s)-1]
	clear(s[len(s)-1:])
	*h = s[:len(s)-1]
	if len(s) == 1 && cap(s) > 64 {
		*h = nil
	}
	return last
}

// withdraw forgets the returned and waiting messages that pick chooses. The
// caller settles them.
func (q *Queue) withdraw(pick func(returned) bool) {
	without := func(all []returned, bytes *int64) []returned {
		return slices.DeleteFunc(all, func(m returned) bool {
			picked := pick(m)
			if picked {
				*bytes -= m.ref.BodySize()
			}
			return picked
		})
	}
	ready := &q.ready
	ready.returned = without(ready.returned, &ready.returnedBytes)
	heap.Init(&ready.returned)
	ready.selection.followReturned()
	if q.order == nil {
		return
	}
	ready.aside = 0
	for _, k := range q.order.keys {
		k.waiting = without(k.waiting, &ready.asideBytes)
		ready.aside += len(k.waiting)
	}
}
