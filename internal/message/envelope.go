package message

import "encoding/binary"

// Envelope is what the broker knows about a message beyond its properties.
type Envelope struct {
	Exchange, RoutingKey string
	// CC and BCC are further routing keys.
	CC, BCC []string
	// DeadLettered says that the x-death header is the broker's own, not a client's.
	DeadLettered bool
	// Native is the message in its publisher's protocol, if that is not 0-9-1.
	Native Native
}

// Envelope returns the envelope m was made with. It allocates only when there
// are extra keys, and its strings and bytes alias the message.
func (m Message) Envelope() Envelope {
	env := Envelope{Exchange: m.Exchange(), RoutingKey: m.RoutingKey(), DeadLettered: m.DeadLettered(), Native: m.Native()}
	if m.HasExtraKeys() {
		b := m.b[m.keysOffset():]
		b = b[4:][:binary.BigEndian.Uint32(b)]
		env.CC, b = cutKeys(b)
		env.BCC, _ = cutKeys(b)
	}
	return env
}

// appendKeys writes each key after its length plus one, and ends with a zero.
// The lengths are varints because these keys come from long strings.
func appendKeys(dst []byte, keys []string) []byte {
	for _, key := range keys {
		dst = append(binary.AppendUvarint(dst, uint64(len(key))+1), key...)
	}
	return append(dst, 0)
}

func cutKeys(b []byte) (keys []string, rest []byte) {
	for {
		size, n := binary.Uvarint(b)
		if n <= 0 {
			return keys, nil
		}
		b = b[n:]
		if size == 0 || size-1 > uint64(len(b)) {
			return keys, b
		}
		keys, b = append(keys, alias(b[:size-1])), b[size-1:]
	}
}
