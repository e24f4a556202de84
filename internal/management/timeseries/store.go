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

// Store is series by key. Once they outgrow its budget, the large ones get
// longer steps. One goroutine changes a store, and any may read it.
type Store[K comparable] struct {
	budget int

	mu     sync.Mutex // guards series against readers
	series map[K]Series

	bytes int // of all records
	// squeezed is when the series were last cut to the budget.
	squeezed Tick
}

// NewStore returns a store whose records take at most about budget bytes, or 192 for each series.
func NewStore[K comparable](budget int) *Store[K] {
	return &Store[K]{budget: budget, series: map[K]Series{}}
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

// Record notes a key's counts at a tick, which is no earlier than the last. A key whose counts
// have always been zero takes no room.
func (s *Store[K]) Record(key K, at Tick, counts []int64) {
	was := s.series[key]
	is := was
	if !is.add(at, counts) {
		return
	}
	s.put(key, was, is.within(mostBytes, at))
	if limit := max(s.budget, len(s.series)*leastBytes); s.bytes > limit && at > s.squeezed {
		s.squeeze(limit*3/4, at)
	}
}

// squeeze cuts the series to a total. The large ones share evenly what the small ones leave,
// so a crowd of idle series does not make a busy one coarse.
func (s *Store[K]) squeeze(total int, now Tick) {
	s.squeezed = now
	even, large := total/len(s.series), 0
	for _, series := range s.series {
		if size := cap(series.records); size <= even {
			total -= size
		} else {
			large++
		}
	}
	for key, series := range s.series {
		if cap(series.records) > even {
			s.put(key, series, series.within(total/large, now))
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
