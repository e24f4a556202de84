package selector

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Parse reads a JMS selector. As JMS says, an empty one is no selector, and gives nil.
// Any error is an *Error.
func Parse(text string) (*Selector, error) { return parseSQL(jms, text) }

// ParseFilter reads the sql-filter of an AMQP 1.0 link. It differs from Parse where
// RabbitMQ differs from JMS: values of unlike types are unequal and never an error, 0x
// starts a binary, and names such as JMSPriority are ordinary ones.
func ParseFilter(text string) (*Selector, error) { return parseSQL(sqlFilter, text) }

func parseSQL(d dialect, text string) (*Selector, error) {
	if err := checkLength(text); err != nil {
		return nil, err
	}
	tokens, err := tokenize(d, text)
	if err != nil || (d == jms && len(tokens) == 1) {
		return nil, err
	}
	p := &sqlParser{faults: faults{text: text}, dialect: d, tokens: tokens}
	root := p.or()
	if p.peek().kind != tokenEnd {
		p.expected("an operator or the end")
	}
	if d == jms && p.err == nil {
		p.checkCondition(root)
		p.checkTypes(root)
	}
	if p.err != nil {
		return nil, p.err
	}
	return parsed(d, text, root)
}

// faults keeps the first fault in a text. A parser that has one sees only the end from
// there on, so its functions need return no error.
type faults struct {
	text  string
	err   error
	depth int
}

func (f *faults) fail(offset int, format string, args ...any) {
	if f.err == nil {
		f.err = errorAt(f.text, offset, format, args...)
	}
}

func (f *faults) checkDepth(depth, offset int) {
	if depth > MaxDepth {
		f.fail(offset, "the selector is nested more than %d levels deep", MaxDepth)
	}
}

// like takes the literals of the pattern and, unless that is nil, of the escape character.
func (f *faults) like(subject, text, escape *node) *node {
	character := ""
	if escape != nil {
		character = escape.value.text
		if !utf8.ValidString(character) || utf8.RuneCountInString(character) != 1 {
			f.fail(escape.offset, "the escape must be one character")
		}
	}
	n := newNode(opLike, text.offset, subject)
	var err error
	n.pattern, err = newPattern(text.value.text, character)
	if err != nil {
		f.fail(text.offset, "%v", err)
	}
	return n
}

// sqlParser has a method for each level of precedence, from the loosest down.
type sqlParser struct {
	faults
	dialect dialect
	tokens  []token
}

func (p *sqlParser) peek() token {
	if p.err != nil {
		return token{offset: len(p.text)}
	}
	return p.tokens[0]
}

