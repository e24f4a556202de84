package session

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// This file is for shovels and federation, which are clients inside the broker.

// The values that they need of the core.
type (
	ComponentParameter = vhost.ComponentParameter
	Demand             = queue.Demand
)

// Untried is the outcome with which a link gives back what it holds.
const Untried = queue.Untried

// An administrator's moved message goes to MoveExchange; see vhost.MoveExchange.
const (
	MoveExchange       = vhost.MoveExchange
	MoveHeader         = vhost.MoveHeader
	OriginExchange     = vhost.OriginExchange
	OriginRoutingKey   = vhost.OriginRoutingKey
	OriginDeadLettered = vhost.OriginDeadLettered
)

// QueueWasFull reports whether a Transfer has failed because a full queue turned a message away.
func QueueWasFull(err error) bool {
	return err != nil && reply.From(err).Detail == "partial tx completion"
}

// ComponentParameters returns the vhost's, by component and name.
func (v *VHost) ComponentParameters() []*ComponentParameter { return v.core().ComponentParameters() }

// ComponentParameter returns the named one, or nil.
func (v *VHost) ComponentParameter(component, name string) *ComponentParameter {
	return v.core().ComponentParameter(component, name)
}

// PutComponentParameter creates or replaces a parameter whose value has been checked.
func (a *Admin) PutComponentParameter(v *VHost, p ComponentParameter) (created bool, err error) {
	if created, err = v.core().PutComponentParameter(p); err == nil {
		a.audit().ComponentParameter("parameter.set", v.Name, p.Component, p.Name)
	}
	return created, err
}

// DeleteComponentParameter deletes a parameter. With only set, it leaves any other of that name.
func (a *Admin) DeleteComponentParameter(v *VHost, component, name string, only *ComponentParameter) error {
	err := v.core().DeleteComponentParameter(component, name, only)
	if err == nil {
		a.audit().ComponentParameter("parameter.cleared", v.Name, component, name)
	}
	return err
}

// Revision grows with each change that may bear on the vhost's components.
func (v *VHost) Revision() uint64 { return v.core().Revision() }

// Reaches reports whether a message would be routed to the named queue now.
func (v *VHost) Reaches(p *Publication, queue string) bool { return v.core().Reaches(p.Message, queue) }

// Revised tells its one receiver that the Revision of some vhost has grown.
func (a *Admin) Revised() <-chan struct{} { return a.registry.Revised() }

// Demand returns what the queue's consumers of at least a priority ask of it.
func (q *Queue) Demand(priority int64) Demand { return q.core().Demand(priority) }

// Transfer publishes a run and acknowledges the deliveries of from up to a tag, all of it or
// none, and has that committed soon. from may be nil, or of another session that the same
// goroutine reads. After ErrNoRoom or a refusal it can be tried again.
func (ch *Channel) Transfer(run []Publication, from *Channel, upTo uint64) error {
	tx := transaction{publications: run}
	var taken []delivered
	if from != nil {
		taken = from.takeSpans([]Span{{Last: upTo}}, Nack) // counted once they are acknowledged
		defer from.session.keepScratch(taken)
		tx.settlements = []queue.Settlement{{Receipts: appendReceipts(nil, taken), Outcome: Ack}}
	}
	err := ch.commit(&tx)
	if err == nil {
		ch.session.core.askForCommit()
	}
	if from == nil {
		return err
	}
	from.session.mu.Lock()
	defer from.session.mu.Unlock()
	if err != nil {
		from.unacked.restore(taken)
	} else {
		from.counts.taken.Acked += uint64(len(taken))
	}
	return err
}
