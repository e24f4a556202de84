package importer

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/vhost"
)

// plan is an import that has been checked against the broker's state. Making it changes
// nothing, and holds no lock beyond each look at that state.
type plan struct {
	registry *vhost.Registry
	vhosts   map[string]*vhostPlan
	users    map[string]*userPlan
	changes  []change // each after those that it needs
	skipped  []Skipped
	by       string
	begun    bool // a step has been made
}

type vhostPlan struct {
	existing  *vhost.VHost // nil for a new one
	creator   *userPlan    // who gets every right in a new one, or nil
	metadata  vhost.Metadata
	exchanges map[string]*exchange.Definition // the new ones
	queues    map[string]*queue.Definition
	hadQueues int // once the first is planned
}

func newPlan(r *vhost.Registry, d *Definitions) (*plan, error) {
	p := &plan{registry: r, by: d.By, vhosts: map[string]*vhostPlan{}, users: map[string]*userPlan{}}
	for _, check := range []func() error{
		func() error { return each(d.VHosts, p.addVHost) },
		func() error { return each(d.Limits, inVHost(p, p.setLimits)) },
		func() error { return each(d.Tracing, inVHost(p, p.setTracing)) },
		func() error { return each(d.Users, p.changeUser) },
		func() error { return p.finishUsers(d.Creator) },
		func() error { return each(d.Parameters, p.addParameter) },
		func() error { return each(d.Policies, inVHost(p, p.addPolicy)) },
		func() error { return each(d.Exchanges, inVHost(p, p.addExchange)) },
		func() error { return each(d.Queues, inVHost(p, p.addQueue)) },
		func() error { return each(d.Bindings, inVHost(p, p.addBinding)) },
		func() error { return each(d.Components, inVHost(p, p.addComponent)) }, // last, or a shovel would declare its queues first
	} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func each[T any](entries []Entry[T], check func(*Entry[T]) error) error {
	for i := range entries {
		if err := check(&entries[i]); err != nil {
			if label := entries[i].Label; label != "" {
				return reply.PreconditionFailed.Errorf("%s: %s", label, reply.From(err).Detail)
			}
			return err
		}
	}
	return nil
}

func inVHost[T any](p *plan, check func(*vhostPlan, *Entry[T]) error) func(*Entry[T]) error {
	return func(e *Entry[T]) error {
		if vp := p.vhost(e.VHost); vp != nil {
			return check(vp, e)
		}
		return errNoVHost(e.VHost)
	}
}

func errNoVHost(name string) error { return reply.NotFound.Errorf("vhost %s not found", name) }

// vhost returns the plan of a vhost that exists or is planned, or nil.
func (p *plan) vhost(name string) *vhostPlan {
	if p.vhosts[name] == nil {
		if v := p.registry.VHost(name); v != nil {
			p.vhosts[name] = newVHostPlan(v, v.Metadata())
		}
	}
	return p.vhosts[name]
}

func newVHostPlan(existing *vhost.VHost, m vhost.Metadata) *vhostPlan {
	return &vhostPlan{existing: existing, metadata: m, exchanges: map[string]*exchange.Definition{}, queues: map[string]*queue.Definition{}}
}

func (p *plan) add(c change) { p.changes = append(p.changes, c) }

func (p *plan) skip(label, format string, args ...any) {
	p.skipped = append(p.skipped, Skipped{label, fmt.Sprintf(format, args...)})
}

func (p *plan) addVHost(e *Entry[vhost.Metadata]) error {
	if err := errors.Join(vhost.CheckName(e.VHost), e.Value.Validate()); err != nil {
		return err
	}
	merge := func(m *vhost.Metadata) {
		old := *m
		*m = e.Value
		if m.DefaultQueueType == "" {
			m.DefaultQueueType = p.registry.DefaultQueueType()
		}
		m.Protected = old.Protected || e.Value.Protected
		if e.Value.Limits == nil {
			m.Limits = old.Limits
		}
	}
	vp := p.vhost(e.VHost)
	if vp == nil {
		vp = newVHostPlan(nil, vhost.Metadata{})
		p.vhosts[e.VHost] = vp
	}
	merge(&vp.metadata)
	p.add(change{label: e.Label, make: func(edit *vhost.Edit) error {
		if edit.HasVHost(e.VHost) {
			return edit.ChangeVHost(e.VHost, merge)
		}
		edit.AddVHost(e.VHost, e.Value)
		// In the same commit, since a second import would not find the vhost new.
		if c := vp.creator; c != nil {
			if u := edit.User(c.draft.Name, !c.exists); u != nil {
				u.Permissions[e.VHost] = auth.FullPermission()
			}
		}
		return nil
	}})
	return nil
}

func (p *plan) setLimits(vp *vhostPlan, e *Entry[map[string]int64]) error {
	set := func(m *vhost.Metadata) { m.Limits = e.Value }
	set(&vp.metadata)
	p.add(change{label: e.Label, make: func(edit *vhost.Edit) error { return edit.ChangeVHost(e.VHost, set) }})
	return vp.metadata.Validate()
}

func (p *plan) setTracing(_ *vhostPlan, e *Entry[bool]) error {
	p.add(change{label: e.Label, make: func(edit *vhost.Edit) error {
		edit.SetTracing(e.VHost, e.Value)
		return nil
	}})
	return nil
}

func (p *plan) addParameter(e *Entry[vhost.Parameter]) error {
	p.add(change{label: e.Label, make: func(edit *vhost.Edit) error {
		edit.PutParameter(e.Value)
		return nil
	}})
	return e.Value.Validate()
}

func (p *plan) addPolicy(_ *vhostPlan, e *Entry[vhost.Policy]) error {
	p.add(change{label: e.Label, make: func(edit *vhost.Edit) error { return edit.PutPolicy(e.VHost, e.Value) }})
	return e.Value.Validate()
}

func (p *plan) addComponent(vp *vhostPlan, e *Entry[vhost.ComponentParameter]) error {
	cost, err := e.Value.Draft()
	if vp.existing != nil && vp.existing.ComponentParameter(e.Value.Component, e.Value.Name) != nil {
		cost = 0
	}
	p.add(change{label: e.Label, cost: cost, make: func(edit *vhost.Edit) error { return edit.PutComponentParameter(e.VHost, e.Value) }})
	return err
}

// policies returns those that a vhost has by now.
func (p *plan) policies(in string) vhost.Policies {
	if v := p.registry.VHost(in); v != nil {
		return v.Policies()
	}
	return nil
}

func (vp *vhostPlan) exchange(in, name string) *exchange.Definition {
	if vp.existing != nil {
		if x := vp.existing.Exchange(name); x != nil {
			return &x.Definition
		}
	} else if def := vhost.BuiltInExchange(in, name); def != nil {
		return def
	}
	return vp.exchanges[name]
}

func (vp *vhostPlan) queue(name string) *queue.Definition {
	if vp.existing != nil {
		if q := vp.existing.Queue(name); q != nil {
			return &q.Definition
		}
	}
	return vp.queues[name]
}

func (p *plan) addExchange(vp *vhostPlan, e *Entry[exchange.Definition]) error {
	def := e.Value
	cost, err := vhost.DraftExchange(&def)
	if err != nil {
		return err
	}
	r := reply.Exchange(e.VHost, def.Name)
	switch current := vp.exchange(e.VHost, def.Name); {
	case def.Name == "":
	case current != nil:
		if err := vhost.EquivalentExchange(e.VHost, &def, current); err != nil {
			p.skip(e.Label, "the exchange exists and was left as it is: %s", reply.From(err).Detail)
		}
	case vhost.Reserved(r):
		p.skip(e.Label, "%s has the reserved prefix 'amq.'", r)
	default:
		vp.exchanges[def.Name] = &def
		var policy field.Table
		p.add(change{
			label: e.Label, cost: cost,
			match: func() {
				if matched := p.policies(e.VHost).ForExchange(def.Name); matched != nil {
					policy = matched.Definition
				}
			},
			make: func(edit *vhost.Edit) error { return edit.AddExchange(e.VHost, def, policy) },
		})
	}
	return nil
}

func (p *plan) addQueue(vp *vhostPlan, e *Entry[queue.Definition]) error {
	def := e.Value
	def.VHost = e.VHost
	cost, err := vp.metadata.DraftQueue(&def)
	if err != nil {
		return err
	}
	if current := vp.queue(def.Name); current != nil {
		if err := current.Equivalent(&def); err != nil {
			p.skip(e.Label, "the queue exists and was left as it is: %s", reply.From(err).Detail)
		}
		return nil
	}
	if vhost.Reserved(def.Resource()) {
		p.skip(e.Label, "%s has the reserved prefix 'amq.'", def.Resource())
		return nil
	}
	if len(vp.queues) == 0 && vp.existing != nil {
		vp.hadQueues = vp.existing.QueueCount()
	}
	if err := vp.metadata.CheckQueueCount(&def, vp.hadQueues+len(vp.queues)); err != nil {
		return err
	}
	vp.queues[def.Name] = &def
	var policy field.Table
	p.add(change{
		label: e.Label, cost: cost,
		match: func() { policy = p.policies(e.VHost).ForQueue(def.Name, def.DeclaredType()).Definition },
		make:  func(edit *vhost.Edit) error { return edit.AddQueue(def, policy) },
	})
	return nil
}

func (p *plan) addBinding(vp *vhostPlan, e *Entry[vhost.BindingDefinition]) error {
	def := e.Value
	cost, err := vhost.DraftBinding(&def)
	if err != nil || def.Source == "" { // every queue has that one
		return err
	}
	source := cmp.Or(vp.exchange(e.VHost, def.Source), p.registry.EventExchangeIn(e.VHost, def.Source))
	var missing reply.Resource
	switch {
	case source == nil:
		missing = reply.Exchange(e.VHost, def.Source)
	case def.ToExchange && vp.exchange(e.VHost, def.Destination) == nil:
		missing = reply.Exchange(e.VHost, def.Destination)
	case !def.ToExchange && vp.queue(def.Destination) == nil:
		missing = reply.Queue(e.VHost, def.Destination)
	default:
		if vp.existing == nil || !vp.existing.Bound(def) {
			p.add(change{label: e.Label, cost: cost, make: func(edit *vhost.Edit) error { return edit.Bind(e.VHost, def) }})
		}
		return vhost.CheckBindingKey(source, def)
	}
	if e.Optional {
		p.skip(e.Label, "there is no %s", missing)
		return nil
	}
	if !vhost.Reserved(missing) {
		return reply.NotFound.Errorf("no %s", missing)
	}
	p.skip(e.Label, "%s has the reserved prefix 'amq.' and does not exist", missing)
	return nil
}
