package field

import "math"

// IntOf returns n as an integer of the given kind, which has to hold it.
func IntOf(kind Kind, n int64) Value {
	return Value{kind: kind, bits: uint64(n) & (math.MaxUint64 >> (64 - 8*width(kind)))}
}

// Float32 returns a float.
func Float32(v float32) Value { return Value{kind: KindFloat32, bits: uint64(math.Float32bits(v))} }
