package blocklog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/persistence"
)

func (r *rig) storedBytes() (bytes int) {
	for _, space := range []persistence.Space{persistence.Replicated, persistence.Local} {
		r.must(r.disk.Scan(persistence.Range{Space: space}, func(key, value []byte) bool {
			bytes += len(key) + len(value)
			return true
		}))
	}
	return bytes
}

func TestARunIsStoredOnceAndGoesWithItsLastLog(t *testing.T) {
	for _, durable := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			const logs, messages, size = 50, 20, 1000
			r := newRig(t, persistence.NewMemory(), Tuning{BlockMessages: 8}, durable, nil)
			var run []message.Message
			for id := range messages {
				run = append(run, r.message(id, size))
			}
			r.do(func() {
				for class := range uint16(logs - 1) {
					r.group.NewLog(class+1, durable)
				}
				shared := NewRun(run)
				for _, l := range r.group.Logs() {
					for i, m := range run {
						l.Append(Item{m, shared, uint16(i)}, 1, 0, 0, 0)
					}
				}
			})
			r.flush()
			if stored := r.storedBytes(); stored < messages*size || stored > 2*messages*size || r.store.Resident() > 0 {
				t.Fatalf("%d bytes are stored and %d in memory, for %d of bodies", stored, r.store.Resident(), messages*size)
			}
			if durable {
				r = newRig(t, r.disk.Memory, r.tuning, durable, nil)
			}
			for _, l := range r.group.Logs() {
				r.log = l
				if got := r.takeAll(); len(got) != messages || !slices.IsSorted(got) {
					t.Fatalf("log %d gives %v", l.Class(), got)
				}
				r.flush()
			}
			if stored := r.storedBytes(); stored > logs*50 || r.store.Damaged() > 0 {
				t.Errorf("%d bytes outlive the drain, with %d reports of damage", stored, r.store.Damaged())
			}
		})
	}
}

func TestPassedMessagesCostNoMemoryAndAreFoundAgain(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { passOver(t, rand.New(rand.NewPCG(seed, 2))) })
		})
	}
}

func passOver(t *testing.T, random *rand.Rand) {
	tuning, durable := Tuning{Budget: int64(random.IntN(2)) << 20, BlockMessages: 1 + random.IntN(12)}, random.IntN(3) > 0
	r := newRig(t, persistence.NewMemory(), tuning, durable, nil)
	var unread, passed []int // a message's id is its sequence number
	for id := 1; id <= 600; id++ {
		r.do(func() {
			r.append(id, 40)
			unread = append(unread, id)
			for len(unread) > 0 && random.IntN(2) == 0 {
				if got := r.idOf(r.peek()); got != unread[0] {
					t.Fatalf("took %d, want %d", got, unread[0])
				}
				if ref := r.log.Take(); random.IntN(4) == 0 {
					ref.Settle()
				} else {
					ref.Pass()
					passed = append(passed, unread[0])
				}
				unread = unread[1:]
			}
			if len(passed) > 0 && random.IntN(4) == 0 {
				from := 1 + random.IntN(passed[len(passed)-1])
				i, _ := slices.BinarySearch(passed, from)
				if got := r.idOf(r.peekPassed(uint64(from))); got != passed[i] {
					t.Fatalf("the first passed message from %d on is %d, want %d", from, got, passed[i])
				}
				r.log.TakePassed().Settle()
				passed = slices.Delete(passed, i, i+1)
			}
			if n, bytes := r.log.Passed(); n != len(passed) || bytes != int64(40*n) {
				t.Fatalf("%d messages of %d bytes are passed over, want %d", n, bytes, len(passed))
			}
		})
		synctest.Wait()
		if random.IntN(5) == 0 {
			r.flush()
		}
	}
	r.flush()
	segments := 0
	for s := r.log.front; s != nil; s = s.next {
		segments++
	}
	if tuning.Budget == 0 && segments > 12 {
		t.Errorf("%d passed messages keep %d segments in memory", len(passed), segments)
	}
	if !durable {
		return
	}
	if got, want := newRig(t, r.disk.Memory, tuning, true, nil).takeAll(), append(passed, unread...); !slices.Equal(got, want) {
		t.Errorf("after a restart the log has %v, want %v", got, want)
	}
}

func TestAFailedReadLosesNothing(t *testing.T) {
	for name, fault := range map[string]error{"of the disk": errors.New("input/output error"), "by damage": persistence.ErrDamaged} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, persistence.NewMemory(), Tuning{BlockMessages: 4}, true, nil)
				var ref Ref
				r.do(func() {
					for id := 1; id <= 3; id++ {
						r.append(id, 4)
					}
					r.peek()
					ref = r.log.Take()
				})
				r.flush()
				r.disk.fault = fault
				r.do(func() {
					if r.load(ref) != nil || r.peek() != nil {
						t.Fatal("the block was still in memory")
					}
				})
				r.disk.fault = nil
				r.flush()
				if got := newRig(t, r.disk.Memory, r.tuning, true, nil).takeAll(); !slices.Equal(got, []int{1, 2, 3}) {
					t.Errorf("the next start finds %v", got)
				}
				if fault == persistence.ErrDamaged {
					return
				}
				r.do(r.group.Retry)
				if !slices.Equal(r.takeAll(), []int{2, 3}) {
					t.Error("the messages do not come once the disk answers again")
				}
			})
		})
	}
}
