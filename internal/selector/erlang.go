package selector

import (
	"strconv"
	"strings"
)

// ParseErlang reads a selector as RabbitMQ's JMS client sends it to an x-jms-topic
// exchange: an Erlang term that ends with a dot, such as
//
//	{'and',{'=',{'ident',<<"colour">>},<<"red">>},{'>',{'ident',<<"n">>},2.5}}.
//
// Names are those of headers. Any error is an *Error.
func ParseErlang(text string) (*Selector, error) {
	if err := checkLength(text); err != nil {
		return nil, err
	}
	p := &termParser{faults: faults{text: text}}
	t := p.term()
	p.expect(".")
	if p.rest() != "" {
		p.expected("the end")
	}
	root := p.expression(t)
	if p.err != nil {
		return nil, p.err
	}
	return parsed(erlang, text, root)
}

type termKind uint8

const (
	termValue termKind = iota // a number or a binary
	termAtom
	termTuple
	termList
)

type term struct {
	kind   termKind
	value  Value // an atom's is its name
	items  []term
	offset int
}

func (t term) isAtom(name string) bool { return t.kind == termAtom && t.value.text == name }

type termParser struct {
	faults
	at int
}

// rest returns what follows any white space.
func (p *termParser) rest() string {
	if p.err != nil {
		return ""
	}
	rest := strings.TrimLeft(p.text[p.at:], " \t\f\r\n")
	p.at = len(p.text) - len(rest)
	return rest
}

func (p *termParser) accept(symbol string) bool {
	found := strings.HasPrefix(p.rest(), symbol)
	if found {
		p.at += len(symbol)
	}
	return found
}

func (p *termParser) expect(symbol string) {
	if !p.accept(symbol) {
		p.expected(shown(symbol))
	}
}

func (p *termParser) expected(what string) {
	rest := p.rest()
	p.fail(p.at, "expected %s, and found %s", what, shown(rest))
}

func (p *termParser) term() term {
	rest := p.rest()
	t := term{offset: p.at}
	switch {
	case p.accept("{"):
		t.kind, t.items = termTuple, p.items("}")
	case p.accept("["):
		t.kind, t.items = termList, p.items("]")
	case p.accept("<<"):
		t.value = Text("")
		if p.accept(`"`) {
			t.value = Text(p.quoted('"'))
		}
		p.expect(">>")
	case p.accept("'"):
		t.kind, t.value = termAtom, Text(p.quoted('\''))
	case p.accept("-"):
		t.value = p.number().negated()
	case p.accept("+"), rest != "" && isDigit(rest[0]):
		t.value = p.number()
	case rest != "" && 'a' <= rest[0] && rest[0] <= 'z':
		for p.at < len(p.text) && isWordByte(p.text[p.at]) {
			p.at++
		}
		t.kind, t.value = termAtom, Text(p.text[t.offset:p.at])
	default:
		p.expected("an Erlang term")
	}
	return t
}

func (p *termParser) items(closing string) (items []term) {
	p.depth++
	p.checkDepth(p.depth, p.at-1)
	if !p.accept(closing) {
		for more := true; more; more = p.accept(",") {
			items = append(items, p.term())
		}
		p.expect(closing)
	}
	p.depth--
	return items
}

func (p *termParser) number() Value {
	rest := p.rest()
	text := strings.TrimSuffix(rest[:numberLength(rest)], ".")
	v, ok := decimal(text)
	if !ok {
		p.expected("a number that fits 64 bits")
	}
	p.at += len(text)
	return v
}

// quoted reads on from an opening quote.
func (p *termParser) quoted(quote byte) string {
	var b []byte
	for opening := p.at - 1; p.err == nil; {
		if p.at == len(p.text) {
			p.fail(opening, "the quote is never closed")
			break
		}
		c := p.text[p.at]
		p.at++
		if c == quote {
			break
		}
		if c == '\\' && p.at < len(p.text) {
			c = p.escaped()
		}
		b = append(b, c)
	}
	return string(b)
}

