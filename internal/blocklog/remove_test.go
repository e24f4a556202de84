package blocklog

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/persistence"
)

// removeSome removes a stretch of the unread messages, or a scatter of them, and
// returns the rest.
func (r *rig) removeSome(random *rand.Rand, unread []modelEntry) (rest []modelEntry) {
	var seqs []uint64
	r.must(r.log.Browse(0, func(e *Entry, _ uint32) bool {
		seqs = append(seqs, e.Seq)
		return true
	}))
	if len(seqs) != len(unread) {
		r.t.Fatalf("browsing shows %d messages, want %d", len(seqs), len(unread))
	}
	from := random.IntN(len(unread) + 1)
	to, share := from+random.IntN(20), 1+2*random.IntN(2)
	var removed []uint64
	for i, e := range unread {
		if from <= i && i <= to && random.IntN(share) == 0 {
			removed = append(removed, seqs[i])
			continue
		}
		rest = append(rest, e)
		if i == from {
			if run, err := r.log.ReadUnlocking(seqs[i]); err != nil || len(run) == 0 || r.idOf(&run[0]) != e.id {
				r.t.Fatalf("reading from message %d gives %d others", e.id, len(run))
			}
		}
	}
	r.log.Remove(removed)
	return rest
}

// Until the commit, the store still has a block that Remove has emptied.
func TestARemovedBlockIsNotTakenForAMissingMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tuning := Tuning{Budget: 1 << 20, DurableWindow: 1 << 20, BlockMessages: 1}
		r := newRig(t, persistence.NewMemory(), tuning, true, nil)
		r.do(func() {
			r.append(1, 4)
			r.append(2, 4)
		})
		r.flush()
		r = newRig(t, r.disk.Memory, tuning, true, nil)
		r.do(func() {
			r.log.Remove([]uint64{2})
			if id := r.idOf(r.peek()); id != 1 || r.log.Len() != 1 {
				t.Errorf("message %d is the first of %d, want 1 of 1", id, r.log.Len())
			}
		})
		if got := r.takeAll(); !slices.Equal(got, []int{1}) || r.store.Damaged() > 0 {
			t.Errorf("took %v with %d reports of damage", got, r.store.Damaged())
		}
	})
}
