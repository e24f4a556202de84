package convert

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

// MaxHeadSize bounds a message's annotations and properties, in either form, so that they
// fit one frame of AMQP 0-9-1 with room for what the broker adds.
const MaxHeadSize = 120 << 10

// Inbound is a published message in the common form. It aliases the message's bytes, and
// uses its own memory again for the next one.
type Inbound struct {
	Sections wire10.Message
	// Properties is the basic properties, as encoded.
	Properties []byte
	Native     message.Native

	headers field.Table
}

// Convert takes a whole message. now is called only for one that has a time of delivery.
func (in *Inbound) Convert(payload []byte, now func() time.Time) *wire10.Error {
	m := &in.Sections
	if err := m.Decode(payload); err != nil {
		return wire10.DecodeError.Errorf("%v", err)
	}
	if n := len(m.EncodedHead); n > MaxHeadSize {
		return errLargeHead(n)
	}
	var p message.Properties
	convertHeader(&p, m.Header)
	if len(m.EncodedHead) > 0 {
		if err := in.convertHead(&p, now); err != nil {
			return err
		}
	}
	if in.encodedBody() {
		p.Type.Set(encodedType)
	}
	in.Properties = p.Append(in.Properties[:0])
	clear(in.headers)
	if n := len(in.Properties); n > MaxHeadSize {
		return errLargeHead(n)
	}
	return in.keepNative()
}

func errLargeHead(size int) *wire10.Error {
	return wire10.MessageSizeExceeded.Errorf("the message's annotations and properties take %d bytes, and the limit is %d", size, MaxHeadSize)
}

// Forget lets go of the last message.
func (in *Inbound) Forget() { in.Sections = wire10.Message{} }

func (in *Inbound) encodedBody() bool {
	body := in.Sections.Body
	return body.Described() && body.Descriptor() != wire10.DescData
}

func convertHeader(p *message.Properties, h wire10.Header) {
	switch {
	case h.Durable.Value:
		p.DeliveryMode.Set(message.Persistent)
	case h.Durable.Present:
		p.DeliveryMode.Set(message.Transient)
	}
	p.Priority = h.Priority
	if h.TTL.Present {
		p.Expiration.Set(strconv.FormatUint(uint64(h.TTL.Value), 10))
	}
}

func (in *Inbound) convertHead(p *message.Properties, now func() time.Time) *wire10.Error {
	c := values{text: alias}
	in.headers = in.headers[:0]
	if err := in.convertAnnotations(p, &c, now); err != nil {
		return err
	}
	if err := in.convertProperties(p); err != nil {
		return err
	}
	in.headers = c.table(in.headers, in.Sections.ApplicationProperties)
	if c.spent() {
		return wire10.MessageSizeExceeded.Errorf("in the message's annotations and properties %v", errTooManyValues)
	}
	if len(in.headers) > 0 {
		p.Headers.Set(in.headers)
	}
	return nil
}

func (in *Inbound) addHeader(name string, v field.Value) {
	in.headers = append(in.headers, field.Field{Name: name, Value: v})
}

func (in *Inbound) convertAnnotations(p *message.Properties, c *values, now func() time.Time) *wire10.Error {
	var delay int64
	for items := in.Sections.Annotations.Items(); items.More() && !c.spent(); {
		name, _ := c.name(items.Next())
		v := items.Next()
		value, ok := c.value(v)
		switch name {
		case annotationCC:
			if !isListOfStrings(v) {
				return wire10.InvalidField.Errorf("bad value for '%s' message-annotation: expected a list of strings", name)
			}
			in.addHeader(headerCC, value)
		case annotationType:
			p.Type = shortText(v)
		case annotationDeliveryTime, annotationDeliveryDelay:
			ms, isNumber := v.Integer()
			if !isNumber && !v.IsNull() {
				return wire10.InvalidField.Errorf("bad value for '%s' message-annotation: expected milliseconds, not a %v", name, v.Type())
			}
			if name == annotationDeliveryTime && ms > 0 {
				ms -= now().UnixMilli()
			}
			delay = max(delay, ms)
		}
		if ok && isHeader(name) {
			in.addHeader(name, value)
		}
	}
	if delay > 0 {
		in.headers = in.headers.With(message.DelayHeader, field.Int(delay))
	}
	return nil
}

