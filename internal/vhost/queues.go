package vhost

import (
	"cmp"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// QueueDeclaration is what queue.declare asks for. An empty name asks for a
// generated one.
type QueueDeclaration struct {
	Name                           string
	Durable, Exclusive, AutoDelete bool
	Arguments                      field.Table
	// Prefix, if not empty, begins a generated name in the place of amq.gen-.
	Prefix string
}

// QueueStatus is the answer to a declare.
type QueueStatus struct {
	Name                string
	Messages, Consumers int
	Created             bool
}

// DeclareQueue creates a queue, or checks that the one of that name is the same.
func (a *Access) DeclareQueue(d QueueDeclaration) (status QueueStatus, err error) {
	def := queue.Definition{
		VHost: a.vhost.Name, Name: withoutNewlines(d.Name),
		Durable: d.Durable, AutoDelete: d.AutoDelete, Arguments: d.Arguments, Kept: a.registry.config.Replicated,
	}
	if def.Name == ReplyTo || isReplyAddress(def.Name) {
		return a.CheckQueue(def.Name)
	}
	if d.Exclusive {
		def.Owner = a.id
	}
	if def.Name == "" {
		def.Name, err = GenerateName(cmp.Or(d.Prefix, "amq.gen-")), def.CheckServerNamed()
	} else {
		err = checkNotReserved(def.Resource())
	}
	if err == nil {
		err = a.User().Check(auth.Configure, def.Resource())
	}
	if err != nil {
		return status, err
	}

	status.Name, a.needsSync = def.Name, def.Stored()
	if d.Name != "" {
		def.Arguments = new(a.vhost.Metadata()).typed(&def)
	}
	forwarding := a.checkForwarding(def.Resource(), def.Arguments, "x-dead-letter-exchange")
	var policy field.Table
	var room admission
	err = a.declare(func(policies Policies) {
		policy = policies.ForQueue(def.Name, def.DeclaredType()).Definition
		room = a.admit(queueCost(&def), def.Stored())
	}, func(v *VHost) error {
		v.churn.Declared++
		q := v.queues[def.Name]
		status.Created = q == nil
		if q == nil {
			if err := cmp.Or(forwarding, v.checkQueueLimit(def.Name), room.check("declare "+def.Resource().String())); err != nil {
				return err
			}
			_, err := a.addQueue(def, policy)
			return err
		}
		if q.Owner != def.Owner {
			return errLocked(q)
		}
		if err := q.Equivalent(&def); err != nil {
			return err
		}
		status.Messages, status.Consumers = q.Redeclare(&a.op)
		return nil
	})
	return status, err
}

func (a *Access) addQueue(def queue.Definition, policy field.Table) (*queue.Queue, error) {
	q, err := a.vhost.addQueue(&a.op, def, policy)
	if err == nil && q.Owner != 0 {
		if a.exclusive == nil {
			a.exclusive = map[*queue.Queue]struct{}{}
			a.vhost.owners[a.id] = a
		}
		a.exclusive[q] = struct{}{}
	}
	return q, err
}

func (v *VHost) addQueue(op *queue.Op, def queue.Definition, policy field.Table) (*queue.Queue, error) {
	if err := checkSize(def.Arguments, def.Name); err != nil {
		return nil, err
	}
	if err := def.Validate(); err != nil {
		return nil, err
	}
	def.Kept = v.registry.config.Replicated
	q := v.openQueue(op, v.registry.ids.next(), def, policy)
	v.churn.Created++
	v.revise()
	if q.Stored() {
		v.storeQueue(q)
	}
	v.emitQueueCreated(op, q)
	return q, nil
}

func (v *VHost) openQueue(op *queue.Op, id uint64, def queue.Definition, policy field.Table) *queue.Queue {
	q := queue.New(op, (*host)(v), id, def, policy)
	v.tenant.Add(quota.Topology, queueCost(&def))
	v.queues[q.Name] = q
	return q
}

// CheckQueue is a passive declare.
func (a *Access) CheckQueue(name string) (status QueueStatus, err error) {
	status.Name = withoutNewlines(name)
	if status.Name == ReplyTo || (isReplyAddress(status.Name) && a.vhost.Queue(status.Name) != nil) {
		status.Consumers = 1
		return status, nil
	}
	q, err := a.ownQueue(status.Name)
	if err != nil {
		return status, err
	}
	a.op.Begin()
	defer a.op.End()
	status.Messages, status.Consumers = q.Touch(&a.op)
	return status, nil
}

func (v *VHost) queue(name string) (*queue.Queue, error) {
	if q := v.queues[name]; q != nil {
		return q, nil
	}
	return nil, reply.NotFound.Errorf("no %s", reply.Queue(v.Name, name))
}

// ownQueue returns a queue that is not exclusive to another session.
func (a *Access) ownQueue(name string) (*queue.Queue, error) {
	a.vhost.mu.RLock()
	defer a.vhost.mu.RUnlock()
	q, err := a.vhost.queue(name)
	if err != nil {
		return nil, err
	}
	return q, a.checkOwner(q)
}

// readableQueue is ownQueue for those who take messages out.
func (a *Access) readableQueue(name string) (*queue.Queue, error) {
	if err := a.User().Check(auth.Read, a.queueResource(name)); err != nil {
		return nil, err
	}
	return a.ownQueue(name)
}

func (a *Access) checkOwner(q *queue.Queue) error {
	if q.Owner != 0 && q.Owner != a.id {
		return errLocked(q)
	}
	return nil
}

func errLocked(q *queue.Queue) error {
	return reply.ResourceLocked.Errorf("cannot obtain exclusive access to locked %s. It could be originally declared "+
		"on another connection or the exclusive property value does not match that of the original declaration.", q.Resource())
}

// Purge drops a queue's ready messages and returns how many there were.
func (a *Access) Purge(name string) (int, error) {
	q, err := a.readableQueue(name)
	if err == nil {
		err = q.CheckTaking("queue.purge")
	}
	if err != nil {
		return 0, err
	}
	a.needsSync = q.Stored()
	a.op.Begin()
	defer a.op.End()
	return q.Purge(&a.op), nil
}

// DeleteQueue deletes a queue if it exists, and returns how many messages were
// ready in it.
func (a *Access) DeleteQueue(name string, when queue.Condition) (messages int, err error) {
	name = withoutNewlines(name)
	if err := a.User().Check(auth.Configure, a.queueResource(name)); err != nil {
		return 0, err
	}
	err = a.change(func(v *VHost) error {
		q := v.queues[name]
		a.needsSync = q == nil || q.Stored()
		if q == nil {
			return nil
		}
		if err := a.checkOwner(q); err != nil {
			return err
		}
		if q.Type == queue.Quorum && (when.IfUnused || when.IfEmpty) {
			flag := "if-empty"
			if when.IfUnused {
				flag = "if-unused"
			}
			return reply.NotImplemented.Errorf("cannot delete %s. queue.delete operations with %s flag set "+
				"are not supported by quorum queues", q.Resource(), flag)
		}
		messages, err = v.deleteQueue(&a.op, q, when)
		return err
	})
	return messages, err
}

func (v *VHost) deleteQueue(op *queue.Op, q *queue.Queue, when queue.Condition) (int, error) {
	messages, err := q.Delete(op, when)
	if err != nil {
		return 0, err
	}
	delete(v.queues, q.Name)
	v.tenant.Add(quota.Topology, -queueCost(&q.Definition))
	v.churn.Deleted++
	v.retired.Add(new(q.Stats().Counters))
	if owner := v.owners[q.Owner]; owner != nil {
		delete(owner.exclusive, q)
	}
	if q.Stored() {
		v.unput(commit.KindQueue, q.ID)
	}
	v.forget(op, v.exchanges.DeleteQueue(q))
	v.emitQueueDeleted(op, q)
	return messages, nil
}

// deleteQueueIf is a delete that the broker decides on, unless q has gone or
// come back into use since.
func (v *VHost) deleteQueueIf(op *queue.Op, q *queue.Queue, when queue.Condition) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.queues[q.Name] == q {
		_, _ = v.deleteQueue(op, q, when)
	}
}
