package wire10

import (
	"encoding/binary"
	"math"
)

// Text is what a string, a symbol or a binary can be made from.
type Text interface{ ~string | ~[]byte }

func appendNumber(dst []byte, n uint64, width int) []byte {
	for width > 0 {
		width--
		dst = append(dst, byte(n>>(8*width)))
	}
	return dst
}

func appendFixed(dst []byte, code byte, n uint64) []byte {
	return appendNumber(append(dst, code), n, width(code))
}

// AppendNull appends null.
func AppendNull(dst []byte) []byte { return append(dst, codeNull) }

// AppendBool appends a boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

// AppendUbyte appends a ubyte.
func AppendUbyte(dst []byte, n uint8) []byte { return append(dst, codeUbyte, n) }

// AppendUshort appends a ushort.
func AppendUshort(dst []byte, n uint16) []byte { return appendFixed(dst, codeUshort, uint64(n)) }

// AppendUint appends a uint in its shortest encoding.
func AppendUint(dst []byte, n uint32) []byte {
	switch {
	case n == 0:
		return append(dst, codeUint0)
	case n <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(n))
	}
	return binary.BigEndian.AppendUint32(append(dst, codeUint), n)
}

// AppendUlong appends a ulong.
func AppendUlong(dst []byte, n uint64) []byte {
	if n <= math.MaxUint8 {
		return append(dst, codeSmallUlong, byte(n))
	}
	return appendFixed(dst, codeUlong, n)
}

// AppendByte appends a signed byte.
func AppendByte(dst []byte, n int8) []byte { return append(dst, codeByte, byte(n)) }

// AppendShort appends a short.
func AppendShort(dst []byte, n int16) []byte { return appendFixed(dst, codeShort, uint64(n)) }

// AppendInt appends an int.
func AppendInt(dst []byte, n int32) []byte { return appendFixed(dst, codeInt, uint64(n)) }

// AppendLong appends a long.
func AppendLong(dst []byte, n int64) []byte { return appendFixed(dst, codeLong, uint64(n)) }

// AppendFloat appends a float.
func AppendFloat(dst []byte, f float32) []byte {
	return appendFixed(dst, codeFloat, uint64(math.Float32bits(f)))
}

// AppendDouble appends a double.
func AppendDouble(dst []byte, f float64) []byte {
	return appendFixed(dst, codeDouble, math.Float64bits(f))
}

// AppendTimestamp appends a time in milliseconds since the Unix epoch.
func AppendTimestamp(dst []byte, ms int64) []byte { return appendFixed(dst, codeTimestamp, uint64(ms)) }

// AppendUUID appends a UUID.
func AppendUUID(dst []byte, id [16]byte) []byte { return append(append(dst, codeUUID), id[:]...) }

func appendSize(dst []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, code, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(dst, code|wide), uint32(size))
}

// AppendBinary appends a binary.
func AppendBinary[T Text](dst []byte, b T) []byte {
	return append(appendSize(dst, codeBinary8, len(b)), b...)
}

// AppendString appends a string, which has to be UTF-8.
func AppendString[T Text](dst []byte, s T) []byte {
	return append(appendSize(dst, codeString8, len(s)), s...)
}

// AppendSymbol appends a symbol.
func AppendSymbol[T Text](dst []byte, s T) []byte {
	return append(appendSize(dst, codeSymbol8, len(s)), s...)
}

// AppendDescriptor makes the value that is appended next a described one.
func AppendDescriptor(dst []byte, d Descriptor) []byte {
	return AppendUlong(append(dst, codeDescribed), uint64(d))
}

// AppendDataHead appends a data section up to its content.
func AppendDataHead(dst []byte, size int) []byte {
	return appendSize(AppendDescriptor(dst, DescData), codeBinary8, size)
}

// compoundHead is the code, the size and the count in their wide form.
const compoundHead = 9

