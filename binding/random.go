package binding

import (
	"math/rand/v2"

	"github.com/settmq/settmq/internal/message"
)

// NewRandom returns the index of a random exchange: one binding matches, each as
// likely as the others.
func NewRandom[T comparable]() Index[T] { return new(randomIndex[T]) }

type randomIndex[T comparable] struct{ fanoutIndex[T] }

func (x *randomIndex[T]) Match([]string, message.Message, *Scratch[T]) []T {
	if x.bound.empty() {
		return nil
	}
	i := rand.IntN(len(x.bound.items))
	return x.bound.items[i : i+1]
}
