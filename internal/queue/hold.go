package queue

import "github.com/settmq/settmq/internal/commit"

// holds remembers from which message on a queue has to wait for which commit.
// Two are enough, since only one cut is gathering and one being written.
//
// A held message is dispatched like any other, and waits in the outbox. That
// way it does not count against a length limit or run out of time meanwhile.
type holds [2]struct {
	from   uint64
	ticket commit.Ticket
}

// hold makes what is enqueued from now until the next cut wait for that cut.
func (q *Queue) hold(op *Op) {
	if t := op.Env.Committer.Gathering(); q.holds[0].ticket != t {
		q.holds[1] = q.holds[0]
		q.holds[0].from, q.holds[0].ticket = q.logs.LastSeq()+1, t
	}
	op.sync = true
}

func (h *holds) ticketFor(seq uint64) commit.Ticket {
	for i := range h {
		if seq >= h[i].from {
			return h[i].ticket
		}
	}
	return 0
}
