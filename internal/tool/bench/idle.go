package bench

import (
	"context"
	"fmt"
	"time"

	"github.com/settmq/settmq/internal/wire"
)

// idleLimit ends an idle fill early. A broker that stores a copy for each queue would
// otherwise fill most disks.
const idleLimit = time.Minute

// fillIdle measures the confirms and the memory of a backlog that is never read.
func (r *run) fillIdle() (map[Phase]Result, error) {
	var stop context.CancelFunc
	r.publishing, stop = context.WithTimeout(r.ctx, idleLimit)
	defer stop()
	peak := r.watchMemory()
	from := r.read(&r.confirmed)
	r.startPublishers().Wait()
	result := between(from, r.read(&r.confirmed))
	if r.process != nil {
		pending := r.memory()
		result.Memory = &Memory{Pending: result.Messages, PendingBytes: pending, PeakBytes: max(pending, peak.Load())}
	}
	if err := r.ctx.Err(); err != nil {
		return nil, err
	}
	return map[Phase]Result{PhaseIdle: result}, r.checkDepths()
}

// checkDepths asks whether the queues hold all that was confirmed.
func (r *run) checkDepths() error {
	c, err := r.topology.endpoint.dial(r.ctx, frameMin)
	if err != nil {
		return err
	}
	var held int64
	for i := range r.Queues {
		ask := wire.AppendMethod(nil, channel, &wire.QueueDeclare{Queue: r.topology.queue(i), Passive: true})
		answer, err := c.exchange(ask, wire.IDQueueDeclareOk)
		if err != nil {
			return err
		}
		held += int64(answer.(*wire.QueueDeclareOk).MessageCount)
	}
	if want := r.confirmed.Load() * int64(r.copies()); held != want {
		return fmt.Errorf("the queues hold %d messages, want %d", held, want)
	}
	return callAndClose(c, nil)
}
