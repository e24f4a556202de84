package field

import (
	"math"
	"slices"
	"strings"
)

// Equal reports whether two values mean the same. Widths do not matter, a byte
// array equals a string of the same bytes, and tables may differ in order. An
// integer never equals a float.
func (v Value) Equal(w Value) bool {
	v, w = v.widest(), w.widest()
	switch {
	case v.kind != w.kind:
		return false
	case v.kind == KindArray:
		return slices.EqualFunc(v.array, w.array, Value.Equal)
	case v.kind == KindTable:
		return v.table.Equal(w.table)
	}
	return v.bits == w.bits && v.text == w.text
}

// Equal reports whether two tables hold equal values under the same names, in
// any order.
func (t Table) Equal(u Table) bool {
	return len(t) == len(u) && slices.EqualFunc(t.sorted(), u.sorted(), func(a, b Field) bool {
		return a.Name == b.Name && a.Value.Equal(b.Value)
	})
}

// Canonical returns a binary string that two tables share exactly when they
// are Equal. It is empty for an empty table.
func (t Table) Canonical() string {
	return string(Append(nil, Nested(t).canonical().table))
}

func (v Value) canonical() Value {
	v = v.widest()
	v.array, v.table = slices.Clone(v.array), v.table.sorted()
	for i := range v.array {
		v.array[i] = v.array[i].canonical()
	}
	for i := range v.table {
		v.table[i].Value = v.table[i].Value.canonical()
	}
	return v
}

// sorted is stable, since the order of fields with one name has a meaning.
func (t Table) sorted() Table {
	t = slices.Clone(t)
	slices.SortStableFunc(t, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return t
}

// widest maps all the spellings of one scalar to the same Value.
func (v Value) widest() Value {
	if n, ok := v.AsInt(); ok {
		return Int(n)
	}
	if f, ok := v.AsFloat(); ok {
		switch {
		case f == 0: // also negative zero
			return Float(0)
		case math.IsNaN(f):
			return Float(math.NaN())
		}
		return Float(f)
	}
	switch v.kind {
	case KindBool:
		return Bool(v.bits != 0)
	case KindBytes:
		return String(v.text)
	}
	return v
}
