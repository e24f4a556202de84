package exchange

// visited lists distinct items in the order they were first added. Items are
// told apart by a serial number, in an open-addressed table that empties by
// starting a new round. A map would cost several times as much for each item,
// and clearing one as much as the largest route it ever held.
type visited[T any] struct {
	items []T
	slots []slot // none or a power of two, and at most half are in use
	round uint64
}

type slot struct{ serial, round uint64 }

// reset must precede the first add.
func (v *visited[T]) reset() {
	v.items = v.items[:0]
	v.round++
}

func (v *visited[T]) add(serial uint64, item T) {
	if 2*len(v.items) >= len(v.slots) {
		v.grow()
	}
	if v.claim(serial) {
		v.items = append(v.items, item)
	}
}

// claim records a serial number and reports whether it is new in this round.
func (v *visited[T]) claim(serial uint64) bool {
	s := v.slotOf(serial)
	if s.round == v.round {
		return false
	}
	*s = slot{serial, v.round}
	return true
}

// slotOf returns the slot that has a serial number, or else the free one that it would get.
func (v *visited[T]) slotOf(serial uint64) *slot {
	mask := uint64(len(v.slots) - 1)
	for i := serial * 0x9e3779b97f4a7c15 >> 32; ; i++ {
		if s := &v.slots[i&mask]; s.round != v.round || s.serial == serial {
			return s
		}
	}
}

func (v *visited[T]) has(serial uint64) bool {
	return len(v.slots) > 0 && v.slotOf(serial).round == v.round
}

func (v *visited[T]) grow() {
	old := v.slots
	v.slots = make([]slot, max(4, 2*len(old)))
	for _, s := range old {
		if s.round == v.round {
			v.claim(s.serial)
		}
	}
}
