package message

import "encoding/binary"

// Protocol names a protocol whose messages say more than the basic properties can.
// Its values are stored.
type Protocol uint8

// The protocols. A message with the zero Protocol has nothing of its own.
const (
	AMQP10 Protocol = 1
	MQTT   Protocol = 2
)

// MaxNativeSize is the most that a message keeps of a protocol's own bytes.
const MaxNativeSize = 256 << 10

// Native is what a publisher said in its own protocol, without the body, so that a
// consumer of that protocol gets it unconverted. The core carries it unread through
// the store, dead-lettering, delays and streams. It lies outside the properties, so a
// client of another protocol can neither see nor set it.
//
// It never changes. What the broker does change (the exchange and routing key, the
// expiration, x-death, x-delay) is in the envelope and the properties alone.
type Native struct {
	Protocol Protocol
	// Bytes are in a form that the protocol's package chooses.
	Bytes []byte
}

// nativeHeaderSize is the protocol and the length.
const nativeHeaderSize = 5

// Native returns the publisher's own bytes, which alias the message, or the zero Native.
func (m Message) Native() Native {
	if !m.has(flagNative) {
		return Native{}
	}
	at, end := m.nativeOffset(), m.propertiesOffset()
	return Native{Protocol(m.b[at]), m.b[at+nativeHeaderSize : end : end]}
}

func (n Native) put(b []byte) int {
	b[0] = byte(n.Protocol)
	binary.BigEndian.PutUint32(b[1:], uint32(len(n.Bytes)))
	return nativeHeaderSize + copy(b[nativeHeaderSize:], n.Bytes)
}
