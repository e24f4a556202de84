package convert

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/wire10"
)

// History is what a queue says of a message as it delivers it.
type History struct {
	Redelivered bool
	Returns     uint32
	Offset      message.Optional[uint64] // in a stream
}

// Outbound is a message as a consumer of AMQP 1.0 gets it. It uses its memory again for
// the next one.
type Outbound struct {
	// Head comes first, and is the Outbound's own.
	Head []byte
	// Parts follow it, and alias the message.
	Parts [][]byte
}

// Size returns the size of the whole.
func (o *Outbound) Size() int {
	size := len(o.Head)
	for _, part := range o.Parts {
		size += len(part)
	}
	return size
}

// Forget lets go of the last message.
func (o *Outbound) Forget() {
	clear(o.Parts)
	o.Parts = o.Parts[:0]
}

// Encode takes a message of any protocol.
func (o *Outbound) Encode(m message.Message, h History) {
	o.Forget()
	p := m.ShallowProperties()
	ttl, hasTTL := m.TTL()
	o.Head = wire10.Header{
		Durable: message.Some(m.Persistent()), Priority: p.Priority,
		TTL:           message.Optional[uint32]{Value: uint32(min(ttl, math.MaxUint32)), Present: hasTTL},
		FirstAcquirer: !h.Redelivered && !m.DeadLettered(), DeliveryCount: h.Returns,
	}.Append(o.Head[:0])

	b, mark := wire10.StartDescribed(o.Head, wire10.DescMessageAnnotations)
	b = appendTextOrBinary(wire10.AppendSymbol(b, annotationExchange), m.Exchange())
	b = appendTextOrBinary(wire10.AppendSymbol(b, annotationRoutingKey), m.RoutingKey())
	if h.Offset.Present {
		b = wire10.AppendLong(wire10.AppendSymbol(b, annotationOffset), int64(h.Offset.Value))
	}
	if h.Returns > 0 {
		b = wire10.AppendLong(wire10.AppendSymbol(b, annotationDeliveryCount), int64(h.Returns))
	}
	if m.DeadLettered() {
		b = appendDeaths(b, m.Headers())
	}

	if native := m.Native(); native.Protocol == message.AMQP10 {
		head, rest := wire10.CutHead(native.Bytes)
		o.Head = wire10.EndMap(appendOwnAnnotations(b, head.Annotations, m, h), mark)
		o.addBare(head.Bare, rest, m.Body())
		return
	}
	headers := m.Headers()
	if m.Native().Protocol == message.MQTT {
		headers = fromMQTT(&p, headers, m)
	} else if p.ReplyTo.Present {
		p.ReplyTo.Value = QueueAddress(p.ReplyTo.Value)
	}
	b = wire10.EndMap(appendHeaderAnnotations(b, headers, &p, m, h), mark)
	o.Head = appendApplicationProperties(appendProperties(b, &p, m), headers)
	if p.Type.Value != encodedType || !isEncodedBody(m.Body()) {
		o.Head = wire10.AppendDataHead(o.Head, m.BodySize())
	}
	o.Parts = append(o.Parts, m.Body())
}

// addBare puts the body back among the publisher's bytes.
func (o *Outbound) addBare(bare, rest, body []byte) {
	o.Parts = append(o.Parts, bare)
	for {
		head, size := wire10.CutDataHead(rest)
		if head == nil || size > len(body) {
			break
		}
		o.Parts = append(o.Parts, head, body[:size])
		rest, body = rest[len(head):], body[size:]
	}
	o.Parts = append(o.Parts, body, rest)
}

// isBrokers reports whether the broker has given the delivery an annotation of that name.
func isBrokers(name string, m message.Message, h History) bool {
	switch name {
	case annotationExchange, annotationRoutingKey:
		return true
	case annotationOffset:
		return h.Offset.Present
	case annotationDeliveryCount:
		return h.Returns > 0
	}
	return m.DeadLettered() && (name == annotationDeaths || name == headerDeath || isOfDeath(name))
}

func appendOwnAnnotations(b []byte, annotations wire10.Value, m message.Message, h History) []byte {
	for items := annotations.Items(); items.More(); {
		key, v := items.Next(), items.Next()
		if isBrokers(alias(key.Bytes()), m, h) {
			continue
		}
		b = key.Append(b)
		if key.Is(message.DelayHeader) {
			if delay, ok := m.Header(message.DelayHeader); ok { // it changes when the message falls due
				b = appendValue(b, delay)
				continue
			}
		}
		b = v.Append(b)
	}
	return b
}

