package exchange

import (
	"slices"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/field"
)

// StepBindings is how many bindings one call removes. The rest are left to Sweep.
const StepBindings = 2048

// Removed lists everything that a change took out of a Table.
type Removed[Q comparable] struct {
	Bindings  []*Binding[Q]
	Exchanges []*Exchange[Q]
}

// Unbind removes a binding, if it exists.
//
// Here and in Delete and DeleteQueue, an auto-delete exchange goes with its
// last outgoing binding, and takes the bindings that lead to it along.
func (t *Table[Q]) Unbind(source *Exchange[Q], dest Destination[Q], key string, arguments field.Table) Removed[Q] {
	var removed Removed[Q]
	if b := t.bindings[identity[Q]{source, dest, key, arguments.Canonical()}]; b != nil {
		t.unbind(b, &removed)
		t.cascade(&removed)
	}
	return removed
}

// Delete removes an exchange and the bindings from and to it. The exchange is
// the first in the result. The default exchange is never removed.
func (t *Table[Q]) Delete(x *Exchange[Q]) Removed[Q] {
	var removed Removed[Q]
	if t.bindable(x) {
		t.drop(x, &removed)
		t.cascade(&removed)
	}
	return removed
}

// DeleteQueue removes the bindings that lead to q.
func (t *Table[Q]) DeleteQueue(q Q) Removed[Q] {
	var removed Removed[Q]
	t.gone = append(t.gone, Destination[Q]{Queue: q})
	t.cascade(&removed)
	return removed
}

// Sweeping reports whether a deleted queue or exchange still has bindings. They
// route as if it had been deleted a moment later.
func (t *Table[Q]) Sweeping() bool { return len(t.gone) > 0 }

// Sweep removes more of those bindings.
func (t *Table[Q]) Sweep() Removed[Q] {
	var removed Removed[Q]
	t.cascade(&removed)
	return removed
}

// drop takes x's name out of the table, and leaves its bindings to cascade.
func (t *Table[Q]) drop(x *Exchange[Q], removed *Removed[Q]) {
	delete(t.exchanges, x.Name)
	// Routes through x now end there, and its index need not be kept in step.
	x.index, x.hasAlternate = binding.NewFanout[*Binding[Q]](), false
	removed.Exchanges = append(removed.Exchanges, x)
	t.gone = append(t.gone, Destination[Q]{Exchange: x})
	t.version++
}

// cascade removes the bindings of what is gone, which may drop more exchanges. The
// latest goes first, so a small delete is whole at once even behind a large one.
func (t *Table[Q]) cascade(removed *Removed[Q]) {
	for len(t.gone) > 0 {
		last := len(t.gone) - 1
		bindings := t.incoming[t.gone[last]]
		if x := t.gone[last].Exchange; x != nil && len(x.outgoing) > 0 {
			bindings = x.outgoing
		}
		switch {
		case len(bindings) == 0:
			t.gone = slices.Delete(t.gone, last, last+1)
		case len(removed.Bindings) == StepBindings:
			return
		default:
			t.unbind(bindings[len(bindings)-1], removed)
		}
	}
}

func (t *Table[Q]) unbind(b *Binding[Q], removed *Removed[Q]) {
	source, dest := b.Source, b.Destination
	delete(t.bindings, identity[Q]{source, dest, b.Key, b.Arguments.Canonical()})

	var moved *Binding[Q]
	source.outgoing, moved = swapOut(source.outgoing, b.outgoingAt)
	moved.outgoingAt = b.outgoingAt
	t.incoming[dest], moved = swapOut(t.incoming[dest], b.incomingAt)
	moved.incomingAt = b.incomingAt
	if len(t.incoming[dest]) == 0 {
		delete(t.incoming, dest)
	}
	if b.selector != nil {
		t.selectors.remove(b.selector)
		source.selecting--
	}
	removed.Bindings = append(removed.Bindings, b)
	t.version++

	if t.bindable(source) {
		source.index.Remove(t.indexed(b))
		if source.AutoDelete && len(source.outgoing) == 0 {
			t.drop(source, removed)
		}
	}
}

// swapOut removes list[i] by moving the last item there, and returns that item.
func swapOut[T any](list []*T, i int) (rest []*T, moved *T) {
	last := len(list) - 1
	moved = list[last]
	list[i] = moved
	list[last] = nil
	return list[:last], moved
}
