package wire10

import (
	"fmt"

	"github.com/settmq/settmq/internal/message"
)

// Optional is a field that may be absent.
type Optional[T any] = message.Optional[T]

// Items walks a list, an array, or the keys and values of a map in turn. Past the end, and
// after a fault, every item is null.
type Items struct {
	rest   []byte
	left   uint32
	read   int
	shared Value // the constructor of an array's elements
	err    error
}

// Items returns what v contains, which is nothing unless it is a list, a map or an array.
func (v Value) Items() (it Items) {
	if v.code < codeList8 {
		return it
	}
	n := width(v.code)
	if len(v.data) < n {
		return Items{err: errShort}
	}
	it.left, it.rest = uint32(number(v.data[:n])), v.data[n:]
	if v.Type() == Array && (it.left > 0 || len(it.rest) > 0) {
		if it.rest, it.err = it.shared.cutConstructor(it.rest); it.err != nil {
			it.left = 0
		}
	}
	return it
}

// More reports whether an item is left.
func (it *Items) More() bool { return it.left > 0 }

// Err returns the first fault that was met.
func (it *Items) Err() error { return it.err }

// Next returns the next item.
func (it *Items) Next() (v Value) {
	if it.left == 0 {
		return v
	}
	it.left--
	it.read++
	var err error
	if it.shared.code == 0 {
		v, it.rest, err = Cut(it.rest)
	} else {
		v = it.shared
		v.data, it.rest, err = cutData(v.code, it.rest)
	}
	if err != nil {
		it.fail(err)
		return Value{}
	}
	return v
}

func (it *Items) fail(err error) {
	if it.err == nil {
		it.err = err
	}
	it.left = 0
}

// fields returns the fields of a composite type, which is a described list.
func (v Value) fields() Items {
	if v.Type() != List {
		return Items{err: fmt.Errorf("it is a %v, not a list", v.Type())}
	}
	return v.Items()
}

// typed returns the next field, which is of the given type or else null.
func (it *Items) typed(t Type) Value {
	v := it.Next()
	if got := v.Type(); got != t && got != Null {
		it.fail(fmt.Errorf("field %d is a %v, not a %v", it.read, got, t))
		return Value{}
	}
	return v
}

func (it *Items) need(present bool, name string) {
	if !present {
		it.fail(fmt.Errorf("%s is missing", name))
	}
}

func optionalNumber[T uint8 | uint16 | uint32 | uint64](it *Items, t Type) Optional[T] {
	n, ok := it.typed(t).Unsigned()
	return Optional[T]{Value: T(n), Present: ok}
}

func (it *Items) ubyte() Optional[uint8]   { return optionalNumber[uint8](it, Ubyte) }
func (it *Items) ushort() Optional[uint16] { return optionalNumber[uint16](it, Ushort) }
func (it *Items) uint() Optional[uint32]   { return optionalNumber[uint32](it, Uint) }
func (it *Items) bool() bool               { return it.typed(Bool).Bool() }

func (it *Items) mandatoryUint(name string) uint32 {
	n := it.uint()
	it.need(n.Present, name)
	return n.Value
}

func (it *Items) text(t Type) string { return string(it.typed(t).data) }

func (it *Items) skip(n int) {
	for range n {
		it.Next()
	}
}

// finish returns the fault in the fields of what d describes, if there was one.
func (it *Items) finish(d Descriptor) error {
	if it.err != nil {
		return fmt.Errorf("cannot decode %v: %w", d, it.err)
	}
	return nil
}

func or[T any](o Optional[T], otherwise T) T {
	if o.Present {
		return o.Value
	}
	return otherwise
}
