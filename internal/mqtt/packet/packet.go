// Package packet reads and writes the packets of MQTT 3.1, 3.1.1 and 5. What it parses
// points into the bytes that it was given.
package packet

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
	"unsafe"
)

// Version is the protocol level of a CONNECT.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Type is a packet's type.
type Type uint8

// The types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [...]string{
	"a packet of type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string { return typeNames[t&15] }

// flags returns the flags that every packet of the type has, unless it is a PUBLISH.
func (t Type) flags() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return 2
	}
	return 0
}

const (
	// MaxLength is the largest length that a fixed header can announce.
	MaxLength = 1<<28 - 1
	// MaxString is the length of the longest string or binary value.
	MaxString = 1<<16 - 1

	flagDup = 8
)

// Header is a packet's fixed header.
type Header struct {
	Type  Type
	Flags byte
	// The body lies from Start to Size. Size is 0 if the header has not arrived whole.
	Start, Size int
}

// ParseHeader reads the fixed header at the start of b.
func ParseHeader(b []byte) (Header, error) {
	if len(b) < 2 {
		return Header{}, nil
	}
	length, n := int(b[1]), 1
	if length >= 0x80 {
		length, n = varint(b[1:])
	}
	switch {
	case n < 0:
		return Header{}, Malformed.Errorf("the packet's length has more than four bytes")
	case n == 0:
		return Header{}, nil
	}
	return Header{Type(b[0] >> 4), b[0] & 15, 1 + n, 1 + n + length}, nil
}

// CheckFlags refuses flags that the packet's type does not have. MQTT 3.1 leaves most of
// them unused, and sets DUP on whatever is sent again.
func (h Header) CheckFlags(v Version) error {
	if h.Type == TypePublish || h.Flags == h.Type.flags() || v == V31 {
		return nil
	}
	return Malformed.Errorf("%v has the flags %04b", h.Type, h.Flags)
}

// varint returns a variable byte integer and its size, which is 0 if b ends within it
// and negative if it is too long.
func varint(b []byte) (value, size int) {
	for i, c := range b {
		value |= int(c&0x7f) << (7 * i)
		if c < 0x80 {
			return value, i + 1
		}
		if i == 3 {
			return 0, -1
		}
	}
	return 0, 0
}

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func varintSize(n int) int {
	size := 1
	for ; n >= 0x80; n >>= 7 {
		size++
	}
	return size
}

// AppendEmpty appends a packet that has no body.
func AppendEmpty(dst []byte, t Type) []byte { return append(dst, byte(t)<<4, 0) }

func appendPacket(dst []byte, t Type, body []byte) []byte {
	return append(appendVarint(append(dst, byte(t)<<4|t.flags()), len(body)), body...)
}

func appendString[T string | []byte](dst []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

// IsText reports whether s may be sent as a string: UTF-8 of a length that fits, with no NUL.
func IsText(s string) bool { return isText(unsafe.Slice(unsafe.StringData(s), len(s))) }

func isText(b []byte) bool {
	return len(b) <= MaxString && utf8.Valid(b) && bytes.IndexByte(b, 0) < 0
}

// reader walks a packet's body. After the first fault every value reads as zero.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(code Code, format string, args ...any) {
	if r.err == nil {
		r.rest, r.err = nil, code.Errorf(format, args...)
	}
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail(Malformed, "the packet is shorter than its fields")
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reader) number(size int) (n uint32) {
	for _, c := range r.take(size) {
		n = n<<8 | uint32(c)
	}
	return n
}

func (r *reader) byte() byte     { return byte(r.number(1)) }
func (r *reader) uint16() uint16 { return uint16(r.number(2)) }
func (r *reader) binary() []byte { return r.take(int(r.uint16())) }

func (r *reader) varint() int {
	value, n := varint(r.rest)
	if n <= 0 {
		r.fail(Malformed, "a variable byte integer does not end")
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) text() string {
	b := r.binary()
	if !isText(b) {
		r.fail(Malformed, "a string is not UTF-8, or holds a NUL")
		return ""
	}
	return unsafe.String(unsafe.SliceData(b), len(b))
}

func (r *reader) packetID() uint16 {
	id := r.uint16()
	if id == 0 {
		r.fail(ProtocolError, "the packet identifier is 0")
	}
	return id
}

func (r *reader) finish() error {
	if len(r.rest) > 0 {
		r.fail(Malformed, "the packet is longer than its fields")
	}
	return r.err
}