func isListOfStrings(v wire10.Value) bool {
	if t := v.Type(); (t != wire10.List && t != wire10.Array) || v.Described() {
		return false
	}
	for items := v.Items(); items.More(); {
		if items.Next().Type() != wire10.String {
			return false
		}
	}
	return true
}

// shortText returns a string or a symbol that fits a basic property.
func shortText(v wire10.Value) message.Optional[string] {
	if t := v.Type(); (t != wire10.String && t != wire10.Symbol) || len(v.Bytes()) > field.MaxName {
		return message.Optional[string]{}
	}
	return message.Some(alias(v.Bytes()))
}

func (in *Inbound) convertProperties(p *message.Properties) *wire10.Error {
	items := in.Sections.Properties.Items()
	for property := wire10.MessageID; property <= wire10.GroupID && items.More(); property++ {
		switch v := items.Next(); property {
		case wire10.MessageID:
			p.MessageID = in.convertID(v, headerMessageID)
		case wire10.UserID:
			// Consumers trust it, so none may get past the check on the basic property.
			if !v.IsNull() && ((v.Type() != wire10.Binary && v.Type() != wire10.String) || len(v.Bytes()) > field.MaxName) {
				return wire10.InvalidField.Errorf("user-id is not a binary of at most %d bytes", field.MaxName)
			}
			if len(v.Bytes()) > 0 {
				p.UserID.Set(alias(v.Bytes()))
			}
		case wire10.ReplyTo:
			p.ReplyTo = convertReplyTo(v)
		case wire10.CorrelationID:
			p.CorrelationID = in.convertID(v, headerCorrelationID)
		case wire10.ContentType:
			p.ContentType = shortText(v)
		case wire10.ContentEncoding:
			p.ContentEncoding = shortText(v)
		case wire10.CreationTime:
			if ms, ok := v.Integer(); ok && ms >= 0 {
				p.Timestamp.Set(uint64(ms / 1000))
			}
		case wire10.GroupID:
			p.AppID = shortText(v)
		}
	}
	return nil
}

// convertID puts an id that does not fit the basic property into a header.
func (in *Inbound) convertID(v wire10.Value, header string) message.Optional[string] {
	if n, ok := v.Unsigned(); ok {
		return message.Some(strconv.FormatUint(n, 10))
	}
	id := shortText(v)
	switch v.Type() {
	case wire10.UUID:
		id.Set(uuidURN(v.Bytes()))
	case wire10.Binary:
		in.addHeader(header, field.Bytes(v.Bytes()))
	case wire10.String:
		if !id.Present {
			in.addHeader(header, field.String(alias(v.Bytes())))
		}
	}
	return id
}

func convertReplyTo(v wire10.Value) message.Optional[string] {
	escaped, isQueue := strings.CutPrefix(alias(v.Bytes()), QueuePrefix)
	if !isQueue || v.Type() != wire10.String {
		return shortText(v)
	}
	name, err := url.PathUnescape(escaped)
	return message.Optional[string]{Value: name, Present: err == nil && len(name) <= field.MaxName && isText(name)}
}

func (in *Inbound) keepNative() *wire10.Error {
	m := &in.Sections
	b := append(in.Native.Bytes[:0], m.EncodedHead...)
	if !in.encodedBody() {
		rest := m.Tail
		for len(b) <= message.MaxNativeSize {
			head, size := wire10.CutDataHead(rest)
			if head == nil {
				break
			}
			b, rest = append(b, head...), rest[len(head)+size:]
		}
		if len(b)+len(rest) > message.MaxNativeSize {
			return wire10.MessageSizeExceeded.Errorf("the message has more than %d bytes beside its data", message.MaxNativeSize)
		}
		b = append(b, rest...)
	}
	in.Native = message.Native{Protocol: message.AMQP10, Bytes: b}
	return nil
}

// BodySize returns the size of the body in the common form.
func (in *Inbound) BodySize() int {
	if in.encodedBody() {
		return len(in.Sections.Tail)
	}
	return in.Sections.DataSize
}

// CopyBody fills a body of BodySize.
func (in *Inbound) CopyBody(body []byte) {
	rest := in.Sections.Tail
	if in.encodedBody() {
		copy(body, rest)
		return
	}
	for len(body) > 0 {
		head, size := wire10.CutDataHead(rest)
		rest = rest[len(head):]
		copy(body, rest[:size])
		body, rest = body[size:], rest[size:]
	}
}
