package queue

// byDepth is a list for each depth of a cascade of dead letters. Nearly always there
// is only depth 0.
type byDepth[T any] struct {
	lists [][]T
	n     int
}

func (b *byDepth[T]) len() int { return b.n }

func (b *byDepth[T]) add(depth int, v T) {
	for len(b.lists) <= depth {
		b.lists = append(b.lists, nil)
	}
	b.lists[depth] = append(b.lists[depth], v)
	b.n++
}

// at returns the list of one depth, oldest first.
func (b *byDepth[T]) at(depth int) []T {
	if depth >= len(b.lists) {
		return nil
	}
	return b.lists[depth]
}

// deepest returns the last depth that has any. There is one.
func (b *byDepth[T]) deepest() int {
	depth := len(b.lists) - 1
	for len(b.lists[depth]) == 0 {
		depth--
	}
	return depth
}

// drop removes the oldest n of one depth.
func (b *byDepth[T]) drop(depth, n int) {
	list := b.lists[depth]
	clear(list[:n])
	switch {
	case n < len(list):
		list = list[n:]
	case cap(list) <= 16:
		list = list[:0]
	default:
		list = nil
	}
	b.lists[depth], b.n = list, b.n-n
}
