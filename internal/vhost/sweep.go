package vhost

import (
	"slices"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/queue"
)

// A delete is one bounded operation. If it has more bindings than that takes, the rest are
// swept, a step with each commit. Meanwhile the vhost's record says so, and a start after a
// crash drops the bindings whose ends are gone. So the delete is all there or not at all.

// noteSweeping follows each removal from the routing table, under the same locks.
func (v *VHost) noteSweeping() {
	sweeping := v.exchanges.Sweeping()
	if sweeping != v.sweeping.Swap(sweeping) && !v.deleted {
		v.store()
	}
	if sweeping {
		clock := v.registry.Env.Clock
		v.committer().Notify(v.committer().Sync(), func() { clock.Set(&v.sweepTimer, clock.Now()) })
	}
}

// sweep takes one step. The caller holds no lock.
func (v *VHost) sweep() {
	op := v.registry.begin()
	defer op.End()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forget(op, v.exchanges.Sweep())
}

// awaitSweep returns once no deleted queue or exchange has a binding left.
func (v *VHost) awaitSweep() {
	for v.sweeping.Load() && v.committer().Flush() == nil {
		v.sweep()
	}
}

// leftOver reports whether a binding has outlived one of its ends. A newer end is another
// of the same name.
func (v *VHost) leftOver(id uint64, def BindingDefinition) bool {
	source, dest, err := v.ends(def)
	switch {
	case err != nil:
		return true
	case id == 0:
		return false
	case dest.Queue != nil:
		return max(source.ID, dest.Queue.ID) > id
	}
	return max(source.ID, dest.Exchange.ID) > id
}

// thinOut deletes all but a step's worth of a vhost that is about to go, so that other
// vhosts get their commits in between.
func (v *VHost) thinOut() {
	queues := v.Queues()
	v.mu.RLock()
	exchanges := slices.Collect(v.exchanges.All())
	v.mu.RUnlock()
	large := func() bool {
		v.awaitSweep()
		n := SizeOf(v)
		return n.Queues+n.Exchanges+n.Bindings > exchange.StepBindings
	}
	for len(queues)+len(exchanges) > 0 && large() {
		v.removeSome(func(op *queue.Op) (more bool) {
			if len(queues) == 0 {
				v.forget(op, v.exchanges.Delete(exchanges[0]))
				exchanges = exchanges[1:]
				return len(exchanges) > 0
			}
			if q := queues[0]; v.queues[q.Name] == q {
				_, _ = v.deleteQueue(op, q, queue.Condition{}) // with no condition it cannot fail
			}
			queues = queues[1:]
			return true
		})
		_ = v.committer().Flush() // the last step reports a failure
	}
}

// removeSome calls remove, as one operation under the vhost's lock, until that has no more
// to do or has removed a step's worth.
func (v *VHost) removeSome(remove func(*queue.Op) (more bool)) (more bool) {
	op := v.registry.begin()
	defer op.End()
	v.mu.Lock()
	defer v.mu.Unlock()
	for full := v.removals + exchange.StepBindings; v.removals < full; v.removals++ {
		if !remove(op) {
			return false
		}
	}
	return true
}
