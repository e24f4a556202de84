package field

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var typeNames = map[Kind]string{
	KindBool: "bool", KindInt8: "byte", KindUint8: "unsignedbyte", KindInt16: "short",
	KindUint16: "unsignedshort", KindInt32: "signedint", KindUint32: "unsignedint",
	KindInt64: "long", KindFloat32: "float", KindFloat64: "double", KindDecimal: "decimal",
	KindString: "longstr", KindBytes: "binary", KindTimestamp: "timestamp",
	KindArray: "array", KindTable: "table", KindVoid: "void",
}

// TypeName returns the name RabbitMQ gives the value's type in error texts.
func (v Value) TypeName() string { return typeNames[v.Kind()] }

// String returns the value as RabbitMQ prints it in error texts: a string
// bare, and anything else as an Erlang term.
func (v Value) String() string {
	if s, ok := v.AsString(); ok {
		return s
	}
	return v.term()
}

func (v Value) term() string {
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10)
	}
	if f, ok := v.AsFloat(); ok {
		return floatTerm(f)
	}
	var items []string
	switch v.kind {
	case KindBool:
		return strconv.FormatBool(v.bits != 0)
	case KindTimestamp:
		return strconv.FormatUint(v.bits, 10)
	case KindDecimal:
		scale, digits, _ := v.AsDecimal()
		return fmt.Sprintf("{%d,%d}", scale, digits)
	case KindString, KindBytes:
		return binaryTerm(v.text)
	case KindArray:
		for _, item := range v.array {
			items = append(items, "{"+item.TypeName()+","+item.term()+"}")
		}
	case KindTable:
		for _, f := range v.table {
			items = append(items, "{"+binaryTerm(f.Name)+","+f.Value.TypeName()+","+f.Value.term()+"}")
		}
	default:
		return "undefined"
	}
	return "[" + strings.Join(items, ",") + "]"
}

func binaryTerm(s string) string {
	if s == "" {
		return "<<>>"
	}
	return "<<" + strconv.Quote(s) + ">>"
}

// floatTerm follows Erlang: the shorter of the plain and the scientific form,
// each with at least one digit after the point.
func floatTerm(f float64) string {
	plain := strconv.FormatFloat(f, 'f', -1, 64)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return plain
	}
	mantissa, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	power, _ := strconv.Atoi(exponent)
	plain, scientific := withPoint(plain), withPoint(mantissa)+"e"+strconv.Itoa(power)
	if len(scientific) < len(plain) {
		return scientific
	}
	return plain
}

func withPoint(number string) string {
	if strings.Contains(number, ".") {
		return number
	}
	return number + ".0"
}
