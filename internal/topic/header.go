package topic

import (
	"bytes"
	"encoding/binary"
	"unsafe"

	"github.com/settmq/settmq/internal/message"
)

// Header is what an MQTT publisher said beside the payload. It is stored, as the
// message's own bytes:
//
//	1  flags
//	2  length of the topic, then the topic
//	8  publisher                             (with flagPublisher)
//	8  expiry                                (with flagExpires)
//	   properties
type Header struct {
	Topic string
	// Properties are those of MQTT 5 that go to subscribers unchanged.
	Properties []byte
	// Publisher is a hash of an MQTT 5 client's identifier, for No Local, or 0.
	Publisher uint64
	// Expires is when the Message Expiry Interval ends, in microseconds since 1970, or 0.
	Expires int64
	QoS     uint8
	Retain  bool
	// Replayed marks the retained copy, which only new subscriptions get.
	Replayed bool
}

const (
	maskQoS    = 3
	flagRetain = 1 << (iota + 1)
	flagReplayed
	flagPublisher
	flagExpires
)

// Append appends the stored form.
func (h *Header) Append(dst []byte) []byte {
	at := len(dst)
	dst = append(binary.BigEndian.AppendUint16(append(dst, h.QoS), uint16(len(h.Topic))), h.Topic...)
	if h.Retain {
		dst[at] |= flagRetain
	}
	if h.Replayed {
		dst[at] |= flagReplayed
	}
	if h.Publisher != 0 {
		dst[at] |= flagPublisher
		dst = binary.BigEndian.AppendUint64(dst, h.Publisher)
	}
	if h.Expires != 0 {
		dst[at] |= flagExpires
		dst = binary.BigEndian.AppendUint64(dst, uint64(h.Expires))
	}
	return append(dst, h.Properties...)
}

// Read fills h from a message, to which it then points, and reports whether that was
// published in MQTT. One that the broker has given another routing key since has no Topic.
func (h *Header) Read(m message.Message) bool {
	native := m.Native()
	b := native.Bytes
	if native.Protocol != message.MQTT || len(b) < 3 {
		return false
	}
	flags, end := b[0], 3+int(binary.BigEndian.Uint16(b[1:]))
	if end > len(b) {
		return false
	}
	*h = Header{QoS: min(flags&maskQoS, 2), Retain: flags&flagRetain != 0, Replayed: flags&flagReplayed != 0}
	if name := unsafe.String(unsafe.SliceData(b[3:]), end-3); HasKey(name, m.RoutingKey()) {
		h.Topic = name
	}
	b = b[end:]
	if flags&flagPublisher != 0 && len(b) >= 8 {
		h.Publisher, b = binary.BigEndian.Uint64(b), b[8:]
	}
	if flags&flagExpires != 0 && len(b) >= 8 {
		h.Expires, b = int64(binary.BigEndian.Uint64(b)), b[8:]
	}
	h.Properties = b
	return true
}

// RetainedCopy returns a copy of an MQTT message that is marked as Replayed.
func RetainedCopy(m message.Message) message.Message {
	m, _ = message.FromBytes(bytes.Clone(m.Bytes())) // it was one
	m.Native().Bytes[0] |= flagReplayed              // nobody has the copy yet
	return m
}
