package binding

import "github.com/settmq/settmq/internal/message"

// NewFanout returns the index of a fanout exchange: every binding matches.
func NewFanout[T comparable]() Index[T] {
	return new(fanoutIndex[T])
}

type fanoutIndex[T comparable] struct {
	bound set[T]
}

func (x *fanoutIndex[T]) Add(b Binding[T])    { x.bound.add(b.Value) }
func (x *fanoutIndex[T]) Remove(b Binding[T]) { x.bound.remove(b.Value) }

func (x *fanoutIndex[T]) Match([]string, message.Message, *Scratch[T]) []T {
	return x.bound.items
}
