package vhost

import (
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
)

// QueueDescription is a queue as any user of its vhost may see it.
type QueueDescription struct {
	QueueDeclaration
	Type                queue.Type
	Messages, Consumers int
}

// DescribeQueue needs no permission, like a passive declare, and also answers for a queue
// that is exclusive to another session.
func (a *Access) DescribeQueue(name string) (d QueueDescription, err error) {
	a.vhost.mu.RLock()
	q, err := a.vhost.queue(name)
	a.vhost.mu.RUnlock()
	if err != nil {
		return d, err
	}
	stats := q.Stats()
	return QueueDescription{
		QueueDeclaration: QueueDeclaration{Name: name, Durable: q.Durable, Exclusive: q.Owner != 0, AutoDelete: q.AutoDelete, Arguments: q.Arguments},
		Type:             q.Type, Messages: stats.Ready, Consumers: stats.Consumers,
	}, nil
}

// HasQueue reports whether there is a queue of that name.
func (a *Access) HasQueue(name string) bool { return a.vhost.Queue(name) != nil }

// BindingsLike returns the bindings that differ from def in their arguments at most.
func (a *Access) BindingsLike(def BindingDefinition) (like []BindingDefinition) {
	for _, b := range a.vhost.BindingsTo(def.Destination, def.ToExchange) {
		if other := BindingOf(b); other.Source == def.Source && other.Key == def.Key {
			like = append(like, other)
		}
	}
	return like
}

// CheckPublish is that of the session's Intake.
func (a *Access) CheckPublish(exchange string) (bool, error) { return a.intake.CheckPublish(exchange) }

// linkBytes is what a link of AMQP 1.0 counts for, with its address and beside its consumer.
const linkBytes = 1024

// AddLink counts a link against the quota, until RemoveLink or Close.
func (a *Access) AddLink() error {
	if err := a.op.Client.Check(quota.Clients, linkBytes, "attach a link"); err != nil {
		return err
	}
	a.addClientBytes(linkBytes)
	return nil
}

// RemoveLink follows AddLink.
func (a *Access) RemoveLink() { a.addClientBytes(-linkBytes) }

// DropQueue deletes an exclusive queue of the session's, whatever its user may do by now.
func (a *Access) DropQueue(name string) {
	if q := a.vhost.Queue(name); q != nil && q.Owner == a.id {
		a.op.Begin()
		defer a.op.End()
		a.vhost.deleteQueueIf(&a.op, q, queue.Condition{})
	}
}
