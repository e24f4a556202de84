package binding

import (
	"encoding/binary"
	"slices"

	"github.com/settmq/settmq/internal/message"
)

// NewModulus returns the index of a modulus-hash exchange: one binding matches,
// chosen by the hash of the routing keys among the bindings in the order of their
// destinations. The hash is RabbitMQ's, so a key keeps its queue through a move.
func NewModulus[T comparable]() Index[T] { return new(modulusIndex[T]) }

type modulusIndex[T comparable] struct {
	destinations []string // sorted
	values       []T      // of each
}

func (x *modulusIndex[T]) Add(b Binding[T]) {
	i, _ := slices.BinarySearch(x.destinations, b.Destination)
	x.destinations, x.values = slices.Insert(x.destinations, i, b.Destination), slices.Insert(x.values, i, b.Value)
}

func (x *modulusIndex[T]) Remove(b Binding[T]) {
	i := slices.Index(x.values, b.Value)
	x.destinations, x.values = slices.Delete(x.destinations, i, i+1), slices.Delete(x.values, i, i+1)
}

func (x *modulusIndex[T]) Match(keys []string, _ message.Message, _ *Scratch[T]) []T {
	if len(x.values) == 0 {
		return nil
	}
	i := int(phash2(keys)) % len(x.values)
	return x.values[i : i+1]
}

// phash2 is erlang:phash2/1 of a list of binaries. Erlang promises that it never
// changes. It chains Bob Jenkins's lookup2 hash over the items.
func phash2(items []string) (hash uint32) {
	const (
		golden     = 0x9e3779b9
		binarySalt = 13 * golden % (1 << 32)
		endSalt    = 2 * golden % (1 << 32)
		endOfList  = 2
	)
	for _, item := range items {
		hash += binarySalt
		if item == "" {
			continue
		}
		a, b := uint32(golden), uint32(golden)
		for rest, more := item, true; more; {
			var block [12]byte
			n := copy(block[:], rest)
			rest, more = rest[n:], n == len(block)
			last := binary.LittleEndian.Uint32(block[8:])
			if !more {
				last = last<<8 + uint32(len(item))
			}
			a, b, hash = mix(a+binary.LittleEndian.Uint32(block[:]), b+binary.LittleEndian.Uint32(block[4:]), hash+last)
		}
	}
	_, _, hash = mix(endSalt+endOfList, endSalt, hash)
	return hash % (1 << 27)
}

func mix(a, b, c uint32) (uint32, uint32, uint32) {
	for _, shift := range [...][3]uint{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
