package management

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/settmq/settmq/internal/definitions"
	"github.com/settmq/settmq/internal/field"
	"github.com/settmq/settmq/internal/message"
)

// maxPropertiesBytes is what fits the largest content header frame.
const maxPropertiesBytes = 128<<10 - 20

func textProperties(p *message.Properties) map[string]*message.Optional[string] {
	return map[string]*message.Optional[string]{
		"content_type": &p.ContentType, "content_encoding": &p.ContentEncoding, "correlation_id": &p.CorrelationID,
		"reply_to": &p.ReplyTo, "expiration": &p.Expiration, "message_id": &p.MessageID, "type": &p.Type,
		"user_id": &p.UserID, "app_id": &p.AppID, "cluster_id": &p.ClusterID,
	}
}

func octetProperties(p *message.Properties) map[string]*message.Optional[uint8] {
	return map[string]*message.Optional[uint8]{"delivery_mode": &p.DeliveryMode, "priority": &p.Priority}
}

// readProperties returns the encoded properties. Unknown names are ignored.
func readProperties(o *definitions.Object) []byte {
	number := func(name string, most int64) int64 {
		n := o.Int(name)
		if n < 0 || n > most {
			o.Fail(fmt.Errorf("%s must be from 0 to %d, not %d", name, most, n))
		}
		return n
	}
	var p message.Properties
	for name, property := range textProperties(&p) {
		if o.Has(name) {
			property.Set(o.Text(name))
		}
	}
	for name, property := range octetProperties(&p) {
		if o.Has(name) {
			property.Set(uint8(number(name, math.MaxUint8)))
		}
	}
	if o.Has("timestamp") {
		p.Timestamp.Set(uint64(number("timestamp", math.MaxInt64)))
	}
	if o.Has("headers") {
		p.Headers.Set(o.Table("headers"))
	}
	o.Fail(p.Check())
	encoded := p.Append(nil)
	if len(encoded) > maxPropertiesBytes {
		o.Fail(fmt.Errorf("they take %d bytes, and the limit is %d", len(encoded), maxPropertiesBytes))
	}
	return encoded
}

func propertiesObject(m message.Message, returns uint32) object {
	p, _ := message.DecodeProperties(m.Properties()) // validated when published
	o := object{}
	for name, property := range textProperties(&p) {
		if property.Present {
			o[name] = definitions.Text(property.Value)
		}
	}
	for name, property := range octetProperties(&p) {
		if property.Present {
			o[name] = property.Value
		}
	}
	if p.Timestamp.Present {
		o["timestamp"] = p.Timestamp.Value
	}
	if returns > 0 {
		p.Headers.Set(p.Headers.Value.With("x-delivery-count", field.Int(int64(returns))))
	}
	if p.Headers.Present {
		o["headers"] = definitions.TableMap(p.Headers.Value)
	}
	return o
}

// view is how a request wants bodies shown.
type view struct {
	truncate int
	base64   bool // even if it is text
}

func (v view) messageObject(m message.Message, redelivered bool, returns uint32) object {
	body := m.Body()
	n := min(len(body), v.truncate)
	// A cut inside a character does not turn text into base64.
	whole := n
	for whole < len(body) && whole > max(n-utf8.UTFMax+1, 0) && !utf8.RuneStart(body[whole]) {
		whole--
	}
	o := object{
		"exchange": definitions.Text(m.Exchange()), "routing_key": definitions.Text(m.RoutingKey()), "redelivered": redelivered,
		"properties": propertiesObject(m, returns), "payload_bytes": len(body),
	}
	if !v.base64 && utf8.Valid(body[:whole]) && (whole == len(body) || utf8.RuneStart(body[whole])) {
		o["payload"], o["payload_encoding"] = textBytes(body[:whole]), "string"
	} else {
		o["payload"], o["payload_encoding"] = base64Bytes(body[:n]), "base64"
	}
	return o
}
