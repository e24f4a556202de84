package queue_test

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/settmq/settmq/internal/backlog"
	"github.com/settmq/settmq/internal/blocklog"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/persistence"
)

// watchedStore counts its reads. As the lock of a replay's targets, it knows which of
// them happen inside a step's operation.
type watchedStore struct {
	*persistence.Memory
	locked          atomic.Bool
	outside, inside atomic.Int64
}

func (s *watchedStore) Lock()   { s.locked.Store(true) }
func (s *watchedStore) Unlock() { s.locked.Store(false) }

func (s *watchedStore) count() {
	if s.locked.Load() {
		s.inside.Add(1)
	} else {
		s.outside.Add(1)
	}
}

func (s *watchedStore) Get(space persistence.Space, key []byte) ([]byte, error) {
	s.count()
	return s.Memory.Get(space, key)
}

func (s *watchedStore) Scan(r persistence.Range, visit func(key, value []byte) bool) error {
	s.count()
	return s.Memory.Scan(r, visit)
}

func TestAReplayReadsNothingInsideItsOperation(t *testing.T) {
	store := &watchedStore{Memory: persistence.NewMemory()}
	c := newCore(t, store, blocklog.Tuning{Budget: 1 << 20, BlockMessages: 64})
	c.declare("dead", nil)
	c.declare("home", nil)
	var moved, left []int
	for id := range 5000 {
		if id%7 == 3 {
			c.bury(id, "gone", true)
			left = append(left, id)
		} else {
			c.bury(id, "home", true)
			moved = append(moved, id)
		}
	}
	c.restart(true)
	var held []queue.Receipt
	for range 100 {
		d, _, err := c.session.Get("dead", false)
		c.must(err)
		held = append(held, d.Receipt)
	}
	c.session.Op().SettleInSteps(held, queue.Requeue)

	v := c.session.VHost()
	store.outside.Store(0)
	replay := backlog.NewReplay(v.Queue("dead"), backlog.Selection{})
	for done := false; !done; {
		var err error
		done, err = replay.Step(c.session.Op(), backlog.Targets{Find: v.Queue, Lock: store})
		c.must(err)
		c.must(c.committer.Flush())
	}
	if store.inside.Load() > 0 || store.outside.Load() == 0 {
		t.Errorf("%d reads inside the operations and %d outside, want all outside", store.inside.Load(), store.outside.Load())
	}
	c.restart(false)
	if !slices.Equal(c.buriedIDs("home"), moved) || !slices.Equal(c.buriedIDs("dead"), left) {
		t.Errorf("moved %d messages, want %d in order and the rest left", replay.Count, len(moved))
	}
}
