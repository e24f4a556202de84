package vhost

import (
	"github.com/dustin/go-humanize"

	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Publication is an accepted message, and after publishing what became of it.
type Publication struct {
	Message   message.Message
	Mandatory bool
	// Unconfirmed says that it gets no confirm, though its channel has them.
	Unconfirmed bool
	// Channel is the number of that channel, for its trace.
	Channel uint16
	// Destination, if set, is the queue that a moved message goes to unrouted.
	Destination string

	Unroutable bool
	// Duplicate says that it is unroutable because an exchange has seen its key.
	Duplicate bool
	// Refused says that a full queue turned it away. Others may have it.
	Refused bool
	// Blocked says that the disk had no room, and nothing was done with it or with any
	// message after it.
	Blocked bool
}

// Publish routes a run of messages, reserves what they cost and enqueues them, in as
// many steps as that takes. It reports whether confirming them has to wait for a commit.
func (a *Access) Publish(run []Publication) (stored bool) { return a.publish(run, a.enqueue) }

func (a *Access) enqueue(routed *queue.Routed, step []Publication) (stored bool, err error) {
	admitted, err := a.op.Admit(routed)
	if err == nil {
		admitted.Enqueue(func(i int) { step[i].Refused = true })
	}
	return false, err
}

// publish makes one operation of each step. Unless it fails, enqueue begins that, and reports
// whether it has stored anything beside the messages.
func (a *Access) publish(run []Publication, enqueue func(*queue.Routed, []Publication) (stored bool, err error)) (stored bool) {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()
	stepBytes := a.registry.Env.Committer.StepBytes()
	fillsStep := func(r *queue.Routed) bool { return r.Fills(stepBytes) || sorted.judged > lockJudging }
	for len(run) > 0 {
		sorted.routed.Reset()
		step := run[:sorted.sort(a.vhost, run, fillsStep)]
		if a.Traced() {
			a.traceStep(step, &sorted.routed)
		}
		stepStored, err := enqueue(&sorted.routed, step)
		run[0].Blocked = err != nil
		if err != nil {
			return stored
		}
		sorted.noteOutcomes(step)
		a.tracker.advance(step)
		a.op.End()
		a.account(step, &sorted.routed)
		stored, run = stored || stepStored || a.op.Stored(), run[len(step):]
	}
	return stored
}

// Commit carries out a transaction as one operation, so a crash keeps all of it
// or none, and no consumer sees its messages before it is synced. If a full
// queue refuses a message, nothing at all is done. Nor is anything if it returns
// commit.ErrNoRoom, and then it can be tried again. Sync comes before the answer.
func (a *Access) Commit(run []Publication, settlements []queue.Settlement) error {
	sorted := sorters.Get().(*sorter)
	defer sorted.release()

	limit := a.registry.config.TransactionBytes
	sorted.sort(a.vhost, run, func(r *queue.Routed) bool { return r.Cost() > limit })
	var moveCost int64
	for _, settlement := range settlements {
		moveCost += a.op.MoveCost(settlement)
	}
	if sorted.routed.Cost()+moveCost > limit {
		return reply.PreconditionFailed.Errorf("transaction too large: with a copy for each queue it takes more than the limit of %s, "+
			"which follows from the memory limit", humanize.IBytes(uint64(limit)))
	}
	admitted, err := a.op.AdmitTransaction(&sorted.routed, moveCost)
	if err != nil {
		return err
	}
	defer a.op.End()
	a.needsSync = true
	if !admitted.EnqueueWhole(settlements...) {
		return reply.PreconditionFailed.Errorf("partial tx completion")
	}
	sorted.noteOutcomes(run)
	a.tracker.advance(run)
	a.account(run, &sorted.routed)
	if a.Traced() {
		a.tracePublishes(run, &sorted.routed) // no consumer has them before the commit
	}
	for _, settlement := range settlements {
		a.op.Apply(settlement)
	}
	return nil
}
