package binding

import (
	"math"
	"strconv"

	"github.com/settmq/settmq/internal/field"
)

// appendValue appends bytes that two values share exactly when they are Equal.
// It allocates only for a table, an array or a NaN. A consistent hash is taken
// over these bytes, so changing them would move keys between queues.
func appendValue(dst []byte, v field.Value) []byte {
	if s, ok := v.AsString(); ok {
		return append(append(dst, byte(field.KindString)), s...)
	}
	f, isFloat := v.AsFloat()
	if n, ok := v.AsInt(); ok {
		v = field.Int(n)
	} else if b, ok := v.AsBool(); ok {
		v = field.Bool(b)
	} else if v.Kind() == field.KindTable || v.Kind() == field.KindArray || math.IsNaN(f) {
		return append(dst, field.Table{{Value: v}}.Canonical()...)
	} else if isFloat {
		if f == 0 {
			f = 0 // not negative zero
		}
		v = field.Float(f)
	}
	return field.AppendField(dst, "", v)
}

// appendEncodedValue is appendValue for the value of one encoded field with the
// given name. Decoding a string would copy it, so it is read in place.
func appendEncodedValue(dst, encoded []byte, name string) []byte {
	value := encoded[1+len(name):]
	if kind := field.Kind(value[0]); kind == field.KindString || kind == field.KindBytes {
		const kindAndLength = 1 + 4
		return append(append(dst, byte(field.KindString)), value[kindAndLength:]...)
	}
	v, _ := field.Lookup(encoded, name)
	return appendValue(dst, v)
}

// nextField splits the first field off a message's headers. The field is nil
// when there is none left.
func nextField(headers []byte) (name, encoded, rest []byte) {
	if len(headers) == 0 {
		return nil, nil, nil
	}
	name, rest, err := field.Next(headers)
	if err != nil {
		return nil, nil, nil
	}
	return name, headers[:len(headers)-len(rest)], rest
}

// erlangBinary quotes s as RabbitMQ does in its error texts.
func erlangBinary(s string) string {
	if s == "" {
		return "<<>>"
	}
	return "<<" + strconv.Quote(s) + ">>"
}
