package selector

// A JMS selector is refused if the types in it show that it cannot mean what its writer
// meant. Otherwise it would only never match.

// staticKind returns the kind of a node's value, or kindNull if the message decides that.
// All numbers are kindInteger.
func (n *node) staticKind() kind {
	switch {
	case n.isField():
		return kindNull
	case n.isArithmetic() || (n.op == opLiteral && n.value.isNumber()):
		return kindInteger
	case n.op == opLiteral:
		return n.value.kind
	}
	return kindBool
}

var kindNames = map[kind]string{kindBool: "a condition", kindInteger: "a number", kindText: "a string"}

func (f *faults) checkKind(n *node, want kind) {
	got := n.staticKind()
	if got == kindNull || want == kindNull || got == want {
		return
	}
	hint := ""
	if n.op == opSubtract && n.operands[1].isField() {
		hint = "; write a header's name in square brackets if it has a hyphen"
	}
	f.fail(n.offset, "expected %s, and found %s%s", kindNames[want], kindNames[got], hint)
}

func (f *faults) checkCondition(n *node) { f.checkKind(n, kindBool) }

func (f *faults) checkTypes(n *node) {
	for i, o := range n.operands {
		f.checkTypes(o)
		switch {
		case n.op == opAnd || n.op == opOr || n.op == opNot:
			f.checkCondition(o)
		case n.isArithmetic():
			f.checkKind(o, kindInteger)
		case n.op == opLike:
			f.checkKind(o, kindText)
		case n.op == opIsNull && o.op == opSubtract:
			f.checkKind(o, kindText) // x-death IS NULL would hold for every message
		case n.op != opFirst && i > 0:
			f.checkKind(n.operands[0], o.staticKind())
		}
	}
}
