package blocklog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/persistence"
)

type modelEntry struct {
	id, size int
	returns  uint32
	ref      Ref
}

func TestLogFollowsAModel(t *testing.T) {
	for seed := range uint64(80) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { followModel(t, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

func followModel(t *testing.T, random *rand.Rand) {
	pick := func(among ...int) int { return among[random.IntN(len(among))] }
	tuning := Tuning{
		Budget: int64(pick(1<<10, 64<<10, 48<<20)), DurableWindow: int64(pick(0, 4<<10, 4<<20)), SpillWindow: int64(pick(0, 4<<10)),
		BlockMessages: pick(1, 5, 65, 512), SweepKeys: pick(1, 0),
	}
	durable, appendShare := random.IntN(3) > 0, pick(35, 50, 85)
	r := newRig(t, persistence.NewMemory(), tuning, durable, nil)
	var unread, taken []modelEntry
	next := 0

	for range 500 {
		if random.IntN(100) < appendShare {
			r.do(func() {
				var added []modelEntry
				for range pick(1, 1, 1, 1, 9) {
					next++
					e := modelEntry{id: next, size: pick(4, 4, 100, 2000)}
					if random.IntN(60) == 0 {
						e.size = largeBytes + 4
					}
					if random.IntN(20) == 0 {
						e.returns = 3
					}
					added = append(added, e)
				}
				r.appendAll(added, random.IntN(3) == 0)
				unread = append(unread, added...)
			})
		} else {
			switch n := random.IntN(125); {
			case n >= 100:
				r.do(func() { unread = r.removeSome(random, unread) })
			case n < 40:
				r.do(func() {
					for range min(len(unread), pick(1, 4, 30)) {
						e := unread[0]
						if got := r.idOf(r.peek()); got != e.id {
							t.Fatalf("took %d, want %d", got, e.id)
						}
						e.ref = r.log.Take()
						if e.ref.Returns() != e.returns {
							t.Fatalf("%d has %d returns, want %d", e.id, e.ref.Returns(), e.returns)
						}
						unread, taken = unread[1:], append(taken, e)
					}
				})
			case n < 70:
				r.do(func() {
					taken = slices.DeleteFunc(taken, func(e modelEntry) bool {
						settle := random.IntN(3) > 0
						if settle {
							e.ref.Settle()
						}
						return settle
					})
				})
			case n < 82 && len(taken) > 0:
				r.do(func() {
					e := &taken[random.IntN(len(taken))]
					if got := r.idOf(r.load(e.ref)); got != e.id {
						t.Fatalf("loaded %d, want %d", got, e.id)
					}
					e.returns++
					e.ref.SetReturns(e.returns)
				})
			case n < 92:
				r.do(func() {
					rest := unread
					r.must(r.log.Browse(0, func(e *Entry, returns uint32) bool {
						if len(rest) == 0 || r.idOf(e) != rest[0].id || returns != rest[0].returns {
							t.Fatalf("browsing shows %d, with %d of %d still to come", r.idOf(e), len(rest), len(unread))
						}
						rest = rest[1:]
						return true
					}))
					if len(rest) > 0 {
						t.Fatalf("browsing misses %d messages", len(rest))
					}
				})
			case n < 96:
				r.do(r.log.Purge)
				unread = nil
			default:
				r.flush()
				r = newRig(t, r.disk.Memory, tuning, durable, nil)
				unread, taken = append(taken, unread...), nil
				if !durable {
					unread = nil
				}
			}
		}
		synctest.Wait()
		if random.IntN(2) == 0 {
			r.flush()
			if resident := r.store.Resident(); resident > tuning.Budget {
				t.Fatalf("%d bytes are resident, and the budget is %d", resident, tuning.Budget)
			}
		}
		var size int64
		for _, e := range unread {
			size += int64(e.size)
		}
		if r.log.Len() != len(unread) || r.log.Bytes() != size {
			t.Fatalf("the log counts %d messages of %d bytes, want %d of %d", r.log.Len(), r.log.Bytes(), len(unread), size)
		}
	}

	r.do(func() {
		for _, e := range taken {
			e.ref.Settle()
		}
	})
	if got := r.takeAll(); len(got) != len(unread) {
		t.Fatalf("drained %d messages, want %d", len(got), len(unread))
	}
	r.flush()
	if r.store.Resident() != 0 || r.store.Damaged() != 0 {
		t.Fatalf("after a drain %d bytes are resident, with %d reports of damage", r.store.Resident(), r.store.Damaged())
	}
	for _, space := range []persistence.Space{persistence.Replicated, persistence.Local} {
		r.must(r.disk.Scan(persistence.Range{Space: space}, func(key, _ []byte) bool {
			if commit.Kind(key[0]) != commit.KindLog {
				t.Errorf("key %c %x outlives a drain", key[0], key[1:])
			}
			return true
		}))
	}
}

// After a restart, a purge can start at the very key where one that is still
// being swept does.
func TestASweepDoesNotEndALaterPurgeFromTheSameKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tuning := Tuning{Budget: 1 << 20, DurableWindow: 1 << 20, BlockMessages: 1, SweepKeys: 1}
		fill := func(r *rig, from, to int) {
			for id := from; id < to; id++ {
				r.append(id, 4)
			}
		}
		r := newRig(t, persistence.NewMemory(), tuning, true, nil)
		r.do(func() { fill(r, 1, 10) })
		r.flush()
		r.disk.images = nil
		r.do(func() {
			r.peek()
			r.log.Take()
			r.log.Purge()
			fill(r, 10, 20)
		})
		r.flush()

		r = newRig(t, r.disk.images[0], tuning, true, func(r *rig) {
			r.do(func() {
				r.peek()
				r.log.Take()
				r.log.Purge()
			})
		})
		r.flush()
		for i, image := range r.disk.images[1:] {
			if got := newRig(t, image, tuning, true, nil).takeAll(); !slices.Equal(got, []int{1}) {
				t.Fatalf("a crash after commit %d leaves %v, want only the unsettled message", i, got)
			}
		}
	})
}

func TestATrickleIsMergedIntoFewBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, persistence.NewMemory(), DefaultTuning(), true, nil)
		const messages = 1000
		for id := range messages {
			r.do(func() { r.append(id, 16) })
			r.flush()
		}
		keys := 0
		r.must(r.disk.Scan(persistence.Range{KeysOnly: true}, func(_, _ []byte) bool { keys++; return true }))
		if keys > 2*mergeSegments {
			t.Errorf("%d commits of one message left %d keys", messages, keys)
		}
		if got := newRig(t, r.disk.Memory, r.tuning, true, nil).takeAll(); len(got) != messages || !slices.IsSorted(got) {
			t.Errorf("%d messages come back, sorted: %v", len(got), slices.IsSorted(got))
		}
	})
}

// appendAll appends entries, and with shared all but the large ones as one run.
func (r *rig) appendAll(entries []modelEntry, shared bool) {
	run := NewRun(nil)
	items := make([]Item, len(entries))
	for i, e := range entries {
		items[i].Message = r.message(e.id, e.size)
		if shared && e.size < largeBytes {
			items[i].Run, items[i].Index = run, uint16(len(run.messages))
			run.messages, run.bytes = append(run.messages, items[i].Message), run.bytes+int64(items[i].Message.Size())
		}
	}
	for i, it := range items {
		r.log.Append(it, 1, 0, entries[i].returns, 0)
	}
}
