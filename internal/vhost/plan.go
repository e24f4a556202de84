package vhost

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// plan is an import that has been checked against the broker's state, under
// the locks that keep that state as it is. Carrying it out cannot fail.
type plan struct {
	registry *Registry
	vhosts   map[string]*vhostPlan
	users    map[string]*auth.User
	skipped  []Skipped
	cost     int64 // of what is new
}

type vhostPlan struct {
	existing  *VHost // locked; nil for a new one
	metadata  Metadata
	policies  []Policy
	exchanges map[string]*exchange.Definition // the new ones
	queues    map[string]*queue.Definition
	room      int // for queues, once the first is planned
	bindings  []BindingDefinition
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

// vhost locks a vhost on first use. Only an import holds two, and it holds the
// registry's lock too.
func (p *plan) vhost(name string) *vhostPlan {
	if v := p.registry.vhosts[name]; v != nil && p.vhosts[name] == nil {
		v.mu.Lock()
		p.vhosts[name] = newVHostPlan(v, v.metadata)
	}
	return p.vhosts[name]
}

func newVHostPlan(existing *VHost, m Metadata) *vhostPlan {
	return &vhostPlan{existing: existing, metadata: m, exchanges: map[string]*exchange.Definition{}, queues: map[string]*queue.Definition{}}
}

func (p *plan) unlock() {
	for _, vp := range p.vhosts {
		if vp.existing != nil {
			vp.existing.mu.Unlock()
		}
	}
}

func (p *plan) skip(label, format string, args ...any) {
	p.skipped = append(p.skipped, Skipped{label, fmt.Sprintf(format, args...)})
}

func (p *plan) addVHost(e *Entry[Metadata]) error {
	if err := errors.Join(checkName(e.VHost), e.Value.validate()); err != nil {
		return err
	}
	vp := p.vhost(e.VHost)
	if vp == nil {
		p.vhosts[e.VHost] = newVHostPlan(nil, e.Value)
		return nil
	}
	old := vp.metadata
	vp.metadata = e.Value
	vp.metadata.Protected = old.Protected || e.Value.Protected
	if e.Value.Limits == nil {
		vp.metadata.Limits = old.Limits
	}
	return nil
}

func (vp *vhostPlan) setLimits(e *Entry[map[string]int64]) error {
	vp.metadata.Limits = e.Value
	return vp.metadata.validate()
}

// user returns the plan's own copy of a user, or nil.
func (p *plan) user(name string, create bool) *auth.User {
	if p.users[name] == nil {
		if u, exists := p.registry.Users.Draft(name); exists || create {
			p.users[name] = u
		}
	}
	return p.users[name]
}

func (p *plan) changeUser(e *Entry[UserChange]) error {
	u := p.user(e.Value.Name, e.Value.Create)
	switch {
	case u == nil:
		return reply.NotFound.Errorf("user '%s' not found", e.Value.Name)
	case !e.Value.Create && p.vhost(e.VHost) == nil:
		return errNoVHost(e.VHost)
	}
	e.Value.Apply(u)
	return checkName(u.Name)
}

func (p *plan) finishUsers(creator string) error {
	for name, vp := range p.vhosts {
		if vp.existing != nil {
			continue
		}
		if u := p.user(creator, false); u != nil {
			if _, given := u.Permissions[name]; !given {
				u.Permissions[name] = auth.FullPermission()
			}
		}
	}
	for name, u := range p.users {
		if value, err := json.Marshal(u); err != nil || len(value) > commit.MaxRecordBytes {
			return reply.PreconditionFailed.Errorf("user '%s' would take %d bytes, and the limit is %d", name, len(value), commit.MaxRecordBytes)
		}
	}
	return p.registry.Users.CheckChanges(p.users)
}

func (vp *vhostPlan) addPolicy(e *Entry[Policy]) error {
	vp.policies = append(vp.policies, e.Value)
	return e.Value.validate()
}

func (vp *vhostPlan) exchange(vhost, name string) *exchange.Definition {
	if vp.existing != nil {
		if x := vp.existing.exchanges.Get(name); x != nil {
			return &x.Definition
		}
	} else if i := slices.IndexFunc(builtInExchanges(vhost), func(d exchange.Definition) bool { return d.Name == name }); i >= 0 {
		def := builtInExchanges(vhost)[i]
		def.Durable = true
		return &def
	}
	return vp.exchanges[name]
}

func (vp *vhostPlan) queue(name string) *queue.Definition {
	if vp.existing != nil && vp.existing.queues[name] != nil {
		return &vp.existing.queues[name].Definition
	}
	return vp.queues[name]
}

func (p *plan) addExchange(vp *vhostPlan, e *Entry[exchange.Definition]) error {
	def := e.Value
	def.Name = withoutNewlines(def.Name)
	r := reply.Exchange(e.VHost, def.Name)
	if err := errors.Join(checkSize(def.Arguments, def.Name), exchange.ValidateDefinition(def)); err != nil {
		return err
	}
	switch current := vp.exchange(e.VHost, def.Name); {
	case def.Name == "":
	case current != nil:
		if err := equivalentExchange(r, &def, current); err != nil {
			p.skip(e.Label, "the exchange exists and was left as it is: %s", reply.From(err).Detail)
		}
	case checkNotReserved(r) != nil:
		p.skip(e.Label, "%s has the reserved prefix 'amq.'", r)
	default:
		vp.exchanges[def.Name] = &def
		p.cost += exchangeCost(&def)
	}
	return nil
}

func (p *plan) addQueue(vp *vhostPlan, e *Entry[queue.Definition]) error {
	def := e.Value
	def.VHost, def.Name = e.VHost, withoutNewlines(def.Name)
	def.Arguments = vp.metadata.typed(&def)
	if err := errors.Join(checkName(def.Name), checkSize(def.Arguments), def.Validate()); err != nil {
		return err
	}
	if current := vp.queue(def.Name); current != nil {
		if err := current.Equivalent(&def); err != nil {
			p.skip(e.Label, "the queue exists and was left as it is: %s", reply.From(err).Detail)
		}
		return nil
	}
	if checkNotReserved(def.Resource()) != nil {
		p.skip(e.Label, "%s has the reserved prefix 'amq.'", def.Resource())
		return nil
	}
	if limit, limited := limitOf(vp.metadata.Limits, MaxQueues); limited {
		if len(vp.queues) == 0 {
			vp.room = limit
			if vp.existing != nil {
				vp.room -= vp.existing.queueCount()
			}
		}
		if len(vp.queues) >= vp.room {
			return errQueueLimit(e.VHost, def.Name, limit)
		}
	}
	vp.queues[def.Name] = &def
	p.cost += queueCost(&def)
	return nil
}

func (p *plan) addBinding(vp *vhostPlan, e *Entry[BindingDefinition]) error {
	def := e.Value
	def.Source, def.Destination = withoutNewlines(def.Source), withoutNewlines(def.Destination)
	if def.Source == "" && !def.ToExchange && def.Key == def.Destination {
		return nil // every queue has this one
	}
	if def.Source == "" || (def.ToExchange && def.Destination == "") {
		return checkNotDefault("")
	}
	source := vp.exchange(e.VHost, def.Source)
	var missing reply.Resource
	switch {
	case source == nil:
		missing = reply.Exchange(e.VHost, def.Source)
	case def.ToExchange && vp.exchange(e.VHost, def.Destination) == nil:
		missing = reply.Exchange(e.VHost, def.Destination)
	case !def.ToExchange && vp.queue(def.Destination) == nil:
		missing = reply.Queue(e.VHost, def.Destination)
	default:
		vp.bindings = append(vp.bindings, def)
		if vp.existing == nil || !vp.existing.bound(def) {
			p.cost += bindingCost(def.Key, def.Arguments)
		}
		return errors.Join(checkSize(def.Arguments, def.Key), exchange.ValidateBinding(source.Matching(), def.Key, def.Arguments))
	}
	if e.Optional {
		p.skip(e.Label, "there is no %s", missing)
		return nil
	}
	if checkNotReserved(missing) == nil {
		return reply.NotFound.Errorf("no %s", missing)
	}
	p.skip(e.Label, "%s has the reserved prefix 'amq.' and does not exist", missing)
	return nil
}

// carryOut returns an error only if the checks have missed something. Policies are
// applied afterwards.
func (p *plan) carryOut(op *queue.Op) (err error) {
	r := p.registry
	for _, name := range slices.Sorted(maps.Keys(p.vhosts)) {
		vp := p.vhosts[name]
		if vp.existing == nil {
			vp.existing = r.addVHost(name, vp.metadata)
			vp.existing.mu.Lock()
		}
		err = errors.Join(err, vp.carryOut(op))
	}
	err = errors.Join(err, r.Users.Put(p.users))
	for name := range p.users {
		r.eachClientOf(name, Client.Recheck)
	}
	return err
}

func (vp *vhostPlan) carryOut(op *queue.Op) (err error) {
	v := vp.existing
	v.metadata = vp.metadata
	v.store()
	for _, p := range vp.policies {
		v.putPolicy(p)
	}
	for _, name := range slices.Sorted(maps.Keys(vp.exchanges)) {
		err = errors.Join(err, v.addExchange(op, *vp.exchanges[name], nil))
	}
	for _, name := range slices.Sorted(maps.Keys(vp.queues)) {
		_, failed := v.addQueue(op, *vp.queues[name], nil)
		err = errors.Join(err, failed)
	}
	for _, def := range vp.bindings {
		source, dest, failed := v.ends(def)
		if failed == nil {
			failed = v.bind(source, dest, def)
		}
		err = errors.Join(err, failed)
	}
	return err
}
