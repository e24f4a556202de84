package exchange

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/selector"
)

// Destination is where a binding leads: a queue or an exchange, with the other
// field left zero.
type Destination[Q comparable] struct {
	Queue    Q
	Exchange *Exchange[Q]
}

// Binding is a binding of a Table. Only its ID may be changed.
type Binding[Q comparable] struct {
	Source      *Exchange[Q]
	Destination Destination[Q]
	Key         string
	Arguments   field.Table
	// ID is for the caller's use.
	ID uint64

	selector *sharedSelector // or nil
	// Its places in Source.outgoing and in the table's incoming list.
	outgoingAt, incomingAt int
	// destinationSerial is shared by exactly the bindings to one destination.
	destinationSerial uint64
}

// identity is what makes two bindings the same one.
type identity[Q comparable] struct {
	source         *Exchange[Q]
	destination    Destination[Q]
	key, arguments string
}

// Table holds the exchanges and bindings of one virtual host. It keeps the
// strings and arguments it is given, so they must not alias a reused buffer.
type Table[Q comparable] struct {
	// Now gives selectors the time. The caller may replace it before the first route.
	Now func() clock.Time

	lookup    func(name string) (Q, bool)
	queueName func(Q) string
	exchanges map[string]*Exchange[Q]
	bindings  map[identity[Q]]*Binding[Q]
	incoming  map[Destination[Q]][]*Binding[Q] // holds no empty list
	// gone is the deleted queues and exchanges that still have bindings; see Sweep.
	gone []Destination[Q]
	// version grows with every change that can alter a route. That also makes
	// it the source of serial numbers.
	version uint64

	selectors selectors
}

// NewTable returns a table that holds only the default exchange, "", which
// routes to the queue that lookup finds for a key. name is lookup's inverse: a
// consistent hash needs it to choose the same queues after a restart.
func NewTable[Q comparable](lookup func(name string) (Q, bool), name func(Q) string) *Table[Q] {
	t := &Table[Q]{
		Now:       func() clock.Time { return 0 },
		lookup:    lookup,
		queueName: name,
		exchanges: make(map[string]*Exchange[Q]),
		bindings:  make(map[identity[Q]]*Binding[Q]),
		incoming:  make(map[Destination[Q]][]*Binding[Q]),
	}
	t.exchanges[""] = &Exchange[Q]{Definition: Definition{Type: typeDirect, Durable: true}, table: t}
	return t
}

// Get returns the named exchange, or nil.
func (t *Table[Q]) Get(name string) *Exchange[Q] { return t.exchanges[name] }

// All returns every exchange, the default one included, in no particular order.
func (t *Table[Q]) All() iter.Seq[*Exchange[Q]] { return maps.Values(t.exchanges) }

// BindingsTo returns the bindings that lead to dest, in no particular order and
// without the default exchange's implicit one. The table must not change during
// the iteration.
func (t *Table[Q]) BindingsTo(dest Destination[Q]) iter.Seq[*Binding[Q]] {
	return slices.Values(t.incoming[dest])
}

// Add adds an exchange. It fails if the name is taken, or as ValidateDefinition
// does.
func (t *Table[Q]) Add(def Definition) (*Exchange[Q], error) {
	if t.exchanges[def.Name] != nil {
		return nil, fmt.Errorf("exchange '%s' already exists", def.Name)
	}
	index, reads, err := newIndex[*Binding[Q]](def)
	if err != nil {
		return nil, err
	}
	x := &Exchange[Q]{Definition: def, table: t, serial: t.version, index: index, reads: reads, sifts: def.Deduplicates()}
	x.SetAlternate("", false)
	t.exchanges[def.Name] = x
	t.version++
	return x, nil
}

// Bind adds a binding, or returns the one that has the same source, destination
// and key, and equal arguments. It fails as ValidateBinding does, if either end is
// the default exchange or a deleted one, or if the table has too many selectors.
func (t *Table[Q]) Bind(source *Exchange[Q], dest Destination[Q], key string, arguments field.Table) (b *Binding[Q], created bool, err error) {
	s, err := selectorOf(source.Matching(), arguments)
	if err == nil {
		err = t.selectors.check(s)
	}
	if err != nil {
		return nil, false, err
	}
	return t.bind(source, dest, key, arguments, s)
}

// Restore is Bind for a binding that was stored. Release 0.1.0 kept any x-selector unread,
// so one that is not valid is returned as ignored, and its binding passes what it always has.
func (t *Table[Q]) Restore(source *Exchange[Q], dest Destination[Q], key string, arguments field.Table) (b *Binding[Q], created bool, ignored, err error) {
	s, ignored := selectorOf(source.Matching(), arguments)
	b, created, err = t.bind(source, dest, key, arguments, s)
	return b, created, ignored, err
}

func (t *Table[Q]) bind(source *Exchange[Q], dest Destination[Q], key string, arguments field.Table, s *selector.Selector) (b *Binding[Q], created bool, err error) {
	if !t.bindable(source) || dest.Exchange != nil && !t.bindable(dest.Exchange) {
		return nil, false, errors.New("the default exchange and deleted ones cannot be bound")
	}
	if err := validateMatching(source.Matching(), key, arguments); err != nil {
		return nil, false, err
	}
	id := identity[Q]{source, dest, key, arguments.Canonical()}
	if b := t.bindings[id]; b != nil {
		return b, false, nil
	}
	b = &Binding[Q]{
		Source: source, Destination: dest, Key: key, Arguments: arguments,
		outgoingAt: len(source.outgoing), incomingAt: len(t.incoming[dest]),
		destinationSerial: t.version,
	}
	if others := t.incoming[dest]; len(others) > 0 {
		b.destinationSerial = others[0].destinationSerial
	}
	if s != nil {
		b.selector = t.selectors.add(s, t.version)
		source.selecting++
	}
	t.bindings[id] = b
	source.outgoing = append(source.outgoing, b)
	t.incoming[dest] = append(t.incoming[dest], b)
	source.index.Add(t.indexed(b))
	if binding.Filter(key, arguments) != "" {
		source.reads = max(source.reads, readsProperties) // several topics have one key
	}
	t.version++
	return b, true, nil
}

func (t *Table[Q]) bindable(x *Exchange[Q]) bool {
	return x.Name != "" && t.exchanges[x.Name] == x
}

func (t *Table[Q]) indexed(b *Binding[Q]) binding.Binding[*Binding[Q]] {
	entry := binding.Binding[*Binding[Q]]{Key: b.Key, Arguments: b.Arguments, Value: b}
	if b.selector != nil {
		entry.Arguments = b.Arguments.Without(selector.Argument) // all-with-x would take it for a header
	}
	if matching := b.Source.Matching(); matching != typeConsistentHash && matching != typeModulusHash {
		return entry
	}
	// A queue and an exchange may share a name.
	if x := b.Destination.Exchange; x != nil {
		entry.Destination = "exchange " + x.Name
	} else {
		entry.Destination = "queue " + t.queueName(b.Destination.Queue)
	}
	return entry
}

// Bound reports whether a binding exists.
func (t *Table[Q]) Bound(source *Exchange[Q], dest Destination[Q], key string, arguments field.Table) bool {
	return t.bindings[identity[Q]{source, dest, key, arguments.Canonical()}] != nil
}
