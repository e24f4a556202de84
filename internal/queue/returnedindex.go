package queue

import (
	"cmp"
	"container/heap"
	"slices"
	"sort"
)

// returnedIndex lets views go through the returned messages as they come, and take one
// from the middle of the heap. Each return has a tag, and tags rise. While a queue has the
// index, the heap changes through it.
type returnedIndex struct {
	*returnedHeap
	at      map[uint64]indexed // by sequence number
	returns []tagged           // in order; some have left the heap since
	lastTag uint64
}

type indexed struct {
	index int
	tag   uint64
}

type tagged struct{ seq, tag uint64 }

// build tags the messages in their order. A sorted array is a heap.
func (x *returnedIndex) build(h *returnedHeap) {
	sort.Sort(h)
	x.returnedHeap, x.at, x.returns = h, make(map[uint64]indexed, len(*h)), nil
	for i := range *h {
		x.tag(i)
	}
}

func (x *returnedIndex) tag(index int) {
	if len(x.returns) > 2*len(x.at)+64 {
		x.returns = slices.DeleteFunc(x.returns, func(r tagged) bool { return x.at[r.seq].tag != r.tag })
	}
	seq := (*x.returnedHeap)[index].ref.Seq()
	x.lastTag++
	x.at[seq], x.returns = indexed{index, x.lastTag}, append(x.returns, tagged{seq, x.lastTag})
}

// followReturned comes after messages were removed from the heap without the index.
func (s *selection) followReturned() {
	if s == nil {
		return
	}
	x := &s.returned
	at := make(map[uint64]indexed, x.Len())
	for i, m := range *x.returnedHeap {
		at[m.ref.Seq()] = indexed{i, x.at[m.ref.Seq()].tag}
	}
	x.at = at
}

func (x *returnedIndex) Swap(i, j int) {
	h := *x.returnedHeap
	h.Swap(i, j)
	for _, index := range [...]int{i, j} {
		seq := h[index].ref.Seq()
		x.at[seq] = indexed{index, x.at[seq].tag}
	}
}

func (x *returnedIndex) add(m returned) {
	*x.returnedHeap = append(*x.returnedHeap, m)
	x.tag(x.Len() - 1)
	heap.Fix(x, x.Len()-1)
}

func (x *returnedIndex) remove(index int) returned {
	x.Swap(index, x.Len()-1)
	m := dropLast((*[]returned)(x.returnedHeap))
	delete(x.at, m.ref.Seq())
	if index < x.Len() {
		heap.Fix(x, index)
	}
	if x.Len() == 0 && cap(x.returns) > 1024 {
		x.at, x.returns = map[uint64]indexed{}, nil
	}
	return m
}

// firstOf is for a heap of notes on some returned messages. It drops the first notes whose
// messages have left their place in the order, and returns the index of the next, or -1.
func (x *returnedIndex) firstOf(notes *returnedHeap) int {
	for ; len(*notes) > 0; notes.pop() {
		note := &(*notes)[0]
		if at, ok := x.at[note.ref.Seq()]; ok {
			if m := &(*x.returnedHeap)[at.index]; m.rank == note.rank && m.priority == note.priority {
				return at.index
			}
		}
	}
	return -1
}

// after returns the index and the tag of the first message that was returned after a tag, or -1.
func (x *returnedIndex) after(tag uint64) (index int, next uint64) {
	i, _ := slices.BinarySearchFunc(x.returns, tag+1, func(r tagged, tag uint64) int { return cmp.Compare(r.tag, tag) })
	for _, r := range x.returns[i:] {
		if at := x.at[r.seq]; at.tag == r.tag {
			return at.index, r.tag
		}
	}
	return -1, 0
}
