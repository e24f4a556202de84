package blocklog

import (
	"math/rand/v2"
	"testing"
)

func TestAFilterHasEveryListedKeyAndFewOthersWithinItsMemory(t *testing.T) {
	for _, budget := range []int64{0, 16 << 10, 48 << 20} {
		source, store := rand.NewChaCha8([32]byte{}), &Store{tuning: Tuning{Budget: budget}}
		random, f := rand.New(source), &keyFilter{store: store}
		fresh := func() (key Key) {
			_, _ = source.Read(key[:]) // it never fails
			return key
		}
		var listed []Key
		mistaken := 0
		for range 50_000 {
			key := fresh()
			if f.mayHave(key) {
				mistaken++
			}
			f.add(key, len(listed))
			listed = append(listed, key)
			if !f.mayHave(listed[0]) || !f.mayHave(listed[random.IntN(len(listed))]) || store.filters.Load() > budget/4 {
				t.Fatalf("a listed key is ruled out, or %d bytes are too many", store.filters.Load())
			}
			if random.IntN(5000) == 0 {
				n := random.IntN(len(listed) + 1)
				f.drop(n)
				listed = listed[n:]
			}
		}
		f.drop(len(listed))
		if store.filters.Load() != 0 || (budget > 1<<20 && mistaken > 2500) {
			t.Errorf("%d bytes are left, and %d new keys were not ruled out", store.filters.Load(), mistaken)
		}
	}
}
