package selector

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
)

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindInteger
	kindFloat
	kindText
	kindOther // a table or an array: present, and like nothing else
)

// Value is the value of a field or an expression. The zero Value is NULL.
type Value struct {
	kind kind
	// An integer is a sign and a magnitude, which holds both AMQP's long and its ulong.
	negative bool
	bits     uint64
	text     string
}

// Bool returns a boolean.
func Bool(b bool) Value {
	if b {
		return Value{kind: kindBool, bits: 1}
	}
	return Value{kind: kindBool}
}

// Int returns an integer. A time is one too, in milliseconds since the Unix epoch.
func Int(n int64) Value {
	if n < 0 {
		return integer(true, -uint64(n))
	}
	return Uint(uint64(n))
}

// Uint returns an integer.
func Uint(n uint64) Value { return integer(false, n) }

// Float returns an approximate number.
func Float(f float64) Value { return Value{kind: kindFloat, bits: math.Float64bits(f)} }

// Text returns a string. A symbol, a binary and the bytes of a UUID are strings too.
func Text(s string) Value { return Value{kind: kindText, text: s} }

func integer(negative bool, magnitude uint64) Value {
	return Value{kind: kindInteger, negative: negative && magnitude != 0, bits: magnitude}
}

func milliseconds(seconds uint64) Value { return calculate(opMultiply, Uint(seconds), Uint(1000)) }

func valueOf(v field.Value) Value {
	if s, ok := v.AsString(); ok {
		return Text(s)
	}
	if n, ok := v.AsInt(); ok {
		return Int(n)
	}
	if b, ok := v.AsBool(); ok {
		return Bool(b)
	}
	if f, ok := v.AsFloat(); ok {
		return Float(f)
	}
	if seconds, ok := v.AsTimestamp(); ok {
		return milliseconds(seconds)
	}
	if scale, digits, ok := v.AsDecimal(); ok {
		return Float(float64(digits) / math.Pow10(int(scale)))
	}
	if v.Kind() == field.KindVoid {
		return Value{}
	}
	return Value{kind: kindOther}
}

// String returns the value as a literal.
func (v Value) String() string {
	switch v.kind {
	case kindBool:
		return strings.ToUpper(strconv.FormatBool(v.bits != 0))
	case kindInteger:
		if v.negative {
			return "-" + strconv.FormatUint(v.bits, 10)
		}
		return strconv.FormatUint(v.bits, 10)
	case kindFloat:
		return strconv.FormatFloat(v.float(), 'E', -1, 64)
	case kindText:
		return "'" + strings.ReplaceAll(v.text, "'", "''") + "'"
	}
	return "NULL"
}

func (v Value) isNumber() bool { return v.kind == kindInteger || v.kind == kindFloat }

func (v Value) float() float64 {
	switch {
	case v.kind == kindFloat:
		return math.Float64frombits(v.bits)
	case v.negative:
		return -float64(v.bits)
	}
	return float64(v.bits)
}

func (v Value) negated() Value {
	switch v.kind {
	case kindInteger:
		return integer(!v.negative, v.bits)
	case kindFloat:
		return Float(-v.float())
	}
	return Value{}
}

// relation is how two values that are not NULL stand to each other. An operator is the
// set of those for which it is true.
type relation uint8

const (
	less relation = 1 << iota
	equal
	greater
	sameBool
	unordered // two booleans that differ, or a number and NaN
	unlike    // of different types
)

func relate(a, b Value) relation {
	order := 0
	switch {
	case a.kind == kindText && b.kind == kindText:
		order = strings.Compare(a.text, b.text)
	case a.kind == kindInteger && b.kind == kindInteger:
		order = compareIntegers(a, b)
	case a.isNumber() && b.isNumber():
		x, y := a.float(), b.float()
		if math.IsNaN(x) || math.IsNaN(y) {
			return unordered
		}
		order = cmp.Compare(x, y)
	case a.kind != kindBool || b.kind != kindBool:
		return unlike
	case a.bits == b.bits:
		return sameBool
	default:
		return unordered
	}
	return less << (order + 1)
}

func compareIntegers(a, b Value) int {
	switch {
	case a.negative && b.negative:
		return cmp.Compare(b.bits, a.bits)
	case a.negative:
		return -1
	case b.negative:
		return 1
	}
	return cmp.Compare(a.bits, b.bits)
}

// calculate is exact for integers whose result fits 64 bits and a sign, and otherwise
// approximate. As in RabbitMQ, 7 / 2 is 3.5 and a division by zero is NULL.
func calculate(op operator, a, b Value) Value {
	if !a.isNumber() || !b.isNumber() {
		return Value{}
	}
	if op == opSubtract {
		op, b = opAdd, b.negated()
	}
	if a.kind == kindInteger && b.kind == kindInteger {
		if v, exact := calculateIntegers(op, a, b); exact {
			return v
		}
	}
	switch x, y := a.float(), b.float(); {
	case op == opAdd:
		return Float(x + y)
	case op == opMultiply:
		return Float(x * y)
	case op == opDivide && y != 0:
		return Float(x / y)
	}
	return Value{}
}

func calculateIntegers(op operator, a, b Value) (v Value, exact bool) {
	switch {
	case op == opAdd && a.negative == b.negative:
		sum, carry := bits.Add64(a.bits, b.bits, 0)
		return integer(a.negative, sum), carry == 0
	case op == opAdd && a.bits >= b.bits:
		return integer(a.negative, a.bits-b.bits), true
	case op == opAdd:
		return integer(b.negative, b.bits-a.bits), true
	case op == opMultiply:
		high, low := bits.Mul64(a.bits, b.bits)
		return integer(a.negative != b.negative, low), high == 0
	case b.bits == 0:
		return Value{}, true
	case op == opRemainder:
		return integer(a.negative, a.bits%b.bits), true
	}
	return integer(a.negative != b.negative, a.bits/b.bits), a.bits%b.bits == 0
}
