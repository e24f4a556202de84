package blocklog

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/persistence"
)

// A search from the middle of a block splits the span of passed messages around that block.
func TestPassedMessagesCanBeFoundAndRemovedAroundASplit(t *testing.T) {
	const all = 12
	for from := range uint64(all) {
		for removed := uint64(2); removed <= all; removed++ {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, persistence.NewMemory(), Tuning{Budget: 1 << 20, DurableWindow: 1 << 20, BlockMessages: 3}, true, nil)
				var want, got []uint64
				r.do(func() {
					for id := 1; id <= all; id++ {
						r.append(id, 4)
					}
					r.peek()
					r.log.Take().Settle() // so the first block is written without it
				})
				r.flush()
				r.do(func() {
					for e := r.peek(); e != nil; e = r.peek() {
						if e.Seq != removed {
							want = append(want, e.Seq)
						}
						r.log.Take().Pass()
					}
					r.peekPassed(from + 1)
					r.log.Remove([]uint64{removed})
					c := r.log.NewCursor()
					for range 10 * all {
						if e := c.Peek(); e != nil {
							got = append(got, e.Seq)
							c.Skip()
						} else if !r.group.ReadMissed() {
							break
						}
					}
				})
				if !slices.Equal(got, want) {
					t.Fatalf("after a search from %d and the removal of %d, a cursor finds %v", from+1, removed, got)
				}
			})
		}
	}
}
