package exchange

import (
	"fmt"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/selector"
)

// jmsArgument holds the selector of a binding to a JMS topic exchange, as an Erlang term.
const jmsArgument = "rjms_erlang_selector"

// One message can meet every selector of a table under one lock. These limits on them all
// together bound how long that takes. Equal selectors count once.
const (
	MaxSelectorBytes    = 64 << 20
	MaxSelectorSearches = 512
)

// selectors is the selectors of a table's bindings.
type selectors struct {
	byKey    map[string]*sharedSelector
	bytes    int64
	searches int
}

type sharedSelector struct {
	*selector.Selector
	serial   uint64
	bindings int
}

func (all *selectors) check(s *selector.Selector) error {
	switch {
	case s == nil || all.byKey[s.Key()] != nil:
	case all.bytes+s.Size() > MaxSelectorBytes:
		return fmt.Errorf("the selectors of the vhost's bindings would take more than the limit of %d MiB", MaxSelectorBytes>>20)
	case s.Searches() > 0 && all.searches+s.Searches() > MaxSelectorSearches:
		return fmt.Errorf("the selectors of the vhost's bindings would have more than %d conditions that search a text or compare two fields",
			MaxSelectorSearches)
	}
	return nil
}

func (all *selectors) add(s *selector.Selector, serial uint64) *sharedSelector {
	shared := all.byKey[s.Key()]
	if shared == nil {
		if all.byKey == nil {
			all.byKey = map[string]*sharedSelector{}
		}
		shared = &sharedSelector{Selector: s, serial: serial}
		all.byKey[s.Key()], all.bytes, all.searches = shared, all.bytes+s.Size(), all.searches+s.Searches()
	}
	shared.bindings++
	return shared
}

func (all *selectors) remove(s *sharedSelector) {
	s.bindings--
	if s.bindings == 0 {
		delete(all.byKey, s.Key())
		all.bytes, all.searches = all.bytes-s.Size(), all.searches-s.Searches()
	}
}

// selectorOf returns what narrows a binding whose source has the given Matching type, or nil.
func selectorOf(sourceType string, arguments field.Table) (*selector.Selector, error) {
	s, err := selector.FromArguments(arguments)
	if err != nil {
		return nil, fmt.Errorf("invalid arg '%s' for binding: %w", selector.Argument, err)
	}
	if sourceType != typeJMSTopic {
		return s, nil
	}
	v, _ := arguments.Get(jmsArgument)
	text, ok := v.AsString()
	if !ok && s != nil && v.Kind() == field.KindVoid {
		return s, nil
	}
	if !ok {
		return nil, fmt.Errorf("a binding of an %s exchange needs a string in the argument '%s' or '%s'", typeJMSTopic, jmsArgument, selector.Argument)
	}
	term, err := selector.ParseErlang(text)
	if err == nil {
		s, err = selector.All(term, s)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid arg '%s' for binding: %w", jmsArgument, err)
	}
	return s, nil
}

// SelectorBytes returns about how much memory the selectors in a binding's arguments take.
func SelectorBytes(arguments field.Table) int64 {
	sourceType := ""
	if _, ok := arguments.Get(jmsArgument); ok {
		sourceType = typeJMSTopic
	}
	s, _ := selectorOf(sourceType, arguments) // a binding with a bad one is refused
	return s.Size()
}

func (b *Binding[Q]) selects() bool { return b.selector != nil }

// Selector returns the text of the binding's selector, or "".
func (b *Binding[Q]) Selector() string {
	if b.selector == nil {
		return ""
	}
	return b.selector.String()
}

// Replaced returns the bindings that b takes the place of. As in RabbitMQ, a JMS topic
// exchange has one selector for each destination and key.
func (t *Table[Q]) Replaced(b *Binding[Q]) (replaced []*Binding[Q]) {
	if b.Source.Matching() != typeJMSTopic {
		return nil
	}
	for _, other := range t.incoming[b.Destination] {
		if other != b && other.Source == b.Source && other.Key == b.Key {
			replaced = append(replaced, other)
		}
	}
	return replaced
}

// Judged returns the work that selectors have done for the router since the last call, in
// the units of selector.Judge.
func (r *Router[Q]) Judged() (work int64) {
	work, r.narrowing.work = r.narrowing.work, 0
	return work
}

// narrowing is a Router's working memory for selectors.
type narrowing[Q comparable] struct {
	candidate selector.Candidate
	begun     bool
	work      int64
	// judged has the selectors that the message has met, and matched those that it passes.
	judged, matched visited[struct{}]

	passed, refused []*Binding[Q]
}

// narrow divides an exchange's matches into those that pass their selectors and the rest.
func (n *narrowing[Q]) narrow(t *Table[Q], matches []*Binding[Q], m message.Message) (passed, refused []*Binding[Q]) {
	if !n.begun {
		n.candidate.Reset(m, t.Now())
		n.judged.reset()
		n.matched.reset()
		n.begun = true
	}
	n.passed, n.refused = n.passed[:0], n.refused[:0]
	for _, b := range matches {
		if b.selector == nil || n.passes(b.selector) {
			n.passed = append(n.passed, b)
		} else {
			n.refused = append(n.refused, b)
		}
	}
	return n.passed, n.refused
}

// passes judges the message once for each selector, also where a binding matches by many keys.
func (n *narrowing[Q]) passes(s *sharedSelector) bool {
	if n.judged.has(s.serial) {
		return n.matched.has(s.serial)
	}
	n.judged.add(s.serial, struct{}{})
	matches := n.candidate.Matches(s.Selector)
	if matches {
		n.matched.add(s.serial, struct{}{})
	}
	return matches
}

// end follows a message's walk.
func (n *narrowing[Q]) end() {
	if !n.begun {
		return
	}
	n.work += n.candidate.Work
	n.candidate.Reset(message.Message{}, 0)
	n.begun = false
}
