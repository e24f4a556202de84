package exchange

import (
	"fmt"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/field"
)

const (
	typeDirect         = "direct"
	typeFanout         = "fanout"
	typeTopic          = "topic"
	typeHeaders        = "headers"
	typeConsistentHash = "x-consistent-hash"
)

// reads says how much of a message decides an exchange's matches, and so for
// which other messages a route holds too.
type reads uint8

const (
	readsNothing reads = iota
	readsKeys
	readsProperties
)

// KnownType reports whether t is an exchange type.
func KnownType(t string) bool {
	_, _, err := newIndex[struct{}](Definition{Type: t})
	return err == nil
}

// ValidateDefinition checks an exchange's type and arguments. An error's text
// is the detail of the 406 that refuses the declare.
func ValidateDefinition(def Definition) error {
	_, _, err := newIndex[struct{}](def)
	return err
}

// ValidateBinding checks the key and arguments of a binding whose source has
// the given type. An error's text is the detail of the 406 that refuses it.
func ValidateBinding(sourceType, key string, arguments field.Table) error {
	switch sourceType {
	case typeHeaders:
		return binding.ValidateHeaders(arguments)
	case typeConsistentHash:
		return binding.ValidateWeight(key)
	}
	return nil
}

func newIndex[T comparable](def Definition) (binding.Index[T], reads, error) {
	if v, ok := def.Arguments.Get(alternateArgument); ok && v.Kind() != field.KindString {
		return nil, 0, fmt.Errorf("invalid type '%s' for arg '%s' in exchange '%s'", v.TypeName(), alternateArgument, def.Name)
	}
	switch def.Type {
	case typeDirect:
		return binding.NewKey[T](), readsKeys, nil
	case typeFanout:
		return binding.NewFanout[T](), readsNothing, nil
	case typeTopic:
		return binding.NewTopic[T](), readsKeys, nil
	case typeHeaders:
		return binding.NewHeaders[T](), readsProperties, nil
	case typeConsistentHash:
		index, err := binding.NewHash[T](def.Arguments)
		return index, readsProperties, err
	}
	return nil, 0, fmt.Errorf("unknown exchange type '%s'", def.Type)
}
