package timeseries

import (
	"maps"
	"slices"
	"sync"
)

const (
	// leastBytes is the room that a series has however many there are.
	leastBytes = 192
	// mostBytes is more than a day takes at the finest steps.
	mostBytes = 32 << 10
	// coarsest makes the shortest step longer than a day.
	coarsest = 15
)

// Store is series by key. They share a budget evenly, and one that outgrows its share gets
// longer steps. One goroutine changes a store, and any may read it.
type Store[K comparable] struct {
	budget int

	mu     sync.Mutex // guards series against readers
	series map[K]Series

	bytes int // of all records
	// squeezed is the share to which every series was last held.
	squeezed int
}

// NewStore returns a store whose records take at most about budget bytes, or 192 for each series.
func NewStore[K comparable](budget int) *Store[K] {
	return &Store[K]{budget: budget, series: map[K]Series{}, squeezed: mostBytes}
}

// Get returns a series as it is now.
func (s *Store[K]) Get(key K) Series {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.series[key]
}

func (s *Store[K]) put(key K, was, is Series) {
	s.bytes += cap(is.records) - cap(was.records)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.series[key] = is
}

func (s *Store[K]) share() int {
	return min(max(s.budget/max(len(s.series), 1), leastBytes), mostBytes)
}

// Record notes a key's counts at a tick, which is no earlier than the last. A key whose counts
// have always been zero takes no room.
func (s *Store[K]) Record(key K, at Tick, counts []int64) {
	was := s.series[key]
	is := was
	if !is.add(at, counts) {
		return
	}
	share := s.share()
	s.put(key, was, is.within(share, at))

	// Those that had a larger share, and have been idle since, are still as large.
	s.squeezed = max(s.squeezed, share)
	if s.bytes > s.budget && share < s.squeezed*3/4 {
		s.squeezed = share
		for key, series := range s.series {
			s.put(key, series, series.within(share, at))
		}
	}
}

// within returns the series cut to a share. It leaves room to grow, so that few records cost a copy.
func (s Series) within(share int, now Tick) Series {
	if len(s.records) <= share*4/5 {
		return s
	}
	// Steps get shorter again only once all that was thinned has gone, or that would be taken for exact.
	if now-s.thinnedAt > Day {
		s.coarseness = 0
	}
	for s = s.thinned(now); len(s.records) > share*3/5 && s.coarseness < coarsest; s = s.thinned(now) {
		s.coarseness++
	}
	return s
}

// Delete forgets a key.
func (s *Store[K]) Delete(key K) {
	s.bytes -= cap(s.series[key].records)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.series, key)
}

// Keys returns the keys that have a series, to the goroutine that changes the store.
func (s *Store[K]) Keys() []K { return slices.Collect(maps.Keys(s.series)) }

// Bytes returns what the records take, to the goroutine that changes the store.
func (s *Store[K]) Bytes() int { return s.bytes }