func appendHeaderAnnotations(b []byte, headers field.Table, p *message.Properties, m message.Message, h History) []byte {
	if p.Type.Present {
		b = appendTextOrBinary(wire10.AppendSymbol(b, annotationType), p.Type.Value)
	}
	for _, f := range headers {
		name := f.Name
		if name == headerCC && f.Value.Kind() == field.KindArray {
			name = annotationCC
		}
		if strings.HasPrefix(name, "x-") && utf8.ValidString(name) && !isBrokers(name, m, h) && (name != annotationType || !p.Type.Present) {
			b = appendValue(wire10.AppendSymbol(b, name), f.Value)
		}
	}
	return b
}

func appendApplicationProperties(dst []byte, headers field.Table) []byte {
	b, mark := wire10.StartDescribed(dst, wire10.DescApplicationProperties)
	empty := len(b)
	for _, f := range headers {
		if k := f.Value.Kind(); k != field.KindArray && k != field.KindTable && !strings.HasPrefix(f.Name, "x-") && utf8.ValidString(f.Name) {
			b = appendValue(wire10.AppendString(b, f.Name), f.Value)
		}
	}
	if len(b) == empty {
		return b[:len(dst)]
	}
	return wire10.EndMap(b, mark)
}

func appendProperties(dst []byte, p *message.Properties, m message.Message) []byte {
	b, mark := wire10.StartDescribed(dst, wire10.DescProperties)
	text := func(o message.Optional[string], appendText func([]byte, string) []byte) {
		if o.Present && utf8.ValidString(o.Value) {
			b = appendText(b, o.Value)
		} else {
			b = wire10.AppendNull(b)
		}
	}
	b = appendID(b, p.MessageID, false)
	text(p.UserID, wire10.AppendBinary)
	b = wire10.AppendNull(wire10.AppendNull(b)) // to and subject
	text(p.ReplyTo, wire10.AppendString)
	b = appendID(b, p.CorrelationID, m.Native().Protocol == message.MQTT)
	text(p.ContentType, wire10.AppendSymbol)
	text(p.ContentEncoding, wire10.AppendSymbol)
	b = wire10.AppendNull(b) // absolute-expiry-time
	if p.Timestamp.Present {
		b = appendSeconds(b, p.Timestamp.Value)
	} else {
		b = wire10.AppendNull(b)
	}
	text(p.AppID, wire10.AppendString)
	if b = wire10.EndFields(b, mark); len(b) == mark+1 {
		return b[:len(dst)] // it has no fields
	}
	return b
}

func appendID(dst []byte, id message.Optional[string], binary bool) []byte {
	switch uuid, isUUID := parseUUIDURN(id.Value); {
	case !id.Present:
		return wire10.AppendNull(dst)
	case isUUID:
		return wire10.AppendUUID(dst, uuid)
	case binary || !utf8.ValidString(id.Value):
		return wire10.AppendBinary(dst, id.Value)
	}
	return wire10.AppendString(dst, id.Value)
}

// fromMQTT moves to the properties what the common form of an MQTT message has in headers.
func fromMQTT(p *message.Properties, headers field.Table, m message.Message) field.Table {
	if v, ok := headers.Get(headerReplyToTopic); ok {
		exchange := m.Exchange() // MQTT's, which is a setting
		if first, ok := headers.Get("x-first-death-exchange"); ok && m.DeadLettered() {
			exchange, _ = first.AsString()
		}
		key, _ := v.AsString()
		p.ReplyTo.Set(ExchangePrefix + Escape(exchange) + "/" + Escape(key))
	}
	if v, ok := headers.Get(headerCorrelationID); ok && !p.CorrelationID.Present {
		p.CorrelationID.Value, p.CorrelationID.Present = v.AsString()
		headers = headers.Without(headerCorrelationID)
	}
	return headers.Without(headerReplyToTopic)
}

// isEncodedBody reports whether a body is sections of a body, so that a publisher of another
// protocol cannot have it taken for properties.
func isEncodedBody(body []byte) bool {
	var m wire10.Message
	return m.Decode(body) == nil && m.Body.Described() && len(m.Tail) == len(body)
}
