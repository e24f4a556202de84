// Package wire10 owns the encoding of AMQP 1.0: its types, its frames and the sections of
// a message. A decoded value is a view of the bytes it came from, so no size that a peer
// declares allocates anything, and what is passed on is passed on untouched.
package wire10

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
)

// Type is a primitive type, whichever of its encodings a value has.
type Type uint8

// The types.
const (
	unknown Type = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
)

var typeNames = [...]string{
	"unknown", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
	"decimal", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array",
}

func (t Type) String() string { return typeNames[t] }

// The format codes. The upper four bits of each say how long its value is.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBool       = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeArray8     = 0xe0
	// wide turns a code with a size of one byte into that with a size of four.
	wide = 0x10
)

var types = [256]Type{
	0: Null, codeNull: Null, codeTrue: Bool, codeFalse: Bool, codeBool: Bool,
	codeUbyte: Ubyte, codeUshort: Ushort, codeUint0: Uint, codeSmallUint: Uint, codeUint: Uint,
	codeUlong0: Ulong, codeSmallUlong: Ulong, codeUlong: Ulong,
	codeByte: Byte, codeShort: Short, codeSmallInt: Int, codeInt: Int, codeSmallLong: Long, codeLong: Long,
	codeFloat: Float, codeDouble: Double, codeDecimal32: Decimal, codeDecimal64: Decimal, codeDecimal128: Decimal,
	codeChar: Char, codeTimestamp: Timestamp, codeUUID: UUID,
	codeBinary8: Binary, codeBinary8 | wide: Binary, codeString8: String, codeString8 | wide: String,
	codeSymbol8: Symbol, codeSymbol8 | wide: Symbol,
	codeList0: List, codeList8: List, codeList8 | wide: List, codeMap8: Map, codeMap8 | wide: Map,
	codeArray8: Array, codeArray8 | wide: Array,
}

