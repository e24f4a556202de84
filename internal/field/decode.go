package field

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	// MaxDepth bounds the nesting of tables and arrays. The outermost table counts.
	MaxDepth = 64
	// MaxName is the length of the longest field name, in bytes.
	MaxName = 255
)

// The ways in which a table's encoding can be wrong.
var (
	errTruncated   = errors.New("field table ends in the middle of a field")
	ErrUnknownKind = errors.New("unknown field type")
	errTooDeep     = fmt.Errorf("field table is nested more than %d levels deep", MaxDepth)
)

// kindInt64Alias is py-amqp's letter for a 64-bit integer. Several other
// clients cannot decode it, so it is never written.
const kindInt64Alias Kind = 'L'

const (
	widthPrefixed = -1 // a 4-byte length comes first
	widthUnknown  = -2
)

// width returns how many bytes follow a type letter.
func width(k Kind) int {
	switch k {
	case KindVoid:
		return 0
	case KindBool, KindInt8, KindUint8:
		return 1
	case KindInt16, KindUint16:
		return 2
	case KindInt32, KindUint32, KindFloat32:
		return 4
	case KindDecimal:
		return 5
	case KindInt64, kindInt64Alias, KindFloat64, KindTimestamp:
		return 8
	case KindString, KindBytes, KindArray, KindTable:
		return widthPrefixed
	}
	return widthUnknown
}

// validateTable checks a table's content, which is what follows its 4-byte length.
// It does not allocate for valid input.
func validateTable(b []byte) error { return validate(KindTable, b, 1) }

// Next validates the first field in a table's content, and returns its name and
// the fields after it. Both alias b.
func Next(b []byte) (name, rest []byte, err error) {
	name, kind, data, rest, err := cut(KindTable, b)
	if err == nil && nests(kind) {
		err = validate(kind, data, 2)
	}
	return name, rest, err
}

// Decode returns the table whose content is b. Nothing in it aliases b.
func Decode(b []byte) (Table, error) {
	if err := validateTable(b); err != nil {
		return nil, err
	}
	return decode(KindTable, b).table, nil
}

// Lookup decodes only the named field of a table's content. What is damaged
// counts as absent.
func Lookup(b []byte, name string) (Value, bool) {
	for len(b) > 0 {
		found, kind, data, rest, err := cut(KindTable, b)
		if err != nil {
			break
		}
		if string(found) == name {
			if nests(kind) && validate(kind, data, 2) != nil {
				break
			}
			return decode(kind, data), true
		}
		b = rest
	}
	return Value{}, false
}

// Normalize respells every 'L' value in a table's validated content as 'l', in
// place, so that any client can read it.
func Normalize(b []byte) { normalize(KindTable, b) }

func normalize(container Kind, b []byte) {
	for len(b) > 0 {
		_, kind, data, rest, err := cut(container, b)
		if err != nil {
			return
		}
		if kind == kindInt64Alias {
			b[len(b)-len(rest)-len(data)-1] = byte(KindInt64)
		} else if nests(kind) {
			normalize(kind, data)
		}
		b = rest
	}
}

func nests(k Kind) bool { return k == KindTable || k == KindArray }

// cut splits off the first item of a table's or an array's content, without
// looking inside it. Items of an array have no name.
func cut(container Kind, b []byte) (name []byte, kind Kind, data, rest []byte, err error) {
	if container == KindTable && len(b) > 0 {
		end := 1 + int(b[0])
		if end > len(b) {
			return nil, 0, nil, nil, errTruncated
		}
		name, b = b[1:end], b[end:]
	}
	if len(b) == 0 {
		return nil, 0, nil, nil, errTruncated
	}
	kind, b = Kind(b[0]), b[1:]
	size := int64(width(kind))
	switch size {
	case widthUnknown:
		return nil, 0, nil, nil, fmt.Errorf("%w %q", ErrUnknownKind, byte(kind))
	case widthPrefixed:
		if len(b) < 4 {
			return nil, 0, nil, nil, errTruncated
		}
		size, b = int64(binary.BigEndian.Uint32(b)), b[4:]
	}
	if size > int64(len(b)) {
		return nil, 0, nil, nil, errTruncated
	}
	return name, kind, b[:size], b[size:], nil
}

func validate(container Kind, b []byte, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	for len(b) > 0 {
		_, kind, data, rest, err := cut(container, b)
		if err == nil && nests(kind) {
			err = validate(kind, data, depth+1)
		}
		if err != nil {
			return err
		}
		b = rest
	}
	return nil
}

// decode builds a value from validated data.
func decode(kind Kind, data []byte) Value {
	v := Value{kind: kind}
	switch kind {
	case KindVoid:
		return Value{}
	case KindString, KindBytes:
		v.text = string(data)
	case KindArray, KindTable:
		if n := count(kind, data); kind == KindTable {
			v.table = slices.Grow(v.table, n)
		} else {
			v.array = slices.Grow(v.array, n)
		}
		for len(data) > 0 {
			name, itemKind, item, rest, _ := cut(kind, data)
			if kind == KindTable {
				v.table = append(v.table, Field{string(name), decode(itemKind, item)})
			} else {
				v.array = append(v.array, decode(itemKind, item))
			}
			data = rest
		}
	default:
		if kind == kindInt64Alias {
			v.kind = KindInt64
		}
		for _, c := range data {
			v.bits = v.bits<<8 | uint64(c)
		}
	}
	return v
}

// count returns the number of items in a container's validated content.
func count(container Kind, data []byte) (n int) {
	for ; len(data) > 0; n++ {
		_, _, _, data, _ = cut(container, data)
	}
	return n
}
