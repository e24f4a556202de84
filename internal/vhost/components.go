package vhost

import (
	"cmp"
	"maps"
	"slices"

	"github.com/settmq/settmq/internal/commit"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/quota"
	"github.com/settmq/settmq/internal/reply"
)

// ComponentParameter is a parameter that a vhost keeps for a component above the core, such as
// a shovel. Whoever puts one has checked its value. One that a vhost has handed out never changes.
type ComponentParameter struct {
	Component, Name string
	// Owner is the user under whose rights it acts on this broker. Empty is an operator.
	Owner string
	Value field.Value

	id uint64
}

type componentKey struct{ component, name string }

// componentBytes is what a parameter counts for beyond its text: about a link's goroutines and buffers.
const componentBytes = 64 << 10

func (p *ComponentParameter) table() field.Table { return field.Table{{Name: "value", Value: p.Value}} }

// Draft checks the parameter's size, and returns what it counts for in the quota.
func (p *ComponentParameter) Draft() (cost int64, err error) {
	return p.cost(), cmp.Or(CheckName(p.Name), checkSize(p.table(), p.Owner), p.table().Check())
}

func (p *ComponentParameter) cost() int64 { return componentBytes + quota.Size(p.table(), p.Name) }

// ComponentParameters returns the vhost's, by component and name.
func (v *VHost) ComponentParameters() []*ComponentParameter {
	v.mu.RLock()
	all := slices.Collect(maps.Values(v.components))
	v.mu.RUnlock()
	slices.SortFunc(all, func(a, b *ComponentParameter) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// ComponentParameter returns the named one, or nil.
func (v *VHost) ComponentParameter(component, name string) *ComponentParameter {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.components[componentKey{component, name}]
}

// PutComponentParameter creates or replaces a parameter.
func (v *VHost) PutComponentParameter(p ComponentParameter) (created bool, err error) {
	cost, err := p.Draft()
	if err != nil {
		return false, err
	}
	if old := v.ComponentParameter(p.Component, p.Name); old != nil {
		cost -= old.cost()
	}
	if client := v.tenant.NewClient(); cost > 0 {
		if err := client.Check(quota.Topology, cost, "add the "+p.Component+" '"+p.Name+"'"); err != nil {
			return false, err
		}
	}
	err = v.operate(func(*queue.Op) error {
		created = v.putComponent(p)
		return nil
	})
	return created, err
}

// PutComponentParameter creates or replaces a parameter that has passed Draft.
func (e *Edit) PutComponentParameter(vhost string, p ComponentParameter) error {
	return e.in(vhost, func(v *VHost) error {
		v.putComponent(p)
		e.report(func(a Audit) { a.ComponentParameter("parameter.set", vhost, p.Component, p.Name) })
		return nil
	})
}

// ComponentParameter tells of a change to one, without its value, which may hold a password.
func (a Audit) ComponentParameter(change, vhost, component, name string) {
	a.note(change, textField("component", component), textField("name", name), textField("vhost", vhost))
}

func (v *VHost) putComponent(p ComponentParameter) (created bool) {
	old := v.components[componentKey{p.Component, p.Name}]
	if old != nil {
		p.id = old.id
		v.tenant.Add(quota.Topology, -old.cost())
	} else {
		p.id = v.registry.ids.next()
	}
	v.addComponent(&p)
	v.put(commit.KindComponent, p.id, textField("component", p.Component), textField("name", p.Name),
		textField("owner", p.Owner), argumentsField(p.table()))
	return old == nil
}

func (v *VHost) loadComponent(_ *queue.Op, id uint64, rec record, t field.Table) error {
	value, _ := t.Get("value")
	v.addComponent(&ComponentParameter{Component: rec.text("component"), Name: rec.text("name"), Owner: rec.text("owner"), Value: value, id: id})
	return nil
}

func (v *VHost) addComponent(p *ComponentParameter) {
	if v.components == nil {
		v.components = map[componentKey]*ComponentParameter{}
	}
	v.components[componentKey{p.Component, p.Name}] = p
	v.tenant.Add(quota.Topology, p.cost())
	v.revise()
}

// DeleteComponentParameter deletes a parameter. With only set, it leaves any other of that name.
func (v *VHost) DeleteComponentParameter(component, name string, only *ComponentParameter) error {
	return v.operate(func(*queue.Op) error {
		p := v.components[componentKey{component, name}]
		if p == nil || (only != nil && p != only) {
			return reply.NotFound.Errorf("no %s '%s' in vhost '%s'", component, name, v.Name)
		}
		v.deleteComponent(p)
		return nil
	})
}

func (v *VHost) deleteComponent(p *ComponentParameter) {
	v.revise()
	delete(v.components, componentKey{p.Component, p.Name})
	v.tenant.Add(quota.Topology, -p.cost())
	v.unput(commit.KindComponent, p.id)
}

// revise notes a change that may bear on the vhost's components. The vhost is locked.
func (v *VHost) revise() {
	if len(v.components) == 0 {
		return
	}
	v.revision.Add(1)
	select {
	case v.registry.revised <- struct{}{}:
	default:
	}
}

// Revision grows with each change to the vhost's component parameters and, while it has any,
// to its policies, exchanges, queues and bindings.
func (v *VHost) Revision() uint64 { return v.revision.Load() }

// Revised tells its one receiver that the Revision of some vhost has grown.
func (r *Registry) Revised() <-chan struct{} { return r.revised }
