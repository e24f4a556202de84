package definitions

import (
	"fmt"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/shovel/spec"
)

// ComponentValue returns the value of a shovel, an upstream, a set of those or a live move. It is
// yet to be checked. No fault repeats it, since it may hold a password.
func (o *Object) ComponentValue(component string) field.Value {
	o.Require("value")
	if o.err != nil {
		return field.Void()
	}
	raw := o.Raw("value")
	if component != spec.SetComponent {
		raw = o.object("value")
	}
	err := CheckValues(CountValues(raw))
	var v field.Value
	if err == nil {
		v, err = valueOf(raw)
	}
	if err != nil {
		o.Fail(fmt.Errorf("value: %w", err))
	}
	return v
}

// readComponent gives one that names no owner an operator's rights, as RabbitMQ does to all.
// It leaves out one that is not valid here, since it may be so in some release of RabbitMQ.
func (p *parser) readComponent(o *Object, in, component, name string) {
	parameter := session.ComponentParameter{Component: component, Name: name, Owner: o.Text("owner"), Value: o.ComponentValue(component)}
	if _, err := spec.Check(component, in, parameter.Value); err != nil {
		p.skip("%s '%s' in vhost '%s': %v", component, name, in, err)
		return
	}
	p.Components = append(p.Components, entry(p, in, parameter))
}

// ComponentMap returns the definition of a parameter, with its passwords.
func ComponentMap(in string, p *session.ComponentParameter) Map {
	return Map{"vhost": in, "component": p.Component, "name": p.Name, "value": plain(p.Value)}
}

// exportedParameters leaves out a live move, which no copy of the broker is to take part in.
func exportedParameters(v *session.VHost) []Map {
	all := ParameterMaps(v)
	for _, p := range v.ComponentParameters() {
		if p.Component == spec.MoveComponent {
			continue
		}
		m := ComponentMap(v.Name, p)
		if p.Owner != "" {
			m["owner"] = p.Owner // which RabbitMQ passes over
		}
		all = append(all, m)
	}
	return all
}
