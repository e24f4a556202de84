package vhost

import (
	"errors"

	"github.com/settmq/settmq/exchange"
	"github.com/settmq/settmq/internal/queue"
	"github.com/settmq/settmq/internal/reply"
)

// These are the rules of a declare for a definition that is not made yet, so that many can
// be checked before any is made. Each Draft cleans the names in def, and returns what it
// counts for in the quota.

// DraftExchange checks an exchange.
func DraftExchange(def *exchange.Definition) (cost int64, err error) {
	def.Name = withoutNewlines(def.Name)
	return exchangeCost(def), errors.Join(checkSize(def.Arguments, def.Name), exchange.ValidateDefinition(*def))
}

// DraftQueue checks a queue, and gives it the vhost's default type.
func (m *Metadata) DraftQueue(def *queue.Definition) (cost int64, err error) {
	def.Name = withoutNewlines(def.Name)
	def.Arguments = m.typed(def)
	return queueCost(def), errors.Join(CheckName(def.Name), checkSize(def.Arguments), def.Validate())
}

// DraftBinding checks the ends of a binding; CheckBindingKey does the rest. The binding
// that every queue has from the default exchange costs nothing.
func DraftBinding(def *BindingDefinition) (cost int64, err error) {
	def.Source, def.Destination = withoutNewlines(def.Source), withoutNewlines(def.Destination)
	switch {
	case def.Source == "" && !def.ToExchange && def.Key == def.Destination:
		return 0, nil
	case def.Source == "" || (def.ToExchange && def.Destination == ""):
		return 0, checkNotDefault("")
	}
	return bindingCost(def.Key, def.Arguments), nil
}

// CheckBindingKey checks a binding's key and arguments against its source.
func CheckBindingKey(source *exchange.Definition, def BindingDefinition) error {
	return errors.Join(checkSize(def.Arguments, def.Key), exchange.ValidateBinding(source.Matching(), def.Key, def.Arguments))
}

// Reserved reports whether a name is one that only the broker gives.
func Reserved(r reply.Resource) bool { return checkNotReserved(r) != nil }

// EquivalentExchange checks that a second declaration asks for the exchange that there is.
func EquivalentExchange(vhost string, again, current *exchange.Definition) error {
	return equivalentExchange(reply.Exchange(vhost, again.Name), again, current)
}

// BuiltInExchange returns the exchange of that name that a new vhost has, or nil.
func BuiltInExchange(vhost, name string) *exchange.Definition {
	for _, def := range builtInExchanges(vhost) {
		if def.Name == name {
			def.Durable = true
			return &def
		}
	}
	return nil
}

// CheckQueueCount refuses def as one more queue in a vhost that has so many.
func (m *Metadata) CheckQueueCount(def *queue.Definition, queues int) error {
	if limit, limited := limitOf(m.Limits, MaxQueues); limited && queues >= limit {
		return errQueueLimit(def.VHost, def.Name, limit)
	}
	return nil
}

// QueueCount returns how many queues count against the vhost's limit.
func (v *VHost) QueueCount() int {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.queueCount()
}

// Bound reports whether there is a binding equal to def.
func (v *VHost) Bound(def BindingDefinition) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.bound(def)
}