// escaped reads on from a backslash.
func (p *termParser) escaped() byte {
	const letters, meanings = "bdefnrstv", "\b\x7f\x1b\f\n\r \t\v"
	rest := p.text[p.at:]
	if i := strings.IndexByte(letters, rest[0]); i >= 0 {
		p.at++
		return meanings[i]
	}
	short := rest[:min(3, len(rest))]
	digits, base, length := short[:len(short)-len(strings.TrimLeft(short, "01234567"))], 8, 0
	switch {
	case rest[0] == 'x' || rest[0] == '^':
		digits, base, length = short[1:], 16, 1
	case digits == "":
		p.at++
		return rest[0]
	}
	n, err := strconv.ParseUint(digits, base, 8)
	if err != nil || rest[0] == '^' {
		p.fail(p.at-1, "expected the escape of one byte, such as \\x1f")
	}
	p.at += length + len(digits)
	return byte(n)
}

func (p *termParser) expression(t term) *node {
	switch {
	case p.err != nil:
	case t.kind == termValue:
		return literal(t.value, t.offset)
	case t.isAtom("true") || t.isAtom("false"):
		return literal(Bool(t.isAtom("true")), t.offset)
	case t.kind == termTuple && len(t.items) > 0 && t.items[0].kind == termAtom:
		name, operands := t.items[0].value.text, t.items[1:]
		if n := p.operation(name, operands, t.offset); n != nil {
			return n
		}
		p.fail(t.offset, "there is no operator %s with %d operands", shown(name), len(operands))
	default:
		p.fail(t.offset, "expected a value, or a tuple that starts with an operator")
	}
	return literal(Value{}, t.offset)
}

var (
	unaryTerms  = map[string]operator{"not": opNot, "is_null": opIsNull, "+": opPlus, "-": opMinus}
	binaryTerms = map[string]operator{"and": opAnd, "or": opOr, "+": opAdd, "-": opSubtract, "*": opMultiply, "/": opDivide}
	negations   = map[string]string{"not_null": "is_null", "not_between": "between", "not_in": "in", "not_like": "like"}
)

// operation returns nil if there is none of that name for so many operands.
func (p *termParser) operation(name string, operands []term, offset int) *node {
	if len(operands) == 2 && len(operands[1].items) == 3 && operands[1].items[0].isAtom("range") {
		operands = []term{operands[0], operands[1].items[1], operands[1].items[2]}
	}
	switch n := len(operands); {
	case negations[name] != "":
		if positive := p.operation(negations[name], operands, offset); positive != nil {
			return newNode(opNot, offset, positive)
		}
	case n == 1 && name == "ident":
		return header(p.binary(operands[0]).value.text, offset)
	case n == 1 && unaryTerms[name] != 0:
		return newNode(unaryTerms[name], offset, p.expression(operands[0]))
	case n == 2 && binaryTerms[name] != 0:
		return newNode(binaryTerms[name], offset, p.expressions(operands)...)
	case n == 2 && comparisons[name] != 0:
		return compare(erlang, name, offset, p.expression(operands[0]), p.expression(operands[1]))
	case n == 3 && name == "between":
		return newNode(opBetween, offset, p.expressions(operands)...)
	case n == 2 && name == "in":
		if operands[1].kind != termList {
			p.fail(operands[1].offset, "expected a list")
		}
		return newNode(opIn, offset, p.expressions(append(operands[:1:1], operands[1].items...))...)
	case n == 3 && name == "like" && operands[2].isAtom("no_escape"):
		return p.like(p.expression(operands[0]), p.binary(operands[1]), nil)
	case n == 3 && name == "like":
		return p.like(p.expression(operands[0]), p.binary(operands[1]), p.binary(operands[2]))
	}
	return nil
}

func (p *termParser) expressions(terms []term) (nodes []*node) {
	for _, t := range terms {
		nodes = append(nodes, p.expression(t))
	}
	return nodes
}

func (p *termParser) binary(t term) *node {
	if t.kind != termValue || t.value.kind != kindText {
		p.fail(t.offset, `expected a binary, such as <<"text">>`)
	}
	return literal(t.value, t.offset)
}
