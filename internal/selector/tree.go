package selector

import (
	"fmt"
	"slices"
	"strconv"
)

type operator uint8

const (
	opLiteral operator = iota
	opHeader
	opProperty
	opFirst // the first operand that is not NULL
	opNow

	opPlus
	opMinus
	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	// These are conditions.
	opAnd
	opOr
	opNot
	opCompare
	opBetween
	opOutside // JMS's NOT BETWEEN, which is false and not true for unlike types
	opIn
	opLike
	opIsNull
)

type node struct {
	op       operator
	holds    relation // for opCompare
	property Property
	height   int32
	place    int // of a field's value, once the tree is compiled
	offset   int // in the text
	value    Value
	pattern  *pattern
	operands []*node
}

// nodeBytes is about what a node costs in memory, with its share of the layout.
const nodeBytes = 144

func newNode(op operator, offset int, operands ...*node) *node {
	n := &node{op: op, offset: offset, operands: operands}
	for _, o := range operands {
		n.height = max(n.height, o.height+1)
	}
	return n
}

func literal(v Value, offset int) *node { return &node{op: opLiteral, value: v, offset: offset} }

func header(name string, offset int) *node {
	return &node{op: opHeader, value: Text(name), offset: offset}
}

func property(p Property, offset int) *node {
	return &node{op: opProperty, property: p, offset: offset}
}

// comparisons has the operators that SQL and the Erlang terms spell alike.
var comparisons = map[string]relation{
	"=": equal | sameBool, "<>": less | greater | unordered,
	"<": less, "<=": less | equal, ">": greater, ">=": greater | equal,
}

// compare follows JMS, where values of unlike types are neither equal nor unequal, or
// RabbitMQ, where they are unequal.
func compare(d dialect, symbol string, offset int, a, b *node) *node {
	n := newNode(opCompare, offset, a, b)
	n.holds = comparisons[symbol]
	if symbol == "<>" && d != jms {
		n.holds |= unlike
	}
	return n
}

var arithmetic = map[string]operator{"+": opAdd, "-": opSubtract, "*": opMultiply, "/": opDivide, "%": opRemainder}

func (n *node) isField() bool { return n.op == opHeader || n.op == opProperty || n.op == opFirst }

func (n *node) isArithmetic() bool { return opNow <= n.op && n.op <= opRemainder }

// searches returns how many passes over a field the node itself can make.
func (n *node) searches() (passes int) {
	switch n.op {
	case opLike:
		if len(n.pattern.middle) > 0 {
			passes++
		}
	case opCompare, opBetween, opOutside, opIn:
		for _, other := range n.operands[1:] {
			if n.operands[0].isField() && other.isField() {
				passes++
			}
		}
	}
	return passes
}

// compile makes a selector of a tree, which it copies. If the tree is over a limit, it
// returns where in the text, and why.
func compile(d dialect, text string, root *node) (s *Selector, offset int, err error) {
	s = &Selector{text: text, key: strconv.Itoa(int(d)) + text, dialect: d}
	s.size = 512 + 3*int64(len(text))
	var place func(n *node) *node
	place = func(n *node) *node {
		placed := *n
		s.size += nodeBytes + n.pattern.size()
		switch n.op {
		case opHeader:
			placed.place = s.layout.header(n.value.text)
		case opProperty:
			placed.place = s.layout.property(n.property)
		case opNow:
			s.timed = true
		}
		s.searches += n.searches()
		if s.searches > MaxSearches && err == nil {
			offset = n.offset
			err = fmt.Errorf("more than %d conditions search a text or compare two fields", MaxSearches)
		}
		placed.operands = slices.Clone(n.operands)
		for i, o := range n.operands {
			placed.operands[i] = place(o)
		}
		return &placed
	}
	s.root = place(root)
	return s, offset, err
}

// parsed is compile for a tree that was read from text.
func parsed(d dialect, text string, root *node) (*Selector, error) {
	s, offset, err := compile(d, text, root)
	if err != nil {
		return nil, errorAt(text, offset, "%v", err)
	}
	return s, nil
}
