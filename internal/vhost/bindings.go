package vhost

import (
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// BindingDefinition names a binding.
type BindingDefinition struct {
	Source, Destination string
	// ToExchange says that the destination is an exchange, not a queue.
	ToExchange bool
	Key        string
	Arguments  field.Table
}

// BindingOf returns the definition of b.
func BindingOf(b *Binding) BindingDefinition {
	def := BindingDefinition{Source: b.Source.Name, Key: b.Key, Arguments: b.Arguments}
	if x := b.Destination.Exchange; x != nil {
		def.Destination, def.ToExchange = x.Name, true
	} else {
		def.Destination = b.Destination.Queue.Name
	}
	return def
}

// Bind adds a binding, unless there is an equal one.
func (a *Access) Bind(def BindingDefinition) error {
	if err := a.checkBinding(&def); err != nil {
		return err
	}
	if err := a.checkObserver(def.Source); err != nil {
		return err
	}
	topic := a.checkTopic(def)
	room := a.admit(bindingCost(def.Key, def.Arguments), true)
	return a.change(func(v *VHost) error {
		v.prepareBinding(def)
		source, dest, err := v.ends(def)
		if err == nil {
			err = a.checkEnds(source, dest, topic)
		}
		if err == nil && source.Type == "x-local-random" && def.Key == "" {
			err = checkLocal(dest.Queue)
		}
		if err != nil {
			return err
		}
		if dest.Queue != nil && !dest.Queue.Stored() {
			room.noRoom = nil
		}
		if err := room.check("add a binding to " + a.exchangeResource(def.Source).String()); err != nil && !v.bound(def) {
			return err
		}
		a.needsSync = bothDurable(source, dest)
		return v.bind(&a.op, source, dest, def)
	})
}

// checkLocal refuses what RabbitMQ's x-local-random exchange cannot route to.
func checkLocal(q *queue.Queue) error {
	switch {
	case q == nil:
		return reply.PreconditionFailed.Errorf("Destination not found")
	case q.Type != queue.Classic:
		return reply.PreconditionFailed.Errorf("Queue type rabbit_%s_queue not valid for this exchange type", q.Type)
	}
	return nil
}

func (v *VHost) bind(op *queue.Op, source *Exchange, dest destination, def BindingDefinition) error {
	if err := checkSize(def.Arguments, def.Key); err != nil {
		return err
	}
	b, created, err := v.exchanges.Bind(source, dest, def.Key, def.Arguments)
	if err != nil {
		return reply.PreconditionFailed.Errorf("%v", err)
	}
	if created {
		v.tenant.Add(quota.Topology, bindingCost(b.Key, b.Arguments))
		v.revise()
		v.noteObservers()
		v.emitBinding(op, "binding.created", b)
	}
	if created && (dest.Queue == nil || dest.Queue.Stored()) {
		b.ID = v.registry.ids.next()
		v.storeBinding(b)
	}
	if created && source.AutoDelete && source.BindingCount() == 1 {
		v.storeExchange(source)
	}
	for _, old := range v.exchanges.Replaced(b) {
		v.forget(op, v.exchanges.Unbind(source, dest, old.Key, old.Arguments))
	}
	return nil
}

// bound reports whether there is a binding equal to def.
func (v *VHost) bound(def BindingDefinition) bool {
	source, dest, err := v.ends(def)
	return err == nil && v.exchanges.Bound(source, dest, def.Key, def.Arguments)
}

// Unbind removes a binding if it exists.
func (a *Access) Unbind(def BindingDefinition) error {
	if err := a.checkBinding(&def); err != nil {
		return err
	}
	topic := a.checkTopic(def)
	return a.change(func(v *VHost) error {
		source, dest, missing := v.ends(def)
		a.needsSync = missing != nil
		if a.needsSync {
			return nil
		}
		if err := a.checkEnds(source, dest, topic); err != nil {
			return err
		}
		a.needsSync = v.forget(&a.op, v.exchanges.Unbind(source, dest, def.Key, def.Arguments)) || bothDurable(source, dest)
		return nil
	})
}

// checkBinding cleans the names in def, and checks what depends on them alone.
func (a *Access) checkBinding(def *BindingDefinition) error {
	def.Source, def.Destination = withoutNewlines(def.Source), withoutNewlines(def.Destination)
	dest, exchanges := a.queueResource(def.Destination), []string{def.Source}
	if def.ToExchange {
		dest, exchanges = a.exchangeResource(def.Destination), append(exchanges, def.Destination)
	}
	if err := a.User().Check(auth.Write, dest); err != nil {
		return err
	}
	if err := checkNotDefault(exchanges...); err != nil {
		return err
	}
	return a.User().Check(auth.Read, a.exchangeResource(def.Source))
}

// checkTopic refuses a key that the user may not bind with, should the source turn out
// to be a topic exchange. It matches a pattern, and so comes before any lock.
func (a *Access) checkTopic(def BindingDefinition) error {
	return a.User().ClientTopicGuard(auth.Read, a.exchangeResource(def.Source), a.intake.clientID).Check(def.Key)
}

func (a *Access) checkEnds(source *Exchange, dest destination, topic error) error {
	if topic != nil && source.Matching() == "topic" {
		return topic
	}
	if dest.Queue != nil {
		return a.checkOwner(dest.Queue)
	}
	return nil
}

func (v *VHost) ends(def BindingDefinition) (source *Exchange, dest destination, err error) {
	if source, err = v.exchange(def.Source); err != nil {
		return nil, dest, err
	}
	if def.ToExchange {
		dest.Exchange, err = v.exchange(def.Destination)
	} else {
		dest.Queue, err = v.queue(def.Destination)
	}
	return source, dest, err
}

func bothDurable(source *Exchange, dest destination) bool {
	if dest.Queue != nil {
		return source.Durable && dest.Queue.Lasting()
	}
	return source.Durable && dest.Exchange.Durable
}
