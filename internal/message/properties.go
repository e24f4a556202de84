package message

import (
	"encoding/binary"
	"fmt"

	"github.com/settmq/settmq/internal/field"
)

// Optional is a property that may be absent, which is not the same as empty or
// zero. The zero Optional is absent.
type Optional[T any] struct {
	Value   T
	Present bool
}

// Some returns a property that is present.
func Some[T any](v T) Optional[T] { return Optional[T]{v, true} }

// Set makes the property present with the value v.
func (o *Optional[T]) Set(v T) { *o = Some(v) }

// Clear makes the property absent.
func (o *Optional[T]) Clear() { *o = Optional[T]{} }

// Properties is the decoded form of the basic properties, for code that builds
// or rewrites a message.
type Properties struct {
	ContentType     Optional[string]
	ContentEncoding Optional[string]
	Headers         Optional[field.Table]
	DeliveryMode    Optional[uint8]
	Priority        Optional[uint8]
	CorrelationID   Optional[string]
	ReplyTo         Optional[string]
	Expiration      Optional[string]
	MessageID       Optional[string]
	Timestamp       Optional[uint64]
	Type            Optional[string]
	UserID          Optional[string]
	AppID           Optional[string]
	ClusterID       Optional[string]
}

// DecodeProperties decodes the property flags and list of a content header
// frame. The result does not alias b.
func DecodeProperties(b []byte) (Properties, error) {
	r := readProperties(b)
	text := func(flag uint16) Optional[string] {
		return Optional[string]{string(r.shortString(flag)), r.has(flag)}
	}
	var p Properties
	p.ContentType = text(hasContentType)
	p.ContentEncoding = text(hasContentEncoding)
	headers, err := field.Decode(r.table(hasHeaders))
	p.Headers = Optional[field.Table]{headers, r.has(hasHeaders)}
	p.DeliveryMode = Optional[uint8]{r.octet(hasDeliveryMode), r.has(hasDeliveryMode)}
	p.Priority = Optional[uint8]{r.octet(hasPriority), r.has(hasPriority)}
	p.CorrelationID = text(hasCorrelationID)
	p.ReplyTo = text(hasReplyTo)
	p.Expiration = text(hasExpiration)
	p.MessageID = text(hasMessageID)
	p.Timestamp = Optional[uint64]{r.longLong(hasTimestamp), r.has(hasTimestamp)}
	p.Type = text(hasType)
	p.UserID = text(hasUserID)
	p.AppID = text(hasAppID)
	p.ClusterID = text(hasClusterID)
	if err == nil {
		err = r.finish()
	}
	if err != nil {
		return Properties{}, err
	}
	return p, nil
}

// Append appends the property flags and list. It cuts strings to 255 bytes;
// see Check.
func (p Properties) Append(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0)
	var flags uint16
	text := func(flag uint16, o Optional[string]) {
		if o.Present {
			flags |= flag
			s := short(o.Value)
			dst = append(append(dst, byte(len(s))), s...)
		}
	}
	octet := func(flag uint16, o Optional[uint8]) {
		if o.Present {
			flags |= flag
			dst = append(dst, o.Value)
		}
	}
	text(hasContentType, p.ContentType)
	text(hasContentEncoding, p.ContentEncoding)
	if p.Headers.Present {
		flags |= hasHeaders
		at := len(dst)
		dst = field.Append(append(dst, 0, 0, 0, 0), p.Headers.Value)
		binary.BigEndian.PutUint32(dst[at:], uint32(len(dst)-at-4))
	}
	octet(hasDeliveryMode, p.DeliveryMode)
	octet(hasPriority, p.Priority)
	text(hasCorrelationID, p.CorrelationID)
	text(hasReplyTo, p.ReplyTo)
	text(hasExpiration, p.Expiration)
	text(hasMessageID, p.MessageID)
	if p.Timestamp.Present {
		flags |= hasTimestamp
		dst = binary.BigEndian.AppendUint64(dst, p.Timestamp.Value)
	}
	text(hasType, p.Type)
	text(hasUserID, p.UserID)
	text(hasAppID, p.AppID)
	text(hasClusterID, p.ClusterID)
	binary.BigEndian.PutUint16(dst[start:], flags)
	return dst
}

// Check reports whether Append can encode p in full. That is always so for
// decoded properties, but not for those built from other input, such as JSON.
func (p Properties) Check() error {
	for _, s := range []struct{ name, value string }{
		{"content_type", p.ContentType.Value}, {"content_encoding", p.ContentEncoding.Value},
		{"correlation_id", p.CorrelationID.Value}, {"reply_to", p.ReplyTo.Value},
		{"expiration", p.Expiration.Value}, {"message_id", p.MessageID.Value},
		{"type", p.Type.Value}, {"user_id", p.UserID.Value},
		{"app_id", p.AppID.Value}, {"cluster_id", p.ClusterID.Value},
	} {
		if len(s.value) > maxShortString {
			return fmt.Errorf("property %s of %d bytes is longer than %d", s.name, len(s.value), maxShortString)
		}
	}
	return p.Headers.Value.Check()
}

// AppendWithHeader appends validated properties with one header set, as
// field.Table.With would set it, but without decoding anything. dst must not
// overlap properties.
func AppendWithHeader(dst, properties []byte, name string, v field.Value) []byte {
	r := readProperties(properties)
	r.shortString(hasContentType)
	r.shortString(hasContentEncoding)
	before := properties[:len(properties)-len(r.rest)]
	headers := r.table(hasHeaders)
	if r.short {
		return append(dst, properties...)
	}

	start := len(dst)
	dst = append(append(dst, before...), 0, 0, 0, 0)
	dst[start] |= byte(hasHeaders >> 8)
	content := len(dst)
	placed := false
	for len(headers) > 0 {
		found, rest, err := field.Next(headers)
		if err != nil {
			break
		}
		if string(found) != name {
			dst = append(dst, headers[:len(headers)-len(rest)]...)
		} else if !placed {
			dst, placed = field.AppendField(dst, name, v), true
		}
		headers = rest
	}
	if !placed {
		dst = field.AppendField(dst, name, v)
	}
	binary.BigEndian.PutUint32(dst[content-4:], uint32(len(dst)-content))
	return append(dst, r.rest...)
}
