package vhost

import (
	"maps"
	"slices"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// Edit changes definitions in any vhost, under nobody's permissions. What it is given has
// passed the checks of draft.go, and its caller has seen to the quota.
type Edit struct {
	registry *Registry // locked
	op       *queue.Op
	users    map[string]*auth.User
	reports  []func(Audit) // of the changes, for when the locks are free
}

// Edit runs change as one operation, which has reserved what it needs and is not begun.
// Users are stored at its end, unless change fails. The changes are logged as those of op's actor.
func (r *Registry) Edit(op *queue.Op, change func(*Edit) error) error {
	e := &Edit{registry: r, op: op, users: map[string]*auth.User{}}
	err := e.run(change)
	for _, report := range e.reports {
		report(r.Audit(actorOf(op)))
	}
	return err
}

func (e *Edit) report(tell func(Audit)) { e.reports = append(e.reports, tell) }

func (e *Edit) run(change func(*Edit) error) error {
	r, op := e.registry, e.op
	op.Begin()
	defer op.End()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := change(e); err != nil {
		return err
	}
	var reports []func(Audit)
	for _, name := range slices.Sorted(maps.Keys(e.users)) {
		before := r.Users.Get(name)
		reports = append(reports, func(a Audit) { a.User(before, e.users[name]) })
	}
	if err := r.Users.Put(e.users); err != nil {
		return err
	}
	e.reports = append(e.reports, reports...)
	for s := range r.sessions {
		if e.users[s.userName] != nil {
			s.client.Recheck()
		}
	}
	return nil
}

// in runs change with the named vhost locked.
func (e *Edit) in(vhost string, change func(*VHost) error) error {
	v := e.registry.vhosts[vhost]
	if v == nil {
		return errNoVHost(vhost)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return change(v)
}

// HasVHost reports whether the named vhost exists.
func (e *Edit) HasVHost(name string) bool { return e.registry.vhosts[name] != nil }

// AddVHost creates a vhost that does not exist.
func (e *Edit) AddVHost(name string, m Metadata) {
	e.registry.addVHost(name, m)
	e.report(func(a Audit) { a.VHost(name, nil, &m) })
}

// SetTracing turns the tracing of a vhost on or off.
func (e *Edit) SetTracing(name string, on bool) {
	if v := e.registry.vhosts[name]; v != nil && v.setTracing(on) {
		e.report(func(a Audit) { a.log("vhost.tracing.set", textField("name", name), flagField("tracing", on)) })
	}
}

// ChangeVHost stores the metadata that change leaves.
func (e *Edit) ChangeVHost(name string, change func(*Metadata)) error {
	return e.in(name, func(v *VHost) error {
		before := v.metadata
		change(&v.metadata)
		v.store()
		after := v.metadata
		e.report(func(a Audit) { a.VHost(name, &before, &after) })
		return nil
	})
}

// User returns a user to be changed, or nil if there is none and none is to be created.
func (e *Edit) User(name string, create bool) *auth.User {
	if e.users[name] == nil {
		if u, exists := e.registry.Users.Draft(name); exists || create {
			e.users[name] = u
		}
	}
	return e.users[name]
}

// PutParameter creates or replaces a global parameter.
func (e *Edit) PutParameter(p Parameter) {
	e.registry.putParameter(p)
	e.report(func(a Audit) { a.Parameter(p.Name, true) })
}

// PutPolicy creates or replaces a policy. Registry.ApplyPolicies brings it to what exists.
func (e *Edit) PutPolicy(vhost string, p Policy) error {
	return e.in(vhost, func(v *VHost) error {
		v.putPolicy(p)
		e.report(func(a Audit) { a.Policy(vhost, &p) })
		return nil
	})
}

// AddExchange creates an exchange, or checks that the one of that name is the same.
func (e *Edit) AddExchange(vhost string, def exchange.Definition, policy field.Table) error {
	return e.in(vhost, func(v *VHost) error {
		if x := v.exchanges.Get(def.Name); x != nil {
			return equivalentExchange(reply.Exchange(vhost, def.Name), &def, &x.Definition)
		}
		return v.addExchange(e.op, def, policy)
	})
}

// AddQueue creates a queue, or checks that the one of that name is the same.
func (e *Edit) AddQueue(def queue.Definition, policy field.Table) error {
	return e.in(def.VHost, func(v *VHost) error {
		if q := v.queues[def.Name]; q != nil {
			return q.Equivalent(&def)
		}
		if err := v.checkQueueLimit(def.Name); err != nil {
			return err
		}
		_, err := v.addQueue(e.op, def, policy)
		return err
	})
}

// Bind adds a binding, unless there is an equal one.
func (e *Edit) Bind(vhost string, def BindingDefinition) error {
	return e.in(vhost, func(v *VHost) error {
		v.prepareBinding(def)
		source, dest, err := v.ends(def)
		if err != nil {
			return err
		}
		return v.bind(e.op, source, dest, def)
	})
}
