package exchange

import "slices"

// scanLimit is the number of items up to which searching a slice beats a map.
const scanLimit = 16

// visited lists distinct items in the order they were first added.
type visited[T comparable] struct {
	items []T
	later map[T]struct{} // items[scanLimit:]
}

func (v *visited[T]) add(item T) {
	if slices.Contains(v.items[:min(len(v.items), scanLimit)], item) {
		return
	}
	if len(v.items) >= scanLimit {
		if v.later == nil {
			v.later = make(map[T]struct{})
		}
		before := len(v.later)
		if v.later[item] = struct{}{}; len(v.later) == before {
			return
		}
	}
	v.items = append(v.items, item)
}

// reset deletes item by item, since clearing the map would cost as much as the
// largest route it ever held.
func (v *visited[T]) reset() {
	for i := scanLimit; i < len(v.items); i++ {
		delete(v.later, v.items[i])
	}
	v.items = v.items[:0]
}
