package binding

// edges maps the labels that leave a trie node to its children. Most nodes
// have at most one child, which is kept inline: that saves a map's memory and
// a hash on every step. The zero value is empty.
type edges[L comparable, N any] struct {
	label L
	child *N
	more  map[L]*N
}

func (e *edges[L, N]) empty() bool { return e.child == nil && e.more == nil }

func (e *edges[L, N]) get(label L) *N {
	if e.child != nil && e.label == label {
		return e.child
	}
	if e.more == nil {
		return nil
	}
	return e.more[label]
}

// grow returns the child under label, adding one if there is none.
func (e *edges[L, N]) grow(label L) *N {
	if n := e.get(label); n != nil {
		return n
	}
	n := new(N)
	switch {
	case e.child == nil:
		e.label, e.child = label, n
	case e.more == nil:
		e.more = map[L]*N{label: n}
	default:
		e.more[label] = n
	}
	return n
}

func (e *edges[L, N]) remove(label L) {
	if e.child != nil && e.label == label {
		*e = edges[L, N]{more: e.more}
		return
	}
	delete(e.more, label)
	if len(e.more) == 0 {
		e.more = nil
	}
}
