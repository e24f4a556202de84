package vhost

import (
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
)

func (r *Registry) loadGroups(op *queue.Op) error {
	streams := map[uint64]*queue.Queue{}
	for _, v := range r.vhosts {
		for _, q := range v.queues {
			if q.Type == queue.Stream {
				streams[q.ID] = q
			}
		}
	}
	return queue.LoadGroups(op, func(id uint64) *queue.Queue { return streams[id] }, r.reportDamage)
}

// Rewind moves a consumer group to a value of x-stream-offset. Sync comes before
// the answer.
func (a *Access) Rewind(stream, group string, offset field.Value) error {
	return a.changeGroup(stream, func(q *queue.Queue) error { return q.Rewind(&a.op, group, offset) })
}

// DeleteGroup forgets a consumer group. Sync comes before the answer.
func (a *Access) DeleteGroup(stream, group string) error {
	return a.changeGroup(stream, func(q *queue.Queue) error { return q.DeleteGroup(&a.op, group) })
}

func (a *Access) changeGroup(stream string, change func(*queue.Queue) error) error {
	q, err := a.readableQueue(stream)
	if err != nil {
		return err
	}
	a.needsSync = true
	return change(q)
}
