package packetid

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASetAgreesWithAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var s Set
	want := map[uint16]bool{}
	for range 2000 {
		id := uint16(r.IntN(300) - 150) // both ends of the range
		if s.Has(id) != want[id] {
			t.Fatalf("Has(%d) is %v", id, s.Has(id))
		}
		if r.IntN(2) == 0 {
			s.Add(id)
			want[id] = true
		} else if s.Remove(id) {
			delete(want, id)
		}
		stored, err := FromBytes(s.Bytes())
		if got := slices.Collect(stored.All()); err != nil || !slices.Equal(got, slices.Sorted(maps.Keys(want))) || s.Len() != len(want) || stored.Len() != len(want) {
			t.Fatalf("got %v, %v, want %v", got, err, want)
		}
	}
	if _, err := FromBytes(s.Bytes()[1:]); err == nil {
		t.Error("a set that lacks a byte is read")
	}
}
