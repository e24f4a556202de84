package queue

import "github.com/settmq/settmq/internal/commit"

// barriers remembers from which message on a queue has to wait for which commit.
// It has one for the batch that is gathering, and one for each that may be in flight.
//
// A message behind one is dispatched like any other, and waits in the outbox. That
// way it does not count against a length limit or run out of time meanwhile.
type barriers [1 + commit.MaxInFlight]struct {
	from  uint64
	epoch commit.Epoch
}

// addBarrier makes what is enqueued from now until the next batch wait for that batch.
func (q *Queue) addBarrier(op *Op) {
	if t := op.Env.Committer.Gathering(); q.barriers[0].epoch != t {
		copy(q.barriers[1:], q.barriers[:])
		q.barriers[0].from, q.barriers[0].epoch = q.logs.LastSeq()+1, t
	}
	op.sync = true
}

func (h *barriers) epochFor(seq uint64) commit.Epoch {
	for i := range h {
		if seq >= h[i].from {
			return h[i].epoch
		}
	}
	return 0
}
