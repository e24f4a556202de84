package binding

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// NewHash returns the index of a consistent-hash exchange with the given
// arguments. A message matches one binding, chosen by its routing key, or by
// the header or property that the argument hash-header or hash-property names.
//
// A binding's key is its weight. The choice depends only on the destinations
// and their weights, and adding or removing a destination moves no key between
// two others. Of several bindings to one destination the first added counts.
func NewHash[T comparable](arguments field.Table) (Index[T], error) {
	x := &hashIndex[T]{byName: make(map[string]*member[T])}
	header, byHeader := arguments.Get("hash-header")
	property, byProperty := arguments.Get("hash-property")
	switch {
	case byHeader && byProperty:
		return nil, errors.New("hash-header and hash-property are mutually exclusive")
	case byHeader:
		var ok bool
		if x.header, ok = header.AsString(); !ok {
			return nil, fmt.Errorf("invalid type '%s' for arg 'hash-header'", header.TypeName())
		}
		x.input = inputHeader
	case byProperty:
		switch name, _ := property.AsString(); name {
		case "correlation_id":
			x.input = inputCorrelationID
		case "message_id":
			x.input = inputMessageID
		case "timestamp":
			x.input = inputTimestamp
		default:
			return nil, fmt.Errorf("Unsupported property: %s", property) //nolint:staticcheck // RabbitMQ's text
		}
	}
	return x, nil
}

// ValidateWeight checks the key of a binding to a consistent-hash exchange.
func ValidateWeight(key string) error {
	_, err := parseWeight(key)
	return err
}

func parseWeight(key string) (float64, error) {
	// Out of range, ParseInt gives the nearest weight that is in range.
	weight, err := strconv.ParseInt(key, 10, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, fmt.Errorf("The binding key must be an integer: %s", erlangBinary(key)) //nolint:staticcheck // RabbitMQ's text
	}
	if weight < 1 {
		return 0, errors.New("The binding key must be greater than 0") //nolint:staticcheck // RabbitMQ's text
	}
	return float64(weight), nil
}

type hashInput uint8

const (
	inputRoutingKey hashInput = iota
	inputHeader
	inputCorrelationID
	inputMessageID
	inputTimestamp
)

const (
	// slotCount is how finely keys are shared out. Changing it moves every key.
	slotCount = 1 << 16
	// tableFrom is the number of members from which owners are worked out in
	// advance, at half a megabyte, and not for each message.
	tableFrom = 16
)

// hashIndex hashes a key to a slot, and gives each slot to the member that
// draws best for it (weighted rendezvous hashing). Unlike points on a ring,
// this takes the same memory for any weight.
type hashIndex[T comparable] struct {
	input   hashInput
	header  string
	byName  map[string]*member[T]
	members set[*member[T]]
	owners  []*member[T] // by slot; nil while members are few
}

// member is a destination. Its bindings are in the order added.
type member[T comparable] struct {
	name     string
	seed     uint64
	weight   float64
	bindings []Binding[T]
}

// draw returns a number between 0 and 1, exclusive, fixed by member and slot.
func (m *member[T]) draw(slot int) float64 {
	h := m.seed + uint64(slot)*0x9e3779b97f4a7c15 // SplitMix64
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return (float64(int64(h>>12)) + 0.5) / (1 << 52)
}

// beats reports whether m has the lower -ln(draw)/weight for the slot. Those
// scores are exponentially distributed, so each member has the lowest in
// proportion to its weight.
func (m *member[T]) beats(rival *member[T], slot int) bool {
	a, b := m.draw(slot), rival.draw(slot)
	if m.weight != rival.weight {
		// As 1-u <= -ln(u) <= (1-u)/u, most losses show without a logarithm.
		if (1-a)*rival.weight*b > (1-b)*m.weight {
			return false
		}
		a, b = math.Log(a)/m.weight, math.Log(b)/rival.weight
	}
	return a > b || a == b && m.name < rival.name
}

func (x *hashIndex[T]) elect(slot int) *member[T] {
	best := x.members.items[0]
	for _, m := range x.members.items[1:] {
		if m.beats(best, slot) {
			best = m
		}
	}
	return best
}

func (x *hashIndex[T]) Add(b Binding[T]) {
	if m := x.byName[b.Destination]; m != nil {
		m.bindings = append(m.bindings, b)
		return
	}
	m := &member[T]{name: b.Destination, seed: xxhash.Sum64String(b.Destination), bindings: []Binding[T]{b}}
	x.byName[m.name] = m
	x.join(m)
}

func (x *hashIndex[T]) Remove(b Binding[T]) {
	m := x.byName[b.Destination]
	counted := m.bindings[0].Value == b.Value
	m.bindings = slices.DeleteFunc(m.bindings, func(other Binding[T]) bool { return other.Value == b.Value })
	if !counted {
		return
	}
	x.leave(m)
	if len(m.bindings) > 0 {
		x.join(m)
	} else {
		delete(x.byName, m.name)
	}
}

func (x *hashIndex[T]) join(m *member[T]) {
	m.weight, _ = parseWeight(m.bindings[0].Key)
	x.members.add(m)
	if x.owners == nil && len(x.members.items) >= tableFrom {
		x.owners = make([]*member[T], slotCount)
	}
	for slot, owner := range x.owners {
		if owner == nil {
			x.owners[slot] = x.elect(slot)
		} else if m.beats(owner, slot) {
			x.owners[slot] = m
		}
	}
}

func (x *hashIndex[T]) leave(m *member[T]) {
	x.members.remove(m)
	// The gap to tableFrom keeps one member that comes and goes from having
	// the table built each time.
	if len(x.members.items) < tableFrom/2 {
		x.owners = nil
	}
	for slot, owner := range x.owners {
		if owner == m {
			x.owners[slot] = x.elect(slot)
		}
	}
}

func (x *hashIndex[T]) Match(keys []string, m message.Message, s *Scratch[T]) []T {
	if x.members.empty() {
		return nil
	}
	s.encoded = x.appendInput(s.encoded[:0], keys[0], m)
	slot := int(xxhash.Sum64(s.encoded) % slotCount)
	var owner *member[T]
	if x.owners != nil {
		owner = x.owners[slot]
	} else {
		owner = x.elect(slot)
	}
	s.matches = append(s.matches[:0], owner.bindings[0].Value)
	return s.matches
}

// appendInput appends what is hashed, which is nothing if m lacks it.
func (x *hashIndex[T]) appendInput(dst []byte, routingKey string, m message.Message) []byte {
	switch x.input {
	case inputRoutingKey:
		return append(dst, routingKey...)
	case inputHeader:
		for name, encoded, rest := nextField(m.RawHeaders()); encoded != nil; name, encoded, rest = nextField(rest) {
			if string(name) == x.header {
				return appendEncodedValue(dst, encoded, x.header)
			}
		}
		return dst
	}
	p, _ := message.DecodeProperties(m.Properties()) // validated when the message was made
	switch x.input {
	case inputCorrelationID:
		return append(dst, p.CorrelationID.Value...)
	case inputMessageID:
		return append(dst, p.MessageID.Value...)
	}
	return binary.BigEndian.AppendUint64(dst, p.Timestamp.Value)
}
