// Package message owns the immutable message, packed into one allocation, and
// the basic properties that travel with it.
package message

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"unsafe"

	"github.com/settmq/settmq/internal/field"
)

// Message is a published message. It never changes once shared, so it is passed
// by value and used from any goroutine. Its bytes hold no pointers, which keeps
// a backlog cheap for the garbage collector, and are also its form on disk:
//
//	1  flags
//	1  priority
//	1  length of the exchange name
//	1  length of the routing key
//	4  offset of the body
//	   exchange name, routing key
//	8  TTL in milliseconds                         (with flagTTL)
//	4  length of the extra keys, then those keys   (with flagExtraKeys)
//	5  protocol and length, then its own bytes     (with flagNative)
//	   properties, as in a content header frame
//	   body
//
// Numbers are big-endian. Slices and strings that accessors return alias these
// bytes: do not write to them, and clone what should outlive the message, or it
// keeps the whole body in memory.
//
// The zero Message supports only IsZero, Size and Bytes.
type Message struct{ b []byte }

const (
	atFlags = iota
	atPriority
	atExchangeLength
	atKeyLength
	atBodyOffset
	headerSize = atBodyOffset + 4
)

const (
	flagPersistent = 1 << iota
	flagDeadLettered
	flagTTL
	flagExtraKeys
	flagNative
	flagsKnown = 1<<iota - 1
)

// maxShortString is the length of the longest name or string property.
const maxShortString = 255

// Allocate packs everything but the body, and returns the room for the body,
// which the caller fills before sharing m. s must come from Scan(properties).
// An invalid expiration counts as none. The exchange name and routing key are
// short strings, and anything past 255 bytes is cut; New refuses it instead.
//
// The properties are copied as they are, except for two things that RabbitMQ
// accepts but never passes on, because they break some consumers: the unused
// flag bits are cleared, and header values of type 'L' become 'l'.
func Allocate(env *Envelope, properties []byte, s *Summary, bodySize int) (m Message, body []byte) {
	exchange, key := short(env.Exchange), short(env.RoutingKey)
	bodyOffset := headerSize + len(exchange) + len(key) + len(properties)
	var flags byte
	if s.Persistent {
		flags |= flagPersistent
	}
	if env.DeadLettered {
		flags |= flagDeadLettered
	}
	var ttl int64
	if s.Expiration != nil {
		if ms, err := ParseExpiration(s.Expiration); err == nil {
			flags |= flagTTL
			ttl = ms
			bodyOffset += 8
		}
	}
	var keys []byte
	if len(env.CC)+len(env.BCC) > 0 {
		flags |= flagExtraKeys
		keys = appendKeys(appendKeys(make([]byte, 0, 256), env.CC), env.BCC)
		bodyOffset += 4 + len(keys)
	}
	if env.Native.Protocol != 0 {
		flags |= flagNative
		bodyOffset += nativeHeaderSize + len(env.Native.Bytes)
	}

	b := make([]byte, bodyOffset+bodySize)
	b[atFlags], b[atPriority] = flags, s.Priority
	b[atExchangeLength], b[atKeyLength] = byte(len(exchange)), byte(len(key))
	binary.BigEndian.PutUint32(b[atBodyOffset:], uint32(bodyOffset))
	at := headerSize
	at += copy(b[at:], exchange)
	at += copy(b[at:], key)
	if flags&flagTTL != 0 {
		binary.BigEndian.PutUint64(b[at:], uint64(ttl))
		at += 8
	}
	if flags&flagExtraKeys != 0 {
		binary.BigEndian.PutUint32(b[at:], uint32(len(keys)))
		at += 4 + copy(b[at+4:], keys)
	}
	if flags&flagNative != 0 {
		at += env.Native.put(b[at:])
	}
	copy(b[at:], properties)
	b[at+1] &^= unusedFlags
	m = Message{b}
	if len(s.Headers) > 0 && bytes.IndexByte(s.Headers, 'L') >= 0 {
		field.Normalize(m.RawHeaders())
	}
	return m, b[bodyOffset:]
}

// New packs a copy of its arguments. Empty properties stand for none. As with
// Allocate, an invalid expiration counts as none.
func New(env Envelope, properties, body []byte) (Message, error) {
	if n := len(env.Exchange); n > maxShortString {
		return Message{}, fmt.Errorf("exchange name of %d bytes is longer than %d", n, maxShortString)
	}
	if n := len(env.RoutingKey); n > maxShortString {
		return Message{}, fmt.Errorf("routing key of %d bytes is longer than %d", n, maxShortString)
	}
	if len(properties) == 0 {
		properties = []byte{0, 0}
	}
	s, err := Scan(properties)
	if err != nil {
		return Message{}, err
	}
	m, room := Allocate(&env, properties, &s, len(body))
	copy(room, body)
	return m, nil
}

