package message

// Grow returns a copy of a message that is not yet shared, with a body of the
// given size that begins with m's. It lets memory follow the bytes that have
// arrived, not the size that a peer announced.
func (m Message) Grow(bodySize int) (grown Message, body []byte) {
	start := len(m.b) - m.BodySize()
	b := make([]byte, start+bodySize)
	copy(b, m.b)
	return Message{b}, b[start:]
}
