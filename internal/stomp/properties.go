package stomp

import (
	"slices"
	"strconv"
	"strings"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// textHeaders are the headers that are a property of type string.
var textHeaders = []string{
	"content-type", "content-encoding", "correlation-id", "reply-to", "expiration", "amqp-message-id", "type", "user-id", "app-id",
}

// textProperty returns the property that one of textHeaders stands for, or nil.
func textProperty(p *message.Properties, name string) *message.Optional[string] {
	switch name {
	case "content-type":
		return &p.ContentType
	case "content-encoding":
		return &p.ContentEncoding
	case "correlation-id":
		return &p.CorrelationID
	case "reply-to":
		return &p.ReplyTo
	case "expiration":
		return &p.Expiration
	case "amqp-message-id":
		return &p.MessageID
	case "type":
		return &p.Type
	case "user-id":
		return &p.UserID
	case "app-id":
		return &p.AppID
	}
	return nil
}

// properties returns those of a SEND, with its other headers appended to table. The table
// is present even if empty, as it is from RabbitMQ, whose consumers count on that.
func (f *frame) properties(table field.Table) (p message.Properties, err error) {
	for _, h := range f.headers {
		var n uint64
		switch h.name {
		case "destination", "content-length", "receipt", "transaction": // of the frame, and not of the message
		case "message-id":
			err = mistake("Invalid header", "'message-id' is not allowed on 'SEND'; the property is called amqp-message-id")
		case "persistent":
			var persistent bool
			if persistent, err = f.flag(h.name, false); persistent {
				p.DeliveryMode.Set(message.Persistent)
			}
		case "priority":
			n, err = wholeNumber(h.name, h.value, 8)
			p.Priority.Set(uint8(n))
		case "timestamp":
			n, err = wholeNumber(h.name, h.value, 64)
			p.Timestamp.Set(n)
		default:
			switch property := textProperty(&p, h.name); {
			case !isName(h.name):
				err = mistake("Invalid header", "the name %s has to be UTF-8 of at most 255 bytes", quoted(h.name))
			case property == nil:
				table = append(table, field.Field{Name: h.name, Value: field.String(h.value)})
			case len(h.value) > field.MaxName:
				err = invalidHeader(h.name, h.value, "at most 255 bytes")
			default:
				property.Set(h.value)
			}
		}
		if err != nil {
			return p, err
		}
	}
	p.Headers.Set(table)
	return p, nil
}

// brokersHeaders are those of a MESSAGE that no publisher can supply.
var brokersHeaders = []string{"subscription", "destination", "message-id", "redelivered", "ack", "content-length"}

// appendProperties appends a message's properties as headers. No name is written twice for
// a property and a header: clients differ on which of the two they keep.
func appendProperties(b []byte, v version, encoded []byte) []byte {
	p, _ := message.DecodeProperties(encoded) // validated when the message was made
	if p.ReplyTo.Present {
		p.ReplyTo.Value = replyDestination(p.ReplyTo.Value)
	}
	for _, name := range textHeaders {
		if property := textProperty(&p, name); property.Present {
			b = appendHeader(b, v, name, property.Value)
		}
	}
	if p.DeliveryMode.Present {
		b = appendHeader(b, v, "persistent", strconv.FormatBool(p.DeliveryMode.Value == message.Persistent))
	}
	if p.Priority.Present {
		b = appendHeader(b, v, "priority", strconv.Itoa(int(p.Priority.Value)))
	}
	if p.Timestamp.Present {
		b = appendHeader(b, v, "timestamp", strconv.FormatUint(p.Timestamp.Value, 10))
	}
	for _, h := range p.Headers.Value {
		if text, ok := textOf(h.Value); ok && !slices.Contains(brokersHeaders, h.Name) && !hasProperty(&p, h.Name) {
			b = appendHeader(b, v, h.Name, text)
		}
	}
	return b
}

func hasProperty(p *message.Properties, name string) bool {
	switch name {
	case "persistent":
		return p.DeliveryMode.Present
	case "priority":
		return p.Priority.Present
	case "timestamp":
		return p.Timestamp.Present
	}
	property := textProperty(p, name)
	return property != nil && property.Present
}

// textOf returns any value but a table, an array or void.
func textOf(v field.Value) (string, bool) {
	if s, ok := v.AsString(); ok {
		return s, true
	}
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10), true
	}
	if on, ok := v.AsBool(); ok {
		return strconv.FormatBool(on), true
	}
	if f, ok := v.AsFloat(); ok && v.Kind() == field.KindFloat32 {
		return strconv.FormatFloat(f, 'g', -1, 32), true
	} else if ok {
		return strconv.FormatFloat(f, 'g', -1, 64), true
	}
	if seconds, ok := v.AsTimestamp(); ok {
		return strconv.FormatUint(seconds, 10), true
	}
	if scale, digits, ok := v.AsDecimal(); ok {
		text := strconv.FormatUint(uint64(digits), 10)
		text = strings.Repeat("0", max(int(scale)+1-len(text), 0)) + text
		point := len(text) - int(scale)
		return strings.TrimSuffix(text[:point]+"."+text[point:], "."), true
	}
	return "", false
}
