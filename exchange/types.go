package exchange

import (
	"errors"
	"fmt"

	"github.com/settmq/settmq/binding"
	"github.com/settmq/settmq/internal/argument"
	"github.com/settmq/settmq/internal/field"
)

const (
	typeDirect         = "direct"
	typeFanout         = "fanout"
	typeTopic          = "topic"
	typeHeaders        = "headers"
	typeConsistentHash = "x-consistent-hash"
	typeModulusHash    = "x-modulus-hash"
	typeRandom         = "x-random"
	typeLocalRandom    = "x-local-random"
	typeDelayed        = "x-delayed-message"
	typeHalf           = "x-half-message"
	typeJMSTopic       = "x-jms-topic"
	typeDeduplication  = "x-message-deduplication"
	typeUpstream       = "x-federation-upstream"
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
	return err == nil || t == typeDelayed || t == typeHalf || t == typeDeduplication || t == typeUpstream
}

// ValidateDefinition checks an exchange's type and arguments. An error's text
// is the detail of the 406 that refuses the declare.
func ValidateDefinition(def Definition) error {
	_, _, err := newIndex[struct{}](def)
	return err
}

// Matching returns the type by which the exchange matches its bindings, which
// for one that Holds is the value of its MatchingArgument.
func (d *Definition) Matching() string {
	if !d.Holds() {
		return d.Type
	}
	v, _ := d.Arguments.Get(d.MatchingArgument())
	matching, _ := v.AsString()
	return matching
}

// Deduplicates reports whether the exchange routes a key only once.
func (d *Definition) Deduplicates() bool { return d.Matching() == typeDeduplication }

// validateCache has the deduplication plugin's rules and words.
//
//nolint:staticcheck // for the capitals
func validateCache(arguments field.Table) error {
	size, _ := arguments.Get("x-cache-size")
	if n, _ := size.AsLooseInt(); n <= 0 {
		return errors.New("Missing or invalid argument, 'x-cache-size' must be an integer greater than 0")
	}
	ttl, given := arguments.Get("x-cache-ttl")
	if n, _ := ttl.AsLooseInt(); given && n <= 0 {
		return errors.New("Invalid argument, 'x-cache-ttl' must be an integer greater than 0")
	}
	persistence, given := arguments.Get("x-cache-persistence")
	if where, _ := persistence.AsString(); given && where != "disk" && where != "memory" {
		return errors.New("Invalid argument, 'x-cache-persistence' must be either 'disk' or 'memory'")
	}
	return nil
}

// ValidateBinding checks the key and arguments of a binding whose source has
// the given Matching type. An error's text is the detail of the 406 that refuses it.
func ValidateBinding(sourceType, key string, arguments field.Table) error {
	if _, err := selectorOf(sourceType, arguments); err != nil {
		return err
	}
	return validateMatching(sourceType, key, arguments)
}

func validateMatching(sourceType, key string, arguments field.Table) error {
	switch sourceType {
	case typeHeaders:
		return binding.ValidateHeaders(arguments)
	case typeConsistentHash:
		return binding.ValidateWeight(key)
	case typeLocalRandom:
		if key != "" {
			return fmt.Errorf("Non empty binding '%s' key not permitted", key) //nolint:staticcheck // RabbitMQ's words
		}
	}
	return nil
}

func newIndex[T comparable](def Definition) (binding.Index[T], reads, error) {
	if v, ok := def.Arguments.Get(alternateArgument); ok && v.Kind() != field.KindString {
		return nil, 0, fmt.Errorf("invalid type '%s' for arg '%s' in exchange '%s'", v.TypeName(), alternateArgument, def.Name)
	}
	if def.Half() {
		if _, err := argument.HalfOf(def.Arguments); err != nil {
			return nil, 0, err
		}
	}
	switch def.Matching() {
	case typeDirect:
		return binding.NewKey[T](), readsKeys, nil
	case typeFanout, typeJMSTopic:
		return binding.NewFanout[T](), readsNothing, nil
	case typeDeduplication:
		return binding.NewFanout[T](), readsProperties, validateCache(def.Arguments)
	case typeTopic:
		return binding.NewTopic[T](), readsKeys, nil
	case typeHeaders:
		return binding.NewHeaders[T](), readsProperties, nil
	case typeConsistentHash:
		index, err := binding.NewHash[T](def.Arguments)
		return index, readsProperties, err
	case typeUpstream:
		index, err := binding.NewUpstream[T](def.Arguments)
		return index, readsProperties, err
	case typeModulusHash:
		return binding.NewModulus[T](), readsKeys, nil
	case typeRandom, typeLocalRandom:
		return binding.NewRandom[T](), readsProperties, nil // no route holds for the next message
	}
	if def.Holds() {
		return nil, 0, fmt.Errorf("Invalid argument, '%s' must be an existing exchange type", def.MatchingArgument()) //nolint:staticcheck // RabbitMQ's words
	}
	return nil, 0, fmt.Errorf("unknown exchange type '%s'", def.Type)
}
