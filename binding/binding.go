// Package binding owns the indexes that find the bindings a message matches,
// one for each way of matching: by key, to all, by topic pattern, by headers,
// by hash and at random.
//
// The cost of a match follows the message and what it matches, and that of
// adding or removing a binding follows that binding. Neither grows with the size
// of the index, except that a hash shares out its keys anew when a destination
// comes or goes.
package binding

import (
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// Binding is a binding as an index sees it.
type Binding[T comparable] struct {
	Key       string
	Arguments field.Table
	// Destination names where the binding leads, the same way after every
	// restart. A hash derives its shares from it.
	Destination string
	// Value is what a match returns. No two bindings of an index share one.
	Value T
}

// Index holds the bindings of one exchange. It has no lock: any number of
// goroutines may call Match at once, but Add and Remove must run alone.
type Index[T comparable] interface {
	// Add adds a binding that is not in the index. The caller has checked it
	// with ValidateHeaders or ValidateWeight if the index is of that kind.
	Add(b Binding[T])
	// Remove removes a binding that is in the index.
	Remove(b Binding[T])
	// Match returns the values of the bindings that m matches. keys holds m's
	// routing key and then its CC and BCC keys. A binding that matches in
	// several ways may appear several times. The result is read-only, and is
	// valid until s is used again or the index changes.
	Match(keys []string, m message.Message, s *Scratch[T]) []T
}

// Scratch is one goroutine's working memory for Match, which allocates nothing
// once the scratch has grown to fit. The zero value is ready to use.
type Scratch[T comparable] struct {
	matches []T
	topic   topicWalk[T]
	headers []heldHeader
	encoded []byte
}
