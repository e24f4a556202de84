package queue

import "github.com/settmq/settmq/internal/commit"

// Notify is Publish for messages of the broker's own making, which nobody is told the fate of.
func (op *Op) Notify(r *Routed, p commit.Purpose) error {
	if err := op.Reserve(p, r.cost); err != nil {
		return err
	}
	op.beginWith(r).Enqueue(func(int) {})
	op.End()
	return nil
}

// Copies returns how many queues a message has gone to, once it has been enqueued.
func (r *Routed) Copies(index int) int { return int(r.fates[index].queues) }

// Destinations returns the queues of each message, without the hidden ones of exchanges.
func (r *Routed) Destinations() [][]*Queue {
	all := make([][]*Queue, len(r.items))
	for _, b := range r.batches {
		if b.queue.Type == Delay || b.queue.Type == Cache {
			continue
		}
		for _, i := range b.indexes {
			all[i] = append(all[i], b.queue)
		}
	}
	return all
}
