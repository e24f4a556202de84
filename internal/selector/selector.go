// Package selector owns the conditions by which a binding or a consumer chooses among
// messages: JMS's subset of SQL-92, RabbitMQ's SQL filters and property filters for
// AMQP 1.0, and the Erlang terms of its JMS topic exchange. All become one kind of tree,
// which is evaluated with SQL's three-valued logic.
//
// Judging a message reads its headers once, visits each node once, and makes at most
// MaxSearches passes over header values. It allocates nothing.
package selector

import (
	"fmt"
	"strconv"
	"sync"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/clock"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Argument is the argument of a binding or a consumer that holds a selector.
const Argument = "x-selector"

// The limits on a selector.
const (
	// MaxLength is in bytes.
	MaxLength = 16 << 10
	// MaxDepth bounds the nesting of parentheses and operators.
	MaxDepth = 256
	// MaxSearches bounds the conditions whose cost follows the message and not the
	// selector: a LIKE with text between two %, and a comparison of two fields.
	MaxSearches = 64
)

// dialect is whose rules hold where JMS and RabbitMQ differ.
type dialect uint8

const (
	jms dialect = iota
	sqlFilter
	erlang
	built
)

// Selector is a condition on messages. It never changes, so any number of goroutines may
// use it. A nil *Selector matches every message.
type Selector struct {
	text     string
	key      string
	dialect  dialect
	root     *node
	layout   layout
	source   Source
	size     int64
	searches int
	timed    bool // it calls UTC()
}

// Error says what is wrong with a selector, and where.
type Error struct {
	// Position counts characters from 1.
	Position int
	Reason   string
}

func (e *Error) Error() string { return fmt.Sprintf("at position %d: %s", e.Position, e.Reason) }

func errorAt(text string, offset int, format string, args ...any) error {
	return &Error{Position: utf8.RuneCountInString(text[:offset]) + 1, Reason: fmt.Sprintf(format, args...)}
}

func checkLength(text string) error {
	if len(text) > MaxLength {
		return errorAt(text, MaxLength, "the selector has %d bytes, and the limit is %d", len(text), MaxLength)
	}
	return nil
}

// FromArguments returns the selector in a table's Argument, or nil. A void counts as
// none, since clients send that for an option that is not set.
func FromArguments(arguments field.Table) (*Selector, error) {
	v, _ := arguments.Get(Argument)
	if v.Kind() == field.KindVoid {
		return nil, nil
	}
	text, ok := v.AsString()
	if !ok {
		return nil, fmt.Errorf("expected a string, and got %s", v.TypeName())
	}
	return Parse(text)
}

// String returns the selector as it was written.
func (s *Selector) String() string {
	if s == nil {
		return ""
	}
	return s.text
}

// Key returns a text that two selectors share only if they are the same condition.
func (s *Selector) Key() string { return s.key }

// Portable reports whether Parse makes the same selector again from its String.
func (s *Selector) Portable() bool { return s == nil || (s.dialect == jms && s.source == nil) }

// Timed reports whether the selector's answer for a message can change with the time.
func (s *Selector) Timed() bool { return s != nil && s.timed }

// Size returns about how many bytes of memory the selector takes.
func (s *Selector) Size() int64 {
	if s == nil {
		return 0
	}
	return s.size
}

// Searches returns how many of its conditions count against MaxSearches.
func (s *Selector) Searches() int { return s.searches }

// Reading returns a selector that has source correct what it reads from each message.
func (s *Selector) Reading(source Source) *Selector {
	if s == nil {
		return nil
	}
	with := *s
	with.source, with.key = source, strconv.Quote(source.Name())+s.key
	return &with
}

// Matches reports whether the selector is true for m. now is the value of UTC().
func (s *Selector) Matches(m message.Message, now clock.Time) bool {
	matches, _ := s.Judge(m, now)
	return matches
}

var evaluations = sync.Pool{New: func() any { return new(evaluation) }}

// Judge is Matches for a caller that bounds its work. A unit of work takes about a
// nanosecond.
func (s *Selector) Judge(m message.Message, now clock.Time) (matches bool, work int64) {
	return s.judge(m, now, nil)
}

// judge takes the headers from an index, unless that is nil.
func (s *Selector) judge(m message.Message, now clock.Time, headers map[string]Value) (matches bool, work int64) {
	if s == nil {
		return true, 0
	}
	e := evaluations.Get().(*evaluation)
	e.now, e.work = now, int64(s.layout.places+4)*nodeWork
	if headers == nil {
		e.work += int64(len(m.Properties())) * headerWork
	}
	e.fields.read(&s.layout, m, headers)
	if s.source != nil {
		e.work += int64(len(m.Native().Bytes)) * headerWork
		s.source.Read(m, &e.fields)
	}
	matches, work = e.truth(s.root) == yes, e.work
	clear(e.fields.values) // they alias the message
	e.fields.layout = nil
	evaluations.Put(e)
	return matches, work
}