// ErrDamaged means that bytes given to FromBytes are not a packed message.
var ErrDamaged = errors.New("stored message is damaged")

// FromBytes returns the message that Bytes gave b for. It aliases b, which must
// never change again. It checks only that the parts lie within b, enough that
// no accessor can panic; finding other damage takes a checksum.
func FromBytes(b []byte) (Message, error) {
	if len(b) < headerSize || b[atFlags]&^flagsKnown != 0 {
		return Message{}, ErrDamaged
	}
	m := Message{b}
	bodyOffset := int64(binary.BigEndian.Uint32(b[atBodyOffset:]))
	at := int64(m.keysOffset())
	if m.HasExtraKeys() {
		if at+4 > int64(len(b)) {
			return Message{}, ErrDamaged
		}
		at += 4 + int64(binary.BigEndian.Uint32(b[at:]))
	}
	if m.has(flagNative) {
		if at+nativeHeaderSize > int64(len(b)) {
			return Message{}, ErrDamaged
		}
		at += nativeHeaderSize + int64(binary.BigEndian.Uint32(b[at+1:]))
	}
	if at+2 > bodyOffset || bodyOffset > int64(len(b)) {
		return Message{}, ErrDamaged
	}
	return m, nil
}

// Bytes returns the packed message. The body is its last BodySize bytes.
func (m Message) Bytes() []byte { return m.b }

// IsZero reports whether m is the zero Message.
func (m Message) IsZero() bool { return m.b == nil }

// Size returns the size of the packed message, body included.
func (m Message) Size() int { return len(m.b) }

// Exchange returns the name of the exchange the message was published to.
func (m Message) Exchange() string { return alias(m.b[headerSize:m.keyOffset()]) }

// RoutingKey returns the key the message was published with.
func (m Message) RoutingKey() string { return alias(m.b[m.keyOffset():m.ttlOffset()]) }

// Persistent reports whether the delivery mode is 2.
func (m Message) Persistent() bool { return m.has(flagPersistent) }

// Priority returns the priority property, or 0.
func (m Message) Priority() uint8 { return m.b[atPriority] }

// TTL returns the expiration property, if there is a valid one.
func (m Message) TTL() (ms int64, ok bool) {
	if !m.has(flagTTL) {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(m.b[m.ttlOffset():])), true
}

// DeadLettered reports whether the x-death header is the broker's own.
func (m Message) DeadLettered() bool { return m.has(flagDeadLettered) }

// HasExtraKeys reports whether the envelope has CC or BCC keys.
func (m Message) HasExtraKeys() bool { return m.has(flagExtraKeys) }

// Properties returns the property flags and list of a content header frame.
func (m Message) Properties() []byte {
	end := m.bodyOffset()
	return m.b[m.propertiesOffset():end:end]
}

// Body returns the body.
func (m Message) Body() []byte { return m.b[m.bodyOffset():len(m.b):len(m.b)] }

// BodySize returns the length of the body.
func (m Message) BodySize() int { return len(m.b) - m.bodyOffset() }

// RawHeaders returns the content of the headers table, or nil if there is none.
func (m Message) RawHeaders() []byte {
	r := readProperties(m.Properties())
	r.shortString(hasContentType)
	r.shortString(hasContentEncoding)
	return r.table(hasHeaders)
}

// Headers decodes the headers table. The result does not alias the message.
func (m Message) Headers() field.Table {
	t, _ := field.Decode(m.RawHeaders()) // validated when the message was made
	return t
}

// Header decodes one header. The result does not alias the message.
func (m Message) Header(name string) (field.Value, bool) {
	return field.Lookup(m.RawHeaders(), name)
}

func (m Message) has(flag byte) bool { return m.b[atFlags]&flag != 0 }
func (m Message) keyOffset() int     { return headerSize + int(m.b[atExchangeLength]) }
func (m Message) ttlOffset() int     { return m.keyOffset() + int(m.b[atKeyLength]) }
func (m Message) bodyOffset() int    { return int(binary.BigEndian.Uint32(m.b[atBodyOffset:])) }

func (m Message) keysOffset() int {
	if m.has(flagTTL) {
		return m.ttlOffset() + 8
	}
	return m.ttlOffset()
}

func (m Message) nativeOffset() int {
	at := m.keysOffset()
	if m.HasExtraKeys() {
		at += 4 + int(binary.BigEndian.Uint32(m.b[at:]))
	}
	return at
}

func (m Message) propertiesOffset() int {
	at := m.nativeOffset()
	if m.has(flagNative) {
		at += nativeHeaderSize + int(binary.BigEndian.Uint32(m.b[at+1:]))
	}
	return at
}

// alias is safe because a message's bytes never change.
func alias(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	return unsafe.String(&b[0], len(b))
}

func short(s string) string { return s[:min(len(s), maxShortString)] }
