// Package field owns AMQP field tables: their values, their comparison and
// their encoding, with the type letters that RabbitMQ uses.
package field

import (
	"math"
	"strconv"
)

// Kind is the letter that announces a value's type on the wire.
type Kind byte

// The kinds RabbitMQ reads. It also reads 'L', which becomes KindInt64.
const (
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindTimestamp Kind = 'T'
	KindArray     Kind = 'A'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

// Value is one typed value of a table or an array. The zero Value is void.
// A Value shares the slices given to Array and Nested and those returned by
// AsArray and AsTable, so nobody may change them.
type Value struct {
	kind  Kind   // zero for void
	bits  uint64 // a fixed-width value: its wire bytes as a big-endian number
	text  string
	array []Value
	table Table
}

// Bool returns a boolean value.
func Bool(v bool) Value {
	if v {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a 64-bit integer, the one width that every client can read.
func Int(v int64) Value { return Value{kind: KindInt64, bits: uint64(v)} }

// Float returns a double.
func Float(v float64) Value { return Value{kind: KindFloat64, bits: math.Float64bits(v)} }

// String returns a long string.
func String(v string) Value { return Value{kind: KindString, text: v} }

// Bytes returns a byte array holding a copy of v.
func Bytes(v []byte) Value { return Value{kind: KindBytes, text: string(v)} }

// Timestamp returns a time in seconds since the Unix epoch.
func Timestamp(seconds uint64) Value { return Value{kind: KindTimestamp, bits: seconds} }

// Array returns an array of values.
func Array(values ...Value) Value { return Value{kind: KindArray, array: values} }

// Nested returns a table as a value.
func Nested(t Table) Value { return Value{kind: KindTable, table: t} }

// Void returns the value that holds nothing.
func Void() Value { return Value{} }

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.kind == 0 {
		return KindVoid
	}
	return v.kind
}

// AsInt returns an integer of any width.
func (v Value) AsInt() (int64, bool) {
	switch v.kind {
	case KindInt8:
		return int64(int8(v.bits)), true
	case KindInt16:
		return int64(int16(v.bits)), true
	case KindInt32:
		return int64(int32(v.bits)), true
	case KindUint8, KindUint16, KindUint32, KindInt64:
		return int64(v.bits), true
	}
	return 0, false
}

// AsLooseInt returns any kind of number, or one in a string, rounded up. That is how
// clients send the settings of RabbitMQ's plugins.
func (v Value) AsLooseInt() (int64, bool) {
	if n, ok := v.AsInt(); ok {
		return n, true
	}
	f, ok := v.AsFloat()
	if s, isString := v.AsString(); isString {
		var err error
		f, err = strconv.ParseFloat(s, 64)
		ok = err == nil
	}
	if !ok || math.IsNaN(f) {
		return 0, false
	}
	return int64(max(min(math.Ceil(f), 1<<62), -1<<62)), true
}

// AsBool returns a boolean.
func (v Value) AsBool() (value, ok bool) {
	return v.kind == KindBool && v.bits != 0, v.kind == KindBool
}

// AsFloat returns a float or a double. An integer is neither.
func (v Value) AsFloat() (float64, bool) {
	switch v.kind {
	case KindFloat32:
		return float64(math.Float32frombits(uint32(v.bits))), true
	case KindFloat64:
		return math.Float64frombits(v.bits), true
	}
	return 0, false
}

// AsDecimal returns a decimal, which stands for digits divided by 10^scale.
func (v Value) AsDecimal() (scale uint8, digits uint32, ok bool) {
	if v.kind != KindDecimal {
		return 0, 0, false
	}
	return uint8(v.bits >> 32), uint32(v.bits), true
}

// AsString returns a long string or a byte array.
func (v Value) AsString() (string, bool) {
	return v.text, v.kind == KindString || v.kind == KindBytes
}

// AsTimestamp returns a timestamp in seconds since the Unix epoch.
func (v Value) AsTimestamp() (uint64, bool) {
	if v.kind != KindTimestamp {
		return 0, false
	}
	return v.bits, true
}

// AsArray returns an array's values.
func (v Value) AsArray() ([]Value, bool) { return v.array, v.kind == KindArray }

// AsTable returns a nested table.
func (v Value) AsTable() (Table, bool) { return v.table, v.kind == KindTable }
