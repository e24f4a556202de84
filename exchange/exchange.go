// Package exchange owns the exchange types, the exchanges and bindings of one
// virtual host, and the walk from a message to its queues.
//
// It is generic over the queue type, takes no locks and stores nothing. Any
// number of goroutines may read a Table and route through it at once, each with
// its own Router, but a change must run alone. Names, permissions and
// durability are the caller's concern.
package exchange

import (
	"iter"
	"slices"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/field"
)

// Definition is what exchange.declare says about an exchange.
type Definition struct {
	Name, Type                    string
	Durable, AutoDelete, Internal bool
	Arguments                     field.Table
}

// Exchange is an exchange of a Table. Its Definition must not be changed.
type Exchange[Q comparable] struct {
	Definition
	// ID is for the caller's use.
	ID uint64
	// Delay is where a delayed exchange sends a message that is not due yet. The
	// caller sets it before the first route.
	Delay Q
	// Cache stands for the keys that a deduplicating exchange has seen. The caller
	// sets it likewise.
	Cache Q

	table     *Table[Q]
	serial    uint64
	index     binding.Index[*Binding[Q]] // nil for the default exchange
	reads     reads
	sifts     bool // it Deduplicates
	outgoing  []*Binding[Q]
	selecting int // how many of those have selectors
	alternate string
	// hasAlternate tells an alternate named "" from none.
	hasAlternate bool
}

const alternateArgument = "alternate-exchange"

// SetAlternate puts the named exchange in place of the alternate-exchange
// argument. With ok false, the argument applies again, if there is one.
func (x *Exchange[Q]) SetAlternate(name string, ok bool) {
	if !ok {
		v, _ := x.Arguments.Get(alternateArgument)
		name, ok = v.AsString()
	}
	x.alternate, x.hasAlternate = name, ok
	x.table.version++
}

// Bindings returns the bindings whose source is x, in no particular order. The
// table must not change during the iteration.
func (x *Exchange[Q]) Bindings() iter.Seq[*Binding[Q]] { return slices.Values(x.outgoing) }

// BindingCount returns the number of bindings whose source is x.
func (x *Exchange[Q]) BindingCount() int { return len(x.outgoing) }
