package binding

import "github.com/settmq/settmq/internal/message"

// NewKey returns the index of a direct exchange: a binding matches when its
// key equals one of the message's.
func NewKey[T comparable]() Index[T] {
	return keyIndex[T]{}
}

type keyIndex[T comparable] map[string]*set[T]

func (x keyIndex[T]) Add(b Binding[T]) {
	bound := x[b.Key]
	if bound == nil {
		bound = new(set[T])
		x[b.Key] = bound
	}
	bound.add(b.Value)
}

func (x keyIndex[T]) Remove(b Binding[T]) {
	bound := x[b.Key]
	bound.remove(b.Value)
	if bound.empty() {
		delete(x, b.Key)
	}
}

func (x keyIndex[T]) Match(keys []string, _ message.Message, s *Scratch[T]) []T {
	s.matches = s.matches[:0]
	for _, key := range keys {
		if bound := x[key]; bound != nil {
			s.matches = append(s.matches, bound.items...)
		}
	}
	return s.matches
}