func (p *sqlParser) next() token {
	t := p.peek()
	if t.kind != tokenEnd {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *sqlParser) accept(text string) bool {
	found := p.peek().is(text)
	if found {
		p.next()
	}
	return found
}

func (p *sqlParser) expect(text string) {
	if !p.accept(text) {
		p.expected(shown(text))
	}
}

func (p *sqlParser) expected(what string) {
	p.fail(p.peek().offset, "expected %s, and found %s", what, shown(p.peek().text))
}

// nested parses what follows a token that opens a level.
func (p *sqlParser) nested(opening token, parse func() *node) *node {
	p.depth++
	p.checkDepth(p.depth, opening.offset)
	n := parse()
	p.depth--
	return n
}

func (p *sqlParser) or() *node { return p.chain("OR", opOr, p.and) }

func (p *sqlParser) and() *node { return p.chain("AND", opAnd, p.not) }

func (p *sqlParser) chain(keyword string, op operator, operand func() *node) *node {
	operands := []*node{operand()}
	for p.accept(keyword) {
		operands = append(operands, operand())
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return newNode(op, operands[0].offset, operands...)
}

func (p *sqlParser) not() *node {
	if t := p.peek(); p.accept("NOT") {
		return newNode(opNot, t.offset, p.nested(t, p.not))
	}
	return p.comparison()
}

func (p *sqlParser) comparison() *node {
	left := p.sum()
	t := p.peek()
	if symbol := strings.Replace(t.text, "!=", "<>", 1); t.kind == tokenSymbol && comparisons[symbol] != 0 {
		p.next()
		return compare(p.dialect, symbol, t.offset, left, p.sum())
	}
	var n *node
	negated := p.accept("NOT")
	switch {
	case !negated && p.accept("IS"):
		negated = p.accept("NOT")
		p.expect("NULL")
		n = newNode(opIsNull, t.offset, left)
	case p.accept("BETWEEN"):
		low := p.sum()
		p.expect("AND")
		n = newNode(opBetween, t.offset, left, low, p.sum())
		if negated {
			n.op, negated = opOutside, false
		}
	case p.accept("IN"):
		p.expect("(")
		operands := []*node{left, p.sum()}
		for p.accept(",") {
			operands = append(operands, p.sum())
		}
		p.expect(")")
		n = newNode(opIn, t.offset, operands...)
	case p.accept("LIKE"):
		text := p.stringLiteral()
		var escape *node
		if p.accept("ESCAPE") {
			escape = p.stringLiteral()
		}
		n = p.like(left, text, escape)
	case negated:
		p.expected("BETWEEN, IN or LIKE")
		return left
	default:
		return left
	}
	if negated {
		return newNode(opNot, t.offset, n)
	}
	return n
}

func (p *sqlParser) stringLiteral() *node {
	if t := p.peek(); t.kind != tokenValue || t.value.kind != kindText {
		p.expected("a string in quotes")
	}
	t := p.next()
	return literal(t.value, t.offset)
}

func (p *sqlParser) sum() *node { return p.calculation(p.product, "+", "-") }

func (p *sqlParser) product() *node { return p.calculation(p.signed, "*", "/", "%") }

func (p *sqlParser) calculation(operand func() *node, symbols ...string) *node {
	n := operand()
	for slices.ContainsFunc(symbols, p.peek().is) {
		t := p.next()
		n = newNode(arithmetic[t.text], t.offset, n, operand())
		p.checkDepth(int(n.height), t.offset)
	}
	return n
}

func (p *sqlParser) signed() *node {
	switch t := p.peek(); {
	case p.accept("+"):
		return newNode(opPlus, t.offset, p.nested(t, p.signed))
	case p.accept("-"):
		return newNode(opMinus, t.offset, p.nested(t, p.signed))
	}
	return p.primary()
}

// keywords cannot be names. BETWEEN is missing because RabbitMQ lets it be one.
var keywords = []string{"AND", "OR", "NOT", "LIKE", "IN", "IS", "ESCAPE"}

func (p *sqlParser) primary() *node {
	t := p.peek()
	switch {
	case p.accept("("):
		n := p.nested(t, p.or)
		p.expect(")")
		return n
	case p.accept("TRUE"), p.accept("FALSE"):
		return literal(Bool(t.is("TRUE")), t.offset)
	case t.is("NULL"):
		p.fail(t.offset, "nothing is equal or unequal to NULL; write IS NULL or IS NOT NULL")
	case t.kind == tokenValue:
		return literal(p.next().value, t.offset)
	case t.kind == tokenName:
		return header(p.next().value.text, t.offset)
	case t.kind == tokenWord && !slices.ContainsFunc(keywords, t.is):
		p.next()
		if !p.accept("(") {
			return p.name(t)
		}
		if !t.is("UTC") {
			p.fail(t.offset, "there is no function %s; the only one is UTC()", shown(t.text))
		}
		p.expect(")")
		return newNode(opNow, t.offset)
	}
	p.expected("a name or a value")
	return literal(Value{}, t.offset)
}

// jmsNames has the properties behind the names that JMS defines. A header of that name
// goes first, since that is where RabbitMQ's JMS client puts them.
var jmsNames = map[string][]Property{
	"JMSMessageID": {MessageID}, "JMSCorrelationID": {CorrelationID}, "JMSType": {Type, Subject},
	"JMSPriority": {Priority}, "JMSTimestamp": {CreationTime}, "JMSDeliveryMode": {persistence},
	"JMSExpiration": {AbsoluteExpiryTime}, "JMSXUserID": {UserID}, "JMSXAppID": {AppID},
	"JMSXGroupID": {GroupID}, "JMSXGroupSeq": {GroupSequence},
}

// defaultPriority is that of a message with none, in both JMS and AMQP 1.0.
const defaultPriority = 4

func (p *sqlParser) name(t token) *node {
	section, name, qualified := strings.Cut(t.text, ".")
	if !qualified {
		return p.plainName(t)
	}
	switch section {
	case "a", "application_properties":
		if name != "" {
			return header(name, t.offset)
		}
	case "h", "header":
		if name == "priority" {
			return newNode(opFirst, t.offset, property(Priority, t.offset), literal(Uint(defaultPriority), t.offset))
		}
	case "p", "properties":
		if named, ok := PropertyNamed(name); ok {
			return property(named, t.offset)
		}
	}
	p.fail(t.offset, "there is no field %s; write a header's name in square brackets if it has a dot", shown(t.text))
	return literal(Value{}, t.offset)
}

func (p *sqlParser) plainName(t token) *node {
	places := []*node{header(t.text, t.offset)}
	if p.dialect != jms || jmsNames[t.text] == nil {
		return places[0]
	}
	for _, named := range jmsNames[t.text] {
		places = append(places, property(named, t.offset))
		if named == Priority {
			places = append(places, literal(Uint(defaultPriority), t.offset))
		}
	}
	return newNode(opFirst, t.offset, places...)
}
