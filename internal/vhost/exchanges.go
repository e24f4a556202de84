package vhost

import (
	"cmp"
	"strings"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

const argAlternate = "alternate-exchange"

func checkNotDefault(names ...string) error {
	for _, name := range names {
		if name == "" {
			return reply.AccessRefused.Errorf("operation not permitted on the default exchange")
		}
	}
	return nil
}

// DeclareExchange creates an exchange, or checks that the one of that name is
// the same.
func (a *Access) DeclareExchange(def exchange.Definition) (created bool, err error) {
	def.Name = withoutNewlines(def.Name)
	r := a.exchangeResource(def.Name)
	if def.Type == "" {
		return false, reply.PreconditionFailed.Errorf("invalid exchange type ''")
	}
	if !exchange.KnownType(def.Type) {
		return false, reply.PreconditionFailed.Errorf("unknown exchange type '%s'", def.Type)
	}
	if err := checkNotDefault(def.Name); err != nil {
		return false, err
	}
	if err := a.User().Check(auth.Configure, r); err != nil {
		return false, err
	}
	a.needsSync = def.Durable
	forwarding := cmp.Or(a.checkForwarding(r, def.Arguments, argAlternate), a.checkAsking(r, &def))
	var policy field.Table
	var room admission
	err = a.declare(func(policies Policies) {
		policy, room = policies.definitionFor(def.Name), a.admit(exchangeCost(&def), true)
	}, func(v *VHost) error {
		if x := v.exchanges.Get(def.Name); x != nil {
			return equivalentExchange(r, &def, &x.Definition)
		}
		if err := cmp.Or(checkNotReserved(r), forwarding, room.check("declare "+r.String())); err != nil {
			return err
		}
		created = true
		return v.addExchange(&a.op, def, policy)
	})
	return created, err
}

func equivalentExchange(r reply.Resource, again, current *exchange.Definition) error {
	switch {
	case again.Type != current.Type:
		return r.Inequivalent("type", again.Type, current.Type)
	case again.Durable != current.Durable:
		return r.Inequivalent("durable", again.Durable, current.Durable)
	case again.AutoDelete != current.AutoDelete:
		return r.Inequivalent("auto_delete", again.AutoDelete, current.AutoDelete)
	case again.Internal != current.Internal:
		return r.Inequivalent("internal", again.Internal, current.Internal)
	}
	if err := equivalentHold(r, again, current); err != nil {
		return err
	}
	return r.SameArgument(argAlternate, again.Arguments, current.Arguments)
}

func (v *VHost) addExchange(op *queue.Op, def exchange.Definition, policy field.Table) error {
	if err := checkSize(def.Arguments, def.Name); err != nil {
		return err
	}
	x, err := v.exchanges.Add(def)
	if err != nil {
		return reply.PreconditionFailed.Errorf("%v", err)
	}
	setAlternate(x, policy)
	v.tenant.Add(quota.Topology, exchangeCost(&def))
	// As in RabbitMQ, also one that is not durable is stored: programs that declare
	// their exchanges once, with a library's defaults, count on it.
	x.ID = v.registry.ids.next()
	v.storeExchange(x)
	v.revise()
	v.openDelay(op, x)
	v.openCache(op, x, policy)
	v.emitExchangeCreated(op, x)
	return nil
}

// CheckExchange is a passive declare.
func (a *Access) CheckExchange(name string) error {
	name = withoutNewlines(name)
	if err := checkNotDefault(name); err != nil || a.registry.EventExchangeIn(a.vhost.Name, name) != nil {
		return err
	}
	a.vhost.mu.RLock()
	defer a.vhost.mu.RUnlock()
	_, err := a.vhost.exchange(name)
	return err
}

func (v *VHost) exchange(name string) (*Exchange, error) {
	if x := v.exchanges.Get(name); x != nil {
		return x, nil
	}
	return nil, reply.NotFound.Errorf("no %s", reply.Exchange(v.Name, name))
}

// DeleteExchange deletes an exchange if it exists.
func (a *Access) DeleteExchange(name string, ifUnused bool) error {
	name = withoutNewlines(name)
	r := a.exchangeResource(name)
	if err := checkNotDefault(name); err != nil {
		return err
	}
	if strings.HasPrefix(name, reservedPrefix) {
		return reply.AccessRefused.Errorf("deletion of system %s not allowed", r)
	}
	if err := a.User().Check(auth.Configure, r); err != nil {
		return err
	}
	return a.change(func(v *VHost) error {
		x := v.exchanges.Get(name)
		a.needsSync = x == nil
		switch {
		case x == nil:
		case ifUnused && x.BindingCount() > 0:
			return reply.PreconditionFailed.Errorf("%s in use", r)
		default:
			a.needsSync = v.forget(&a.op, v.exchanges.Delete(x))
		}
		return nil
	})
}

// forget deletes the records of what has left the routing table, and reports
// whether any of it was durable.
func (v *VHost) forget(op *queue.Op, removed exchange.Removed[*queue.Queue]) (durable bool) {
	for _, b := range removed.Bindings {
		v.tenant.Add(quota.Topology, -bindingCost(b.Key, b.Arguments))
		if b.ID != 0 {
			v.unput(commit.KindBinding, b.ID)
			durable = durable || bothDurable(b.Source, b.Destination)
		}
	}
	for _, x := range removed.Exchanges {
		v.exchangeDeletes.Add(1)
		v.tenant.Add(quota.Topology, -exchangeCost(&x.Definition))
		for _, q := range []*queue.Queue{x.Delay, x.Cache} {
			if q != nil {
				_, _ = q.Delete(op, queue.Condition{}) // with no condition it cannot fail
			}
		}
		v.meters.Delete(x)
		if x.ID != 0 {
			v.unput(commit.KindExchange, x.ID)
			durable = durable || x.Durable
		}
	}
	v.removals += len(removed.Bindings)
	v.noteSweeping()
	v.revise()
	v.noteObservers()
	v.emitRemoved(op, removed)
	return durable
}
