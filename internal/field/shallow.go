package field

import "unsafe"

// Shallow returns the value of the first field in a table's validated content, without
// allocating. A string aliases b, which must never change, and a table or an array comes
// back empty.
func Shallow(b []byte) Value {
	_, kind, data, _, err := cut(KindTable, b)
	switch {
	case err != nil:
		return Value{}
	case nests(kind):
		return Value{kind: kind}
	case kind == KindString || kind == KindBytes:
		return Value{kind: kind, text: unsafe.String(unsafe.SliceData(data), len(data))}
	}
	return decode(kind, data)
}