// Start begins a list, a map or an array. Its items are appended, and then one of the
// functions below is given the mark.
func Start(dst []byte) (b []byte, mark int) {
	return append(dst, 0, 0, 0, 0, 0, 0, 0, 0, 0), len(dst)
}

// StartDescribed is Start for a described value.
func StartDescribed(dst []byte, d Descriptor) (b []byte, mark int) {
	return Start(AppendDescriptor(dst, d))
}

// EndList ends a list.
func EndList(b []byte, mark int) []byte {
	count, _, _ := countItems(b[mark+compoundHead:])
	return end(b, mark, codeList8, count)
}

// EndMap ends a map, whose items are keys and values in turn.
func EndMap(b []byte, mark int) []byte {
	count, _, _ := countItems(b[mark+compoundHead:])
	return end(b, mark, codeMap8, count)
}

// EndFields ends the list of a composite type, and leaves out the nulls at its end.
func EndFields(b []byte, mark int) []byte {
	_, count, size := countItems(b[mark+compoundHead:])
	return end(b[:mark+compoundHead+size], mark, codeList8, count)
}

// countItems also returns the count and the size up to the last item that is not null.
func countItems(b []byte) (all, count, size int) {
	for rest := b; len(rest) > 0; {
		null := rest[0] == codeNull
		_, rest, _ = Cut(rest) // it has just been encoded
		all++
		if !null {
			count, size = all, len(b)-len(rest)
		}
	}
	return all, count, size
}

func end(b []byte, mark int, code byte, count int) []byte {
	items := b[mark+compoundHead:]
	switch {
	case count == 0 && code == codeList8:
		return append(b[:mark], codeList0)
	case len(items) < math.MaxUint8:
		return append(append(b[:mark], code, byte(len(items)+1), byte(count)), items...)
	}
	b[mark] = code | wide
	binary.BigEndian.PutUint32(b[mark+1:], uint32(len(items)+4))
	binary.BigEndian.PutUint32(b[mark+5:], uint32(count))
	return b
}

// EndArray ends an array whose items all have the given type: a string, a symbol or a map.
func EndArray(b []byte, mark int, of Type) []byte {
	code := byte(codeMap8 | wide)
	switch of {
	case String:
		code = codeString8 | wide
	case Symbol:
		code = codeSymbol8 | wide
	}
	elements, count := []byte{code}, 0
	for rest := b[mark+compoundHead:]; len(rest) > 0; count++ {
		var v Value
		v, rest, _ = Cut(rest) // it has just been encoded
		pad := 0
		if v.code == codeMap8 {
			pad = 3 // its count becomes wide too
		}
		elements = binary.BigEndian.AppendUint32(elements, uint32(pad+len(v.data)))
		elements = append(append(elements, make([]byte, pad)...), v.data...)
	}
	return end(append(b[:mark+compoundHead], elements...), mark, codeArray8, count)
}

// Symbols returns an array of symbols.
func Symbols(symbols ...string) Value {
	b, mark := Start(nil)
	for _, s := range symbols {
		b = AppendSymbol(b, s)
	}
	return Encoded(EndArray(b, mark, Symbol))
}

// Encoded returns the value that has been appended to nothing.
func Encoded(b []byte) Value {
	v, _, _ := Cut(b) // what is not a value is null
	return v
}

func appendOptional[T any](dst []byte, o Optional[T], appendValue func([]byte, T) []byte) []byte {
	if !o.Present {
		return AppendNull(dst)
	}
	return appendValue(dst, o.Value)
}

// appendUnlessZero is for a field whose default is its type's zero.
func appendUnlessZero[T comparable](dst []byte, v T, appendValue func([]byte, T) []byte) []byte {
	var zero T
	return appendOptional(dst, Optional[T]{Value: v, Present: v != zero}, appendValue)
}

func appendFlag(dst []byte, v bool) []byte { return appendUnlessZero(dst, v, AppendBool) }
