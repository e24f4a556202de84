package message

import (
	"encoding/binary"

	"github.com/settmq/settmq/internal/field"
)

// WithHeader returns a copy of m with one header set.
func (m Message) WithHeader(name string, v field.Value) Message {
	properties, body := m.Properties(), m.Body()
	b := make([]byte, 0, len(m.b)+len(name)+24)
	b = append(b, m.b[:len(m.b)-len(body)-len(properties)]...)
	b = AppendWithHeader(b, properties, name, v)
	binary.BigEndian.PutUint32(b[atBodyOffset:], uint32(len(b)))
	return Message{append(b, body...)}
}

// DelayHeader holds the milliseconds for which a delayed exchange keeps a
// message. It is negated when the message falls due, so it delays only once.
const DelayHeader = "x-delay"

// DeduplicationHeader holds the key by which a duplicate is known.
const DeduplicationHeader = "x-deduplication-header"

// Delay returns the milliseconds for which m asks to be delayed, or 0.
func (m Message) Delay() int64 {
	v, _ := m.Header(DelayHeader)
	if ms, ok := v.AsLooseInt(); ok {
		return min(max(ms, 0), MaxTTL)
	}
	return 0
}
