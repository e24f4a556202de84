package timeseries

import (
	"math/rand/v2"
	"testing"
)

const start = Tick(360_000_007)

// Whatever is thinned out, a tick that is said to be known has the counts that it had.
func TestKnownTicksAreExact(t *testing.T) {
	for seed, budget := range []int{1 << 20, 4 << 10, 1 << 10, 0} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		store, counts, truth := NewStore[string](budget), [3]int64{}, map[Tick][3]int64{}
		for now := start; now < start+3*Day; now++ {
			if idle := now/700%3 == 0; !idle {
				counts[random.IntN(3)] = random.Int64N(1 << random.IntN(40))
				store.Record("q", now, counts[:])
			}
			truth[now] = counts
			if now%997 != 0 {
				continue
			}
			series := store.Get("q")
			for _, age := range []Tick{0, 1, 2, 3, 50, 119, 121, 700, 5000, Day / 2} {
				tick := series.Known(now-age, now)
				then := series.Until(tick)
				if got := [3]int64{then.Count(0), then.Count(1), then.Count(2)}; got != truth[tick] && now-tick <= Day {
					t.Fatalf("seed %d, %d ticks before %d: got %v, want %v", seed, now-tick, now, got, truth[tick])
				}
				if step := stepAt(age, 0); seed == 0 && now-age-tick >= max(step, minute) || age <= recent && tick != now-age {
					t.Fatalf("seed %d: the last known tick %d before %d is %d earlier", seed, age, now, now-age-tick)
				}
			}
		}
	}
}

func TestSeriesShareTheBudget(t *testing.T) {
	const budget, keys = 256 << 10, 1000
	store, now := NewStore[int](budget), start
	// The first have all the room to themselves, and then fall idle.
	for key := range keys {
		for range max(2000/(key+1), 20) {
			now++
			store.Record(key, now, []int64{int64(now), 7})
		}
		if store.Bytes() > budget*3/2 {
			t.Fatalf("%d series take %d bytes", key+1, store.Bytes())
		}
	}
	for _, key := range store.Keys() {
		store.Delete(key)
	}
	store.Record(0, now, []int64{0, 0})
	if store.Bytes() != 0 || len(store.Keys()) != 0 {
		t.Errorf("%d bytes are left in %d series", store.Bytes(), len(store.Keys()))
	}
}

func TestIdleSeriesLeaveTheirRoomToABusyOne(t *testing.T) {
	const idle, busy = 1000, -1
	s := NewStore[int](idle * leastBytes)
	for key := range idle {
		s.Record(key, 1, []int64{1})
	}
	for at := Tick(1); at <= Day; at++ {
		s.Record(busy, at, []int64{int64(at), int64(at) * 1000})
	}
	for _, age := range []Tick{10*minute - 1, 59 * minute, Day - 10*minute} {
		if got := s.Get(busy).Known(Day-age, Day); got != Day-age {
			t.Errorf("the age %d is known only as %d", age, Day-got)
		}
	}
}
