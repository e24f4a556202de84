package mqtt

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/settmq/settmq/internal/auth"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
	"github.com/settmq/settmq/internal/mqtt/packet"
	"github.com/settmq/settmq/internal/reply"
	"github.com/settmq/settmq/internal/session"
	"github.com/settmq/settmq/internal/topic"
)

// The headers in which RabbitMQ puts what the basic properties have no place for.
const (
	responseHeader    = "x-reply-to-topic"
	correlationHeader = "x-correlation-id"
)

// bareProperties are those of a message that has none of its own, for QoS 0 and for more.
var bareProperties = [2][]byte{
	message.Properties{DeliveryMode: message.Some(message.Transient)}.Append(nil),
	message.Properties{DeliveryMode: message.Some(message.Persistent)}.Append(nil),
}

// pack checks a PUBLISH against the user's permissions, and makes its message. Its expiry
// counts from after the delay.
func (c *client) pack(p *packet.Publish, delay time.Duration) (message.Message, error) {
	in := &c.inbound
	h := topic.Header{Topic: p.Topic, Publisher: c.publisher, QoS: p.QoS, Retain: p.Retain}
	offer := session.Offer{
		Exchange: c.config.Exchange, Properties: bareProperties[min(p.QoS, 1)], BodySize: uint64(len(p.Payload)), Room: len(p.Payload),
	}
	if expiry, ok := p.Properties.Get(packet.MessageExpiry); ok {
		h.Expires = c.Session.Now().Add(delay + seconds(expiry.Number)).UnixMicro()
	}
	in.header = h.Append(in.header[:0])
	if len(p.Properties) > 0 {
		for property := range p.Properties.All() {
			if id := property.ID; id != packet.MessageExpiry && id != packet.TopicAlias && id != packet.WillDelay {
				in.header = packet.Properties(in.header).With(property)
			}
		}
		offer.Properties = basicProperties(p).Append(nil)
	}
	offer.Native = message.Native{Protocol: message.MQTT, Bytes: in.header}

	in.key = topic.AppendKey(in.key[:0], p.Topic)
	key := unsafe.String(unsafe.SliceData(in.key), len(in.key)) // Accept keeps no part of it
	offer.RoutingKey = topic.Cut(key)
	if len(key) > topic.MaxKey {
		if err := c.mqtt.CheckTopic(auth.Write, offer.Exchange, key); err != nil {
			return message.Message{}, err
		}
	}
	if limit := c.Broker.MaxMessageSize(); int64(len(p.Payload)) > limit {
		return message.Message{}, packet.TooLarge.Errorf("the payload has %d bytes, and the limit is %d", len(p.Payload), limit)
	}
	m, body, err := c.mqtt.Accept(&offer)
	c.mqtt.EndBody()
	if err != nil && reply.From(err).Code == reply.PreconditionFailed {
		err = withCode(packet.Refused, err)
	}
	copy(body, p.Payload)
	return m, err
}

// basicProperties converts as RabbitMQ does. Of user properties with one name, the first counts.
func basicProperties(p *packet.Publish) (basic message.Properties) {
	const shortString = 255
	basic.DeliveryMode.Set(message.Transient + min(p.QoS, 1))
	var own, user field.Table
	for property := range p.Properties.All() {
		switch value := property.Value; property.ID {
		case packet.MessageExpiry:
			basic.Expiration.Set(strconv.FormatInt(min(seconds(property.Number).Milliseconds(), message.MaxTTL), 10))
		case packet.ContentType:
			if len(value) <= shortString {
				basic.ContentType.Set(value)
			}
		case packet.ResponseTopic:
			own = append(own, field.Field{Name: responseHeader, Value: field.String(topic.Key(value))})
		case packet.CorrelationData:
			if len(value) <= shortString && packet.IsText(value) {
				basic.CorrelationID.Set(value)
			} else {
				own = append(own, field.Field{Name: correlationHeader, Value: field.String(value)})
			}
		case packet.UserProperty:
			if len(property.Name) <= shortString {
				user = append(user, field.Field{Name: property.Name, Value: field.String(value)})
			}
		}
	}
	if headers := append(own, user...); len(headers) > 0 {
		slices.SortStableFunc(headers, func(a, b field.Field) int { return strings.Compare(a.Name, b.Name) })
		basic.Headers.Set(slices.CompactFunc(headers, func(a, b field.Field) bool { return a.Name == b.Name }))
	}
	return basic
}

// appendProperties appends a message's own properties for a client of MQTT 5.
func (c *client) appendProperties(ps packet.Properties, d *session.Delivery, h *topic.Header, native bool) packet.Properties {
	if ttl, ok := d.Message.TTL(); ok {
		expires, most := h.Expires, int64(1<<32-1)
		if !native {
			expires, most = int64(d.Expires()), ttl/1000
		}
		left := (expires - c.Session.Now().UnixMicro() + 999_999) / 1_000_000
		ps = ps.WithNumber(packet.MessageExpiry, uint32(min(max(left, 0), most)))
	}
	if native {
		return append(ps, h.Properties...)
	}
	basic, _ := message.DecodeProperties(d.Message.Properties()) // they were checked when it was published
	if d.Message.Native().Protocol == message.AMQP10 && basic.Type.Value == "amqp-1.0" {
		basic.ContentType.Set("message/vnd.rabbitmq.amqp") // the body is still encoded
	}
	if key, ok := strings.CutPrefix(basic.ReplyTo.Value, "/exchanges/"+c.config.Exchange+"/"); ok && d.Message.Native().Protocol == message.AMQP10 {
		if key, err := url.PathUnescape(key); err == nil {
			basic.Headers.Value = basic.Headers.Value.With(responseHeader, field.String(key))
		}
	}
	return appendConverted(ps, &basic)
}

// appendConverted leaves out what MQTT cannot say, since a client would hang up on it.
func appendConverted(ps packet.Properties, basic *message.Properties) packet.Properties {
	if basic.ContentType.Present && packet.IsText(basic.ContentType.Value) {
		ps = ps.WithValue(packet.ContentType, basic.ContentType.Value)
	}
	correlated, answerable := basic.CorrelationID.Present, false
	if correlated {
		ps = ps.WithValue(packet.CorrelationData, basic.CorrelationID.Value)
	}
	for _, header := range basic.Headers.Value {
		text, isString := header.Value.AsString()
		switch {
		case header.Name == responseHeader && isString && !answerable:
			if name := topic.AppendName(nil, text); len(name) <= packet.MaxString {
				ps, answerable = ps.WithValue(packet.ResponseTopic, string(name)), true
			}
		case header.Name == correlationHeader && isString && !correlated && len(text) <= packet.MaxString:
			ps, correlated = ps.WithValue(packet.CorrelationData, text), true
		default:
			if text, ok := headerText(header.Value); ok && packet.IsText(text) && packet.IsText(header.Name) {
				ps = ps.With(packet.Property{ID: packet.UserProperty, Name: header.Name, Value: text})
			}
		}
	}
	return ps
}

func headerText(v field.Value) (string, bool) {
	if n, ok := v.AsInt(); ok {
		return strconv.FormatInt(n, 10), true
	}
	if f, ok := v.AsFloat(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64), true
	}
	if b, ok := v.AsBool(); ok {
		return strconv.FormatBool(b), true
	}
	if at, ok := v.AsTimestamp(); ok {
		return strconv.FormatUint(at, 10), true
	}
	text, _ := v.AsString()
	return text, v.Kind() == field.KindString
}
