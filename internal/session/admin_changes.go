package session

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/vhost"
)

// Changes is what has happened to queues since it was last taken.
type Changes struct {
	Queues []*Queue
	// Deleted is the ids of queues that have gone, of those that were once in Queues.
	Deleted []uint64
	// VHosts has the names of the vhosts in which a queue has changed or gone.
	VHosts map[string]bool
}

// TakeChanges is for the one caller that samples the counts of queues. With all, every queue
// counts as changed.
func (a *Admin) TakeChanges(all bool) Changes {
	if all {
		for _, v := range a.registry.VHosts() {
			v.ReportQueues()
		}
	}
	c := a.registry.Env.Changes.Take()
	return Changes{each(c.Queues, func(q *queue.Queue) *Queue { return (*Queue)(q) }), c.Deleted, c.VHosts}
}

// VHostsAndRetired returns the vhosts in no order, and the counters of those that are deleted.
func (a *Admin) VHostsAndRetired() ([]*VHost, Totals) {
	vhosts, retired := a.registry.VHostsAndRetired()
	return each(vhosts, func(v *vhost.VHost) *VHost { return (*VHost)(v) }), retired
}
