package field

import "encoding/binary"

// Append appends the content of t, without the length that precedes a table.
// It cuts names to MaxName bytes; see Table.Check.
func Append(dst []byte, t Table) []byte {
	for i := range t {
		dst = AppendField(dst, t[i].Name, t[i].Value)
	}
	return dst
}

// AppendField appends one field of a table's content.
func AppendField(dst []byte, name string, v Value) []byte {
	name = name[:min(len(name), MaxName)]
	dst = append(append(dst, byte(len(name))), name...)
	return appendValue(dst, v)
}

func appendValue(dst []byte, v Value) []byte {
	kind := v.Kind()
	dst = append(dst, byte(kind))
	if n := width(kind); n >= 0 {
		for n > 0 {
			n--
			dst = append(dst, byte(v.bits>>(8*n)))
		}
		return dst
	}
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	switch kind {
	case KindArray:
		for i := range v.array {
			dst = appendValue(dst, v.array[i])
		}
	case KindTable:
		dst = Append(dst, v.table)
	default:
		dst = append(dst, v.text...)
	}
	binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}
