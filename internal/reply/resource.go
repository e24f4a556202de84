package reply

import (
	"fmt"

	"github.com/settmq/settmq/internal/field"
)

// Resource names a queue or an exchange the way reply texts do.
type Resource struct{ Kind, Name, VHost string }

// Queue names a queue.
func Queue(vhost, name string) Resource { return Resource{"queue", name, vhost} }

// Exchange names an exchange.
func Exchange(vhost, name string) Resource { return Resource{"exchange", name, vhost} }

func (r Resource) String() string {
	return r.Kind + " '" + r.Name + "' in vhost '" + r.VHost + "'"
}

// Inequivalent refuses a second declaration that differs in a property.
func (r Resource) Inequivalent(property string, received, current any) error {
	return r.differs(property, fmt.Sprintf("'%v'", received), fmt.Sprintf("'%v'", current))
}

// SameArgument refuses a second declaration that differs in an argument.
func (r Resource) SameArgument(name string, received, current field.Table) error {
	a, hasA := received.Get(name)
	b, hasB := current.Get(name)
	typed := func(v field.Value) string { return fmt.Sprintf("the value '%v' of type '%s'", v, v.TypeName()) }
	switch {
	case hasA && hasB && !a.Equal(b):
		return r.Inequivalent(name, a, b)
	case hasA && !hasB:
		return r.differs(name, typed(a), "none")
	case hasB && !hasA:
		return r.differs(name, "none", typed(b))
	}
	return nil
}

func (r Resource) differs(name, received, current string) error {
	return PreconditionFailed.Errorf("inequivalent arg '%s' for %s: received %s but current is %s", name, r, received, current)
}