// widths has, by the upper bits of a code, the width of the value or else of its size.
var widths = [16]uint8{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

func width(code byte) int { return int(widths[code>>4]) }

func sized(code byte) bool { return code >= codeBinary8 }

// MaxDepth bounds the nesting of lists, maps and arrays. It is that of field tables, so that
// either can become the other.
const MaxDepth = field.MaxDepth

var (
	errShort   = errors.New("a value is longer than what holds it")
	errTooDeep = fmt.Errorf("values are nested more than %d levels deep", MaxDepth)
)

// Value is one encoded value, and aliases the bytes that it was cut from. The zero Value
// is null.
type Value struct {
	descriptor []byte // as encoded, with its leading zero
	data       []byte // what follows the format code and the size
	code       byte
}

// Cut returns the first value in b. It checks that the value lies within b, but not what
// the value contains; see Value.Check.
func Cut(b []byte) (v Value, rest []byte, err error) {
	if rest, err = v.cutConstructor(b); err == nil {
		v.data, rest, err = cutData(v.code, rest)
	}
	if err != nil {
		return Value{}, nil, err
	}
	return v, rest, nil
}

func (v *Value) cutConstructor(b []byte) (rest []byte, err error) {
	rest = b
	for len(rest) > 1 && rest[0] == codeDescribed {
		if code := rest[1]; code == codeDescribed || types[code] == unknown {
			return nil, fmt.Errorf("a descriptor has the format code %#02x", code)
		}
		if _, rest, err = cutData(rest[1], rest[2:]); err != nil {
			return nil, err
		}
		v.descriptor = b[:len(b)-len(rest)]
	}
	switch {
	case len(rest) == 0 || rest[0] == codeDescribed:
		return nil, errShort
	case types[rest[0]] == unknown:
		return nil, fmt.Errorf("unknown format code %#02x", rest[0])
	}
	v.code = rest[0]
	return rest[1:], nil
}

func cutData(code byte, b []byte) (data, rest []byte, err error) {
	n := uint64(width(code))
	if sized(code) && n <= uint64(len(b)) {
		n, b = number(b[:n]), b[n:]
	}
	if n > uint64(len(b)) {
		return nil, nil, errShort
	}
	return b[:n:n], b[n:], nil
}

func number(b []byte) (n uint64) {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Check looks at all that v contains, in a time that is linear in its bytes.
func (v Value) Check() error { return v.check(0) }

func (v Value) check(depth int) error {
	switch t := v.Type(); {
	case (t == String || t == Symbol) && !utf8.Valid(v.data):
		return fmt.Errorf("a %v is not UTF-8", t)
	case t < List:
		return nil
	case depth == MaxDepth:
		return errTooDeep
	}
	items := v.Items()
	if v.Type() == Map && items.left%2 != 0 {
		return errors.New("a map has a key with no value")
	}
	if code := items.shared.code; code != 0 && !sized(code) {
		// Elements may have no width, and then their number has nothing to do with the size.
		if uint64(items.left)*uint64(width(code)) != uint64(len(items.rest)) {
			return errors.New("the size of an array does not fit its count")
		}
		return nil
	}
	for items.More() {
		if err := items.Next().check(depth + 1); err != nil {
			return err
		}
	}
	if items.err == nil && len(items.rest) > 0 {
		return fmt.Errorf("a %v is longer than its items", v.Type())
	}
	return items.err
}

// Type returns the type of v, or of what it describes.
func (v Value) Type() Type { return types[v.code] }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return v.Type() == Null && v.descriptor == nil }

// Bytes returns the content of a binary, a string, a symbol or a UUID, or the big-endian
// bytes of a number in its widest encoding.
func (v Value) Bytes() []byte { return v.data }

// Text returns a copy of a string or a symbol.
func (v Value) Text() (string, bool) {
	if t := v.Type(); t != String && t != Symbol {
		return "", false
	}
	return string(v.data), true
}

// Is reports whether v is the given string or symbol.
func (v Value) Is(text string) bool {
	t := v.Type()
	return (t == String || t == Symbol) && string(v.data) == text
}

// Bool reports whether v is true.
func (v Value) Bool() bool { return v.code == codeTrue || (v.code == codeBool && v.data[0] != 0) }

// Unsigned returns an unsigned integer of any width.
func (v Value) Unsigned() (uint64, bool) {
	if t := v.Type(); t < Ubyte || t > Ulong {
		return 0, false
	}
	return number(v.data), true
}

// Integer returns a timestamp, or an integer of any type that fits.
func (v Value) Integer() (int64, bool) {
	if t := v.Type(); (t >= Byte && t <= Long) || t == Timestamp {
		shift := 64 - 8*len(v.data)
		return int64(number(v.data)) << shift >> shift, true
	}
	n, ok := v.Unsigned()
	return int64(n), ok && n <= math.MaxInt64
}

// Float returns a float or a double.
func (v Value) Float() (float64, bool) {
	switch v.code {
	case codeFloat:
		return float64(math.Float32frombits(uint32(number(v.data)))), true
	case codeDouble:
		return math.Float64frombits(number(v.data)), true
	}
	return 0, false
}

// Described reports whether v has a descriptor.
func (v Value) Described() bool { return v.descriptor != nil }

// Undescribed returns what v describes.
func (v Value) Undescribed() Value {
	if v.descriptor != nil {
		_, v.descriptor, _ = Cut(v.descriptor[1:]) // it has been cut before
	}
	if len(v.descriptor) == 0 {
		v.descriptor = nil
	}
	return v
}

// Descriptor returns the code of v's descriptor, also if that is given by its name. It
// returns 0 for none, and for a name that this package does not know.
func (v Value) Descriptor() Descriptor {
	if len(v.descriptor) == 3 && v.descriptor[1] == codeSmallUlong {
		return Descriptor(v.descriptor[2])
	}
	d := v.DescriptorValue()
	if code, ok := d.Unsigned(); ok {
		return Descriptor(code)
	}
	return descriptorsByName[string(d.data)]
}

// DescriptorValue returns v's descriptor as it is, or null.
func (v Value) DescriptorValue() Value {
	if v.descriptor == nil {
		return Value{}
	}
	d, _, _ := Cut(v.descriptor[1:]) // it has been cut before
	return d
}

// Append appends v as it was encoded.
func (v Value) Append(dst []byte) []byte {
	if v.code == 0 {
		return AppendNull(dst)
	}
	dst = append(append(dst, v.descriptor...), v.code)
	if sized(v.code) {
		dst = appendNumber(dst, uint64(len(v.data)), width(v.code))
	}
	return append(dst, v.data...)
}

// Lookup returns the value of a map under a string or a symbol.
func (v Value) Lookup(key string) (Value, bool) {
	if v.Type() != Map {
		return Value{}, false
	}
	for items := v.Items(); items.More(); {
		if k, value := items.Next(), items.Next(); k.Is(key) {
			return value, true
		}
	}
	return Value{}, false
}

// Has reports whether v is the given symbol, or an array with it.
func (v Value) Has(symbol string) bool {
	for items := v.Items(); items.More() && items.shared.Type() == Symbol; {
		if items.Next().Is(symbol) {
			return true
		}
	}
	return v.Is(symbol)
}
