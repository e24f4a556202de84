package selector

import "github.com/settmq/settmq/internal/clock"

// truth is in the order that makes AND the least of its operands and OR the greatest.
type truth uint8

const (
	no truth = iota
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// The work that a node counts for, a byte of the properties, and a byte that is searched.
const nodeWork, headerWork, searchWork = 16, 2, 4

type evaluation struct {
	fields Fields
	now    clock.Time
	work   int64
}

func (e *evaluation) value(n *node) Value {
	e.work += nodeWork
	switch n.op {
	case opLiteral:
		return n.value
	case opHeader, opProperty:
		return e.fields.values[n.place]
	case opFirst:
		for _, o := range n.operands {
			if v := e.value(o); v.kind != kindNull {
				return v
			}
		}
		return Value{}
	case opNow:
		return Int(e.now.Std().UnixMilli())
	case opPlus:
		return e.value(n.operands[0]).negated().negated()
	case opMinus:
		return e.value(n.operands[0]).negated()
	case opAdd, opSubtract, opMultiply, opDivide, opRemainder:
		return calculate(n.op, e.value(n.operands[0]), e.value(n.operands[1]))
	}
	if t := e.truth(n); t != unknown {
		return Bool(t == yes)
	}
	return Value{}
}

func (e *evaluation) truth(n *node) truth {
	e.work += nodeWork
	switch n.op {
	case opAnd:
		t := yes
		for i := 0; i < len(n.operands) && t != no; i++ {
			t = min(t, e.truth(n.operands[i]))
		}
		return t
	case opOr:
		t := no
		for i := 0; i < len(n.operands) && t != yes; i++ {
			t = max(t, e.truth(n.operands[i]))
		}
		return t
	case opNot:
		return yes - e.truth(n.operands[0])
	case opCompare:
		return e.compare(e.value(n.operands[0]), n.holds, n.operands[1])
	case opBetween:
		v := e.value(n.operands[0])
		return min(e.compare(v, greater|equal, n.operands[1]), e.compare(v, less|equal, n.operands[2]))
	case opOutside:
		v := e.value(n.operands[0])
		return max(e.compare(v, less, n.operands[1]), e.compare(v, greater, n.operands[2]))
	case opIn:
		return e.in(e.value(n.operands[0]), n.operands[1:])
	case opLike:
		return e.like(e.value(n.operands[0]), n.pattern)
	case opIsNull:
		return truthOf(e.value(n.operands[0]).kind == kindNull)
	}
	if v := e.value(n); v.kind == kindBool {
		return truthOf(v.bits != 0)
	}
	return unknown
}

func (e *evaluation) compare(a Value, holds relation, other *node) truth {
	b := e.value(other)
	if a.kind == kindNull || b.kind == kindNull {
		return unknown
	}
	e.work += int64(min(len(a.text), len(b.text)) / 8)
	return truthOf(relate(a, b)&holds != 0)
}

// in takes a NULL in the list for a value that differs, as RabbitMQ does. JMS has only
// literals there.
func (e *evaluation) in(v Value, list []*node) truth {
	if v.kind == kindNull {
		return unknown
	}
	for _, item := range list {
		if e.compare(v, equal|sameBool, item) == yes {
			return yes
		}
	}
	return no
}

func (e *evaluation) like(v Value, p *pattern) truth {
	if v.kind != kindText {
		return unknown
	}
	e.work += int64(len(p.first) + len(p.last))
	if len(p.middle) > 0 {
		e.work += int64(len(v.text)) * searchWork
	}
	return truthOf(p.matches(v.text))
}
