package binding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// NewHeaders returns the index of a headers exchange. Each argument of a
// binding is a condition: a header of that name has an equal value or, for a
// void argument, any value. The argument x-match says whether all conditions
// must hold, which is the default, or any one. Arguments that start with "x-"
// are conditions only under all-with-x and any-with-x.
func NewHeaders[T comparable]() Index[T] {
	return &headersIndex[T]{headers: make(map[string]*header)}
}

// ValidateHeaders checks the arguments of a binding to a headers exchange.
func ValidateHeaders(arguments field.Table) error {
	_, _, err := matchMode(arguments)
	return err
}

func matchMode(arguments field.Table) (anyOne, withX bool, err error) {
	v, ok := arguments.Get("x-match")
	if !ok {
		return false, false, nil
	}
	shown := v.String()
	mode, isText := v.AsString()
	if isText {
		shown = erlangBinary(mode)
	}
	if v.Kind() != field.KindString {
		return false, false, fmt.Errorf("Invalid x-match field type %s (value %s); expected longstr", v.TypeName(), shown) //nolint:staticcheck // RabbitMQ's text
	}
	mode, withX = strings.CutSuffix(mode, "-with-x")
	if mode != "all" && mode != "any" {
		return false, false, fmt.Errorf("Invalid x-match field value %s; expected all, any, all-with-x, or any-with-x", shown) //nolint:staticcheck // RabbitMQ's text
	}
	return mode == "any", withX, nil
}

// headersIndex is a trie whose edges are conditions. An "all" binding is one
// path, its conditions in a fixed order; an "any" binding is a path of length
// one for each. A match follows only conditions that hold, so a value that
// every binding asks for is one shared edge and not a list to search.
type headersIndex[T comparable] struct {
	root    headersNode[T]
	headers map[string]*header
	ranked  uint64 // the last rank given
}

// Every headersNode but the root has a binding at or below it.
type headersNode[T comparable] struct {
	next  edges[*condition, headersNode[T]]
	bound set[T]
}

// header holds the conditions that bindings put on one header name.
type header struct {
	name    string
	rank    uint64 // orders the conditions along a path
	present condition
	values  map[string]*condition // by appendValue
}

type condition struct {
	header *header
	value  string // its key in header.values
	uses   int    // by how many bindings
}

// heldHeader is a header of a message that some binding names.
type heldHeader struct {
	header *header
	value  *condition // nil when no binding asks for its value
}

// conditions returns b's conditions in path order, and records the new ones.
func (x *headersIndex[T]) conditions(b Binding[T]) (conditions []*condition, anyOne bool) {
	anyOne, withX, _ := matchMode(b.Arguments)
	named := make(map[string]bool, len(b.Arguments))
	for _, f := range b.Arguments {
		if named[f.Name] || f.Name == "x-match" || !withX && strings.HasPrefix(f.Name, "x-") {
			continue
		}
		named[f.Name] = true
		conditions = append(conditions, x.condition(f))
	}
	slices.SortFunc(conditions, func(a, b *condition) int { return cmp.Compare(a.header.rank, b.header.rank) })
	return conditions, anyOne
}

func (x *headersIndex[T]) condition(f field.Field) *condition {
	h := x.headers[f.Name]
	if h == nil {
		x.ranked++
		h = &header{name: f.Name, rank: x.ranked, values: make(map[string]*condition)}
		h.present.header = h
		x.headers[f.Name] = h
	}
	if f.Value.Kind() == field.KindVoid {
		return &h.present
	}
	value := string(appendValue(nil, f.Value))
	if h.values[value] == nil {
		h.values[value] = &condition{header: h, value: value}
	}
	return h.values[value]
}

func paths(conditions []*condition, anyOne bool) [][]*condition {
	if anyOne {
		return slices.Collect(slices.Chunk(conditions, 1))
	}
	return [][]*condition{conditions}
}

func (x *headersIndex[T]) Add(b Binding[T]) {
	conditions, anyOne := x.conditions(b)
	for _, path := range paths(conditions, anyOne) {
		n := &x.root
		for _, c := range path {
			n = n.next.grow(c)
			c.uses++
		}
		n.bound.add(b.Value)
	}
}

func (x *headersIndex[T]) Remove(b Binding[T]) {
	conditions, anyOne := x.conditions(b)
	for _, path := range paths(conditions, anyOne) {
		x.root.remove(path, b.Value)
	}
	for _, c := range conditions {
		h := c.header
		c.uses--
		if c.uses == 0 && c != &h.present {
			delete(h.values, c.value)
		}
		if h.present.uses == 0 && len(h.values) == 0 {
			delete(x.headers, h.name)
		}
	}
}

// remove takes v from the node that path leads to, prunes what that leaves
// unused, and reports whether n itself is now unused.
func (n *headersNode[T]) remove(path []*condition, v T) bool {
	if len(path) == 0 {
		n.bound.remove(v)
	} else if n.next.get(path[0]).remove(path[1:], v) {
		n.next.remove(path[0])
	}
	return n.bound.empty() && n.next.empty()
}

func (x *headersIndex[T]) Match(_ []string, m message.Message, s *Scratch[T]) []T {
	held := s.headers[:0]
	for name, encoded, rest := nextField(m.RawHeaders()); encoded != nil; name, encoded, rest = nextField(rest) {
		h := x.headers[string(name)]
		if h == nil {
			continue
		}
		var value *condition
		if len(h.values) > 0 {
			s.encoded = appendEncodedValue(s.encoded[:0], encoded, h.name)
			value = h.values[string(s.encoded)]
		}
		held = append(held, heldHeader{h, value})
	}
	// Only the first header of a name counts. That also keeps a message which
	// repeats its headers from walking each path many times.
	slices.SortStableFunc(held, func(a, b heldHeader) int { return cmp.Compare(a.header.rank, b.header.rank) })
	s.headers = slices.CompactFunc(held, func(a, b heldHeader) bool { return a.header == b.header })
	s.matches = x.root.match(s.headers, s.matches[:0])
	return s.matches
}

func (n *headersNode[T]) match(held []heldHeader, matches []T) []T {
	matches = append(matches, n.bound.items...)
	if n.next.empty() {
		return matches
	}
	for i, h := range held {
		if h.value != nil {
			if child := n.next.get(h.value); child != nil {
				matches = child.match(held[i+1:], matches)
			}
		}
		if h.header.present.uses > 0 {
			if child := n.next.get(&h.header.present); child != nil {
				matches = child.match(held[i+1:], matches)
			}
		}
	}
	return matches
}
