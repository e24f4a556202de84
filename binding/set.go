package binding

import "slices"

// scanLimit is the size up to which searching a slice beats keeping a map.
const scanLimit = 8

// set holds distinct values in a slice, so that a match is a plain copy, and
// still removes one in constant time. The zero value is empty.
type set[T comparable] struct {
	items    []T
	position map[T]int // nil until items outgrows scanLimit
}

func (s *set[T]) empty() bool { return len(s.items) == 0 }

func (s *set[T]) find(v T) (int, bool) {
	if s.position == nil {
		i := slices.Index(s.items, v)
		return i, i >= 0
	}
	i, ok := s.position[v]
	return i, ok
}

func (s *set[T]) add(v T) {
	if _, ok := s.find(v); ok {
		return
	}
	s.items = append(s.items, v)
	if s.position != nil {
		s.position[v] = len(s.items) - 1
	} else if len(s.items) > scanLimit {
		s.position = make(map[T]int, len(s.items))
		for i, item := range s.items {
			s.position[item] = i
		}
	}
}

func (s *set[T]) remove(v T) {
	i, ok := s.find(v)
	if !ok {
		return
	}
	last := len(s.items) - 1
	if last == 0 {
		*s = set[T]{}
		return
	}
	s.items[i] = s.items[last]
	if s.position != nil {
		s.position[s.items[i]] = i
		delete(s.position, v)
	}
	clear(s.items[last:])
	s.items = s.items[:last]
}
