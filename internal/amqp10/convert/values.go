// Package convert turns a message of AMQP 1.0 into the broker's common form and back, by
// RabbitMQ's rules.
//
// A message from AMQP 1.0 keeps as its message.Native all that its publisher sent from the
// message annotations on, with the bytes of the common form's body cut out: the content of
// each data section, or else the whole body and the footer. So the body is held once, and
// a consumer of AMQP 1.0 gets the bare message byte for byte.
package convert

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/wire10"
)

// maxValues bounds what one table is made of. Bytes do not, since an array's elements may
// have no width.
const maxValues = 16 << 10

var errTooManyValues = fmt.Errorf("there are more than %d values", maxValues)

// alias returns a string that is good for as long as b stays as it is.
func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// values converts to field values, and counts them.
type values struct {
	count int
	// text makes the strings, as copies or not.
	text func([]byte) string
}

func copied(b []byte) string { return string(b) }

var integerKinds = [...]field.Kind{
	wire10.Ubyte: field.KindUint8, wire10.Ushort: field.KindUint16, wire10.Uint: field.KindUint32, wire10.Ulong: field.KindInt64,
	wire10.Byte: field.KindInt8, wire10.Short: field.KindInt16, wire10.Int: field.KindInt32, wire10.Long: field.KindInt64,
}

func (c *values) spent() bool { return c.count > maxValues }

// value reports false for what a field table has no type for.
func (c *values) value(v wire10.Value) (field.Value, bool) {
	c.count++
	if v.Described() {
		return field.Void(), false
	}
	n, _ := v.Integer()
	f, _ := v.Float()
	switch t := v.Type(); t {
	case wire10.Null:
		return field.Void(), true
	case wire10.Bool:
		return field.Bool(v.Bool()), true
	case wire10.Ubyte, wire10.Ushort, wire10.Uint, wire10.Ulong, wire10.Byte, wire10.Short, wire10.Int, wire10.Long:
		return field.IntOf(integerKinds[t], n), true
	case wire10.Float:
		return field.Float32(float32(f)), true
	case wire10.Double:
		return field.Float(f), true
	case wire10.Timestamp:
		return field.Timestamp(uint64(n / 1000)), n >= 0
	case wire10.Binary, wire10.String, wire10.Symbol:
		return field.String(c.text(v.Bytes())), true
	case wire10.Map:
		return field.Nested(c.table(nil, v)), true
	case wire10.List, wire10.Array:
		var array []field.Value
		for items := v.Items(); items.More() && !c.spent(); {
			if item, ok := c.value(items.Next()); ok {
				array = append(array, item)
			}
		}
		return field.Array(array...), true
	}
	return field.Void(), false
}

// name returns a key that can be that of a field.
func (c *values) name(key wire10.Value) (string, bool) {
	c.count++
	if t := key.Type(); (t != wire10.String && t != wire10.Symbol) || len(key.Bytes()) > field.MaxName {
		return "", false
	}
	return c.text(key.Bytes()), true
}

func (c *values) table(t field.Table, m wire10.Value) field.Table {
	for items := m.Items(); items.More() && !c.spent(); {
		name, named := c.name(items.Next())
		if v, ok := c.value(items.Next()); ok && named {
			t = append(t, field.Field{Name: name, Value: v})
		}
	}
	return t
}

// Table returns a map that has been checked as a table, without what a table cannot hold.
func Table(m wire10.Value) (field.Table, error) {
	c := values{text: copied}
	if t := c.table(nil, m); !c.spent() {
		return t, nil
	}
	return nil, errTooManyValues
}

// Value returns a value that has been checked as a field's, if it can be one.
func Value(v wire10.Value) (field.Value, bool) {
	c := values{text: copied}
	value, ok := c.value(v)
	return value, ok && !c.spent()
}

// longestText is where RabbitMQ stops looking whether a long string is text.
const longestText = 4096

func isText(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

func appendTextOrBinary(dst []byte, s string) []byte {
	if len(s) <= longestText && isText(s) {
		return wire10.AppendString(dst, s)
	}
	return wire10.AppendBinary(dst, s)
}

// AppendMap appends a table as a map whose keys are strings.
func AppendMap(dst []byte, t field.Table) []byte {
	return appendMap(dst, t, wire10.AppendString[string])
}

func appendMap(dst []byte, t field.Table, appendKey func([]byte, string) []byte) []byte {
	b, mark := wire10.Start(dst)
	for _, f := range t {
		if utf8.ValidString(f.Name) {
			b = appendValue(appendKey(b, f.Name), f.Value)
		}
	}
	return wire10.EndMap(b, mark)
}

func appendValue(dst []byte, v field.Value) []byte {
	n, _ := v.AsInt()
	f, _ := v.AsFloat()
	text, _ := v.AsString()
	switch v.Kind() {
	case field.KindBool:
		truth, _ := v.AsBool()
		return wire10.AppendBool(dst, truth)
	case field.KindUint8:
		return wire10.AppendUbyte(dst, uint8(n))
	case field.KindUint16:
		return wire10.AppendUshort(dst, uint16(n))
	case field.KindUint32:
		return wire10.AppendUint(dst, uint32(n))
	case field.KindInt8:
		return wire10.AppendByte(dst, int8(n))
	case field.KindInt16:
		return wire10.AppendShort(dst, int16(n))
	case field.KindInt32:
		return wire10.AppendInt(dst, int32(n))
	case field.KindInt64:
		return wire10.AppendLong(dst, n)
	case field.KindFloat32:
		return wire10.AppendFloat(dst, float32(f))
	case field.KindFloat64:
		return wire10.AppendDouble(dst, f)
	case field.KindDecimal:
		scale, digits, _ := v.AsDecimal()
		return wire10.AppendDouble(dst, float64(digits)/math.Pow10(int(scale)))
	case field.KindTimestamp:
		seconds, _ := v.AsTimestamp()
		return appendSeconds(dst, seconds)
	case field.KindString:
		return appendTextOrBinary(dst, text)
	case field.KindBytes:
		return wire10.AppendBinary(dst, text)
	case field.KindTable:
		t, _ := v.AsTable()
		return appendMap(dst, t, wire10.AppendSymbol[string])
	case field.KindArray:
		array, _ := v.AsArray()
		b, mark := wire10.Start(dst)
		for _, item := range array {
			b = appendValue(b, item)
		}
		return wire10.EndList(b, mark)
	}
	return wire10.AppendNull(dst)
}

func appendSeconds(dst []byte, seconds uint64) []byte {
	return wire10.AppendTimestamp(dst, int64(min(seconds, math.MaxInt64/1000))*1000)
}
